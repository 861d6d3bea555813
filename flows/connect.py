"""The Dask cluster of a run: one that is running, one of a named class, or one on this machine."""

import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from distributed import Client
from distributed.system import MEMORY_LIMIT
from distributed.versions import VersionMismatchWarning

import clusterlib
from clusterlib.errors import InputError, PointquiltError
from clusterlib.flows.local_cluster import local_cluster, local_size, stops_deferred
from clusterlib.flows.named_cluster import check_submission, named_cluster
from clusterlib.flows.tls import clear_stale_tls_errors
from clusterlib.paths import user_path
from clusterlib.pipeline.admission import Admission, admit, wrong_version
from clusterlib.pipeline.run import Run
from clusterlib.tasks.cluster_watch import ClusterWatch
from clusterlib.tasks.dask_workers import DaskWorkers
from clusterlib.tasks.monitoring import link_dashboard
from clusterlib.tasks.progress import announce
from clusterlib.units import counted, format_bytes

_SECONDS_TO_CONNECT = 15
# Dask asks for as many workers as would clear the waiting tasks in this time. Only a few for each worker ever wait.
_ADAPTIVE_TARGET = "500ms"


@contextmanager
def connect(run: Run) -> Iterator[DaskWorkers]:
    started, settings = time.perf_counter(), run.settings
    with ExitStack() as stack:
        stack.enter_context(_quiet_dask())
        if settings.is_local:
            workers = _local(run, stack)
        else:
            clear_stale_tls_errors()
            address, wait = settings.scheduler, settings.seconds_without_workers
            client, name = _existing(address, wait, stack) if address else _named(run, stack)
            workers = _checked(run, ClusterWatch(client, name, wait, settings.max_workers))
        stack.callback(workers.stop)
        if link := workers.client.dashboard_link:
            link_dashboard(link)
        run.timings["connect"] = time.perf_counter() - started
        yield workers


def _local(run: Run, stack: ExitStack) -> DaskWorkers:
    settings, (count, memory) = run.settings, local_size(run)
    cluster = stack.enter_context(local_cluster(settings.min_workers or 1 if settings.max_workers else count, memory))
    client = _client_of(run, cluster, stack)
    most = "Up to " * bool(settings.max_workers)
    announce(f"{most}{counted(count, 'worker')} on this machine, with up to {format_bytes(memory)} each")
    watch = ClusterWatch(client, "the local cluster", settings.seconds_without_workers, settings.max_workers)
    return DaskWorkers(watch, memory)


def _named(run: Run, stack: ExitStack) -> tuple[Client, str]:
    settings, name = run.settings, str(run.settings.cluster)
    cluster = stack.enter_context(named_cluster(run, name))
    # Without a size of ours, the one in the class's own options stands.
    if wanted := settings.workers or settings.min_workers or ("n_workers" not in settings.cluster_options):
        check_submission(cluster, name, int(wanted))
    announce(f"Waiting for the {name} cluster's first worker")
    return _client_of(run, cluster, stack), f"the {name} cluster"


def _client_of(run: Run, cluster: Any, stack: ExitStack) -> Client:
    if run.settings.max_workers:
        bounds = {"minimum": run.settings.min_workers or 1, "maximum": run.settings.max_workers}
        # Workers outlast the pauses between stages, since a new one may have to queue again.
        pace = {"target_duration": _ADAPTIVE_TARGET, "wait_count": 30} if hasattr(cluster, "worker_spec") else {}
        cluster.adapt(**bounds, **pace)
    with stops_deferred():
        return stack.enter_context(Client(cluster, set_as_default=False))


def _existing(address: str, wait: float, stack: ExitStack) -> tuple[Client, str]:
    where: dict[str, Any] = {"address": address}
    if address.endswith(".json"):
        if not user_path(address).is_file():
            raise InputError(f"{address}: there is no such scheduler file. Start the scheduler, or check the path.")
        where = {"scheduler_file": str(user_path(address))}
    try:
        client = Client(**where, timeout=min(wait, _SECONDS_TO_CONNECT), set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"No Dask scheduler answers at {address} ({cause}). Check the address and any TLS settings, "
            "or leave --scheduler out to use this machine."
        ) from None
    return stack.enter_context(client), f"the Dask cluster at {address}"


def _checked(run: Run, watch: ClusterWatch) -> DaskWorkers:
    """Refuse, before any work, a cluster whose workers could not do it."""
    watch.wait_for_worker()
    client, python = watch.client, "{}.{}.".format(*sys.version_info)
    versions: Any = client.get_versions(packages=["pointquilt"])
    for address, facts in versions["workers"].items():
        packages = facts["packages"]
        if packages["pointquilt"] is None:
            raise PointquiltError(wrong_version(f"The worker {address}", None, clusterlib.__version__))
        if not packages["python"].startswith(python):
            raise PointquiltError(
                f"The worker {address} has Python {packages['python']}, and this run has {python}x. Use the same."
            )
    admission = Admission.of(run)
    for outcome in client.run(admit, *admission, on_error="return").values():
        # A worker that has just gone is no fault.
        if isinstance(outcome, Exception) and not isinstance(outcome, OSError):
            raise outcome
    watch.wait_for_worker()
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    # A worker's threads share its memory.
    shares = [(worker["memory_limit"] or MEMORY_LIMIT) // worker["nthreads"] for worker in workers]
    announce(f"{counted(len(workers), 'worker')} in {watch.name}")
    return DaskWorkers(watch, run.settings.memory or min(shares, default=MEMORY_LIMIT), admission)


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """What matters is checked here and raised. Dask's own lines about starting and stopping would only bury it."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(max(level, logging.WARNING))
    warnings.filterwarnings("ignore", category=VersionMismatchWarning)
    warnings.filterwarnings("ignore", "Sending large graph")
    try:
        yield
    finally:
        logger.setLevel(level)
