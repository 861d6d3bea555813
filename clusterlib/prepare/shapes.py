"""The shape of each point's neighbourhood, from the eigenvectors of its scatter. See `features` for the arguments."""

import numpy as np

from clusterlib.algorithms.jit import inlined, kernel

_SWEEPS = 12
_DISTINCT = 1e-4


@kernel
def shape_features(points: np.ndarray, queries: np.ndarray, neighbours: np.ndarray, out: np.ndarray) -> None:
    """`names.FEATURES`, as PDAL defines them. Points that are all in one place have zeros and an upright normal."""
    matrix, vectors = np.empty((3, 3)), np.empty((3, 3))
    for query in range(len(neighbours)):
        _scatter(points, queries, query, neighbours[query], matrix)
        if not _solve_cubic(matrix, vectors):
            _diagonalise(matrix, vectors)
        large, middle, small = 0, 1, 2
        if matrix[large, large] < matrix[middle, middle]:
            large, middle = middle, large
        if matrix[middle, middle] < matrix[small, small]:
            middle, small = small, middle
        if matrix[large, large] < matrix[middle, middle]:
            large, middle = middle, large
        a, b, c = max(matrix[large, large], 0.0), max(matrix[middle, middle], 0.0), max(matrix[small, small], 0.0)
        sign = -1.0 if vectors[2, small] < 0 else 1.0
        for axis in range(3):
            out[axis, query] = sign * vectors[axis, small]
        if a == 0:
            out[3:, query] = 0
            continue
        out[3, query] = c / (a + b + c)
        a, b, c = np.sqrt(a), np.sqrt(b), np.sqrt(c)
        out[4, query], out[5, query], out[6, query] = (a - b) / a, (b - c) / a, c / a
        squares = extent = 0.0
        for axis in range(3):
            extent = a * abs(vectors[axis, large]) + b * abs(vectors[axis, middle]) + c * abs(vectors[axis, small])
            squares += extent * extent
        out[7, query] = extent / np.sqrt(squares)


@inlined
def _scatter(points: np.ndarray, queries: np.ndarray, query: int, members: np.ndarray, matrix: np.ndarray) -> None:
    """Summed about the query, as squares of map coordinates would swallow it."""
    count = x = y = z = xx = yy = zz = xy = xz = yz = 0.0
    for point in members:
        if point >= 0:
            dx, dy = points[0, point] - queries[0, query], points[1, point] - queries[1, query]
            dz = points[2, point] - queries[2, query]
            count, x, y, z = count + 1, x + dx, y + dy, z + dz
            xx, yy, zz, xy, xz, yz = xx + dx * dx, yy + dy * dy, zz + dz * dz, xy + dx * dy, xz + dx * dz, yz + dy * dz
    matrix[0, 0], matrix[1, 1], matrix[2, 2] = xx - x * x / count, yy - y * y / count, zz - z * z / count
    matrix[0, 1], matrix[0, 2], matrix[1, 2] = xy - x * y / count, xz - x * z / count, yz - y * z / count


@inlined
def _solve_cubic(matrix: np.ndarray, vectors: np.ndarray) -> bool:
    """Put the upper triangle's eigenvalues on its diagonal, unless two are so close that this would lose digits."""
    mean = (matrix[0, 0] + matrix[1, 1] + matrix[2, 2]) / 3
    xx, yy, zz = matrix[0, 0] - mean, matrix[1, 1] - mean, matrix[2, 2] - mean
    xy, xz, yz = matrix[0, 1], matrix[0, 2], matrix[1, 2]
    spread = np.sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    cosine = determinant / (2 * spread * spread * spread)
    if not (abs(cosine) < 1 - _DISTINCT and spread > _DISTINCT * mean):
        return False
    first = np.cos(np.arccos(cosine) / 3)
    large, small = 2 * spread * first, -spread * (first + np.sqrt(3 * (1 - first * first)))
    for column, value in ((0, large), (2, small)):
        # The adjugate of the shifted matrix is the eigenvector times itself, and its largest column the most exact.
        a, b, c = xx - value, yy - value, zz - value
        aa, bb, cc = b * c - yz * yz, a * c - xz * xz, a * b - xy * xy
        ab, ac, bc = xz * yz - xy * c, xy * yz - xz * b, xy * xz - yz * a
        x, y, z = (aa, ab, ac) if aa > bb else (ab, bb, bc)
        x, y, z = (ac, bc, cc) if cc > max(aa, bb) else (x, y, z)
        scale = 1 / np.sqrt(x * x + y * y + z * z)
        vectors[0, column], vectors[1, column], vectors[2, column] = x * scale, y * scale, z * scale
    for row, second, third in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        vectors[row, 1] = vectors[second, 2] * vectors[third, 0] - vectors[third, 2] * vectors[second, 0]
    matrix[0, 0], matrix[1, 1], matrix[2, 2] = mean + large, mean - large - small, mean + small
    return True


@inlined
def _diagonalise(matrix: np.ndarray, vectors: np.ndarray) -> None:
    """As `_solve_cubic`, for any matrix, by Jacobi's method."""
    for row in range(3):
        for column in range(3):
            vectors[row, column] = row == column
    xx, yy, zz, xy, xz, yz = matrix[0, 0], matrix[1, 1], matrix[2, 2], matrix[0, 1], matrix[0, 2], matrix[1, 2]
    negligible = 1e-11 * (xx + yy + zz)
    for _ in range(_SWEEPS):
        if abs(xy) + abs(xz) + abs(yz) <= negligible:
            break
        xx, yy, xy, xz, yz = _rotate(vectors, 0, 1, xx, yy, xy, xz, yz, negligible)
        xx, zz, xz, xy, yz = _rotate(vectors, 0, 2, xx, zz, xz, xy, yz, negligible)
        yy, zz, yz, xy, xz = _rotate(vectors, 1, 2, yy, zz, yz, xy, xz, negligible)
    matrix[0, 0], matrix[1, 1], matrix[2, 2] = xx, yy, zz


@inlined
def _rotate(
    vectors: np.ndarray, p: int, q: int, pp: float, qq: float, pq: float, pr: float, qr: float, negligible: float
) -> tuple[float, float, float, float, float]:
    """The entries after the rotation that clears `pq`, where r is the third axis."""
    if abs(pq) <= negligible / 3:
        return pp, qq, 0.0, pr, qr
    half = (qq - pp) / 2
    tangent = pq / (half + np.copysign(np.sqrt(half * half + pq * pq), half))
    cosine = 1 / np.sqrt(1 + tangent * tangent)
    sine = tangent * cosine
    for row in range(3):
        first, second = vectors[row, p], vectors[row, q]
        vectors[row, p], vectors[row, q] = cosine * first - sine * second, sine * first + cosine * second
    return pp - tangent * pq, qq + tangent * pq, 0.0, cosine * pr - sine * qr, sine * pr + cosine * qr
