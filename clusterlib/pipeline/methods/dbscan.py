"""DBSCAN over the tiles of the store: local clusters on the workers, then the merge across seams."""

from functools import partial
from typing import Any

import numpy as np

from clusterlib.algorithms.dbscan.merge import LocalClusters, Neighbourhood, halo_width, number_clusters
from clusterlib.algorithms.metrics import Space
from clusterlib.algorithms.resampling import Resample
from clusterlib.analysis.tuning import estimate_eps
from clusterlib.io.store import Record, Store
from clusterlib.pipeline.labels import Labels, read_sizes, write_local_labels, write_lookup
from clusterlib.pipeline.methods import ClusteredTiles, Method
from clusterlib.pipeline.neighbours import k_distances
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.seams import link_tiles, write_seam
from clusterlib.pipeline.tiles import TileRead, Tiling
from clusterlib.prepare.columns import CLASS, group_numbers
from clusterlib.workers import Job, Workers

_CURVE_POINTS = 200


class Dbscan(Method):
    def __init__(self, run: Run, min_samples: int) -> None:
        super().__init__(run)
        self.min_samples, self.space = min_samples, Space(self.settings.metric)
        self._set_eps(run.eps)

    def calibrate(self, workers: Workers, tiling: Tiling) -> bool:
        if self.run.eps is not None:
            return False
        rank = max(self.min_samples, 2)

        def fill() -> Record:
            distances = self.space.distance(k_distances(self.run, workers, tiling, rank))
            # One heap of identical points, or no point at all, has no scale.
            if not distances.any():
                return {"eps": 1.0}
            curve = np.quantile(distances, np.linspace(0, 1, _CURVE_POINTS)).tolist()
            return {"eps": estimate_eps(distances), "k_distances": curve}

        group = self.run.group(
            "estimates", tiling.identity, self.selection, rank, self.space.metric, self.settings.seed
        )
        record = self.run.record_once(group, fill)
        self.run.eps, self.k_distances = record["eps"], record.get("k_distances", ())
        self.run.resolved |= {"eps": self.run.eps, "eps_estimated": True}
        self._set_eps(self.run.eps)
        return True

    def settings_for(self, resample: Resample) -> dict[str, Any]:
        return {"eps": self.run.eps}

    def _set_eps(self, eps: float | None) -> None:
        self.neighbour_distance = self.space.radius(eps or 0)
        self.rule = Neighbourhood(self.neighbour_distance, self.min_samples, self.space.is_manhattan)
        self.halo = halo_width(self.rule.eps)
        unit = f" ({self.run.survey.frame.unit.name})" if self.settings.has_lengths else ""
        words = f"eps {eps:g}{unit}" if eps else "eps from the data"
        self.description = f"DBSCAN with {words} and min-samples {self.min_samples}"

    def cluster(self, workers: Workers, tiling: Tiling) -> ClusteredTiles:
        apart = self.settings.class_groups
        group = self.run.group("labels", "dbscan", tiling.identity, self.selection, self.rule, apart)
        jobs = {}
        for tile, count in enumerate(tiling.counts):
            read = tiling.read(tile, self.selection, self.halo)
            call = partial(_cluster_tile, f"{group}/{tile}", read, self.rule, apart)
            jobs[f"{group}/{tile}"] = Job(f"tile {tile}", count, call)
        return ClusteredTiles(group, self.run.run_once(workers, "Clustering", jobs))

    def merge(self, workers: Workers, tiling: Tiling, tiles: ClusteredTiles) -> Labels:
        def fill(group: str) -> Record:
            offsets = np.cumsum([0, *(record["labels"] for record in tiles.records)])
            links, read = link_tiles(
                self.run, workers, tiling, tiles.identity, tiles.records, offsets, self.halo, _read_tile
            )
            numbers = np.split(number_clusters([clusters for clusters, _ in read], links), offsets[1:-1])
            return write_lookup(self.run.store, group, numbers, [sizes for _, sizes in read], self.settings)

        return self.finish(tiles, fill)


def choose(run: Run) -> Method:
    return Dbscan(run, run.settings.min_samples)


def _cluster_tile(group: str, tile: TileRead, rule: Neighbourhood, class_groups: list[list[int]]) -> Record:
    # Only workers pay for loading Numba.
    from clusterlib.algorithms.dbscan.tile import cluster_tile
    from clusterlib.prepare.groups import cluster_apart

    store = tile.with_halo.store
    if class_groups:
        values, rows = tile.load((*tile.with_halo.axes, CLASS))
        points, rows, owned = tile.moved(values[:-1], rows)
        result = cluster_apart(group_numbers(values[-1], class_groups), points, rows, tile.box, rule, owned, tile.shift)
    else:
        points, rows, owned = tile.load_for_clustering()
        result = cluster_tile(points, rows, tile.box, rule, owned, tile.shift)
    store.write(f"{group}/first_rows", result.clusters.first_rows[None])
    store.write(f"{group}/contests", result.clusters.contests.T)
    record = write_local_labels(store, group, result.rows, result.labels, result.clusters.labels)
    return record | write_seam(store, group, result.seam)


def _read_tile(store: Store, group: str) -> tuple[LocalClusters, np.ndarray]:
    clusters = LocalClusters(store.read(f"{group}/first_rows")[0], store.read(f"{group}/contests").T)
    return clusters, read_sizes(store, group)
