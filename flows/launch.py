"""The flow as the command line runs it: quiet libraries, and bad input refused before a server is started for it."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from clusterlib.errors import PointquiltError
from clusterlib.flows.console import showing_progress
from clusterlib.flows.forkserver import start_forkserver
from clusterlib.flows.local_server import api_url, temporary_server
from clusterlib.flows.outage import impatient, no_answer
from clusterlib.paths import check_place
from clusterlib.settings import Settings

# Prefect refuses parameters over 512 KiB.
_MOST_INPUT_BYTES_SHOWN = 100_000


class _ManyInputs:
    """Prefect records only the name of a type that it cannot serialise."""

    __slots__ = ("_inputs",)

    def __init__(self, inputs: Sequence[str]) -> None:
        self._inputs = inputs

    def __iter__(self) -> Iterator[str]:
        return iter(self._inputs)


def launch(inputs: Sequence[str], output: str, settings: Settings, tuning: bool = False) -> dict[str, Any]:
    for place in (*inputs, output, settings.model or settings.start or ""):
        check_place(place)
    # An orderly exit, so that the run is marked and its cluster closed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Prefect's messages still reach the server and its UI.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_SERVER_LOGGING_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_API_REQUEST_TIMEOUT", "20")
    if settings.is_local:
        start_forkserver()
    gc.disable()
    import httpx

    from clusterlib.flows import cluster_cloud, tune_cloud
    from clusterlib.pipeline.run import Run
    from clusterlib.tasks.tuning import for_sweep

    # The libraries' objects live to the end, and searching them for garbage costs a second of every run.
    gc.freeze()
    gc.enable()
    for name in ("distributed", "distributed.client"):  # Dask gives the second a level of its own.
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    server = api_url()
    if not server and not settings.settle:
        # A server of the user's should see the run fail, but nobody sees a temporary one.
        Run(inputs, output, for_sweep(settings) if tuning else settings)
    few = sum(map(len, inputs)) <= _MOST_INPUT_BYTES_SHOWN
    flow: Any = (tune_cloud if tuning else cluster_cloud).with_options(validate_parameters=False)
    try:
        with impatient(flow, server) if server else temporary_server(), showing_progress():
            return dict(flow(list(inputs) if few else _ManyInputs(inputs), output, settings))
    except (RuntimeError, httpx.TransportError) as error:
        if isinstance(error, RuntimeError) and "Failed to reach API" not in str(error):
            raise
        raise PointquiltError(no_answer(str(server))) from None
