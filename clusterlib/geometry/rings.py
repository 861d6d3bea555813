"""Convex hulls in a plane, their areas, and the smallest rectangles around them."""

from typing import NamedTuple

import numpy as np

from clusterlib.algorithms.jit import inlined, kernel

# Several sides often give the smallest rectangle, as all three of an acute triangle do. Rounding must not choose.
_TIE = 1e-6


class Rings(NamedTuple):
    """Anticlockwise and not closed. A straight group has two corners, and a single place one."""

    corners: np.ndarray  # positions of points
    starts: np.ndarray


class Rectangles(NamedTuple):
    ring_areas: np.ndarray
    x: np.ndarray
    y: np.ndarray
    lengths: np.ndarray
    widths: np.ndarray
    azimuths: np.ndarray  # of the long side, in degrees clockwise from +Y, below 180


def convex_rings(points: np.ndarray, starts: np.ndarray, tolerances: np.ndarray) -> Rings:
    """A point within its group's tolerance of a side is no corner."""
    count = points.shape[1]
    rings = Rings(np.empty(count, np.int64), np.zeros(len(starts), np.int64))
    stack = np.empty((int(np.diff(starts).max(initial=0)) + 2, 4), np.int64)
    _rings(np.ascontiguousarray(points[:2]), starts, tolerances, np.arange(count), stack, *rings)
    return rings._replace(corners=rings.corners[: rings.starts[-1]])


def smallest_rectangles(points: np.ndarray, rings: Rings) -> Rectangles:
    found = np.zeros((len(Rectangles._fields), len(rings.starts) - 1))
    _rectangles(points[:2].take(rings.corners, axis=1), rings.starts, found)
    return Rectangles(*found)


@inlined
def _outside(points: np.ndarray, a: int, b: int, point: int) -> float:
    """How far the point is to the right of the line from a to b, times their distance."""
    x, y = points[0, point] - points[0, a], points[1, point] - points[1, a]
    return x * (points[1, b] - points[1, a]) - y * (points[0, b] - points[0, a])


@inlined
def _distance(points: np.ndarray, a: int, b: int) -> float:
    return np.sqrt((points[0, b] - points[0, a]) ** 2 + (points[1, b] - points[1, a]) ** 2)


@inlined
def _gather(points: np.ndarray, order: np.ndarray, start: int, stop: int, a: int, b: int, tolerance: float) -> int:
    """Move the points that are outside a side to the front of a range of `order`, and return where they end."""
    least = tolerance * _distance(points, a, b)
    for place in range(start, stop):
        if _outside(points, a, b, order[place]) > least:
            order[start], order[place] = order[place], order[start]
            start += 1
    return start


@inlined
def _push(stack: np.ndarray, depth: int, a: int, b: int, start: int, stop: int) -> int:
    stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3] = a, b, start, stop
    return depth + 1


@kernel
def _rings(
    points: np.ndarray,
    starts: np.ndarray,
    tolerances: np.ndarray,
    order: np.ndarray,
    stack: np.ndarray,
    corners: np.ndarray,
    ring_starts: np.ndarray,
) -> None:
    for group in range(len(tolerances)):
        start, stop, tolerance = starts[group], starts[group + 1], tolerances[group]
        # The farthest point from any other is a corner.
        a = b = start
        for _ in range(2):
            a, most = b, 0.0
            for point in range(start, stop):
                distance = _distance(points, a, point)
                if distance > most:
                    b, most = point, distance
        first = end = ring_starts[group]
        middle = _gather(points, order, start, stop, a, b, tolerance)
        depth = 0 if a == b else _push(stack, 0, b, a, middle, _gather(points, order, middle, stop, b, a, tolerance))
        depth = _push(stack, depth, a, b, start, middle)
        while depth:
            depth -= 1
            a, b, start, stop = stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3]
            if start == stop:
                corners[end] = a
                end += 1
                continue
            c = order[start]
            for place in range(start, stop):
                c = order[place] if _outside(points, a, b, order[place]) > _outside(points, a, b, c) else c
            middle = _gather(points, order, start, stop, a, c, tolerance)
            depth = _push(stack, depth, c, b, middle, _gather(points, order, middle, stop, c, b, tolerance))
            depth = _push(stack, depth, a, c, start, middle)
        # Of several equally far points, a middle one may have been taken.
        kept = first + 1
        for place in range(first + 1, end):
            a, c, b = corners[kept - 1], corners[place], corners[place + 1 if place + 1 < end else first]
            side = _distance(points, a, b)
            between = max(_distance(points, a, c), _distance(points, c, b)) < side
            if not between or _outside(points, a, b, c) > tolerance * side:
                corners[kept] = c
                kept += 1
        ring_starts[group + 1] = kept


@inlined
def _advance(ring: np.ndarray, place: int, x: float, y: float) -> int:
    """Walk on around the ring for as long as that leads in a direction."""
    count = ring.shape[1]
    for _ in range(count):
        here, after = place % count, (place + 1) % count
        if (ring[0, after] - ring[0, here]) * x + (ring[1, after] - ring[1, here]) * y <= 0:
            break
        place += 1
    return place


@inlined
def _reach(ring: np.ndarray, origin: int, place: int, x: float, y: float) -> float:
    place %= ring.shape[1]
    return (ring[0, place] - ring[0, origin]) * x + (ring[1, place] - ring[1, origin]) * y


@kernel
def _rectangles(points: np.ndarray, starts: np.ndarray, found: np.ndarray) -> None:
    """Rotating calipers: the smallest rectangle lies along one of the ring's sides."""
    for group in range(found.shape[1]):
        ring, best = points[:, starts[group] : starts[group + 1]], found[:, group]
        count = ring.shape[1]
        best[1], best[2], best[5] = ring[0, 0], ring[1, 0], np.nan
        right = top = left = 0
        for side in range(count if count > 1 else 0):
            after = (side + 1) % count
            best[0] -= _outside(ring, 0, side, after) / 2
            x, y = ring[0, after] - ring[0, side], ring[1, after] - ring[1, side]
            x, y = x / np.hypot(x, y), y / np.hypot(x, y)
            right = _advance(ring, max(right, side + 1), x, y)
            top = _advance(ring, max(top, right), -y, x)
            left = _advance(ring, max(left, top), -x, -y)
            ahead, behind = _reach(ring, side, right, x, y), _reach(ring, side, left, x, y)
            along, across = ahead - behind, _reach(ring, side, top, -y, x) if count > 2 else 0.0
            length, width = max(along, across), min(along, across)
            azimuth = np.degrees(np.arctan2(x, y))
            azimuth = (azimuth + 90 * (across > along) + _TIE) % (90 if width > length * (1 - _TIE) else 180) - _TIE
            area, least = length * width, best[3] * best[4]
            narrower = width < best[4] * (1 - _TIE) or (width < best[4] * (1 + _TIE) and azimuth < best[5])
            if side == 0 or area < least * (1 - _TIE) or (area < least * (1 + _TIE) and narrower):
                best[1] = ring[0, side] + x * (ahead + behind) / 2 - y * across / 2
                best[2] = ring[1, side] + y * (ahead + behind) / 2 + x * across / 2
                best[3], best[4], best[5] = length, width, max(azimuth, 0.0)
