"""The silhouette of a seeded sample of points, each scored against the real clusters.

Queries are a uniform sample, which gives the overall value, and a few points of every cluster, so that each has a
value. A cluster larger than the uniform sample is represented by a stand-in of that size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clusterlib.algorithms.metrics import Space
from clusterlib.algorithms.sampling import draws

SAMPLE_POINTS = 20_000
_EXTRA_QUERIES = 7  # for each point of the uniform sample
_MOST_A_CLUSTER = 50
_QUERY_STREAM, _STAND_IN_STREAM = 1, 2


class Queries(NamedTuple):
    points: np.ndarray
    clusters: np.ndarray
    rows: np.ndarray

    def take(self, chosen: np.ndarray) -> Queries:
        return Queries(*(field[..., chosen] for field in self))


class Sampling(NamedTuple):
    """Draws follow from rows, and the lowest are taken, so a tile's choice holds its part of the cloud's."""

    seed: int
    rate: float
    each: int  # queries of every cluster
    stand_in: int

    @classmethod
    def of(cls, sizes: np.ndarray, seed: int, points: int) -> Sampling:
        return cls(
            seed, points / sizes.sum(), int(np.clip(_EXTRA_QUERIES * points // len(sizes), 1, _MOST_A_CLUSTER)), points
        )

    def lots(self, rows: np.ndarray) -> np.ndarray:
        return draws(rows, self.seed, _QUERY_STREAM)

    def choose(self, candidates: Queries, sizes: np.ndarray | None = None) -> Queries:
        """In order of cluster. The size of each candidate's whole cluster spares sorting the hopeless ones."""
        lots = self.lots(candidates.rows)
        order = np.flatnonzero(lots < (1 if sizes is None else np.maximum(self.rate, (3 * self.each + 40) / sizes)))
        order = order[np.lexsort((lots[order], candidates.clusters[order]))]
        clusters = candidates.clusters[order]
        ranks = np.arange(len(order)) - np.searchsorted(clusters, clusters)
        return candidates.take(order[(ranks < self.each) | (lots[order] < self.rate)])

    def merge(self, parts: Sequence[Queries]) -> Queries:
        return self.choose(Queries(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True))))

    def stands_in(self, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.asarray(draws(rows, self.seed, _STAND_IN_STREAM) * sizes < self.stand_in)


def partial_sums(space: Space, members: Queries, queries: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """(points, sum of distances, sum of squares) from each query to the members of its entry of `clusters`."""
    from clusterlib.analysis.distances import sum_distances

    members = members.take(np.argsort(members.clusters, kind="stable"))
    starts, stops = (np.searchsorted(members.clusters, clusters, side) for side in ("left", "right"))
    sums = sum_distances(space.kind, np.ascontiguousarray(queries), np.ascontiguousarray(members.points), starts, stops)
    return np.vstack([stops - starts, sums])


class Silhouette(NamedTuple):
    mean: float
    half_width: float  # of the 95% interval
    points: int
    by_cluster: np.ndarray


def combine(sampling: Sampling, queries: Queries, sizes: np.ndarray, pairs: np.ndarray, sums: np.ndarray) -> Silhouette:
    """`pairs` are (query, cluster): each query with its own cluster, then the rivals. `sums` is over all tiles."""
    count, clusters = len(queries.rows), pairs[:, 1]
    others, whole = sums[0].copy(), sizes[clusters].astype(float)
    others[:count] -= sampling.stands_in(queries.rows, sizes[queries.clusters])
    whole[:count] -= 1
    means = sums[1] / np.maximum(others, 1)
    variances = np.maximum(sums[2] / np.maximum(others, 1) - means**2, 0)
    errors = np.sqrt(variances / np.maximum(others, 1) * np.maximum(1 - others / np.maximum(whole, 1), 0))

    by_distance = count + np.lexsort((means[count:], pairs[count:, 0]))
    nearest = by_distance[np.unique(pairs[by_distance, 0], return_index=True)[1]]
    own, other = means[:count], means[nearest]
    larger = np.maximum(own, other)
    defined = (whole[:count] > 0) & (larger > 0)
    larger = np.where(defined, larger, np.inf)
    values = (other - own) / larger
    by_cluster = np.bincount(queries.clusters, values) / np.bincount(queries.clusters)

    uniform = np.flatnonzero(sampling.lots(queries.rows) < sampling.rate)
    variance = values[uniform].var() / len(uniform) * (1 - len(uniform) / sizes.sum())
    # All queries share a stand-in, so its errors are taken to add up, and only those of different clusters to cancel.
    effects = np.zeros(len(sizes))
    for chosen, slopes in ((np.arange(count), other / larger**2), (nearest, own / larger**2)):
        np.add.at(effects, clusters[chosen[uniform]], (errors[chosen] * slopes)[uniform] / len(uniform))
    return Silhouette(
        float(values[uniform].mean()), 1.96 * float(np.sqrt(variance + effects @ effects)), len(uniform), by_cluster
    )
