"""A Dask cluster on this machine, which listens on loopback only."""

import logging
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster
from distributed.system import MEMORY_LIMIT
from tornado import web

from clusterlib.flows.forkserver import START_METHOD, start_forkserver
from clusterlib.io.source import PART_POINTS
from clusterlib.pipeline.memory import points_that_fit
from clusterlib.pipeline.run import Run

LOOPBACK = "127.0.0.1"
_SHARE_OF_MEMORY = 0.75
_MEMORY_FOR_A_DEFAULT_WORKER = 1_000_000_000

_LOCAL_CONFIG = {
    "distributed.worker.multiprocessing-method": START_METHOD,
    # Dask would set these in this process too.
    "distributed.nanny.pre-spawn-environ": {},
    # Jobs keep nothing on a worker, so there is nothing to spill, and a paused worker would never resume.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    # A slot whose worker is not back in time is closed for good.
    "distributed.deploy.lost-worker-timeout": "10m",
}


def local_size(run: Run) -> tuple[int, int]:
    """The most workers, and the memory of each."""
    settings, budget = run.settings, int(MEMORY_LIMIT * _SHARE_OF_MEMORY)
    # A worker takes longer to start than to get through a part.
    useful = -(-run.survey.points // min(PART_POINTS // 2, settings.tile_points))
    useful = useful if settings.labels_only else max(useful, settings.stability)
    fitting = budget // (settings.memory or _MEMORY_FOR_A_DEFAULT_WORKER)
    count = settings.workers or settings.max_workers or max(min(CPU_COUNT, fitting, useful), 1)
    memory = int(settings.memory or budget // count)
    points_that_fit(memory, len(run.survey.columns.dims))
    return count, memory


@contextmanager
def local_cluster(count: int, memory: int) -> Iterator[LocalCluster]:
    start_forkserver()
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_LOCAL_CONFIG))
        stack.enter_context(_script_hidden_from_workers())
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="pointquilt-"))
        with stops_deferred():
            cluster = LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                memory_limit=memory,
                host=LOOPBACK,
                dashboard_address=f"{LOOPBACK}:0",
                worker_dashboard_address=None,
                scheduler_kwargs={"dashboard": False},
                local_directory=folder,
                silence_logs=logging.CRITICAL + 1,
            )
            stack.enter_context(cluster)
        _add_dashboard(cluster.scheduler)
        yield cluster


@contextmanager
def stops_deferred() -> Iterator[None]:
    """Hold Ctrl-C and SIGTERM back. A cluster that is half started cannot be closed, and would leave workers behind."""
    caught: list[int] = []
    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in stops}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for caught_number in caught[:1]:
            signal.raise_signal(caught_number)


def _add_dashboard(scheduler: Any) -> None:
    """Loading Bokeh takes a second, so that waits until somebody opens the page."""
    routes = scheduler.http_application

    class FirstVisit(web.RequestHandler):
        def get(self) -> None:
            if not find_spec("bokeh"):
                self.write("The dashboard needs Bokeh: install pointquilt with its <code>dashboard</code> extra.")
                return
            if placeholder in routes.applications:
                from distributed.dashboard.scheduler import connect

                routes.applications.remove(placeholder)
                connect(routes, scheduler.http_server, scheduler)
            self.redirect("/status")

    placeholder = web.Application([("/(?:status)?", FirstVisit)])
    routes.add_application(placeholder)


@contextmanager
def _script_hidden_from_workers() -> Iterator[None]:
    """A new process runs its parent's script again unless that is named `__main__`. Workers need none of it."""
    script = sys.modules["__main__"]
    own, script.__spec__ = script.__spec__, ModuleSpec("__main__", None)
    try:
        yield
    finally:
        script.__spec__ = own
