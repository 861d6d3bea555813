"""Messages and progress, for the Prefect UI and for whoever listens to the `pointquilt` logger."""

import logging
import time
from typing import NamedTuple
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import create_progress_artifact, update_progress_artifact

LOGGER = logging.getLogger("pointquilt")
# Prefect prints the same messages itself.
LOGGER.addHandler(logging.NullHandler())
LOGGER.propagate = False

_SECONDS_BETWEEN_UPDATES = 3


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
        self._title, self._jobs_left, self._total, self._points = title, len(job_points), sum(job_points), 0
        self._started = self._updated = time.perf_counter()
        self._artifact: UUID | None = None
        self._report()

    def advance(self, job_points: list[int]) -> None:
        self._points += sum(job_points)
        self._jobs_left -= len(job_points)
        self._report()

    def _report(self) -> None:
        now = time.perf_counter()
        progress = Progress(self._title, self._points, self._total, now - self._started, self._jobs_left == 0)
        LOGGER.debug("%s", self._title, extra={"progress": progress})
        # Each update is a call to the server, so quick stages get no artifact.
        if now - self._updated >= _SECONDS_BETWEEN_UPDATES or (progress.finished and self._artifact):
            self._updated, percent = now, 100 * self._points / max(self._total, 1)
            if self._artifact:
                update_progress_artifact(self._artifact, percent)
            else:
                self._artifact = create_progress_artifact(percent, description=self._title)  # type: ignore[assignment]
