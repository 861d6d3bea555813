"""The labelled files as one cloud of LAS records, and the exports that are plain LAZ."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clusterlib.geometry.groups import group_starts
from clusterlib.handover import spill
from clusterlib.handover.finished import FinishedRun
from clusterlib.handover.processes import Processes
from clusterlib.io.las_form import LasForm, Range, is_las
from clusterlib.io.laz_writer import Chunk, LazWriter
from clusterlib.io.numbers import Values, on_numbers
from clusterlib.io.source import Source, Span
from clusterlib.names import CLUSTER_ID, COORDINATES, plain
from clusterlib.workers import Job


class Share(NamedTuple):
    """The points of one span that are exported."""

    form: LasForm
    source: Source
    span: Span
    first_row: int
    wanted: np.ndarray | None  # a flag for each ClusterID
    rows: np.ndarray | None = None

    def records(self) -> Iterator[np.ndarray]:
        row = self.first_row
        for records, kept in self.form.records(self.source, self.span):
            if self.wanted is not None:
                kept &= self.wanted[records[CLUSTER_ID]]
            if self.rows is not None:
                kept &= np.isin(np.arange(row, row + len(kept)), self.rows)
            row += len(kept)
            yield records if kept.all() else records.compress(kept)


class LasCloud:
    def __init__(self, run: FinishedRun, processes: Processes, wanted: np.ndarray | None) -> None:
        sources, ruler = run.cloud
        spans = [(source, span) for source in sources for span in source.spans()]
        jobs = [Job(str(source.path), span.count, partial(_survey, source, span)) for source, span in spans]
        surveys = (
            list(processes.each("Surveying", jobs)) if not all(map(is_las, sources)) else [job.call() for job in jobs]
        )
        self.words = list(dict.fromkeys(name for _, _, words in surveys for name in words))
        ranges = _merged([found for _, parts, _ in surveys for found in parts], self.words)
        self.form = LasForm.of(sources, ranges, run.bounds, ruler.frame.crs)
        self.writer, self.processes = LazWriter(self.form), processes
        self.starts = np.cumsum([0, *(count for count, _, _ in surveys)])
        self.shares = [Share(self.form, *pair, int(row), wanted) for pair, row in zip(spans, self.starts, strict=False)]

    def keep_rows(self, rows: np.ndarray) -> None:
        rows = np.sort(rows)
        parts = np.split(rows, np.searchsorted(rows, self.starts))[1:]
        self.shares = [share._replace(rows=own) for share, own in zip(self.shares, parts, strict=False) if len(own)]

    def each[Result](self, title: str, work: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        jobs = [Job(str(each.source.path), each.span.count, partial(work, each, *arguments)) for each in self.shares]
        return self.processes.each(title, jobs)


def write_laz(cloud: LasCloud, path: Path) -> int:
    return cloud.writer.write(path, chain.from_iterable(cloud.each("Writing", _compress, cloud.writer)))


def write_each_cluster(
    cloud: LasCloud, ids: np.ndarray, sizes: np.ndarray, folder: Path, scratch: Path
) -> dict[str, int]:
    """The names of the files, and their points."""
    spills = list(chain.from_iterable(cloud.each("Sorting", _spill_by_cluster, scratch)))
    jobs = []
    for batch in spill.batches_of_clusters(sizes):
        first, last = ids[batch][[0, -1]].tolist()
        call = partial(_write_clusters, cloud.writer, spill.meeting(spills, first, last), first, last, folder)
        jobs.append(Job(f"clusters {first} to {last}", int(sizes[batch].sum()), call))
    return {name: count for written in cloud.processes.each("Writing", jobs) for name, count in written.items()}


def _survey(source: Source, span: Span) -> tuple[int, list[dict[str, Range]], list[str]]:
    """The span's points, the ranges in each of its parts, and the dimensions that hold words."""
    if is_las(source):
        return span.count, [], []

    def work(parts: Iterator[Values]) -> list[tuple[int, dict[str, Range]]]:
        return [(len(part[CLUSTER_ID]), {name: _range(values) for name, values in part.items()}) for part in parts]

    found, words = on_numbers(source, span, [name for name in source.dimensions if name not in COORDINATES], work)
    return sum(count for count, _ in found), [ranges for _, ranges in found], words


def _range(values: np.ndarray) -> Range:
    return Range(np.fmin.reduce(values), np.fmax.reduce(values), bool((values == np.round(values)).all()))


def _merged(parts: Sequence[dict[str, Range]], words: Sequence[str]) -> dict[str, Range]:
    by_name: dict[str, tuple[str, Range]] = {}
    for name, new in (pair for part in parts for pair in part.items() if plain(pair[0]) not in map(plain, words)):
        name, old = by_name.get(plain(name), (name, new))
        by_name[plain(name)] = (
            name,
            Range(np.fmin(old.low, new.low), np.fmax(old.high, new.high), old.whole & new.whole),
        )
    return dict(by_name.values())


def _compress(share: Share, writer: LazWriter) -> list[Chunk]:
    return [chunk for records in share.records() for chunk in writer.chunks(records)]


def _spill_by_cluster(share: Share, scratch: Path) -> list[spill.Spill]:
    return [each for records in share.records() for each in spill.spill(scratch, records[CLUSTER_ID], records)]


def _write_clusters(
    writer: LazWriter, spills: Sequence[spill.Spill], first: int, last: int, folder: Path
) -> dict[str, int]:
    def write(cluster: int, parts: Iterator[np.ndarray]) -> tuple[str, int]:
        name = f"cluster_{cluster}.laz"
        return name, writer.write(folder / name, chain.from_iterable(map(writer.chunks, parts)))

    if first == last:  # It may be larger than memory.
        return dict([write(first, (records for _, records in spill.parts_between(spills, first, last)))])
    ids, records = spill.between(spills, first, last, writer.form.dtype)
    starts = group_starts(ids)
    groups = zip(ids[starts[:-1]].tolist(), np.split(records, starts[1:]), strict=False)
    return dict(write(cluster, iter([own])) for cluster, own in groups)
