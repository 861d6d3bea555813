"""How groups of points lie around their centroids."""

from typing import NamedTuple

import numpy as np

from clusterlib.algorithms.jit import kernel

# A component of a unit vector that is smaller than this is rounding.
_LEVEL = 1e-7


class Axes(NamedTuple):
    """Principal axes, the widest first."""

    directions: np.ndarray  # (axes, 3, groups); they point up, or else north, or else east
    variances: np.ndarray  # (axes, groups)
    extents: np.ndarray  # (axes, groups)


def scatter_about(points: np.ndarray, starts: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Each group's summed products of deviations, of shape (groups, 3, 3). Those of a group's parts add up."""
    scatter = np.zeros((len(starts) - 1, 3, 3))
    _scatter(np.ascontiguousarray(points), starts, np.ascontiguousarray(centroids), scatter)
    return scatter


def nearest_to(
    points: np.ndarray, starts: np.ndarray, centroids: np.ndarray, rows: np.ndarray, tolerances: np.ndarray
) -> np.ndarray:
    """The position of each group's nearest point. Of those within the tolerance of that, the lowest row wins."""
    nearest = np.empty(len(starts) - 1, np.int64)
    _nearest(np.ascontiguousarray(points), starts, np.ascontiguousarray(centroids), rows, tolerances, nearest)
    return nearest


def principal_axes(vertices: np.ndarray, starts: np.ndarray, covariances: np.ndarray, tolerances: np.ndarray) -> Axes:
    """From the vertices of the groups' hulls. A group has no width along an axis where that is within its tolerance."""
    variances, vectors = np.linalg.eigh(covariances)
    directions = vectors.transpose(2, 1, 0)[::-1].copy()
    directions[np.abs(directions) < _LEVEL] = 0
    x, y, z = directions.transpose(1, 0, 2)
    directions = directions * np.sign(np.where(z != 0, z, np.where(y != 0, y, x)))[:, None] + 0.0

    counts = np.diff(starts)
    steps = vertices - np.repeat(vertices[:, starts[:-1]], counts, axis=1)
    extents = np.empty((3, len(counts)))
    for extent, vector in zip(extents, vectors.transpose(2, 1, 0)[::-1], strict=True):
        along = (steps * np.repeat(vector, counts, axis=1)).sum(axis=0)
        extent[:] = np.maximum.reduceat(along, starts[:-1]) - np.minimum.reduceat(along, starts[:-1])
    wide = extents > tolerances
    return Axes(directions, np.maximum(variances.T[::-1], 0) * wide, extents * wide)


@kernel
def _scatter(points: np.ndarray, starts: np.ndarray, centroids: np.ndarray, scatter: np.ndarray) -> None:
    for group in range(len(scatter)):
        for point in range(starts[group], starts[group + 1]):
            for one in range(3):
                step = points[one, point] - centroids[one, group]
                for other in range(3):
                    scatter[group, one, other] += step * (points[other, point] - centroids[other, group])


@kernel
def _nearest(
    points: np.ndarray,
    starts: np.ndarray,
    centroids: np.ndarray,
    rows: np.ndarray,
    tolerances: np.ndarray,
    nearest: np.ndarray,
) -> None:
    for group in range(len(nearest)):
        least, best = np.inf, -1
        for choosing in range(2):
            for point in range(starts[group], starts[group + 1]):
                square = 0.0
                for axis in range(3):
                    square += (points[axis, point] - centroids[axis, group]) ** 2
                if not choosing:
                    least = min(least, square)
                elif square <= least and (best < 0 or rows[point] < rows[best]):
                    best = point
            least = max((np.sqrt(least) + tolerances[group]) ** 2, least)
        nearest[group] = best
