"""Small files are written several to a job, which reads their labels once. Each would decode the same blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from clusterlib.pipeline.ingest import StoredPart
from clusterlib.pipeline.labels import LabelRead
from clusterlib.workers import Job, packed

_BATCH_POINTS, _BATCH_SPANS = 200_000, 32


def small_neighbours(sizes: Sequence[int]) -> list[list[int]]:
    """The positions of consecutive spans in batches. A large span is alone."""
    return packed(enumerate(sizes), _BATCH_POINTS, _BATCH_SPANS)


def label_loaders(
    read: Callable[[int, int], LabelRead], spans: Sequence[Sequence[StoredPart]]
) -> list[Callable[[], np.ndarray]]:
    """For each part of a batch's spans, the call that gives its labels in row order."""
    parts = [part for span in spans for part in span]
    if len(spans) == 1 or not parts:
        return [read(part.first_row, part.piece.count).in_row_order for part in parts]
    start = parts[0].first_row
    shared = _Shared(read(start, sum(part.piece.count for part in parts)))
    return [partial(shared.rows, part.first_row - start, part.piece.count) for part in parts]


def as_one_job[Result](jobs: Sequence[Job[Result]]) -> Job[list[Result]]:
    name = jobs[0].name if len(jobs) == 1 else f"{jobs[0].name} to {jobs[-1].name}"
    return Job(name, sum(job.points for job in jobs), partial(_call_all, [job.call for job in jobs]))


def _call_all[Result](calls: Sequence[Callable[[], Result]]) -> list[Result]:
    return [call() for call in calls]


@dataclass
class _Shared:
    read: LabelRead

    @cached_property
    def _labels(self) -> np.ndarray:
        return self.read.in_row_order()

    def rows(self, start: int, count: int) -> np.ndarray:
        return self._labels[start : start + count]
