"""The Dask cluster of a run: the user's own, or one on this machine that listens on loopback only."""

import logging
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from clusterlib.errors import InputError, PointquiltError
from clusterlib.flows.forkserver import START_METHOD, start_forkserver
from clusterlib.io.source import PART_POINTS
from clusterlib.pipeline.memory import points_that_fit
from clusterlib.pipeline.run import Run
from clusterlib.tasks.dask_workers import DaskWorkers
from clusterlib.tasks.progress import announce
from clusterlib.units import counted, format_bytes

_SHARE_OF_MEMORY = 0.75
_MEMORY_FOR_A_DEFAULT_WORKER = 1_000_000_000
_SECONDS_TO_CONNECT = 15
_SECONDS_FOR_A_WORKER = 120
_LOOPBACK = "127.0.0.1"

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
    "distributed.scheduler.no-workers-timeout": "5m",
}


@contextmanager
def connect(run: Run) -> Iterator[DaskWorkers]:
    started = time.perf_counter()
    with _existing(run, run.settings.scheduler) if run.settings.scheduler else _local(run) as workers:
        run.timings["connect"] = time.perf_counter() - started
        try:
            yield workers
        finally:
            workers.stop()


@contextmanager
def _existing(run: Run, address: str) -> Iterator[DaskWorkers]:
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({str(error).splitlines()[0]}). Check the address, "
            "or leave --scheduler out to use this machine."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError:
            raise PointquiltError(f"The Dask cluster at {address} has no workers. Start some, and run again.") from None
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        # A worker's threads share its memory.
        memory = run.settings.memory or min((w["memory_limit"] or MEMORY_LIMIT) // w["nthreads"] for w in workers)
        announce(f"{counted(len(workers), 'worker')} at {address}")
        yield DaskWorkers(client, memory)


@contextmanager
def _local(run: Run) -> Iterator[DaskWorkers]:
    settings, budget = run.settings, int(MEMORY_LIMIT * _SHARE_OF_MEMORY)
    # A worker takes longer to start than to get through a part.
    useful = -(-run.survey.points // min(PART_POINTS // 2, settings.tile_points))
    useful = useful if settings.labels_only else max(useful, settings.stability)
    count = settings.workers or max(
        min(CPU_COUNT, budget // (settings.memory or _MEMORY_FOR_A_DEFAULT_WORKER), useful), 1
    )
    memory = int(settings.memory or budget // count)
    points_that_fit(memory, len(run.survey.columns.dims))
    start_forkserver()
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_LOCAL_CONFIG))
        stack.enter_context(_script_hidden_from_workers())
        cluster = LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            memory_limit=memory,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False},
            local_directory=stack.enter_context(tempfile.TemporaryDirectory(prefix="pointquilt-")),
            silence_logs=logging.CRITICAL + 1,
        )
        client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
        announce(f"{counted(count, 'worker')} on this machine, with up to {format_bytes(memory)} each")
        yield DaskWorkers(client, memory)


@contextmanager
def _script_hidden_from_workers() -> Iterator[None]:
    """A new process runs its parent's script again unless that is named `__main__`. Workers need none of it."""
    script = sys.modules["__main__"]
    own, script.__spec__ = script.__spec__, ModuleSpec("__main__", None)
    try:
        yield
    finally:
        script.__spec__ = own
