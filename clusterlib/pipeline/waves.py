"""Jobs whose results together may be too large to hold."""

from collections.abc import Callable, Iterator, Sequence

from clusterlib.workers import Job, Workers

_WAVE_BYTES = 150_000_000


def in_waves[Result](
    workers: Workers, title: str, jobs: Sequence[Job[Result]], most_bytes: Sequence[int], size: Callable[[Result], int]
) -> Iterator[Result]:
    """The results in order. `most_bytes` bounds the `size` of each, and waves grow where results stay below that."""
    start, share = 0, 1.0
    while start < len(jobs):
        stop, bound = start, 1
        while stop < len(jobs) and bound * share < _WAVE_BYTES:
            stop, bound = stop + 1, bound + most_bytes[stop]
        results = workers.run(title, jobs[start:stop])[::-1]
        start, share = stop, max(sum(map(size, results)) / bound, share / 8)
        while results:
            yield results.pop()
