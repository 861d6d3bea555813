"""DBSCAN of an array, on the same tiles, kernel and merge as a run on files, with threads for workers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import uint64

from clusterlib.algorithms.dbscan.merge import Neighbourhood, halo_width, label_offsets, number_clusters
from clusterlib.algorithms.dbscan.tile import ClusteredTile, cluster_tile
from clusterlib.algorithms.jit import kernel
from clusterlib.algorithms.seams import SeamIndex
from clusterlib.tiling.boxes import Box, cut_to_size

_SAMPLE_POINTS = 8192
_SMALLEST_TILE = 20_000
_CACHED_TILE = 300_000
# Points in random order are scanned once for each tile.
_MOST_TILES_A_THREAD = 8
_BLOCK_POINTS = 1024


def dbscan(points: np.ndarray, rule: Neighbourhood, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The label and the core flag of each of `points`, a C-ordered float64 array of shape (n, dimensions)."""
    return dbscan_in_boxes(points, rule, threads, _plan(points, rule.eps, threads))


def dbscan_in_boxes(
    points: np.ndarray, rule: Neighbourhood, threads: int, boxes: list[Box]
) -> tuple[np.ndarray, np.ndarray]:
    labels, core = np.empty(len(points), np.int64), np.empty(len(points), bool)
    # One signature for the kernels, whether the caller's array is writable or not.
    points = points.view()
    points.flags.writeable = False
    block_bounds = np.empty((-(-len(points) // _BLOCK_POINTS), 2, points.shape[1]))

    def measure(thread: int) -> None:
        _measure_blocks(points, block_bounds, thread, threads)

    def cluster(box: Box) -> ClusteredTile:
        with_halo = box.grown(halo_width(rule.eps))
        blocks = np.flatnonzero(with_halo.meets(block_bounds[:, 0], block_bounds[:, 1]))
        rows = np.empty(len(blocks) * _BLOCK_POINTS + 1, np.int64)
        rows = rows[: _select(points, blocks, with_halo.low, with_halo.high, rows)]
        tile_points = np.empty((points.shape[1], len(rows)))
        _gather(points, rows, tile_points)
        return cluster_tile(tile_points, rows, box, rule)

    def relabel(tile: ClusteredTile, offset: int) -> None:
        _scatter(tile.rows, tile.labels, tile.core, numbers[offset:], labels, core)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(measure, range(threads)))
        tiles = list(pool.map(cluster, boxes))
        local = [tile.clusters for tile in tiles]
        offsets = label_offsets(local)[:-1].tolist()
        seams = [tile.seam for tile in tiles]
        numbers = number_clusters(
            local, np.concatenate(list(pool.map(SeamIndex(seams, offsets).links, seams, offsets)))
        )
        list(pool.map(relabel, tiles, offsets))
    return labels, core


def _plan(points: np.ndarray, eps: float, threads: int) -> list[Box]:
    """Enough tiles to keep the threads busy and the caches warm, unless their halos would outweigh the gain."""
    count = len(points)
    wanted = threads * min(-(-count // (threads * _CACHED_TILE)), _MOST_TILES_A_THREAD)
    wanted = min(wanted, count // _SMALLEST_TILE)
    sample = np.ascontiguousarray(points[:: count // _SAMPLE_POINTS + 1].T)
    whole = Box.everything(points.shape[1])
    while wanted > 1:
        # The slack keeps ties at a cut from spilling into one more tile.
        boxes = [box for box, _ in cut_to_size(whole, sample, int(sample.shape[1] / (wanted - 0.5)) + 1)]
        if sum(box.grown(halo_width(eps)).holds(sample).sum() for box in boxes) <= 1.5 * sample.shape[1]:
            return boxes
        wanted //= 2
    return [whole]


@kernel
def _measure_blocks(points: np.ndarray, bounds: np.ndarray, thread: int, threads: int) -> None:
    for block in range(len(bounds) * thread // threads, len(bounds) * (thread + 1) // threads):
        members = points[block * _BLOCK_POINTS : (block + 1) * _BLOCK_POINTS]
        for axis in range(points.shape[1]):
            low = high = members[0, axis]
            for point in range(len(members)):
                low, high = min(low, members[point, axis]), max(high, members[point, axis])
            bounds[block, 0, axis], bounds[block, 1, axis] = low, high


@kernel
def _select(points: np.ndarray, blocks: np.ndarray, low: np.ndarray, high: np.ndarray, rows: np.ndarray) -> int:
    count = 0
    for block in blocks:
        for row in range(uint64(block * _BLOCK_POINTS), uint64(min((block + 1) * _BLOCK_POINTS, len(points)))):
            inside = True
            for axis in range(points.shape[1]):
                inside &= (low[axis] <= points[row, axis]) & (points[row, axis] < high[axis])
            rows[uint64(count)] = row
            count += inside
    return count


@kernel
def _gather(points: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for position in range(len(rows)):
        for axis in range(points.shape[1]):
            out[axis, position] = points[uint64(rows[position]), axis]


@kernel
def _scatter(
    rows: np.ndarray,
    local: np.ndarray,
    local_core: np.ndarray,
    numbers: np.ndarray,
    labels: np.ndarray,
    core: np.ndarray,
) -> None:
    for position in range(len(rows)):
        labels[rows[position]] = numbers[local[position]] if local[position] >= 0 else -1
        core[rows[position]] = local_core[position]
