"""Scores of the clusters as wholes, from their centroids and spreads, without a clusters x clusters matrix."""

from typing import NamedTuple

import numpy as np

from clusterlib.algorithms.metrics import Space

# Separation is exact up to 20,000 clusters, and beyond that measures this many pairs.
_MOST_PAIRS = 400_000_000


class Shapes(NamedTuple):
    separation: float
    separation_sampled: bool
    ratios: np.ndarray  # their mean is the Davies-Bouldin index
    rivals: np.ndarray  # see `distances.rivals`


def measure_shapes(
    space: Space, centroids: np.ndarray, spreads: np.ndarray, queries: np.ndarray, owners: np.ndarray, seed: int
) -> Shapes:
    """Of two clusters or more. Centroids and queries have the shape (dimensions, n)."""
    from clusterlib.analysis import distances

    count, centroids = len(spreads), np.ascontiguousarray(centroids)
    chosen = np.random.default_rng(seed).permutation(count)[: max(_MOST_PAIRS // count, 1000)]
    everyone = np.zeros(len(chosen), np.int64), np.full(len(chosen), count)
    sums = distances.sum_distances(space.kind, centroids.take(chosen, axis=1), centroids, *everyone)[0]
    tree = distances.CentroidTree.of(centroids, spreads)
    rivals = distances.rivals(space.kind, tree, np.ascontiguousarray(queries.T), owners.astype(np.int64))
    return Shapes(
        float(sums.mean()) / (count - 1), len(chosen) < count, distances.worst_ratios(space.kind, tree), rivals
    )
