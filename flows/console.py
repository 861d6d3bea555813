"""What the command line shows while a run goes on: bars in a terminal, plain lines in a log."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clusterlib.tasks.progress import Progress

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def showing_progress() -> Iterator[None]:
    logger = logging.getLogger("pointquilt")
    handler = _Bars() if sys.stderr.isatty() else _Lines()
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        handler.close()


def _throughput(progress: "Progress") -> str:
    rate = progress.points / max(progress.seconds, 1e-3)
    return f"{rate / 1e6:.1f} M points/s" if rate >= 1e5 else f"{rate:,.0f} points/s"


def _message(record: logging.LogRecord) -> str:
    return ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()


class _Lines(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._shown = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        progress = getattr(record, "progress", None)
        if progress is None:
            line = _message(record)
        elif progress.finished:
            line = f"{progress.title}: done in {progress.seconds:.1f} s, {_throughput(progress)}"
        elif time.monotonic() - self._shown >= _SECONDS_BETWEEN_LINES:
            line = f"{progress.title}: {progress.points / max(progress.total_points, 1):.0%}, {_throughput(progress)}"
        else:
            return
        self._shown = time.monotonic()
        sys.stderr.write(f"{time.strftime('%H:%M:%S')} {line}\n")


class _Bars(logging.Handler):
    """One live bar at a time, so that finished bars and messages stay in the order in which they happened."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._new_bar = lambda: progress.Progress(
            progress.TextColumn("{task.description:<15}"),
            progress.BarColumn(bar_width=24),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[throughput]:>16}"),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=self._console,
            refresh_per_second=4,
        )
        self._bar: progress.Progress | None = None

    def emit(self, record: logging.LogRecord) -> None:
        progress = getattr(record, "progress", None)
        if progress is None:
            self._console.print(_message(record), style="yellow" if record.levelno >= logging.WARNING else None)
            return
        if self._bar is None or self._bar.tasks[0].description != progress.title:
            self.close()
            self._bar = self._new_bar()
            self._bar.add_task(progress.title, total=progress.total_points, throughput="")
            self._bar.start()
        throughput = _throughput(progress) if progress.points else ""
        self._bar.update(self._bar.task_ids[0], completed=progress.points, throughput=throughput)
        if progress.finished:
            self.close()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None
