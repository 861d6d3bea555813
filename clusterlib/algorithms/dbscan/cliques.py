"""Crowded places, handled a group at a time so that density does not cost time.

A clique is a stretch of at least `min_samples` points whose bounding box has a diagonal within eps. All its points are
core and in one cluster without a single distance test. Box tests use the same arithmetic as point tests, and rounding
is monotonic, so they never disagree with them.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from clusterlib.algorithms.dbscan.forest import find, unite
from clusterlib.algorithms.dbscan.grid import Grid
from clusterlib.algorithms.dbscan.lanes import LANES, Ball, near_bits, term
from clusterlib.algorithms.jit import inlined, kernel

# Smaller groups are quicker to sweep point by point.
_SMALLEST = 8
_MOST_PAIRS_TESTED_DIRECTLY = 8192


class Cliques(NamedTuple):
    starts: np.ndarray
    stops: np.ndarray
    boxes: np.ndarray  # (cliques, 2, dimensions)


def find_cliques(grid: Grid, ball: Ball, min_samples: int, labels: np.ndarray) -> Cliques:
    """Label each clique's points with its number. Reorders points within their octants."""
    smallest = max(min_samples, _SMALLEST)
    most = len(grid.order) // smallest + 1
    room = Cliques(np.empty(most, np.int64), np.empty(most, np.int64), np.empty((most, 2, len(grid.points))))
    count = _carve(grid, ball, smallest, labels, room)
    return Cliques(*(column[:count] for column in room))


@kernel
def _carve(grid: Grid, ball: Ball, smallest: int, labels: np.ndarray, cliques: Cliques) -> int:
    count, start, size = 0, 0, len(grid.order)
    pending = [(0, 0)][:0]
    while start + smallest <= size:
        if grid.octants[start] != grid.octants[start + smallest - 1]:
            start += 1
            continue
        stop = start + smallest
        while stop < size and grid.octants[stop] == grid.octants[start]:
            stop += 1
        pending.append((start, stop))
        start = stop
        # An octant is too wide only with further dimensions, or where the grid is folded.
        while pending:
            first, beyond = pending.pop()
            if beyond - first < smallest:
                continue
            box = cliques.boxes[count]
            if _measure(grid.points, first, beyond, box, ball) <= ball.limit:
                cliques.starts[count], cliques.stops[count] = first, beyond
                for point in range(first, beyond):
                    labels[point] = count
                count += 1
            else:
                middle = _halve(grid, first, beyond, box)
                pending.append((middle, beyond))
                pending.append((first, middle))
    return count


@kernel
def join_cliques(grid: Grid, cliques: Cliques, ball: Ball, parents: np.ndarray) -> None:
    """Unite every two cliques that hold a pair of neighbours."""
    count = len(cliques.starts)
    keys = np.empty(count, np.int64)
    for clique in range(count):
        keys[clique] = grid.octants[cliques.starts[clique]] >> 3
    # A glance at a few pairs joins nearly everything, which leaves little for the thorough round.
    for thorough in range(2):
        for offset in grid.run_offsets:
            cursor = 0
            for clique in range(count):
                while cursor < clique and keys[cursor] < keys[clique] + offset:
                    cursor += 1
                root = find(parents, clique)
                for other in range(cursor, clique):
                    if keys[other] > keys[clique] + offset + 2:
                        break
                    other_root = find(parents, other)
                    if other_root == root:
                        continue
                    a, b = cliques.starts[clique], cliques.starts[other]
                    a_stop, b_stop = cliques.stops[clique], cliques.stops[other]
                    if thorough:
                        close = _gap(cliques.boxes[clique], cliques.boxes[other], ball) <= ball.limit
                        touching = close and _touch(grid, a, a_stop, b, b_stop, ball)
                    else:
                        touching = _any_pair(grid.points, a, a + 1, b, min(b_stop, b + LANES), ball)
                    if touching:
                        root = unite(parents, root, other_root)


@kernel
def _touch(grid: Grid, a: int, a_stop: int, b: int, b_stop: int, ball: Ball) -> bool:
    """Whether two stretches of points hold a pair of neighbours. Halves them until the halves are plainly apart."""
    a_box, b_box = np.empty((2, len(grid.points))), np.empty((2, len(grid.points)))
    pending = [(a, a_stop, b, b_stop)]
    while pending:
        a, a_stop, b, b_stop = pending.pop()
        if (a_stop - a) * (b_stop - b) <= _MOST_PAIRS_TESTED_DIRECTLY:
            if _any_pair(grid.points, a, a_stop, b, b_stop, ball):
                return True
            continue
        a_size, b_size = _measure(grid.points, a, a_stop, a_box, ball), _measure(grid.points, b, b_stop, b_box, ball)
        if _gap(a_box, b_box, ball) > ball.limit or _apart_along_a_line(grid.points, a, a_stop, b, b_stop, ball):
            continue
        if max(a_size, b_size) == 0:
            return True  # Two heaps of identical points, whose gap is their distance.
        if a_size >= b_size:
            middle = _halve(grid, a, a_stop, a_box)
            pending.append((a, middle, b, b_stop))
            pending.append((middle, a_stop, b, b_stop))
        else:
            middle = _halve(grid, b, b_stop, b_box)
            pending.append((a, a_stop, b, middle))
            pending.append((a, a_stop, middle, b_stop))
    return False


@kernel
def _apart_along_a_line(points: np.ndarray, a: int, a_stop: int, b: int, b_stop: int, ball: Ball) -> bool:
    """Whether the shadows of two stretches on the line through their means are more than eps apart.

    Boxes fit tilted sheets badly; this parts them at any tilt. Its margin is far above its rounding.
    """
    line = np.zeros(len(points))
    squared_length = longest_step = 0.0
    for axis in range(len(points)):
        for point in range(b, b_stop):
            line[axis] += (points[axis, point] - points[axis, a]) / (b_stop - b)
        for point in range(a, a_stop):
            line[axis] -= (points[axis, point] - points[axis, a]) / (a_stop - a)
        squared_length += line[axis] ** 2
        longest_step = max(longest_step, abs(line[axis]))
    a_front, b_back = -np.inf, np.inf
    for point in range(a, a_stop):
        a_front = max(a_front, _shadow(points, point, a, line))
    for point in range(b, b_stop):
        b_back = min(b_back, _shadow(points, point, a, line))
    # The longest shadow that a step within the ball can cast.
    is_sphere = term(ball, 2.0) == 4
    eps = np.sqrt(ball.limit) if is_sphere else ball.limit
    longest = eps * (np.sqrt(squared_length) if is_sphere else longest_step)
    return squared_length > eps * eps / 16 and b_back - a_front > longest * (1 + 1e-9)


@inlined
def _shadow(points: np.ndarray, point: int, origin: int, line: np.ndarray) -> float:
    total = 0.0
    for axis in range(len(points)):
        total += (points[axis, point] - points[axis, origin]) * line[axis]
    return total


@inlined
def _any_pair(points: np.ndarray, a: int, a_stop: int, b: int, b_stop: int, ball: Ball) -> bool:
    for start in range(b, b_stop, LANES):
        mask = (1 << min(b_stop - start, LANES)) - 1
        for point in range(a, a_stop):
            if near_bits(points, start, point, ball) & mask:
                return True
    return False


@inlined
def _measure(points: np.ndarray, start: int, stop: int, box: np.ndarray, ball: Ball) -> float:
    """Write the bounds of a stretch into `box`, and return its diagonal's sum of terms."""
    diagonal = 0.0
    for axis in range(len(points)):
        low = high = points[axis, start]
        for point in range(uint64(start), uint64(stop)):
            low, high = min(low, points[axis, point]), max(high, points[axis, point])
        box[0, axis], box[1, axis] = low, high
        diagonal += term(ball, high - low)
    return diagonal


@inlined
def _gap(box: np.ndarray, other: np.ndarray, ball: Ball) -> float:
    total = 0.0
    for axis in range(box.shape[1]):
        step = max(box[0, axis] - other[1, axis], other[0, axis] - box[1, axis], 0.0)
        total += term(ball, step)
    return total


@kernel
def _halve(grid: Grid, start: int, stop: int, box: np.ndarray) -> int:
    """Part a stretch at the middle of its widest side, and return where the upper part starts. Neither is empty."""
    widest = 0
    for axis in range(box.shape[1]):
        if box[1, axis] - box[0, axis] > box[1, widest] - box[0, widest]:
            widest = axis
    cut = box[0, widest] / 2 + box[1, widest] / 2
    if cut <= box[0, widest]:
        cut = box[1, widest]
    points, middle = grid.points, start
    for point in range(start, stop):
        if points[widest, point] < cut:
            grid.order[point], grid.order[middle] = grid.order[middle], grid.order[point]
            for axis in range(len(points)):
                points[axis, point], points[axis, middle] = points[axis, middle], points[axis, point]
            middle += 1
    return middle
