"""Messages and progress, for the Prefect UI and for whoever listens to the `pointquilt` logger."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import NamedTuple
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import create_progress_artifact, update_progress_artifact

from clusterlib.units import counted

LOGGER = logging.getLogger("pointquilt")
# Prefect prints the same messages itself.
LOGGER.addHandler(logging.NullHandler())
LOGGER.propagate = False

_TILES = "Clustering"
_SECONDS_BETWEEN_UPDATES = 2
# A slow or absent server must not hold up the jobs. One thread keeps the updates in order.
_SENDER = ThreadPoolExecutor(1, "pointquilt-progress")


class Progress(NamedTuple):
    """Travels as the `progress` attribute of a log record."""

    title: str
    points: int
    total_points: int
    seconds: float
    finished: bool


def announce(message: str, level: int = logging.INFO) -> None:
    LOGGER.log(level, "%s", message)
    get_run_logger().log(level, "%s", message)


class Meter:
    """Follows one batch of jobs."""

    def __init__(self, title: str, job_points: list[int]) -> None:
        self._title, self._jobs, self._total = title, len(job_points), sum(job_points)
        self._jobs_done = self._points = 0
        self._started = self._updated = time.perf_counter()
        self._artifact: UUID | None = None
        self._sending: Future[None] | None = None
        self._report()

    def advance(self, job_points: list[int]) -> None:
        self._points += sum(job_points)
        self._jobs_done += len(job_points)
        self._report()

    def _report(self) -> None:
        now, finished = time.perf_counter(), self._jobs_done == self._jobs
        progress = Progress(self._title, self._points, self._total, now - self._started, finished)
        LOGGER.debug("%s", self._title, extra={"progress": progress})
        due = now - self._updated >= _SECONDS_BETWEEN_UPDATES and (not self._sending or self._sending.done())
        # Each update is a call to the server, so other quick batches get no artifact.
        always = self._title == _TILES
        if due or (always and not self._jobs_done) or (finished and self._sending):
            self._updated, percent = now, 100.0 if finished else 100 * self._points / max(self._total, 1)
            words = f"{self._title}: {self._jobs_done:,} of {counted(self._jobs, 'tile' if always else 'job')}"
            self._sending = _SENDER.submit(copy_context().run, self._send, percent, words)

    def _send(self, percent: float, words: str) -> None:
        if self._artifact:
            update_progress_artifact(self._artifact, percent, words)
        else:
            self._artifact = create_progress_artifact(percent, description=words)  # type: ignore[assignment]
