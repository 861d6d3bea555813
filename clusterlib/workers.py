"""What the stages need from whatever runs their jobs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from clusterlib.faults import explained, retried

_BUNDLE_POINTS = 500_000
_BUNDLE_JOBS = 64
_BUNDLES_A_THREAD = 4
# A scheduler handles some hundreds of tasks a second, and so many workers need longer ones.
_MOST_BUNDLES = 4096


@dataclass(frozen=True)
class Job[Result]:
    """Work that can be pickled, and that is safe to repeat."""

    name: str  # the file or tile, for messages
    points: int  # for progress
    call: Callable[[], Result]


class Workers(Protocol):
    @property
    def memory(self) -> int:
        """Bytes that one job may use, its worker's own included."""

    def run[Result](self, title: str, jobs: Sequence[Job[Result]], pinned: bool = False) -> list[Result]:
        """The results in the order of the jobs. The first failure stops the rest and is raised.

        `pinned` jobs go to the same workers whenever the jobs have the same sizes, and so find what those have kept.
        """

    def run_pass[Result](self, title: str, jobs: Sequence[Job[Result]]) -> list[Result]:
        """As `run` with `pinned`, for one of many quick rounds that do not each deserve a progress bar."""

    def everywhere(self, call: Callable[[], None]) -> None:
        """Call once in every worker's process that can be reached."""


def run_jobs[Result](title: str, jobs: Sequence[Job[Result]]) -> list[Result]:
    """Run jobs one by one, here. An error names its job, and one that may pass is retried first."""
    results = []
    for job in jobs:
        with explained(f"{title} {job.name}"):
            results.append(retried(job.call))
    return results


def bundle[Result](jobs: Sequence[Job[Result]], threads: int) -> list[list[int]]:
    """The jobs' positions in groups that are each worth a round trip to a worker, the largest first."""
    share = max(len(jobs) // (_BUNDLES_A_THREAD * threads), 1)
    most_points = max(_BUNDLE_POINTS, sum(job.points for job in jobs) // _MOST_BUNDLES)
    largest_first = sorted(enumerate(job.points for job in jobs), key=lambda pair: -pair[1])
    return packed(largest_first, most_points, min(share, _BUNDLE_JOBS))


def packed(sizes: Iterable[tuple[int, int]], most_points: int, most_members: int) -> list[list[int]]:
    """Consecutive (position, points) pairs as groups of positions. One that is too large is alone."""
    groups: list[list[int]] = []
    points = 0
    for number, size in sizes:
        if not groups or points + size > most_points or len(groups[-1]) >= most_members:
            groups.append([])
            points = 0
        groups[-1].append(number)
        points += size
    return groups


@dataclass(frozen=True)
class InProcess:
    """Runs jobs one by one, here: for a whole small run that is itself a job."""

    memory: int

    def run[Result](self, title: str, jobs: Sequence[Job[Result]], pinned: bool = False) -> list[Result]:
        return run_jobs(title, jobs)

    def run_pass[Result](self, title: str, jobs: Sequence[Job[Result]]) -> list[Result]:
        return run_jobs(title, jobs)

    def everywhere(self, call: Callable[[], None]) -> None:
        call()
