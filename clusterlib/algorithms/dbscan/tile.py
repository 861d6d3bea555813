"""DBSCAN of one tile with its halo."""

from typing import NamedTuple

import numpy as np

from clusterlib.algorithms.dbscan.cliques import find_cliques, join_cliques
from clusterlib.algorithms.dbscan.forest import number_sets
from clusterlib.algorithms.dbscan.grid import build_grid, new_strips
from clusterlib.algorithms.dbscan.lanes import LANES, Diamond, Sphere
from clusterlib.algorithms.dbscan.merge import NO_ROW, LocalClusters, Neighbourhood, reach
from clusterlib.algorithms.dbscan.sweep import UNDECIDED, attach_border_points, link_core_points
from clusterlib.algorithms.jit import kernel
from clusterlib.algorithms.seams import SeamPoints
from clusterlib.tiling.boxes import Box


class ClusteredTile(NamedTuple):
    rows: np.ndarray  # of the owned points, in the order given
    labels: np.ndarray  # local label of each, -1 for noise
    core: np.ndarray
    clusters: LocalClusters
    seam: SeamPoints  # the core points within eps of the surface


def cluster_tile(
    points: np.ndarray,
    rows: np.ndarray,
    box: Box,
    rule: Neighbourhood,
    owned: np.ndarray | None = None,
    shift: float = 0,
) -> ClusteredTile:
    """Cluster `points`, of shape (dimensions, n): those that `box` owns, and its halo.

    With a halo of 2 x eps, core status is exact within eps of the box. Further out a core point may be missed but is
    never invented, so every link found is a true one. Memory is about 50 + 8 x dimensions bytes a point.
    Points that have moved by up to `shift` keep their owners, given as `owned`.
    """
    labels, core, clusters, contests = _label(np.ascontiguousarray(points), rule)
    owned = box.holds(points) if owned is None else owned
    first_rows = np.full(clusters, NO_ROW)
    _find_first_rows(rows, labels, core & owned, first_rows)
    band = reach(rule.eps + shift)
    on_seam = core & box.grown(band).holds(points) & ~box.grown(-band).holds(points)
    seam = np.flatnonzero(on_seam)
    return ClusteredTile(
        rows[owned],
        labels[owned],
        core[owned],
        LocalClusters(first_rows, contests),
        SeamPoints(rows[seam], labels[seam], owned[seam]),
    )


def _label(points: np.ndarray, rule: Neighbourhood) -> tuple[np.ndarray, np.ndarray, int, np.ndarray]:
    count = points.shape[1]
    out, core = np.empty(count, np.int32), np.empty(count, bool)
    if count == 0:
        return out, core, 0, np.empty((0, 2), np.int32)
    eps = float(rule.eps)
    ball = Diamond(eps) if rule.manhattan else Sphere(eps * eps)
    min_samples = min(rule.min_samples, count + 1)
    grid = build_grid(points, eps)
    labels = np.full(count + LANES, UNDECIDED, np.int32)
    cliques = find_cliques(grid, ball, min_samples, labels)
    used = len(cliques.starts)
    parents = np.empty(count, np.int32)
    parents[:used] = np.arange(used)
    join_cliques(grid, cliques, ball, parents)
    used = link_core_points(grid, new_strips(grid), ball, min_samples, labels, parents, used)
    clusters = number_sets(parents[:used], labels)
    contests = attach_border_points(grid, new_strips(grid), ball, labels, clusters, out, core)
    return out, core, clusters, contests


@kernel
def _find_first_rows(rows: np.ndarray, labels: np.ndarray, counted: np.ndarray, first_rows: np.ndarray) -> None:
    for point in range(len(rows)):
        if counted[point] and rows[point] < first_rows[labels[point]]:
            first_rows[labels[point]] = rows[point]
