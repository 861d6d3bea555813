"""Convex hulls in 3D, by Quickhull.

Scans are full of coplanar and repeated points, on which rounded tests contradict each other and tear a hull. So each
group is put on a lattice of 2**35 steps a side, where the side of a face that a point lies on is found exactly.
"""

from typing import NamedTuple

import numpy as np

from clusterlib.algorithms.jit import inlined, kernel

_STEPS = 2.0**35
# A determinant in float64 is off by less than this, and one below it fits in 64 bits.
_CERTAIN = 2.0**61
_NONE = -1
# The columns of a face: its corners, the face across the edge that starts at each, and its list of outside points.
_ACROSS, _FIRST, _FARTHEST, _STATE, _QUEUED = 3, 6, 7, 8, 9
_LIVE, _GONE = 0, 1
_HEIGHT = 3


class Hulls(NamedTuple):
    is_vertex: np.ndarray  # also set for the outline of a flat group, and the ends of a straight one
    volumes: np.ndarray
    triangles: np.ndarray  # (n, 3) positions of points, anticlockwise from outside; a flat group has none


def convex_hulls(points: np.ndarray, starts: np.ndarray) -> Hulls:
    count, groups = points.shape[1], len(starts) - 1
    largest = int(np.diff(starts).max(initial=0)) + 1
    # Room for the worst case: the pages that stay unused take no memory.
    most_faces = 3 * largest + 8
    found = Hulls(np.zeros(count, np.bool_), np.zeros(groups), np.empty((2 * count, 3), np.int64))
    work = (np.empty((largest, 3)), np.empty((most_faces, 10), np.int64), np.empty((most_faces, 4)))
    triangles = _hulls(np.ascontiguousarray(points), starts, *found, *work, np.empty((6, most_faces), np.int64))
    return found._replace(triangles=found.triangles[:triangles])


@kernel
def _hulls(
    points: np.ndarray,
    starts: np.ndarray,
    is_vertex: np.ndarray,
    volumes: np.ndarray,
    triangles: np.ndarray,
    lattice: np.ndarray,
    faces: np.ndarray,
    planes: np.ndarray,
    lists: np.ndarray,
) -> int:
    written = 0
    for group in range(len(volumes)):
        start, count = starts[group], starts[group + 1] - starts[group]
        _snap(points, start, count, lattice)
        a, b, c, d = _simplex(lattice, count, faces, planes)
        if c == _NONE:
            is_vertex[start + a] = is_vertex[start + b] = True
            continue
        for face in range(_grow(lattice, count, a, b, c, d, faces, planes, lists)):
            if faces[face, _STATE] == _GONE:
                continue
            for corner in range(3):
                if faces[face, corner] < count:
                    is_vertex[start + faces[face, corner]] = True
                triangles[written, corner] = start + faces[face, corner]
            if d < count:
                p, q, r = triangles[written, 0], triangles[written, 1], triangles[written, 2]
                x, y, z = _cross(points.T, p, q, r)
                x *= points[0, p] - points[0, start]
                y *= points[1, p] - points[1, start]
                volumes[group] += (x + y + z * (points[2, p] - points[2, start])) / 6
                written += 1
    return written


@inlined
def _snap(points: np.ndarray, start: int, count: int, lattice: np.ndarray) -> None:
    for axis in range(3):
        low = high = points[axis, start]
        for point in range(start, start + count):
            low, high = min(low, points[axis, point]), max(high, points[axis, point])
        scale = _STEPS / max(high - low, 1e-200)
        for point in range(count):
            lattice[point, axis] = np.rint((points[axis, start + point] - low) * scale)


@inlined
def _cross(places: np.ndarray, a: int, b: int, c: int) -> tuple[float, float, float]:
    ux, uy, uz = places[b, 0] - places[a, 0], places[b, 1] - places[a, 1], places[b, 2] - places[a, 2]
    vx, vy, vz = places[c, 0] - places[a, 0], places[c, 1] - places[a, 1], places[c, 2] - places[a, 2]
    return uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx


@inlined
def _wrapped(lattice: np.ndarray, a: int, b: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    x, y, z = lattice[b, 0] - lattice[a, 0], lattice[b, 1] - lattice[a, 1], lattice[b, 2] - lattice[a, 2]
    return np.uint64(np.int64(x)), np.uint64(np.int64(y)), np.uint64(np.int64(z))


@inlined
def _height(lattice: np.ndarray, faces: np.ndarray, planes: np.ndarray, face: int, point: int) -> float:
    """How far outside the face the point is, times its area. The sign is exact."""
    a = faces[face, 0]
    rough = planes[face, 0] * (lattice[point, 0] - lattice[a, 0]) + planes[face, 1] * (
        lattice[point, 1] - lattice[a, 1]
    )
    rough += planes[face, 2] * (lattice[point, 2] - lattice[a, 2])
    if abs(rough) > _CERTAIN:
        return rough
    # The terms overflow, but their sum is small, and so is right modulo 2**64.
    (ux, uy, uz), (vx, vy, vz) = _wrapped(lattice, a, faces[face, 1]), _wrapped(lattice, a, faces[face, 2])
    x, y, z = _wrapped(lattice, a, point)
    return float(np.int64((uy * vz - uz * vy) * x + (uz * vx - ux * vz) * y + (ux * vy - uy * vx) * z))


@inlined
def _make(lattice: np.ndarray, faces: np.ndarray, planes: np.ndarray, face: int, a: int, b: int, c: int) -> None:
    faces[face, 0], faces[face, 1], faces[face, 2], faces[face, _FIRST], faces[face, _STATE] = a, b, c, _NONE, _LIVE
    planes[face, 0], planes[face, 1], planes[face, 2] = _cross(lattice, a, b, c)
    planes[face, _HEIGHT] = 0


@inlined
def _farthest(lattice: np.ndarray, count: int, origin: int) -> int:
    best, most = origin, 0.0
    for point in range(count):
        x, y = lattice[point, 0] - lattice[origin, 0], lattice[point, 1] - lattice[origin, 1]
        square = x * x + y * y + (lattice[point, 2] - lattice[origin, 2]) ** 2
        if square > most:
            best, most = point, square
    return best


@inlined
def _simplex(lattice: np.ndarray, count: int, faces: np.ndarray, planes: np.ndarray) -> tuple[int, int, int, int]:
    """Four corners, the last behind the others. A straight group has only two, and a flat one gets a point added."""
    a = _farthest(lattice, count, count - 1)
    b, c, d, most = _farthest(lattice, count, a), _NONE, count, 0.0
    for point in range(count):
        x, y, z = _cross(lattice, a, b, point)
        if x * x + y * y + z * z > most:
            c, most = point, x * x + y * y + z * z
    if c == _NONE:
        return a, b, c, d
    _make(lattice, faces, planes, 0, a, b, c)
    most, steepest = 0.0, 0
    for point in range(count):
        height = abs(_height(lattice, faces, planes, 0, point))
        if height > most:
            d, most = point, height
    for axis in range(3):
        lattice[count, axis] = lattice[a, axis]
        steepest = axis if abs(planes[0, axis]) > abs(planes[0, steepest]) else steepest
    lattice[count, steepest] += _STEPS
    return (b, a, c, d) if _height(lattice, faces, planes, 0, d) > 0 else (a, b, c, d)


@inlined
def _hand_over(
    lattice: np.ndarray, faces: np.ndarray, planes: np.ndarray, new: np.ndarray, following: np.ndarray, point: int
) -> None:
    """List the point under the first of the `new` faces that it is outside of, if any."""
    for face in new:
        height = _height(lattice, faces, planes, face, point)
        if height > 0:
            following[point], faces[face, _FIRST] = faces[face, _FIRST], point
            if height > planes[face, _HEIGHT]:
                planes[face, _HEIGHT], faces[face, _FARTHEST] = height, point
            return


@inlined
def _grow(
    lattice: np.ndarray,
    count: int,
    a: int,
    b: int,
    c: int,
    d: int,
    faces: np.ndarray,
    planes: np.ndarray,
    lists: np.ndarray,
) -> int:
    """From the simplex to the hull. Returns how many rows of `faces` were used."""
    following, new_from, queue, free, seen, new = lists[0], lists[1], lists[2], lists[3], lists[4], lists[5]
    for face, (p, q, r, one, two, three) in enumerate(
        ((a, b, c, 1, 2, 3), (b, a, d, 0, 3, 2), (c, b, d, 0, 1, 3), (a, c, d, 0, 2, 1))
    ):
        _make(lattice, faces, planes, face, p, q, r)
        faces[face, _ACROSS], faces[face, _ACROSS + 1], faces[face, _ACROSS + 2] = one, two, three
        new[face], queue[face], faces[face, _QUEUED] = face, face, 1
    used, queued, freed = 4, 4, 0
    for point in range(count):
        _hand_over(lattice, faces, planes, new[:used], following, point)
    while queued:
        queued -= 1
        first = queue[queued]
        faces[first, _QUEUED] = 0
        if faces[first, _STATE] == _GONE or faces[first, _FIRST] == _NONE:
            continue
        apex, seen[0], faces[first, _STATE] = faces[first, _FARTHEST], first, _GONE
        visited, visible, made = 0, 1, 0
        while visited < visible:
            old = seen[visited]
            visited += 1
            for edge in range(3):
                other = faces[old, _ACROSS + edge]
                if faces[other, _STATE] == _GONE:
                    continue
                if _height(lattice, faces, planes, other, apex) > 0:
                    seen[visible], faces[other, _STATE] = other, _GONE
                    visible += 1
                    continue
                # The edge is on the horizon.
                if freed:
                    freed -= 1
                    face = free[freed]
                else:
                    face, faces[used, _QUEUED] = used, 0
                    used += 1
                p, q = faces[old, edge], faces[old, (edge + 1) % 3]
                _make(lattice, faces, planes, face, p, q, apex)
                faces[face, _ACROSS], new_from[p], new[made] = other, face, face
                made += 1
                for corner in range(3):
                    if faces[other, corner] == q:
                        faces[other, _ACROSS + corner] = face
        for face in new[:made]:
            after = new_from[faces[face, 1]]
            faces[face, _ACROSS + 1], faces[after, _ACROSS + 2] = after, face
            if not faces[face, _QUEUED]:
                queue[queued], faces[face, _QUEUED] = face, 1
                queued += 1
        for old in seen[:visible]:
            point, free[freed] = faces[old, _FIRST], old
            freed += 1
            while point != _NONE:
                after = following[point]
                _hand_over(lattice, faces, planes, new[:made], following, point)
                point = after
    return used
