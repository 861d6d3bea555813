"""Upright tiles, whose jobs can read any part of the cloud. How far a tile must look shows only as it is worked on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from clusterlib.errors import DamageError, InputError
from clusterlib.io.pieces import SAMPLE_STEP, Catalog, Piece
from clusterlib.io.source import Batch
from clusterlib.io.store import Store
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.memory import points_that_fit
from clusterlib.pipeline.preparation.amend import Work
from clusterlib.pipeline.regroup import regroup
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import cut_tiles
from clusterlib.prepare.columns import CLASS, ROW, STATE, TAKES_PART
from clusterlib.tiling.boxes import Box
from clusterlib.workers import Workers

# Fixed, so that the machine has no say in what a user's filters see. The smallest worker holds such a tile.
_TILE_POINTS = 400_000


class Points(NamedTuple):
    """Which columns to load, of which points: those that are finite in them and still take part."""

    columns: tuple[int, ...]
    of_class: int | None = None

    def flags(self, batch: Batch) -> np.ndarray:
        chosen = usable(batch, self.columns)
        return chosen if self.of_class is None else chosen & (batch.raw[CLASS] == self.of_class)


def usable(batch: Batch, finite_in: Sequence[int]) -> np.ndarray:
    chosen = batch.raw[STATE] == TAKES_PART
    for column in finite_in if batch.raw.dtype.kind == "f" else ():
        chosen &= ~np.isnan(batch.raw[column])
    return chosen


class Tile(NamedTuple):
    store: Store
    listing: str  # the group that lists the cloud's pieces and tiles, which are too many to send with each job
    box: Box

    @property
    def all_boxes(self) -> np.ndarray:
        """Of shape (2, tiles, 2): the lows and the highs."""
        return _read_index(self.store, self.listing)[1]

    def load(self, box: Box, columns: Sequence[int], select: Callable[[Batch], np.ndarray]) -> np.ndarray:
        """With the rows last."""
        return _read_index(self.store, self.listing)[0].read(box).values([*columns, ROW], select)


def compact_catalog(run: Run, workers: Workers, cloud: Cloud) -> Catalog:
    placed = cloud.catalog.count - cloud.unplaced
    return regroup(run, workers, "Regrouping", cloud.identity, cloud.catalog, placed)


def plan_upright(
    run: Run, workers: Workers, cloud: Cloud, halo: float, function: Callable[..., Any], *arguments: Any
) -> list[Work]:
    """A call of `function(tile, *arguments)` for each tile of a cloud whose axes are X and Y. It loads `halo` too."""
    catalog, placed = compact_catalog(run, workers, cloud), cloud.catalog.count - cloud.unplaced
    _, tiles = cut_tiles(run, workers, cloud.identity, catalog, placed, min(run.settings.tile_points, _TILE_POINTS))
    largest = SAMPLE_STEP * max(catalog.sample(box.grown(halo)).shape[1] for box, _ in tiles)
    if largest > max(points_that_fit(workers.memory, len(run.survey.columns.names)), 2 * _TILE_POINTS):
        raise InputError(
            f"A tile has about {largest:,} points with the halo that preparation needs, too many for a worker. "
            "Lower --voxel or --filter-halo, raise --memory, or remove heaps of identical points."
        )
    index = {
        "pieces": [replace(piece, sample=piece.sample[:, :0]).record() for piece in catalog.pieces],
        "axes": catalog.axes,
        "boxes": [box.as_text() for box, _ in tiles],
    }
    group = run.group("indexes", index)
    run.record_once(group, lambda: index)
    return [
        (f"tile {number}", count, partial(function, Tile(run.store, group, box), *arguments))
        for number, (box, count) in enumerate(tiles)
    ]


@lru_cache(maxsize=2)
def _read_index(store: Store, group: str) -> tuple[Catalog, np.ndarray]:
    record = store.record(group)
    if record is None:
        raise DamageError(f"{store.path / group}: damaged. Run the clustering again to rebuild it.")
    catalog = Catalog(store, [Piece.from_record(piece) for piece in record["pieces"]], tuple(record["axes"]))
    return catalog, np.array(record["boxes"], float).transpose(1, 0, 2)
