"""Counts, centroids and bounds, from summaries of tiles that merge, so that a cluster may be larger than memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Summaries(NamedTuple):
    """Of some clusters' points in one tile. The last three have the shape (coordinates, clusters)."""

    clusters: np.ndarray
    counts: np.ndarray
    means: np.ndarray
    lows: np.ndarray
    highs: np.ndarray

    def take(self, places: np.ndarray) -> Summaries:
        return Summaries(*(field.take(places, axis=-1) for field in self))


def order_by_cluster(labels: np.ndarray) -> np.ndarray:
    """The positions of the labels from 0 up, each cluster's together and in their own order."""
    order = np.flatnonzero(labels >= 0)
    # One sort of numbers is several times as fast as a stable argsort.
    return np.sort(labels[order].astype(np.int64) << 32 | order) & (2**32 - 1)


def summarise(points: np.ndarray, labels: np.ndarray) -> Summaries:
    """Summarise `points`, of shape (coordinates, n), by their labels from 0 up."""
    order = order_by_cluster(labels)
    ordered = points.take(order, axis=1)
    return _reduce(Summaries(labels[order], np.ones(len(order), np.int64), ordered, ordered, ordered))


def merge_summaries(tiles: Sequence[Summaries], dimensions: int) -> Summaries:
    empty = summarise(np.empty((dimensions, 0)), np.empty(0, np.int32))
    joined = [np.concatenate(field, axis=-1) for field in zip(empty, *tiles, strict=True)]
    return _reduce(Summaries(*joined).take(np.argsort(joined[0], kind="stable")))


def position_columns(whole: Summaries) -> dict[str, np.ndarray]:
    """From summaries whose first rows are X, Y and Z."""
    table = {"cluster_id": whole.clusters, "points": whole.counts}
    for prefix, values in (("centroid", whole.means), ("min", whole.lows), ("max", whole.highs)):
        table |= {f"{prefix}_{name}": column for name, column in zip("xyz", values[:3], strict=True)}
    return table


def _reduce(parts: Summaries) -> Summaries:
    """Merge the parts of each cluster, which are consecutive."""
    starts = np.flatnonzero(np.diff(parts.clusters, prepend=-1))
    counts = np.add.reduceat(parts.counts, starts)
    lows, highs = np.fmin.reduceat(parts.lows, starts, axis=1), np.fmax.reduceat(parts.highs, starts, axis=1)
    # Summed from each cluster's own corner, because sums of map coordinates lose their last digits.
    steps = parts.means - np.repeat(lows, np.diff(starts, append=len(parts.clusters)), axis=1)
    means = lows + np.add.reduceat(steps * parts.counts, starts, axis=1) / counts
    return Summaries(parts.clusters[starts], counts, means, lows, highs)
