"""DBSCAN over the tiles of the store: local clusters on the workers, then the merge across seams."""

from functools import partial

import numpy as np

from clusterlib.algorithms.dbscan.merge import LocalClusters, Neighbourhood, halo_width, number_clusters
from clusterlib.algorithms.metrics import Space
from clusterlib.errors import InputError
from clusterlib.io.store import Record, Store
from clusterlib.pipeline.labels import Labels, read_sizes, write_local_labels, write_lookup
from clusterlib.pipeline.methods import ClusteredTiles, Method
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.seams import link_tiles, write_seam
from clusterlib.pipeline.tiles import TileRead, Tiling
from clusterlib.workers import Job, Workers


class Dbscan(Method):
    def __init__(self, run: Run, rule: Neighbourhood) -> None:
        super().__init__(run)
        self.rule, self.halo = rule, halo_width(rule.eps)
        unit = f" ({run.survey.frame.unit.name})" if self.settings.has_lengths else ""
        self.description = f"DBSCAN with eps {run.eps:g}{unit} and min-samples {rule.min_samples}"

    def cluster(self, workers: Workers, tiling: Tiling) -> ClusteredTiles:
        group = self.run.group("labels", "dbscan", tiling.identity, self.selection, self.rule)
        jobs = {}
        for tile, count in enumerate(tiling.counts):
            call = partial(_cluster_tile, f"{group}/{tile}", tiling.read(tile, self.selection, self.halo), self.rule)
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
    if run.eps is None:
        raise InputError("eps is not set. Give the neighbour distance, such as --eps 0.5m, or a preset with --config.")
    space = Space(run.settings.metric)
    return Dbscan(run, Neighbourhood(space.radius(run.eps), run.settings.min_samples, space.is_manhattan))


def _cluster_tile(group: str, tile: TileRead, rule: Neighbourhood) -> Record:
    # Only workers pay for loading Numba.
    from clusterlib.algorithms.dbscan.tile import cluster_tile

    store = tile.with_halo.store
    result = cluster_tile(*tile.load(tile.with_halo.axes), tile.box, rule)
    store.write(f"{group}/first_rows", result.clusters.first_rows[None])
    store.write(f"{group}/contests", result.clusters.contests.T)
    record = write_local_labels(store, group, result.rows, result.labels, result.clusters.labels)
    return record | write_seam(store, group, result.seam)


def _read_tile(store: Store, group: str) -> tuple[LocalClusters, np.ndarray]:
    clusters = LocalClusters(store.read(f"{group}/first_rows")[0], store.read(f"{group}/contests").T)
    return clusters, read_sizes(store, group)
