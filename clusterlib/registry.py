"""The algorithms. Each is a module of `clusterlib.pipeline.methods` with a function `choose(run) -> Method`."""

_FITTED = ("k", "max_iterations", "tolerance", "model", "start")

# With the settings that mean something to it, besides those that all share.
ALGORITHMS: dict[str, tuple[str, ...]] = {
    "dbscan": ("eps", "min_samples", "metric", "class_groups"),
    "gmm": (*_FITTED, "scope", "covariance", "regularisation", "max_components", "halo", "outlier_distance"),
    "kmeans": _FITTED,
    "hierarchical": ("k", "eps", "linkage", "metric"),
}


def foreign_settings(algorithm: str) -> set[str]:
    """Those of the other algorithms."""
    return {name for names in ALGORITHMS.values() for name in names} - set(ALGORITHMS[algorithm])
