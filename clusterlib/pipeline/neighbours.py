"""Distances from a seeded sample of points to their nearest neighbours in the whole cloud, whatever the tiling."""

from functools import partial

import numpy as np

from clusterlib.pipeline.resident import TilePoints, passes_over
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling
from clusterlib.workers import Workers

_SAMPLE_POINTS = 2000
_FEWEST_APART = 0.1


def k_distances(run: Run, workers: Workers, tiling: Tiling, rank: int) -> np.ndarray:
    """Sorted distances between images, to the nearest point of this rank. The point itself has rank 1.

    Where nearly all points lie in heaps of duplicates, the few others would set the scale. The result is then a third
    of each heap's distance to the next, at which heaps stay apart.
    """
    from scipy.spatial import KDTree

    sample, nearest = _nearest(run, workers, tiling, rank)
    if np.count_nonzero(nearest[:, -1]) >= _FEWEST_APART * len(nearest):
        return np.sort(nearest[:, -1])
    heaps = np.unique(sample.T[nearest[:, -1] == 0], axis=0)
    return np.sort(KDTree(heaps).query(heaps, 2)[0][:, 1]) / 3 if len(heaps) > 1 else np.zeros(1)


def point_spacing(run: Run, workers: Workers, tiling: Tiling) -> float:
    """The median distance to the nearest point that is not a duplicate."""
    _, distances = _nearest(run, workers, tiling, 8)
    apart = np.where(distances > 0, distances, np.inf).min(axis=1, initial=np.inf)
    return float(np.median(apart[apart < np.inf])) if (apart < np.inf).any() else 0.0


def _nearest(run: Run, workers: Workers, tiling: Tiling, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The sample, and each of its points' `count` smallest distances."""
    with passes_over(run, workers, tiling, few=True) as passes:
        if passes.moments.points == 0:
            return np.empty((1, 0)), np.empty((0, 1))
        count, sample = min(count, passes.moments.points), passes.sample(_SAMPLE_POINTS)
        best = np.full((sample.shape[1], count), np.inf)
        owned = [box.holds(sample) for box in tiling.boxes]

        def ask(flags: list[np.ndarray]) -> None:
            queries = [partial(_query, sample[:, chosen], count, tiling.space.is_manhattan) for chosen in flags]
            for chosen, found in zip(flags, passes.each("Finding neighbours", queries), strict=True):
                best[chosen] = np.sort(np.hstack([best[chosen], found]), axis=1)[:, :count]

        # A point's own tile bounds how far the others need to be asked.
        ask(owned)
        gaps = (np.maximum(box.low - sample.T, sample.T - box.high).max(axis=1) for box in tiling.boxes)
        ask([~own & (gap < best[:, -1]) for own, gap in zip(owned, gaps, strict=True)])
        return sample, best


def _query(queries: np.ndarray, count: int, manhattan: bool, tile: TilePoints) -> np.ndarray:
    from scipy.spatial import KDTree

    if not queries.size or not tile.rows.size:
        return np.empty((queries.shape[1], 0))
    tree = KDTree(tile.points.T, leafsize=256, balanced_tree=False, compact_nodes=False)
    return np.asarray(tree.query(queries.T, list(range(1, count + 1)), p=1 if manhattan else 2)[0])
