"""Each cluster's mean intensity and colour, and its dominant class.

These come from one more reading of the files: in the store they would slow every read of every tile.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterlib.analysis.contingency import Contingency, dominant_classes
from clusterlib.errors import InputError
from clusterlib.io.source import Source, Span
from clusterlib.names import CLASSIFICATION, CLUSTER_ID
from clusterlib.pipeline.deliver import LabelledFiles
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.labels import LabelRead, Labels
from clusterlib.pipeline.run import Run, check_count
from clusterlib.pipeline.waves import in_waves
from clusterlib.workers import Job, Workers

_WANTED = ("Intensity", "Red", "Green", "Blue", CLASSIFICATION)
_BYTES_A_VALUE = 32
_CLASSES_BEFORE_MERGING = 2_000_000


class _Sums(NamedTuple):
    clusters: np.ndarray
    by_name: dict[str, np.ndarray]  # (2, clusters): the sums, and how many points have a value
    classes: Contingency
    unreadable: list[str]


def average_attributes(
    run: Run, workers: Workers, cloud: Cloud, labels: Labels, files: LabelledFiles
) -> dict[str, np.ndarray]:
    """Columns with a value for each cluster ID, over the points whose files have the attribute."""
    read = partial(LabelRead.of_rows, files.labels_by_row, labels.lookup, has_probabilities=labels.has_probabilities)
    jobs, bounds = [], []
    for file in cloud.files:
        names = [name for name in _WANTED if file.source.spelling(name)]
        for span, parts in file.spans:
            if names and labels.clusters and (count := sum(part.piece.count for part in parts)):
                ids = partial(_ids, read(parts[0].first_row, count))
                jobs.append(Job(str(file.source.path), count, partial(_sum_span, file.source, span, names, ids)))
                bounds.append(min(count, labels.clusters) * len(names) * _BYTES_A_VALUE)

    present = [name for name in _WANTED if any(file.source.spelling(name) for file in cloud.files)]
    totals = {name: np.zeros((2, labels.id_count)) for name in present if name != CLASSIFICATION}
    classes: list[Contingency] = []
    for sums in in_waves(workers, "Averaging", jobs, bounds, _size):
        for name, values in sums.by_name.items():
            totals[name][:, sums.clusters] += values
        classes.append(sums.classes)
        if sum(len(part.counts) for part in classes[1:]) > _CLASSES_BEFORE_MERGING:
            classes = [Contingency.merged(classes)]
        for name in [name for name in sums.unreadable if name in present]:
            present.remove(name)
            run.warnings.append(f"{name} holds values that are not numbers, so the cluster table leaves it out.")

    with np.errstate(invalid="ignore"):
        columns = {f"mean_{name.lower()}": np.divide(*values) for name, values in totals.items() if name in present}
    if CLASSIFICATION in present:
        dominant = dominant_classes(Contingency.merged(classes), labels.id_count)
        columns |= {"dominant_class": dominant["reference"], "dominant_class_share": dominant["purity"]}
    return columns


def _ids(read: LabelRead) -> np.ndarray:
    return read.in_row_order()[CLUSTER_ID]


def _sum_span(source: Source, span: Span, names: Sequence[str], load_ids: Callable[[], np.ndarray]) -> _Sums:
    ids, values = load_ids(), _read(source, span, names)
    source.check_unchanged()
    clustered = np.flatnonzero(ids >= 0)
    clusters, places = np.unique(ids[clustered], return_inverse=True)
    by_name, classes = {}, Contingency.merged([])
    for name, column in values.items():
        check_count(f"Some rows of {source.path}", len(column), len(ids))
        column = column[clustered]
        known = np.isfinite(column)
        if name == CLASSIFICATION:
            known &= (column == np.round(column)) & (np.abs(column) < 2**53)
            classes = Contingency.of(clusters[places[known]], column[known].astype(np.int64))
        else:
            by_name[name] = np.array(
                [np.bincount(places, w, len(clusters)) for w in (np.where(known, column, 0), known)]
            )
    return _Sums(clusters, by_name, classes, [name for name in names if name not in values])


def _read(source: Source, span: Span, names: Sequence[str]) -> dict[str, np.ndarray]:
    """A table's column of words, such as class names, is no reason to fail a run that does not cluster it."""
    try:
        parts = source.read(span, [source.spelling(name) or name for name in names], "laspy")
        return dict(zip(names, np.hstack([part.batch.values(range(len(names))) for part in parts]), strict=True))
    except InputError:
        source.check_unchanged()
        singly = [_read(source, span, [name]) for name in names] if len(names) > 1 else []
        return {name: column for found in singly for name, column in found.items()}


def _size(sums: _Sums) -> int:
    return sum(array.nbytes for array in (sums.clusters, *sums.by_name.values(), *sums.classes))
