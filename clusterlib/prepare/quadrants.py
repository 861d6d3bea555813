"""The nearest point in each quadrant of the plan, with the lower row among equals."""

from typing import Any

import numpy as np

from clusterlib.algorithms.jit import inlined, kernel
from clusterlib.prepare.kdtree import NONE, Tree


def nearest_by_quadrant(tree: Tree, queries: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Positions and squared distances of shape (n, 4): south-west, south-east, north-west and north-east.

    A quadrant without a point within reach has NONE and the reach's square.
    East and north include the query's own X and Y.
    """
    found, squares = np.full((queries.shape[1], 4), NONE, np.int32), np.full((queries.shape[1], 4), reach * reach)
    if len(tree.order):
        _search(*tree, np.ascontiguousarray(queries[:2].T), found, squares)
    return found, squares


@kernel
def _search(
    points: np.ndarray,
    order: np.ndarray,
    boxes: np.ndarray,
    links: np.ndarray,
    queries: np.ndarray,
    found: np.ndarray,
    squares: np.ndarray,
) -> None:
    """The neighbours of the query before are tried first, as they rule out nearly every node."""
    stack, best, before = np.empty(len(links) + 1, np.uint32), np.full(4, NONE), np.empty(4, np.int64)
    for query in range(len(queries)):
        x, y, limits = queries[query, 0], queries[query, 1], squares[query]
        for quadrant in range(4):
            before[quadrant], best[quadrant] = best[quadrant], NONE
        for earlier in before:
            if earlier != NONE:
                _offer(points, earlier, x, y, best, limits)
        stack[0], depth = 0, np.uint64(1)
        while depth:
            depth -= np.uint64(1)
            node = stack[depth]
            left = np.uint32(links[node, 2])
            if left:
                # The nearer child goes on top.
                turn = np.uint32(_gap(boxes, left, x, y) < _gap(boxes, left + 1, x, y))
                for child in (np.uint32(left + turn), np.uint32(left + 1 - turn)):
                    stack[depth] = child
                    depth += np.uint64(_may_improve(boxes, child, x, y, limits))
            elif _may_improve(boxes, node, x, y, limits):
                for point in range(links[node, 0], links[node, 1]):
                    _offer(points, point, x, y, best, limits)
        for quadrant in range(4):
            if best[quadrant] != NONE:
                found[query, quadrant] = order[best[quadrant]]


@inlined
def _offer(points: np.ndarray, point: Any, x: float, y: float, best: np.ndarray, limits: np.ndarray) -> None:
    at = np.uint64(point)
    dx, dy = points[at, 0] - x, points[at, 1] - y
    square, quadrant = dx * dx + dy * dy, np.uint64((dx >= 0) + 2 * (dy >= 0))
    if square > limits[quadrant]:
        return
    if square < limits[quadrant] or best[quadrant] == NONE or points[at, 3] < points[best[quadrant], 3]:
        best[quadrant], limits[quadrant] = point, square


@inlined
def _gap(boxes: np.ndarray, node: np.integer, x: float, y: float) -> float:
    dx, dy = max(boxes[node, 0] - x, x - boxes[node, 3], 0.0), max(boxes[node, 1] - y, y - boxes[node, 4], 0.0)
    return dx * dx + dy * dy


@inlined
def _may_improve(boxes: np.ndarray, node: np.integer, x: float, y: float, limits: np.ndarray) -> bool:
    gap = _gap(boxes, node, x, y)
    west, south, east, north = boxes[node, 0] < x, boxes[node, 1] < y, boxes[node, 3] >= x, boxes[node, 4] >= y
    in_south = (west & (gap <= limits[0])) | (east & (gap <= limits[1]))
    in_north = (west & (gap <= limits[2])) | (east & (gap <= limits[3]))
    return (south & in_south) | (north & in_north)
