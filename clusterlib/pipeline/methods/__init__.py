"""The algorithms as stages of a run. To add one, write a module here and name it in `clusterlib.registry`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import astuple
from functools import partial
from typing import Any

import numpy as np

from clusterlib.algorithms.resampling import Resample
from clusterlib.io import storage
from clusterlib.io.store import Record
from clusterlib.pipeline.labels import Labels, read_sizes, write_lookup
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling
from clusterlib.prepare.columns import Selection
from clusterlib.registry import ALGORITHMS
from clusterlib.workers import Workers


class ClusteredTiles:
    """Each tile's record of its local labels, and the record of what was fitted. No tiles if no point takes part."""

    def __init__(self, identity: str, records: list[Record], fitted: Record | None = None) -> None:
        self.identity, self.records, self.fitted = identity, records, fitted or {}


class Method(ABC):
    """Making one checks its settings. It may add to the run's warnings, its `resolved` settings and its `model`."""

    description: str
    # The planner leaves memory for a halo this wide.
    halo: float = 0
    # Then the planner may not shrink tiles to suit the machine, as that would change the labels.
    follows_tiling = False
    resample_kinds: Sequence[str] = ("subset", "noise")
    # The scale of a resample's noise, where that is not the point spacing.
    neighbour_distance: float | None = None
    # Quantiles of the distances that eps was estimated from.
    k_distances: Sequence[float] = ()

    def __init__(self, run: Run) -> None:
        self.run, self.settings = run, run.settings
        self.selection = Selection.of(run.settings)

    def calibrate(self, workers: Workers, tiling: Tiling) -> bool:
        """Estimate what the settings leave open. Returns whether that changed the halo."""
        return False

    def settings_for(self, resample: Resample) -> dict[str, Any]:
        """The settings that make a resample comparable, such as those that the data decided."""
        return {}

    @abstractmethod
    def cluster(self, workers: Workers, tiling: Tiling) -> ClusteredTiles:
        """Store local labels for each tile."""

    @abstractmethod
    def merge(self, workers: Workers, tiling: Tiling, tiles: ClusteredTiles) -> Labels:
        """Turn local labels into clusters of the whole cloud."""

    def group(self, section: str, tiling: Tiling) -> str:
        """The group for work that depends on the tiles, the selection and this algorithm's settings."""
        name = self.settings.algorithm
        own = self.settings.model_dump(mode="json", include={*ALGORITHMS[name], "seed"} - {"model", "start", "eps"})
        saved = self.run.saved_model and (self.run.saved_model.model_dump(mode="json"), bool(self.settings.model))
        frame = astuple(self.run.survey.frame)
        return self.run.group(section, name, tiling.identity, self.selection, own, self.run.eps, saved, frame)

    def finish(self, tiles: ClusteredTiles, fill: Callable[[str], Record], *facts: Any) -> Labels:
        """The labels whose lookup `fill` writes into the group that it is given."""
        group = self.run.group(
            "clusters", tiles.identity, self.settings.min_cluster_size, self.settings.max_cluster_size, facts
        )
        record = self.run.record_once(
            group, lambda: fill(group) if tiles.records else self.write_lookup(group, tiles, [])
        )
        return Labels(self.run.store, group, tiles.records, record)

    def write_lookup(
        self, group: str, tiles: ClusteredTiles, numbers: Sequence[np.ndarray], keep_numbers: bool = False
    ) -> Record:
        groups = [f"{tiles.identity}/{tile}" for tile in range(len(tiles.records))]
        sizes = storage.each(self.run.store.path, partial(read_sizes, self.run.store), groups)
        return write_lookup(self.run.store, group, numbers, sizes, self.settings, keep_numbers)
