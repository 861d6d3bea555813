"""Tiles together with their cluster IDs, for the stages that come after the merge."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clusterlib.analysis.table import Summaries, summarise
from clusterlib.errors import StoreError
from clusterlib.io.pieces import Catalog
from clusterlib.names import CLUSTER_ID
from clusterlib.pipeline.labels import BY_ROW, LabelRead, Labels
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import TileRead, Tiling
from clusterlib.prepare.columns import Selection
from clusterlib.tiling.boxes import Box
from clusterlib.workers import Job


@dataclass(frozen=True)
class LabelledTile:
    number: int
    points: TileRead
    labels: LabelRead

    def job[Result](self, function: Callable[..., Result], *arguments: Any) -> Job[Result]:
        return Job(f"tile {self.number}", self.points.owned_points, partial(function, self, *arguments))

    def ids(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows and cluster IDs."""
        rows, added = self.labels.as_stored()
        return rows, added[CLUSTER_ID]

    def load(self, columns: tuple[int, ...] | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some columns, by default the clustered ones, with rows and cluster IDs."""
        points, rows = self.points.load(self.points.with_halo.axes if columns is None else columns)
        labelled_rows, ids = self.ids()
        if not np.array_equal(rows, labelled_rows):
            store = self.labels.read.store.path
            raise StoreError(f"{store}: a tile's labels do not match its points. Delete the store and run again.")
        return points, rows, ids

    def summary(self, columns: tuple[int, ...] | None = None) -> Summaries:
        points, _, ids = self.load(columns)
        return summarise(points, ids)


def labelled_tiles(run: Run, tiling: Tiling, labels: Labels) -> list[LabelledTile]:
    """Those in which any point takes part."""
    selection = Selection.of(run.settings)._replace(with_thinned=labels.thinned is not None)
    everything = Box.everything(1)
    return [
        LabelledTile(
            tile,
            tiling.read(tile, selection),
            LabelRead(Catalog(run.store, [piece], BY_ROW).read(everything), labels.lookup, labels.has_probabilities),
        )
        for tile, piece in labels.by_tile.items()
    ]
