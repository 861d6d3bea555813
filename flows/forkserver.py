"""The process that local workers are forked from. It loads the libraries once, while this one loads Prefect."""

import multiprocessing
import os

START_METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"

_WORKER_ENVIRONMENT = {
    # Dask supplies the parallelism.
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1"),
    # By default every freed array goes back to the system, and the next one is paid for in page faults.
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_ARENA_MAX": "2",
    # Files in the user's working folder must not stand in for libraries.
    "PYTHONSAFEPATH": "1",
}


def start_forkserver() -> None:
    """Returns at once, and does nothing if it is running already."""
    if START_METHOD == "forkserver":
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(["clusterlib.tasks.preload"])
        own = {name: os.environ[name] for name in _WORKER_ENVIRONMENT if name in os.environ}
        os.environ.update(_WORKER_ENVIRONMENT)
        try:
            forkserver.ensure_running()
        finally:
            for name in _WORKER_ENVIRONMENT:
                del os.environ[name]
            os.environ.update(own)
