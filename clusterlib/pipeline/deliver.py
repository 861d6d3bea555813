"""The labelled copies of the input files, written to the staging folder."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clusterlib.io.output import POINTS
from clusterlib.io.pieces import Catalog
from clusterlib.io.source import LabelledPart, OutputForm, Source, Span
from clusterlib.names import CLUSTER_ID, EXCLUDED, NOISE
from clusterlib.pipeline.ingest import Cloud, StoredFile
from clusterlib.pipeline.labels import LabelRead, Labels, added_fields
from clusterlib.pipeline.regroup import regroup
from clusterlib.pipeline.run import Run, check_count
from clusterlib.workers import Job, Workers


class LabelledFiles:
    def __init__(self, names: list[str], labels_by_row: Catalog) -> None:
        self.names, self.labels_by_row = names, labels_by_row


class _Fragment(NamedTuple):
    path: Path
    detail: Any
    labelled: int
    noise: int


def write_points(run: Run, workers: Workers, cloud: Cloud, labels: Labels) -> LabelledFiles:
    """Write each span of each file on its own, then join the fragments."""
    by_row = regroup(run, workers, "Ordering labels", labels.identity, labels.catalog, labels.catalog.count)
    forms = [OutputForm(_suffix(run, file), added_fields(labels.has_probabilities)) for file in cloud.files]
    names = [f"{POINTS}/{stem}{form.suffix}" for stem, form in zip(run.survey.stems, forms, strict=True)]
    run.output.check_free(names)
    read = partial(LabelRead.of_rows, by_row, labels.lookup, has_probabilities=labels.has_probabilities)
    jobs: list[Job[_Fragment]] = []
    for file, form in zip(cloud.files, forms, strict=True):
        for span, parts in file.spans:
            reads = [(read(part.first_row, part.piece.count), part.memo) for part in parts]
            call = partial(_write_span, file.source, span, reads, run.output.fragments / str(len(jobs)), form)
            jobs.append(Job(str(file.source.path), sum(part.piece.count for part in parts), call))
    fragments = workers.run("Writing", jobs)
    check_count("The labelled files", sum(fragment.labelled for fragment in fragments), labels.catalog.count)
    check_count("The labelled files' noise would", sum(fragment.noise for fragment in fragments), labels.noise_points)

    remaining = iter(fragments)
    joins: list[Job[None]] = []
    for file, name, form in zip(cloud.files, names, forms, strict=True):
        own = [next(remaining) for _ in file.spans]
        draft, target = run.output.fragments / f"whole-{len(joins)}", run.staging / name
        joins.append(Job(name, file.points, partial(_join, file.source, own, file.bounds, draft, target, form)))
    workers.run("Joining", joins)
    return LabelledFiles(names, by_row)


def _suffix(run: Run, file: StoredFile) -> str:
    suffix = file.source.output_suffix([part.memo for part in file.parts])
    if suffix == ".las":
        run.warnings.append(f"{file.source.path.name}: written as LAS, as LAZ would change its waveform fields.")
    return suffix


def _write_span(
    source: Source, span: Span, reads: list[tuple[LabelRead, dict[str, Any]]], path: Path, form: OutputForm
) -> _Fragment:
    counts = np.zeros(2, np.int64)

    def load(read: LabelRead, memo: dict[str, Any]) -> LabelledPart:
        added = read.in_row_order()
        labels = added[CLUSTER_ID]
        counts[:] += np.count_nonzero(labels != EXCLUDED), np.count_nonzero(labels == NOISE)
        return LabelledPart(added, memo)

    source.check_unchanged()
    detail = source.write_fragment(span, (load(*part) for part in reads), path, form)
    return _Fragment(path, detail, *counts.tolist())


def _join(
    source: Source, fragments: list[_Fragment], bounds: np.ndarray, draft: Path, target: Path, form: OutputForm
) -> None:
    # The fragments go once the target is whole, so a repeat of this job finds either them or it.
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        source.assemble([(fragment.path, fragment.detail) for fragment in fragments], bounds, draft, form)
        source.check_unchanged()
        shutil.move(draft, target)
    for fragment in fragments:
        fragment.path.unlink(missing_ok=True)
