"""Dendrograms of leaves that stand for one point or many, as SciPy's linkage matrices, and their cuts."""

import heapq
from typing import Literal

import numpy as np

from clusterlib.algorithms.metrics import Space

Linkage = Literal["single", "complete", "average", "centroid", "ward", "variance", "divisive"]
# These rest on means, which minimise squared Euclidean distance and no other.
NEEDS_MEANS = ("centroid", "ward", "variance", "divisive")


def dendrogram(leaves: np.ndarray, sizes: np.ndarray, linkage: Linkage, space: Space) -> np.ndarray:
    """Rows of (left, right, distance, leaves) in the order of merging, for `leaves` of shape (dimensions, n)."""
    from scipy.cluster import hierarchy

    if len(sizes) < 2:
        return np.empty((0, 4))
    if linkage == "divisive":
        return _divide(leaves - leaves[:, :1], sizes)
    # SciPy knows no sizes, which single and complete linkage do not use.
    if linkage in ("single", "complete") or (linkage != "variance" and (sizes == 1).all()):
        return np.asarray(hierarchy.linkage(space.pairwise(leaves), linkage))
    return _agglomerate(
        _Averages(space.pairwise(leaves), sizes) if linkage == "average" else _Means(leaves, sizes, linkage)
    )


def cut(merges: np.ndarray, clusters: int | None = None, distance: float | None = None) -> np.ndarray:
    """Each leaf's cluster, numbered by lowest leaf: after all but the last merges, or those within `distance`."""
    count = len(merges) + 1
    children = merges[:, :2].astype(int).tolist()
    made = [True] * count
    for step, (left, right) in enumerate(children):
        # Centroid and variance linkage can merge at a lower distance than a child did.
        wanted = step < count - clusters if clusters else merges[step, 2] <= distance
        made.append(wanted and made[left] and made[right])
    roots = np.arange(len(made))
    for step in reversed(range(len(merges))):
        if made[count + step]:
            roots[children[step]] = roots[count + step]
    _, firsts, labels = np.unique(roots[:count], return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[labels]


class _Means:
    def __init__(self, leaves: np.ndarray, sizes: np.ndarray, linkage: Linkage) -> None:
        self.means, self.sizes, self.linkage = leaves - leaves[:, :1], sizes.astype(float), linkage

    def distances(self, slot: int) -> np.ndarray:
        squares = ((self.means - self.means[:, slot, None]) ** 2).sum(axis=0)
        if self.linkage == "centroid":
            return np.sqrt(squares)
        joint = self.sizes + self.sizes[slot]
        added_squares = self.sizes * self.sizes[slot] / joint * squares
        # The union's variance, less the size-weighted mean of its two parts' variances.
        return np.asarray(np.sqrt(2 * added_squares if self.linkage == "ward" else added_squares / joint))

    def merge(self, slot: int, other: int) -> None:
        self.sizes[slot] += self.sizes[other]
        self.means[:, slot] += (self.means[:, other] - self.means[:, slot]) * self.sizes[other] / self.sizes[slot]


class _Averages:
    def __init__(self, condensed: np.ndarray, sizes: np.ndarray) -> None:
        from scipy.spatial.distance import squareform

        self.matrix, self.sizes = squareform(condensed), sizes.astype(float)

    def distances(self, slot: int) -> np.ndarray:
        return np.array(self.matrix[slot])

    def merge(self, slot: int, other: int) -> None:
        pair = [slot, other]
        self.matrix[slot] = self.matrix[:, slot] = self.sizes[pair] @ self.matrix[pair] / self.sizes[pair].sum()
        self.sizes[slot] += self.sizes[other]


def _agglomerate(clusters: _Means | _Averages) -> np.ndarray:
    """Each cluster keeps a lower bound on its nearest distance, made exact only when it is the lowest of all."""
    count = len(clusters.sizes)
    names, leaves, alive = np.arange(count), np.ones(count, int), np.ones(count, bool)
    bounds, partners = np.zeros(count), np.full(count, -1)

    def measure(slot: int) -> np.ndarray:
        distances = np.where(alive, clusters.distances(slot), np.inf)
        distances[slot] = np.inf
        bounds[slot], partners[slot] = distances.min(), distances.argmin()
        return distances

    merges = np.empty((count - 1, 4))
    for step in range(count - 1):
        while partners[slot := int(bounds.argmin())] < 0:
            measure(slot)
        other = int(partners[slot])
        leaves[slot] += leaves[other]
        merges[step] = *sorted(names[[slot, other]]), bounds[slot], leaves[slot]
        clusters.merge(slot, other)
        names[slot], alive[other], bounds[other] = count + step, False, np.inf
        partners[(partners == slot) | (partners == other)] = -1
        distances = measure(slot)
        closer = distances < bounds
        bounds[closer], partners[closer] = distances[closer], slot
    return merges


def _divide(leaves: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Bisect the cluster with the largest sum of squares S, again and again. A split's distance is sqrt(2 S)."""
    count = len(sizes)
    merges = np.empty((count - 1, 4))
    waiting: list[tuple[float, int, int, np.ndarray]] = []

    def add(members: np.ndarray, parent: int, side: int) -> None:
        if len(members) == 1:
            merges[parent, side] = members[0]
        else:
            squares = float((_centred(leaves[:, members], sizes[members]) ** 2 @ sizes[members]).sum())
            heapq.heappush(waiting, (-squares, parent, side, members))

    add(np.arange(count), -1, 0)
    for step in reversed(range(count - 1)):
        negative_squares, parent, side, members = heapq.heappop(waiting)
        if parent >= 0:
            merges[parent, side] = count + step
        merges[step, 2:] = np.sqrt(-2 * negative_squares), len(members)
        upper = _bisect(_centred(leaves[:, members], sizes[members]), sizes[members])
        add(members[~upper], step, 0)
        add(members[upper], step, 1)
    return merges


def _centred(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    steps = points - points[:, :1]
    return np.asarray(steps - (steps @ sizes / sizes.sum())[:, None])


def _bisect(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """2-means of centred points, from the best cut across any of their principal axes."""
    if len(sizes) == 2 or not points.any():
        return np.arange(len(sizes)) >= len(sizes) // 2
    orders = np.argsort(np.linalg.eigh(points * sizes @ points.T)[1].T[-3:] @ points, axis=1)
    below = np.cumsum(sizes[orders], axis=1)[:, :-1]
    gains = (np.cumsum((points * sizes)[:, orders], axis=2)[:, :, :-1] ** 2).sum(axis=0) / (
        below * (sizes.sum() - below)
    )
    axis, position = np.unravel_index(gains.argmax(), gains.shape)
    upper = np.zeros(len(sizes), bool)
    upper[orders[axis, position + 1 :]] = True
    for _ in range(100):
        low, high = (points[:, side] @ sizes[side] / sizes[side].sum() for side in (~upper, upper))
        moved = (high - low) @ points > (high - low) @ (high + low) / 2
        if np.array_equal(moved, upper) or moved.all() or not moved.any():
            break
        upper = moved
    return upper
