"""The Prefect flow, its connection to Dask, and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import clusterlib.tasks  # noqa: F401 - turns telemetry off before anything imports Prefect

if TYPE_CHECKING:
    from clusterlib.flows.cluster import cluster_cloud
    from clusterlib.flows.tune import tune_cloud

__all__ = ["cluster_cloud", "tune_cloud"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts without Prefect.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{name.removesuffix('_cloud')}"), name)
