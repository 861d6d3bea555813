"""Values from each point's nearest neighbours in the whole cloud, worked out on one tile.

A tile's own points bound how far away each neighbour can be. Only where that reaches past the tile are other tiles
read, one at a time and the nearest first. So the result is exact even for a point that is kilometres from any other.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from clusterlib.pipeline.preparation.amend import Findings
from clusterlib.pipeline.preparation.surroundings import Points, Tile
from clusterlib.prepare.columns import ROW
from clusterlib.prepare.kdtree import NONE, Tree, build_tree, nearest
from clusterlib.prepare.quadrants import nearest_by_quadrant
from clusterlib.prepare.recipe import Voxels
from clusterlib.prepare.voxels import leaders
from clusterlib.tiling.boxes import Box

_NEIGHBOURS_AT_ONCE = 1_000_000


class Search(NamedTuple):
    wanted: int
    dimensions: int = 3
    quadrant_reach: float | None = None  # if given, the four neighbours are the nearest in each quadrant of the plan

    def tree(self, points: np.ndarray) -> Tree:
        return build_tree(points[: self.dimensions], points[ROW], self.wanted)

    def find(self, tree: Tree, queries: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For parts of the queries: their neighbours, and the (2, 2, n) bounds in X and Y of any nearer ones."""
        step = _NEIGHBOURS_AT_ONCE // self.wanted
        for start in range(0, queries.shape[1], step):
            places = queries[: self.dimensions, start : start + step]
            if self.quadrant_reach:
                neighbours, squares = nearest_by_quadrant(tree, places, self.quadrant_reach)
                below = np.maximum(squares.T[[0, 0]], squares.T[[2, 1]])
                above = np.maximum(squares.T[[1, 2]], squares.T[[3, 3]])
            else:
                neighbours, squares = nearest(tree, places, self.wanted)
                below = above = squares[:, -1]
            bounds = [places[:2] - np.sqrt(below) * (1 + 1e-9), places[:2] + np.sqrt(above) * (1 + 1e-9)]
            yield slice(start, start + step), neighbours, np.array(bounds)


class Neighbours(NamedTuple):
    """Which points can be neighbours, how they are chosen, and the function of `prepare.features` that uses them."""

    points: Points
    voxels: Voxels | None  # if given, only the leaders of these
    search: Search
    measure: Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]
    width: int

    def load(self, tile: Tile, box: Box) -> np.ndarray:
        points, chosen = self.load_with_leaders(tile, box)
        return points if chosen is None else points.compress(_leads(chosen) & box.holds(points[:2]), axis=1)

    def load_with_leaders(self, tile: Tile, box: Box) -> tuple[np.ndarray, np.ndarray | None]:
        if not self.voxels:
            return tile.load(box, self.points.columns, self.points.flags), None
        points = tile.load(box.grown(self.voxels.halo), self.points.columns, self.points.flags)
        return points, leaders(points[:3], points[ROW], self.voxels)

    def values(self, tile: Tile, own: np.ndarray, queries: np.ndarray) -> np.ndarray:
        """`own` is what `load` gives for the tile."""
        tree = self.search.tree(own)
        # Queries that follow each other in space find the same nodes in the processor's cache.
        order = tree.order if queries is own else self.search.tree(queries).order
        queries, own = queries.take(order, axis=1), np.ascontiguousarray(own)
        values, bounds = np.empty((self.width, len(order))), np.empty((2, 2, len(order)))
        is_open, wanted = np.empty(len(order), bool), np.zeros(own.shape[1] + 1, bool)
        for part, neighbours, bounds[:, :, part] in self.search.find(tree, queries):
            values[:, part] = self._measured(own, queries[:, part], neighbours)
            is_open[part] = ~(tile.box.holds(bounds[0, :, part]) & tile.box.holds(bounds[1, :, part]))
            wanted[neighbours[is_open[part]]] = True

        unsettled = np.flatnonzero(is_open)
        queries = queries[:, unsettled]
        pool = self._gather(tile, own.compress(wanted[:NONE], axis=1), queries, bounds[:, :, unsettled])
        for part, neighbours, _ in self.search.find(self.search.tree(pool), queries):
            values[:, unsettled[part]] = self._measured(pool, queries[:, part], neighbours)
        # As precise as they are written out, so that a condition on the output selects the same points.
        restored = np.empty(values.shape, np.float32)
        restored[:, order] = values
        return restored

    def _gather(self, tile: Tile, pool: np.ndarray, queries: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """`pool`, with every point of another tile that can be a neighbour of the queries."""
        if not queries.size:
            return pool
        lows, highs = tile.all_boxes
        gaps = np.maximum(lows - tile.box.high, tile.box.low - highs)
        others = np.flatnonzero(_hull(bounds).meets(lows, highs) & (gaps.max(axis=1) >= 0))
        for other in others[np.argsort(gaps[others].max(axis=1), kind="stable")]:
            asking = np.flatnonzero(Box(lows[other], highs[other]).meets(bounds[0].T, bounds[1].T))
            if not len(asking):
                continue
            hull, places = _hull(bounds[:, :, asking]), queries[:, asking]
            foreign = self.load(tile, Box(np.maximum(hull.low, lows[other]), np.minimum(hull.high, highs[other])))
            wanted = np.zeros(foreign.shape[1] + 1, bool)
            for _, neighbours, _ in self.search.find(self.search.tree(foreign), places):
                wanted[neighbours] = True
            if wanted[:NONE].any():
                pool = np.hstack([pool, foreign.compress(wanted[:NONE], axis=1)])
                for part, _, narrowed in self.search.find(self.search.tree(pool), places):
                    bounds[:, :, asking[part]] = narrowed
        return pool

    def _measured(self, points: np.ndarray, queries: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        out = np.empty((self.width, len(neighbours)))
        self.measure(np.ascontiguousarray(points), np.ascontiguousarray(queries), neighbours, out)
        return out


def measure_tile(tile: Tile, neighbours: Neighbours, kept: list[int]) -> Iterator[Findings]:
    """The `kept` values for the tile's own points. Those that are thinned away get their leader's."""
    points, chosen = neighbours.load_with_leaders(tile, tile.box)
    if chosen is None:
        yield neighbours.values(tile, points, points)[kept], points[ROW]
        return
    owned = tile.box.holds(points[:2])
    asked = np.zeros(len(chosen), bool)
    asked[chosen[owned]] = True
    own = points.compress(_leads(chosen) & owned, axis=1)
    values = neighbours.values(tile, own, points.compress(asked, axis=1) if asked[~owned].any() else own)
    yield values[kept].take((np.cumsum(asked) - 1)[chosen[owned]], axis=1), points[ROW, owned]


def _leads(chosen: np.ndarray) -> np.ndarray:
    return np.asarray(chosen == np.arange(len(chosen)))


def _hull(bounds: np.ndarray) -> Box:
    return Box(bounds[0].min(axis=1), np.nextafter(bounds[1].max(axis=1), np.inf))
