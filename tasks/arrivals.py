"""The start of a run that nobody attends: it waits for files that are still being copied."""

import time
from collections.abc import Iterable
from pathlib import Path

from prefect.context import FlowRunContext

from clusterlib.io.arrivals import Arrivals, UnfinishedError
from clusterlib.io.output import OutputFolder
from clusterlib.pipeline.run import Run
from clusterlib.settings import Settings
from clusterlib.tasks.progress import announce
from clusterlib.tasks.stages import inspect_inputs, plain_task
from clusterlib.units import counted

_SETTLE_SECONDS_WHEN_DEPLOYED = 30
_PATIENCE = 4  # times `settle`
_LOOKS_A_PERIOD = 10


def inspect_when_whole(inputs: Iterable[str | Path] | str | Path, output: str | Path, settings: Settings) -> Run:
    seconds = _settle_seconds(settings)
    if not seconds:
        return inspect_inputs(inputs, output, settings)
    places = [str(place) for place in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    arrivals, deadline = Arrivals(places, OutputFolder.at(output), seconds), time.monotonic() + _PATIENCE * seconds
    while True:
        wait_for_files(arrivals, seconds / _LOOKS_A_PERIOD, deadline)
        run = inspect_inputs(places, output, settings)
        # A copy may have begun in between. From here on, reading checks each file's fingerprint.
        if not arrivals.changed():
            return run


@plain_task(name="wait for files", task_run_name="wait for files")
def wait_for_files(arrivals: Arrivals, pause: float, deadline: float) -> None:
    announced = False
    while doubts := arrivals.unfinished():
        path, reason = next(iter(doubts.items()))
        others = f" (also in doubt: {counted(len(doubts) - 1, 'other file')})" * (len(doubts) > 1)
        if time.monotonic() > deadline:
            raise UnfinishedError(
                f"{path}: it may still be being copied: {reason}{others}. Nothing was changed. Run again when it is "
                "complete; if it is, run once with --settle 0."
            )
        if not announced:
            announce(f"Waiting for {path}: {reason}{others}")
            announced = True
        time.sleep(pause)


def _settle_seconds(settings: Settings) -> float:
    if settings.settle is not None:
        return settings.settle
    from prefect.runtime import deployment

    return _SETTLE_SECONDS_WHEN_DEPLOYED if FlowRunContext.get() and deployment.id else 0
