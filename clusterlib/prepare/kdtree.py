"""Nearest neighbours, in the order of distance and then of row, so that nothing else decides between equals."""

from typing import Any, NamedTuple

import numpy as np

from clusterlib.algorithms.jit import inlined, kernel

_LEAF_POINTS = 24
_LANES, _GUESSES = 16, 4
NONE = -1


class Tree(NamedTuple):
    points: np.ndarray  # (n, 4): the coordinates and the row, leaf by leaf
    order: np.ndarray  # where each was
    boxes: np.ndarray  # (nodes, 6): the lows and highs of the node's points
    links: np.ndarray  # (nodes, 3): start, stop, and the first of the two children, or 0 for a leaf


def build_tree(coordinates: np.ndarray, rows: np.ndarray, most: int) -> Tree:
    """Of finite points of shape (2 or 3, n), for searches of up to `most` neighbours."""
    points = np.zeros((len(rows), 4))
    points[:, : len(coordinates)], points[:, 3] = coordinates.T, rows
    order = np.arange(len(rows), dtype=np.int32)
    # Room for the worst case: the pages that stay unused take no memory.
    boxes, links = np.empty((2 * len(rows) + 1, 6)), np.empty((2 * len(rows) + 1, 3), np.int32)
    nodes = _split(points, order, boxes, links, most)
    return Tree(points, order, boxes[:nodes], links[:nodes])


def nearest(tree: Tree, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions and squared distances of shape (n, count). Where the tree has too few points: NONE and infinity."""
    places = np.zeros((queries.shape[1], 3))
    places[:, : len(queries)] = queries.T
    found, squares = np.full((len(places), count), NONE, np.int32), np.full((len(places), count), np.inf)
    if len(tree.order):
        _search_by_guess(*tree, places, found, squares)
        _search(*tree, places, found, squares)
    return found, squares


@kernel
def _split(points: np.ndarray, order: np.ndarray, boxes: np.ndarray, links: np.ndarray, most: int) -> int:
    """Halve each node's box along its longest side, which needs no median and keeps identical points together."""
    links[0, 0], links[0, 1] = 0, len(points)
    nodes, pending = 1, [0]
    while pending:
        node = pending.pop()
        start, stop = links[node, 0], links[node, 1]
        _enclose(points, start, stop, boxes[node])
        links[node, 2] = 0
        if stop - start <= _LEAF_POINTS:
            continue
        axis = 0
        for other in (1, 2):
            if boxes[node, 3 + other] - boxes[node, other] > boxes[node, 3 + axis] - boxes[node, axis]:
                axis = other
        low, high = boxes[node, axis], boxes[node, 3 + axis]
        if low == high:
            # Of a heap of identical points only the lowest rows can be anybody's neighbours.
            by_row = start + np.argsort(points[start:stop, 3])
            order[start:stop], points[start:stop, 3] = order[by_row], points[:, 3][by_row]
            links[node, 1] = min(stop, start + most)
            continue
        cut = (low + high) / 2
        middle = _partition(points, order, start, stop, axis, cut if cut > low else high)
        links[node, 2] = nodes
        links[nodes, 0], links[nodes, 1], links[nodes + 1, 0], links[nodes + 1, 1] = start, middle, middle, stop
        pending.append(nodes + 1)
        pending.append(nodes)
        nodes += 2
    return nodes


@inlined
def _enclose(points: np.ndarray, start: int, stop: int, box: np.ndarray) -> None:
    west = south = bottom = np.inf
    east = north = top = -np.inf
    for point in range(np.uint32(start), np.uint32(stop)):
        x, y, z = points[point, 0], points[point, 1], points[point, 2]
        west, south, bottom = min(west, x), min(south, y), min(bottom, z)
        east, north, top = max(east, x), max(north, y), max(top, z)
    box[0], box[1], box[2], box[3], box[4], box[5] = west, south, bottom, east, north, top


@inlined
def _partition(points: np.ndarray, order: np.ndarray, start: int, stop: int, axis: int, cut: float) -> int:
    """Every point is swapped, which is quicker than a branch that cannot be predicted."""
    middle = np.uint64(start)
    for point in range(np.uint32(start), np.uint32(stop)):
        below = points[point, axis] < cut
        for column in range(4):
            points[point, column], points[middle, column] = points[middle, column], points[point, column]
        order[point], order[middle] = order[middle], order[point]
        middle += np.uint64(below)
    return np.int32(middle)  # type: ignore[return-value]


@kernel
def _search_by_guess(
    points: np.ndarray,
    order: np.ndarray,
    boxes: np.ndarray,
    links: np.ndarray,
    queries: np.ndarray,
    found: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Settle the queries whose neighbours are about as far as those of the query before, and leave the others.

    All points within a guessed distance are ranked, with no branch that depends on them. If they are enough, no other
    point can be a neighbour.
    """
    count, stack = found.shape[1], np.empty(len(links) + 1, np.uint32)
    room = 3 * count + 32
    size = room + max(count, _LEAF_POINTS) + _LANES
    near, near_squares, near_rows, limit = np.empty(size, np.int32), np.empty(size), np.empty(size), 1.0
    for query in range(len(queries)):
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        for _ in range(_GUESSES):
            held = _within(points, boxes, links, stack, x, y, z, limit, room, near, near_squares)
            if count <= held <= room:
                break
            limit = min(max(limit * (2.0 if held < count else 0.4), 1e-200), 1e200)
        if not count <= held <= room:
            continue
        padded = (held + _LANES - 1) // _LANES * _LANES
        for one in range(held):
            near_rows[one] = points[near[one], 3]
        near_squares[held:padded] = np.inf
        for one in range(held):
            square, row, rank = near_squares[one], near_rows[one], 0
            for other in range(np.uint64(padded)):
                rank += (near_squares[other] < square) | ((near_squares[other] == square) & (near_rows[other] < row))
            if rank < count:
                found[query, rank], squares[query, rank] = order[near[one]], square
        limit = 1.35 * squares[query, count - 1] or limit


@inlined
def _within(
    points: np.ndarray,
    boxes: np.ndarray,
    links: np.ndarray,
    stack: np.ndarray,
    x: float,
    y: float,
    z: float,
    limit: float,
    room: int,
    near: np.ndarray,
    squares: np.ndarray,
) -> int:
    """List the points within a squared distance, and stop once there are over `room`."""
    stack[0], depth, held = 0, np.uint64(1), np.uint64(0)
    while depth and held <= room:
        depth -= np.uint64(1)
        node = stack[depth]
        left = np.uint32(links[node, 2])
        if left:
            for child in (left, np.uint32(left + 1)):
                stack[depth] = child
                depth += np.uint64(_gap(boxes, child, x, y, z) <= limit)
            continue
        for point in range(np.uint32(links[node, 0]), np.uint32(links[node, 1])):
            dx, dy, dz = points[point, 0] - x, points[point, 1] - y, points[point, 2] - z
            near[held], squares[held] = point, dx * dx + dy * dy + dz * dz
            held += np.uint64(squares[held] <= limit)
    return np.int64(held)  # type: ignore[return-value]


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
    """A node is passed over only if it is strictly further than the last neighbour, so every tie is seen."""
    stack, gaps = np.empty(len(links) + 1, np.uint32), np.empty(len(links) + 1)
    rows, last = np.empty(found.shape[1]), found.shape[1] - 1
    for query in range(len(queries)):
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        best, best_squares = found[query], squares[query]
        if best[last] != NONE:
            continue
        rows[:] = np.inf
        stack[0], gaps[0], depth, limit = 0, 0.0, 1, best_squares[last]
        while depth:
            depth -= 1
            node, gap = stack[depth], gaps[depth]
            while gap <= limit and links[node, 2]:
                left = np.uint32(links[node, 2])
                left_gap, right_gap = _gap(boxes, left, x, y, z), _gap(boxes, left + 1, x, y, z)
                goes_right = np.uint32(right_gap < left_gap)
                node, gap = np.uint32(left + goes_right), min(left_gap, right_gap)
                stack[depth], gaps[depth] = left + 1 - goes_right, max(left_gap, right_gap)
                depth += gaps[depth] <= limit
            if gap > limit:
                continue
            for point in range(np.uint32(links[node, 0]), np.uint32(links[node, 1])):
                dx, dy, dz = points[point, 0] - x, points[point, 1] - y, points[point, 2] - z
                square = dx * dx + dy * dy + dz * dz
                if square <= limit:
                    _insert(best, best_squares, rows, order[point], square, points[point, 3])
                    limit = best_squares[last]


@inlined
def _gap(boxes: np.ndarray, node: Any, x: float, y: float, z: float) -> float:
    """The squared distance to a node's box."""
    dx = max(boxes[node, 0] - x, x - boxes[node, 3], 0.0)
    dy = max(boxes[node, 1] - y, y - boxes[node, 4], 0.0)
    dz = max(boxes[node, 2] - z, z - boxes[node, 5], 0.0)
    return dx * dx + dy * dy + dz * dz


@inlined
def _insert(best: np.ndarray, squares: np.ndarray, rows: np.ndarray, point: int, square: float, row: float) -> None:
    place = np.uint64(len(best) - 1)
    if square == squares[place] and row > rows[place]:
        return
    while place:
        before = place - np.uint64(1)
        if squares[before] < square or (squares[before] == square and rows[before] < row):
            break
        best[place], squares[place], rows[place] = best[before], squares[before], rows[before]
        place = before
    best[place], squares[place], rows[place] = point, square, row
