"""A cluster of any Dask cluster class, started for one run."""

import pkgutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask

from clusterlib.errors import InputError, PointquiltError
from clusterlib.flows.local_cluster import LOOPBACK, stops_deferred
from clusterlib.paths import is_remote
from clusterlib.pipeline.run import Run
from clusterlib.settings import suggestion

_JOB_QUEUES = {"slurm": "SLURM", "pbs": "PBS", "sge": "SGE", "lsf": "LSF", "htcondor": "HTCondor"}
_JOB_QUEUES |= {"oar": "OAR", "moab": "Moab"}
_CLASSES = {name: f"dask_jobqueue.{kind}Cluster" for name, kind in _JOB_QUEUES.items()}
_CLASSES["kubernetes"] = "dask_kubernetes.operator.KubeCluster"
_EXTRAS = {"dask_jobqueue": "jobqueue", "dask_kubernetes": "kubernetes"}


def cluster_class(name: str) -> type:
    path = _CLASSES.get(name.lower(), name)
    if "." not in path:
        raise InputError(f"cluster cannot be {name!r}. {suggestion(name, _CLASSES)} Or give a class's dotted path.")
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        extra = _EXTRAS.get(path.partition(".")[0])
        remedy = f"Install pointquilt with its `{extra}` extra." if extra else "Check the name."
        raise InputError(f"cluster {name} cannot be loaded: {error}. {remedy}") from None
    if not (isinstance(found, type) and all(hasattr(found, method) for method in ("scale", "adapt", "close"))):
        raise InputError(f"cluster {name} is not a Dask cluster class. Name one, such as dask_jobqueue.SLURMCluster.")
    return found


@contextmanager
def named_cluster(run: Run, name: str) -> Iterator[Any]:
    kind, options = cluster_class(name), dict(run.settings.cluster_options)
    if any(base.__name__ == "JobQueueCluster" for base in kind.__mro__):
        options = _job_queue_options(run, kind, options)
    with ExitStack() as stack:
        try:
            with stops_deferred():
                cluster = stack.enter_context(kind(**options))
        except (TypeError, ValueError) as error:
            raise InputError(f"cluster {name} refuses its cluster-options: {_first_line(error)}") from None
        except Exception as error:
            raise PointquiltError(f"The {name} cluster did not start: {_first_line(error)}") from None
        yield cluster


def check_submission(cluster: Any, name: str, workers: int) -> None:
    """Ask for workers, and wait until they are asked for: a job that the queue refuses would only be logged."""
    try:
        with stops_deferred():
            if hasattr(cluster, "worker_spec"):
                cluster.sync(_scaled, cluster, workers)
            else:
                cluster.scale(workers)
    except Exception as error:
        raise PointquiltError(
            f"The {name} cluster cannot start workers: {' '.join(str(error).split())[-400:]}"
        ) from None


async def _scaled(cluster: Any, workers: int) -> None:
    cluster.scale(workers)
    await cluster


def _job_queue_options(run: Run, kind: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Whoever reaches a scheduler can run code on its workers, and by default this one is open to the whole network."""
    queue = options.get("config_name") or kind.job_cls.default_config_name()
    scheduler = options.get("scheduler_options") or dask.config.get(f"jobqueue.{queue}.scheduler-options", None) or {}
    options["scheduler_options"] = {"dashboard_address": f"{LOOPBACK}:0"} | scheduler
    if "security" not in options and "protocol" not in options and not dask.config.get("distributed.comm.tls.ca-file"):
        # The workers read their keys from files that only this user may open.
        folder = Path.home() if is_remote(run.output.scratch) else run.output.scratch
        options = {"shared_temp_directory": str(folder)} | options | {"security": True}
    # One process for each core, as LAZ coding holds the GIL.
    processes = {"processes": options["cores"]} if "cores" in options else {}
    return processes | options | {"security": options.get("security") or None}


def _first_line(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0] or type(error).__name__
