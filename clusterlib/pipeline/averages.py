"""Each cluster's mean intensity and colour, and its dominant class.

These come from one more reading of the files: in the store they would slow every read of every tile.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterlib.analysis.contingency import Contingency, dominant_classes
from clusterlib.io.numbers import Values, on_numbers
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
                work = partial(_sum_parts, [read(part.first_row, part.piece.count) for part in parts])
                jobs.append(Job(str(file.source.path), count, partial(_sum_span, file.source, span, names, work)))
                bounds.append(min(count, labels.clusters) * len(names) * _BYTES_A_VALUE)

    present = [name for name in _WANTED if any(file.source.spelling(name) for file in cloud.files)]
    totals = {name: np.zeros((2, labels.id_count)) for name in present if name != CLASSIFICATION}
    classes: list[Contingency] = []
    for found, words in in_waves(workers, "Averaging", jobs, bounds, _size):
        for sums in found:
            classes.append(sums.classes)
            for name, values in sums.by_name.items():
                totals[name][:, sums.clusters] += values
        if sum(len(part.counts) for part in classes[1:]) > _CLASSES_BEFORE_MERGING:
            classes = [Contingency.merged(classes)]
        for name in [name for name in words if name in present]:
            present.remove(name)
            run.warnings.append(f"{name} holds values that are not numbers, so the cluster table leaves it out.")

    with np.errstate(invalid="ignore"):
        columns = {f"mean_{name.lower()}": np.divide(*values) for name, values in totals.items() if name in present}
    if CLASSIFICATION in present:
        dominant = dominant_classes(Contingency.merged(classes), labels.id_count)
        columns |= {"dominant_class": dominant["reference"], "dominant_class_share": dominant["purity"]}
    return columns


def _sum_span(
    source: Source, span: Span, names: Sequence[str], work: Callable[[Iterator[Values]], list[_Sums]]
) -> tuple[list[_Sums], list[str]]:
    found = on_numbers(source, span, names, work)
    source.check_unchanged()
    return found


def _sum_parts(reads: Sequence[LabelRead], parts: Iterator[Values]) -> list[_Sums]:
    return [_sum(read.in_row_order()[CLUSTER_ID], values) for values, read in zip(parts, reads, strict=False)]


def _sum(ids: np.ndarray, values: Values) -> _Sums:
    clustered = np.flatnonzero(ids >= 0)
    clusters = np.flatnonzero(np.bincount(ids[clustered]))
    places = np.searchsorted(clusters, ids[clustered])
    by_name, classes = {}, Contingency.merged([])
    for name, column in values.items():
        check_count("Some rows of a file", len(column), len(ids))
        column = column[clustered]
        known = np.isfinite(column)
        if name == CLASSIFICATION:
            known &= (column == np.round(column)) & (np.abs(column) < 2**53)
            classes = Contingency.of(ids[clustered[known]], column[known].astype(np.int64))
        else:
            weights = (np.where(known, column, 0), known)
            by_name[name] = np.array([np.bincount(places, each, len(clusters)) for each in weights])
    return _Sums(clusters, by_name, classes)


def _size(found: tuple[list[_Sums], list[str]]) -> int:
    return sum(array.nbytes for sums in found[0] for array in (sums.clusters, *sums.by_name.values(), *sums.classes))
