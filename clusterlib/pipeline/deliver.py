"""The labelled copies of the input files, staged by the workers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clusterlib.errors import DamageError
from clusterlib.io.output import POINTS
from clusterlib.io.pieces import Catalog
from clusterlib.io.resumable import Resumable
from clusterlib.io.source import LabelledPart, OutputForm, Source, Span
from clusterlib.io.storage import remove
from clusterlib.io.store import Record, Store
from clusterlib.names import CLUSTER_ID, DERIVED, EXCLUDED, GROUND, NOISE, OUTLIER
from clusterlib.pipeline.ingest import Cloud, StoredFile
from clusterlib.pipeline.labels import LabelRead, Labels, added_fields
from clusterlib.pipeline.regroup import regroup
from clusterlib.pipeline.run import Run, check_count
from clusterlib.pipeline.small_files import as_one_job, label_loaders, small_neighbours
from clusterlib.prepare.columns import ROW
from clusterlib.workers import Job, Workers


class LabelledFiles:
    def __init__(self, names: list[str], labels_by_row: Catalog) -> None:
        self.names, self.labels_by_row = names, labels_by_row


class _Target(NamedTuple):
    """One labelled file in the making."""

    source: Source
    form: OutputForm
    bounds: np.ndarray
    whole: Resumable
    fragments: list[Resumable]


class _Derived(NamedTuple):
    """The stored columns that are written out, by name. Preparation stores them unscaled."""

    store: Store
    positions: dict[str, int]

    def before(self, labels: np.ndarray, piece: str, added: np.dtype) -> np.ndarray:
        if not self.positions:
            return labels
        raw, fields = self.store.read(piece), np.empty(len(labels), added)
        for name, position in self.positions.items():
            fields[name][raw[ROW].astype(np.int64)] = raw[position]
        for name in labels.dtype.names or ():
            fields[name] = labels[name]
        return fields


def _written_type(name: str) -> str:
    """What a user's filters make can be any number."""
    return "u1" if name in (GROUND, OUTLIER) else "<f4" if name in DERIVED else "<f8"


def write_points(run: Run, workers: Workers, cloud: Cloud, labels: Labels) -> LabelledFiles:
    """Write each span of each file on its own, then join the fragments. What a killed run has written is kept."""
    by_row = regroup(run, workers, "Ordering labels", labels.identity, labels.catalog, labels.catalog.count)
    columns, pieces = run.survey.columns, iter(cloud.catalog.pieces)
    derived = _Derived(run.store, dict(zip(columns.written, columns.positions(columns.written), strict=True)))
    added = np.dtype(
        [(name, _written_type(name)) for name in columns.written] + added_fields(labels.has_probabilities).descr
    )
    forms = [OutputForm(_suffix(run, file), added) for file in cloud.files]
    names = [f"{POINTS}/{stem}{form.suffix}" for stem, form in zip(run.survey.stems, forms, strict=True)]
    run.output.check_free(names)
    read = partial(LabelRead.of_rows, by_row, labels.lookup, has_probabilities=labels.has_probabilities)
    spans = [parts for file in cloud.files for _, parts in file.spans]
    batches = small_neighbours([sum(part.piece.count for part in parts) for parts in spans])
    loaders = (load for batch in batches for load in label_loaders(read, [spans[number] for number in batch]))
    jobs: list[Job[Record]] = []
    targets, shared = [], run.output.shared
    for number, (file, name, form) in enumerate(zip(cloud.files, names, forms, strict=True)):
        fragments = [Resumable.at(shared / "fragments" / f"{number}-{span.start}") for span, _ in file.spans]
        whole = Resumable(shared / name, shared / "fragments" / f"{number}.json")
        targets.append(_Target(file.source, form, file.bounds, whole, fragments))
        for fragment, (span, parts) in zip(fragments, file.spans, strict=True):
            reads = [(next(loaders), part.memo, next(pieces).name) for part in parts]
            write = partial(_write_span, file.source, span, reads, derived, form)
            call = partial(_write_fragment, write, fragment, whole)
            if len(fragments) == 1:
                call = partial(whole.once, partial(_write_whole, write, targets[-1]))
            jobs.append(Job(str(file.source.path), sum(part.piece.count for part in parts), call))
    batched = [as_one_job([jobs[number] for number in batch]) for batch in batches]
    records = [record for outcome in workers.run("Writing", batched) for record in outcome]
    check_count("The labelled files", sum(record["labelled"] for record in records), labels.catalog.count)
    check_count("The labelled files' noise would", sum(record["noise"] for record in records), labels.noise_points)

    remaining = iter(records)
    joins: list[Job[None]] = []
    for file, name, target in zip(cloud.files, names, targets, strict=True):
        details = [next(remaining)["detail"] for _ in file.spans]
        if len(details) != 1:
            joins.append(Job(name, file.points, partial(_join, target, details)))
    workers.run("Joining", joins)
    return LabelledFiles(names, by_row)


def _suffix(run: Run, file: StoredFile) -> str:
    suffix = file.source.output_suffix([part.memo for part in file.parts])
    if suffix == ".las":
        run.warnings.append(f"{file.source.path.name}: written as LAS, as LAZ would change its waveform fields.")
    return suffix


def _write_span(
    source: Source,
    span: Span,
    reads: list[tuple[Callable[[], np.ndarray], dict[str, Any], str]],
    derived: _Derived,
    form: OutputForm,
    path: Path,
) -> Record:
    counts = np.zeros(2, np.int64)

    def load(read: Callable[[], np.ndarray], memo: dict[str, Any], piece: str) -> LabelledPart:
        added = read()
        labels = added[CLUSTER_ID]
        counts[:] += np.count_nonzero(labels != EXCLUDED), np.count_nonzero(labels == NOISE)
        return LabelledPart(derived.before(added, piece, form.added), memo)

    source.check_unchanged()
    detail = source.write_fragment(span, (load(*part) for part in reads), path, form)
    return {"detail": detail, "labelled": int(counts[0]), "noise": int(counts[1])}


def _write_fragment(write: Callable[[Path], Record], fragment: Resumable, whole: Resumable) -> Record:
    # The fragments go once their file is whole, and their receipts stay.
    return (whole.is_there() and fragment.record()) or fragment.once(write)


def _write_whole(write: Callable[[Path], Record], target: _Target, path: Path) -> Record:
    """A file of one span needs no second job."""
    fragment = path.with_name(f"{path.name}.fragment")
    try:
        record = write(fragment)
        _assemble(target, [(fragment, record["detail"])], path)
    finally:
        fragment.unlink(missing_ok=True)
    return record | {"detail": None}


def _join(target: _Target, details: list[Any]) -> None:
    def assemble(path: Path) -> Record:
        if not all(fragment.is_there() for fragment in target.fragments):
            remove(target.whole.path)
            raise DamageError(f"{target.whole.path}: damaged. Run the clustering again to rebuild it.")
        _assemble(target, [(each.path, detail) for each, detail in zip(target.fragments, details, strict=True)], path)
        return {}

    target.whole.once(assemble)
    for fragment in target.fragments:
        remove(fragment.path)


def _assemble(target: _Target, fragments: list[tuple[Path, Any]], path: Path) -> None:
    target.source.assemble(fragments, target.bounds, path, target.form)
    target.source.check_unchanged()
