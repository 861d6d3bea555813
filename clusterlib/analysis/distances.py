"""Kernels over distances between images of shape (dimensions, n). `kind` is `Space.kind`."""

from typing import NamedTuple

import numpy as np

from clusterlib.algorithms.jit import inlined, kernel, reordering
from clusterlib.algorithms.metrics import ABSOLUTE, ROOT

_BLOCK = 512
_LEAF_CENTROIDS = 16


@inlined
def _term(kind: int, step: float) -> float:
    return abs(step) if kind == ABSOLUTE else step * step


@inlined
def _distance(kind: int, total: float) -> float:
    return np.sqrt(total) if kind == ROOT else total if kind == ABSOLUTE else total / 2


@reordering
@kernel
def sum_distances(
    kind: int, queries: np.ndarray, members: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    """For each query, the sum of its distances to `members[:, start:stop]`, and the sum of their squares."""
    sums, totals = np.zeros((2, len(starts))), np.empty(_BLOCK)
    for query in range(len(starts)):
        for first in range(starts[query], stops[query], _BLOCK):
            size = min(_BLOCK, stops[query] - first)
            for member in range(size):
                totals[member] = 0.0
            for axis in range(len(members)):
                values, origin = members[axis, first:], queries[axis, query]
                for member in range(size):
                    totals[member] += _term(kind, values[member] - origin)
            plain = squares = 0.0
            for member in range(size):
                distance = _distance(kind, totals[member])
                plain += distance
                squares += distance * distance
            sums[0, query] += plain
            sums[1, query] += squares
    return sums


class CentroidTree(NamedTuple):
    """A binary tree of boxes over the centroids. Node i has the children 2i and 2i + 1, and the root is 1."""

    centroids: np.ndarray  # (clusters, dimensions)
    spreads: np.ndarray  # each cluster's mean distance to its centroid
    order: np.ndarray  # (leaves, clusters in a leaf); the last cluster is repeated to fill them
    boxes: np.ndarray  # (nodes, 2, dimensions)
    widest: np.ndarray  # the largest spread under each node

    @classmethod
    def of(cls, centroids: np.ndarray, spreads: np.ndarray) -> CentroidTree:
        count = len(spreads)
        leaves = 1 << (count // _LEAF_CENTROIDS).bit_length()
        size = -(-count // leaves)
        padded = np.minimum(np.arange(leaves * size), count - 1)
        order = padded[None]
        while len(order) < leaves:  # All nodes of a level are halved at once.
            widest_axis = np.argmax([np.ptp(values.take(order), axis=1) for values in centroids], axis=0)
            halves = np.argpartition(centroids[widest_axis[:, None], order], order.shape[1] // 2, axis=1)
            order = np.take_along_axis(order, halves, axis=1).reshape(2 * len(order), -1)
        boxes, widest = np.zeros((2 * leaves, 2, len(centroids))), np.zeros(2 * leaves)
        boxes[leaves:, 0], boxes[leaves:, 1] = centroids.T[order].min(axis=1), centroids.T[order].max(axis=1)
        widest[leaves:] = spreads[order].max(axis=1)
        while leaves > 1:
            below = boxes[leaves : 2 * leaves].reshape(leaves // 2, 2, 2, -1)
            boxes[leaves // 2 : leaves, 0], boxes[leaves // 2 : leaves, 1] = (
                below[:, :, 0].min(1),
                below[:, :, 1].max(1),
            )
            widest[leaves // 2 : leaves] = widest[leaves : 2 * leaves].reshape(-1, 2).max(axis=1)
            leaves //= 2
        return cls(np.ascontiguousarray(centroids.T), spreads, order, boxes, widest)


@kernel
def worst_ratios(kind: int, tree: CentroidTree) -> np.ndarray:
    """Each cluster's largest (own spread + other's) / distance of centroids. Equal centroids do not count."""
    ratios, stack = np.zeros(len(tree.spreads)), np.empty(128, np.int64)
    for own in range(len(ratios)):
        place, depth, stack[0] = tree.centroids[own], 1, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if tree.spreads[own] + tree.widest[node] <= ratios[own] * _gap(kind, tree, node, place):
                continue
            if node < len(tree.order):
                depth = _push_children(kind, tree, node, place, stack, depth)
                continue
            for other in tree.order[node - len(tree.order)]:
                distance = _between(kind, place, tree.centroids[other])
                if distance > 0:
                    ratios[own] = max(ratios[own], (tree.spreads[own] + tree.spreads[other]) / distance)
    return ratios


@kernel
def rivals(kind: int, tree: CentroidTree, queries: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Rows of (query, other cluster) that hold every query's nearest other cluster by mean distance.

    A mean distance is at least the distance to the centroid, and at most that plus the cluster's spread.
    """
    pairs, found, stack = [(0, 0)][:0], [(0, 0.0)][:0], np.empty(128, np.int64)
    seen_by = np.full(len(tree.spreads), -1)
    for query in range(len(queries)):
        place, ceiling, depth, stack[0] = queries[query], np.inf, 1, 1
        seen_by[owners[query]] = query
        while depth:
            depth -= 1
            node = stack[depth]
            if _gap(kind, tree, node, place) > ceiling:
                continue
            if node < len(tree.order):
                depth = _push_children(kind, tree, node, place, stack, depth)
                continue
            for other in tree.order[node - len(tree.order)]:
                distance = _between(kind, place, tree.centroids[other])
                if distance <= ceiling and seen_by[other] != query:
                    seen_by[other], ceiling = query, min(ceiling, distance + tree.spreads[other])
                    found.append((other, distance))
        while found:
            other, distance = found.pop()
            if distance <= ceiling:
                pairs.append((query, other))
    return np.array(pairs)


@inlined
def _push_children(kind: int, tree: CentroidTree, node: int, place: np.ndarray, stack: np.ndarray, depth: int) -> int:
    """The nearer one last, so that it is searched first."""
    right_is_nearer = _gap(kind, tree, 2 * node + 1, place) < _gap(kind, tree, 2 * node, place)
    stack[depth], stack[depth + 1] = 2 * node + 1 - right_is_nearer, 2 * node + right_is_nearer
    return depth + 2


@inlined
def _gap(kind: int, tree: CentroidTree, node: int, place: np.ndarray) -> float:
    total = 0.0
    for axis in range(len(place)):
        total += _term(kind, max(tree.boxes[node, 0, axis] - place[axis], place[axis] - tree.boxes[node, 1, axis], 0.0))
    return _distance(kind, total)


@inlined
def _between(kind: int, place: np.ndarray, other: np.ndarray) -> float:
    total = 0.0
    for axis in range(len(place)):
        total += _term(kind, place[axis] - other[axis])
    return _distance(kind, total)
