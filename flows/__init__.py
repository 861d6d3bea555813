"""The Prefect flow, its connection to Dask, and the command line."""

from typing import TYPE_CHECKING, Any

import clusterlib.tasks  # noqa: F401 - turns telemetry off before anything imports Prefect

if TYPE_CHECKING:
    from clusterlib.flows.cluster import cluster_cloud

__all__ = ["cluster_cloud"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts without Prefect.
    if name != "cluster_cloud":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from clusterlib.flows.cluster import cluster_cloud

    return cluster_cloud
