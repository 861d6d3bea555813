"""The plan of tiles: boxes that fill space and own nearly equal numbers of points."""

import copy
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterlib.algorithms.metrics import Space
from clusterlib.algorithms.resampling import Resample
from clusterlib.errors import InputError
from clusterlib.io.pieces import SAMPLE_STEP, BoxRead, Catalog
from clusterlib.io.source import Batch
from clusterlib.io.store import Record, key_of
from clusterlib.pipeline.memory import points_that_fit, tile_bytes
from clusterlib.pipeline.regroup import regroup, sampled_boxes
from clusterlib.pipeline.run import Run, check_count
from clusterlib.pipeline.space import Measured
from clusterlib.prepare.columns import ROW, Selection
from clusterlib.tiling.boxes import Box, cut_to_size
from clusterlib.units import format_bytes
from clusterlib.workers import Job, Workers

# A worker counts and cuts a region of this size in 3D. A little short of two tiles, as its size comes from a sample.
_REGION_POINTS = 1_850_000
# Below this, a tile that is too large is nearly all halo, and cutting it again cannot help.
_SMALLEST_USEFUL_TILE = 50_000


class Tiling:
    def __init__(
        self, identity: str, space: Space, catalog: Catalog, tiles: list[tuple[Box, int]], in_row_order: bool
    ) -> None:
        self.identity, self.space = identity, space
        self.catalog = catalog
        self.boxes = [box for box, _ in tiles]
        self.counts = [count for _, count in tiles]
        self.in_row_order = in_row_order
        self.resample: Resample | None = None
        # Every later stage and resample asks for the same ones. Copies share them.
        self._reads: dict[tuple[Catalog, int, float], BoxRead] = {}

    def renamed(self, *facts: object) -> Tiling:
        """The same tiles, whose results are stored apart."""
        other = copy.copy(self)
        other.identity = key_of(self.identity, facts)
        return other

    def resampled(self, resample: Resample) -> Tiling:
        other = self.renamed(resample)
        other.resample = resample
        return other

    def read(self, tile: int, selection: Selection, halo: float = 0) -> TileRead:
        box = self.boxes[tile]
        if (key := (self.catalog, tile, halo and self.reach(halo))) not in self._reads:
            self._reads[key] = self.catalog.read(box.grown(key[2]) if halo else box)
        return TileRead(box, self.counts[tile], self._reads[key], selection, self.in_row_order, self.resample)

    def reach(self, halo: float) -> float:
        """A halo, widened by what noise can bring two points together."""
        return halo + 2.001 * self.resample.shift if self.resample else halo


class TileRead(NamedTuple):
    box: Box
    owned_points: int
    with_halo: BoxRead
    selection: Selection
    in_row_order: bool
    resample: Resample | None

    @property
    def shift(self) -> float:
        return self.resample.shift if self.resample else 0

    def load(
        self, columns: tuple[int, ...], by_row: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Columns and rows of the selected points, unmoved. The owned ones have the same order whatever the halo."""
        owned = []

        def select(batch: Batch) -> np.ndarray:
            owned.append(int(np.count_nonzero(batch.inside(self.box, self.with_halo.axes))))
            flags = self.selection.flags(batch)
            return flags & by_row(batch.values([ROW])[0]) if by_row else flags

        values = self.with_halo.values([*columns, ROW], select)
        check_count("A tile's blocks", sum(owned), self.owned_points)
        if self.resample and self.resample.fraction < 1:
            values = values.take(np.flatnonzero(self.resample.keeps(values[ROW])), axis=1)
        if not self.in_row_order:
            # Labels are stored in this order, and are looked up by row.
            values = values.take(np.argsort(values[ROW]), axis=1)
        return values[:ROW], values[ROW].astype(np.int64)

    def load_for_clustering(
        self, by_row: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The clustered dimensions as the resample moves them, the rows, and which are owned, by where they were."""
        return self.moved(*self.load(self.with_halo.axes, by_row))

    def moved(self, points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        owned = self.box.holds(points)
        if self.resample and self.resample.shift:
            self.resample.move(points, rows)
        return points, rows, owned


def plan_tiles(run: Run, workers: Workers, cloud: Measured) -> Tiling:
    placed = cloud.placed
    # Resamples with noise need a wider one.
    halo = run.method.halo * (1 + run.settings.resample_noise)
    tile_points = fit_to_memory(cloud.catalog, run.settings.tile_points, halo, workers.memory)
    if run.method.follows_tiling and tile_points < run.settings.tile_points:
        raise InputError(
            f"A worker's {format_bytes(workers.memory)} hold tiles of {tile_points:,} points, and this algorithm's "
            "labels depend on the tiles. Lower --tile-points to that, or raise --memory."
        )
    catalog = regroup(run, workers, "Regrouping", cloud.identity, cloud.catalog, placed)
    group, tiles = cut_tiles(run, workers, cloud.identity, catalog, placed, tile_points)
    return Tiling(group, cloud.space, catalog, tiles, in_row_order=catalog is cloud.catalog)


def cut_tiles(
    run: Run, workers: Workers, identity: object, catalog: Catalog, placed: int, tile_points: int
) -> tuple[str, list[tuple[Box, int]]]:
    """The store's group, and each tile with its count. `placed` points are finite along the catalog's axes."""
    region_points = max(_REGION_POINTS * 3 // max(len(catalog.axes), 3), int(0.9 * tile_points))
    group = run.group("tiles", identity, catalog.axes, tile_points)
    if placed <= tile_points:
        tiles = [(Box.everything(len(catalog.axes)), placed)]
    else:
        regions = sampled_boxes(catalog, region_points)
        jobs = {
            f"{group}/{number}": Job(
                f"region {number}", placed // len(regions), partial(_cut, catalog.read(box), tile_points)
            )
            for number, box in enumerate(regions)
        }
        records = run.run_once(workers, "Tiling", jobs)
        tiles = [(Box(*np.array(sides, float)), count) for record in records for sides, count in record["tiles"]]
    check_count("The tiles", sum(count for _, count in tiles), placed)
    return group, tiles


def _cut(region: BoxRead, tile_points: int) -> Record:
    tiles = cut_to_size(region.box, region.values(region.axes), tile_points)
    return {"tiles": [(box.as_text(), count) for box, count in tiles]}


def fit_to_memory(catalog: Catalog, tile_points: int, halo: float, memory: int) -> int:
    """The largest size, up to `tile_points`, at which every tile with its halo fits in a worker."""
    fitting = points_that_fit(memory, len(catalog.axes))
    if catalog.count <= fitting:
        return tile_points
    tile_points = min(tile_points, fitting)
    while True:
        boxes = sampled_boxes(catalog, max(tile_points, _SMALLEST_USEFUL_TILE))
        doubtful = [grown for box in boxes if catalog.most_in(grown := box.grown(halo)) > fitting]
        largest = SAMPLE_STEP * max((catalog.sample(box).shape[1] for box in doubtful), default=0)
        if largest <= fitting:
            return tile_points
        # Halving a tile takes away at most its own points.
        if tile_points <= _SMALLEST_USEFUL_TILE or largest > 8 * (fitting + tile_points):
            raise InputError(
                f"Even a small tile has about {largest:,} points with its halo of 2 x eps. That needs "
                f"{format_bytes(tile_bytes(largest, len(catalog.axes)))}, and a worker has {format_bytes(memory)}. "
                "Lower --eps, raise --memory, or remove heaps of identical points."
            )
        tile_points //= 2
