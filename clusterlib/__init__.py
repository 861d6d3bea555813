"""Exact clustering of point clouds of any size."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clusterlib.errors import InputError
    from clusterlib.estimators.dbscan import DBSCAN
    from clusterlib.estimators.mixture import GaussianMixture
    from clusterlib.result import open_result
    from clusterlib.settings import Settings

__version__ = "0.2.0"
__all__ = ["DBSCAN", "GaussianMixture", "InputError", "Settings", "open_result"]

# Loaded on first use, so that workers and `--help` pay only for what they need.
_MODULES = {
    "DBSCAN": "estimators.dbscan",
    "GaussianMixture": "estimators.mixture",
    "InputError": "errors",
    "Settings": "settings",
    "open_result": "result",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
