"""What the stages need from whatever runs their jobs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Job(Generic[Result]):
    """Work that can be pickled, and that is safe to repeat."""

    name: str  # the file or tile, for messages
    points: int  # for progress
    call: Callable[[], Result]


class Workers(Protocol):
    @property
    def memory(self) -> int:
        """Bytes that one job may use, its worker's own included."""

    def run(self, title: str, jobs: Sequence[Job[Result]]) -> list[Result]:
        """The results in the order of the jobs. The first failure stops the rest and is raised."""


@dataclass(frozen=True)
class InProcess:
    """Runs jobs one by one, here."""

    memory: int = 2**62

    def run(self, title: str, jobs: Sequence[Job[Result]]) -> list[Result]:
        return [job.call() for job in jobs]
