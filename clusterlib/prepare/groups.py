"""DBSCAN of a tile in which no point is the neighbour of another group's."""

import numpy as np

from clusterlib.algorithms.dbscan.merge import LocalClusters, Neighbourhood
from clusterlib.algorithms.dbscan.tile import ClusteredTile, cluster_tile
from clusterlib.algorithms.seams import SeamPoints
from clusterlib.tiling.boxes import Box


def cluster_apart(
    groups: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray,
    box: Box,
    rule: Neighbourhood,
    owned: np.ndarray,
    shift: float,
) -> ClusteredTile:
    """As `cluster_tile`. The local labels are every group's clusters, and then every group's contests."""
    members = [np.flatnonzero(groups == group) for group in (np.unique(groups) if len(groups) else [0])]
    parts = [cluster_tile(points.take(each, axis=1), rows[each], box, rule, owned[each], shift) for each in members]
    labels, core = np.empty(len(rows), np.int32), np.empty(len(rows), bool)
    first_rows = np.concatenate([part.clusters.first_rows for part in parts])
    next_cluster, next_contest, contests, seams = 0, len(first_rows), [], []
    for each, part in zip(members, parts, strict=True):
        clusters, contested = len(part.clusters.first_rows), len(part.clusters.contests)
        # Noise is -1, and so finds the last entry.
        renamed = np.r_[next_cluster : next_cluster + clusters, next_contest : next_contest + contested, -1]
        next_cluster, next_contest = next_cluster + clusters, next_contest + contested
        labels[each[owned[each]]], core[each[owned[each]]] = renamed[part.labels], part.core
        contests.append(renamed[part.clusters.contests].astype(np.int32))
        seams.append(part.seam._replace(labels=renamed[part.seam.labels]))
    seam = SeamPoints(*map(np.concatenate, zip(*seams, strict=True)))
    return ClusteredTile(rows[owned], labels[owned], core[owned], LocalClusters(first_rows, np.vstack(contests)), seam)
