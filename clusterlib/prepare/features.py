"""What follows from each point's neighbours.

Every function takes `points` of shape (columns, n) with X, Y and Z first, `queries` likewise, and the positions of each
query's neighbours with the nearest first and -1 for none. It fills `out`, of shape (values, queries).
"""

import numpy as np

from clusterlib.algorithms.jit import inlined, kernel

# How much a point's own distance from a neighbour's plane counts, against that plane's roughness.
_OFF_PLANE = 0.5
# Keeps a slope finite where the ground points are in a line.
_RIDGE = 1e-5


@kernel
def mean_distance(points: np.ndarray, queries: np.ndarray, neighbours: np.ndarray, out: np.ndarray) -> None:
    """To the neighbours other than the first, which is the point itself."""
    for query in range(len(neighbours)):
        total, count = 0.0, 0
        for point in neighbours[query, 1:]:
            if point >= 0:
                total, count = total + _distance(points, point, queries, query), count + 1
        out[0, query] = total / max(count, 1)


@kernel
def last_distance(points: np.ndarray, queries: np.ndarray, neighbours: np.ndarray, out: np.ndarray) -> None:
    for query in range(len(neighbours)):
        point = neighbours[query, -1]
        out[0, query] = _distance(points, point, queries, query) if point >= 0 else np.nan


@kernel
def plane_products(points: np.ndarray, queries: np.ndarray, neighbours: np.ndarray, out: np.ndarray) -> None:
    """`names.NORMAL_PRODUCTS`, from points that have `names.NORMALS` after Z. Their distance is the angle's sine.

    A point's own normal turns smoothly around an edge, and would chain a wall to the floor. So each point takes the
    normal of the neighbour whose plane is flattest and passes closest to it.
    """
    for query in range(len(neighbours)):
        radius = 0.0
        for point in neighbours[query]:
            if point >= 0:
                radius = _distance(points, point, queries, query)
        best, lowest = neighbours[query, 0], np.inf
        for point in neighbours[query]:
            if point >= 0:
                off = 0.0
                for axis in range(3):
                    off += (queries[axis, query] - points[axis, point]) * points[3 + axis, point]
                cost = points[6, point] * radius * radius / 2 + _OFF_PLANE * off * off
                if cost < lowest:
                    best, lowest = point, cost
        x, y, z, half = points[3, best], points[4, best], points[5, best], np.sqrt(0.5)
        out[0, query], out[1, query], out[2, query] = half * x * x, half * y * y, half * z * z
        out[3, query], out[4, query], out[5, query] = x * y, x * z, y * z


@kernel
def height_above(points: np.ndarray, queries: np.ndarray, neighbours: np.ndarray, out: np.ndarray) -> None:
    """Above the plane through the neighbours, weighted by inverse distance and kept within their heights."""
    for query in range(len(neighbours)):
        total = x = y = z = xx = xy = yy = xz = yz = 0.0
        lowest, highest = np.inf, -np.inf
        for point in neighbours[query]:
            if point >= 0:
                dx, dy = points[0, point] - queries[0, query], points[1, point] - queries[1, query]
                dz = points[2, point] - queries[2, query]
                if dx * dx + dy * dy < 1e-12:
                    lowest = highest = dz
                    break
                weight = 1 / np.sqrt(dx * dx + dy * dy)
                total, x, y, z = total + weight, x + weight * dx, y + weight * dy, z + weight * dz
                xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
                xz, yz = xz + weight * dx * dz, yz + weight * dy * dz
                lowest, highest = min(lowest, dz), max(highest, dz)
        if lowest >= highest:
            out[0, query] = -lowest if lowest == highest else np.nan
            continue
        x, y, z = x / total, y / total, z / total
        xx, xy, yy = xx - total * x * x + _RIDGE, xy - total * x * y, yy - total * y * y + _RIDGE
        xz, yz = xz - total * x * z, yz - total * y * z
        level = z - (x * (xz * yy - yz * xy) + y * (yz * xx - xz * xy)) / (xx * yy - xy * xy)
        out[0, query] = -min(max(level, lowest), highest)


@inlined
def _distance(points: np.ndarray, point: int, queries: np.ndarray, query: int) -> float:
    square = 0.0
    for axis in range(3):
        square += (points[axis, point] - queries[axis, query]) ** 2
    return np.sqrt(square)
