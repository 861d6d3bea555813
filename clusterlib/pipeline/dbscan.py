"""DBSCAN over the tiles of the store: local clusters on the workers, then the merge across seams."""

from dataclasses import astuple
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterlib.algorithms.dbscan import merge
from clusterlib.io.store import Record, Store
from clusterlib.pipeline.labels import Labels, read_sizes, write_local_labels, write_lookup
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import TileRead, Tiling
from clusterlib.prepare.columns import Selection
from clusterlib.tiling.boxes import Box
from clusterlib.workers import Job, Workers

# One job matches the seam points of consecutive tiles, up to these numbers.
_SEAM_POINTS = 500_000
_SEAM_TILES = 256


class ClusteredTiles:
    def __init__(self, identity: str, records: list[Record]) -> None:
        self.identity, self.records = identity, records


class _Matched(NamedTuple):
    clusters: list[merge.LocalClusters]
    sizes: list[np.ndarray]
    links: np.ndarray


def halo(run: Run) -> float:
    return merge.halo_width(run.eps)


def cluster_tiles(run: Run, workers: Workers, tiling: Tiling) -> ClusteredTiles:
    selection, min_samples = Selection.of(run.settings), run.settings.min_samples
    group = run.group("labels", "dbscan", tiling.identity, astuple(selection), run.eps, min_samples)
    jobs = {}
    for tile, count in enumerate(tiling.counts):
        call = partial(_cluster_tile, f"{group}/{tile}", tiling.read(tile, selection, halo(run)), run.eps, min_samples)
        jobs[f"{group}/{tile}"] = Job(f"tile {tile}", count, call)
    return ClusteredTiles(group, run.run_once(workers, "Clustering", jobs))


def merge_tiles(run: Run, workers: Workers, tiling: Tiling, tiles: ClusteredTiles) -> Labels:
    group = run.group("clusters", tiles.identity, run.settings.min_cluster_size, run.settings.max_cluster_size)

    def fill() -> Record:
        offsets = np.cumsum([0, *(record["labels"] for record in tiles.records)])
        matched = workers.run("Merging", _seam_jobs(run, tiling, tiles, offsets))
        clusters = [tile for batch in matched for tile in batch.clusters]
        numbers = merge.number_clusters(clusters, np.concatenate([batch.links for batch in matched]))
        sizes = [tile for batch in matched for tile in batch.sizes]
        return write_lookup(run.store, group, np.split(numbers, offsets[1:-1]), sizes, run.settings)

    return Labels(run.store, group, tiles.records, run.record_once(group, fill))


def _cluster_tile(group: str, tile: TileRead, eps: float, min_samples: int) -> Record:
    # Only workers pay for loading Numba.
    from clusterlib.algorithms.dbscan.tile import cluster_tile

    store = tile.with_halo.store
    result = cluster_tile(*tile.load(tile.with_halo.axes), tile.box, eps, min_samples)
    store.write(f"{group}/first_rows", result.clusters.first_rows[None])
    store.write(f"{group}/contests", result.clusters.contests.T)
    store.write(f"{group}/seam", np.array(result.seam, np.int64))
    record = write_local_labels(store, group, result.rows, result.labels, result.clusters.labels)
    return record | {"seam_points": len(result.seam.rows)}


def _seam_jobs(run: Run, tiling: Tiling, tiles: ClusteredTiles, offsets: np.ndarray) -> list[Job[_Matched]]:
    lows, highs = np.array(tiling.boxes).transpose(1, 0, 2)
    seam_points = np.array([record["seam_points"] for record in tiles.records])
    batch_numbers = np.cumsum(seam_points / _SEAM_POINTS + 1 / _SEAM_TILES).astype(int)
    jobs = []
    for batch in np.split(np.arange(len(lows)), np.flatnonzero(np.diff(batch_numbers)) + 1):
        hull = Box(lows[batch].min(axis=0), highs[batch].max(axis=0)).grown(halo(run))
        nearby = np.flatnonzero(hull.meets(lows, highs) & (seam_points > 0))
        touching = np.any(
            [tiling.boxes[tile].grown(halo(run)).meets(lows[nearby], highs[nearby]) for tile in batch], axis=0
        )
        visitors = {int(tile): int(offsets[tile]) for tile in nearby[touching]}
        call = partial(
            _match_seams, run.store, tiles.identity, {int(tile): int(offsets[tile]) for tile in batch}, visitors
        )
        jobs.append(
            Job(f"the seams of tiles {batch[0]} to {batch[-1]}", sum(tiling.counts[tile] for tile in batch), call)
        )
    return jobs


def _match_seams(store: Store, group: str, owners: dict[int, int], visitors: dict[int, int]) -> _Matched:
    """Link the clusters of `owners` to those of `visitors` with the same points. Both map tiles to offsets."""
    seams = {tile: _read_seam(store, f"{group}/{tile}") for tile in owners.keys() & visitors.keys()}
    index = merge.SeamIndex(list(seams.values()), [owners[tile] for tile in seams])
    links = [
        index.links(seams[tile] if tile in seams else _read_seam(store, f"{group}/{tile}"), offset)
        for tile, offset in visitors.items()
    ]
    clusters = [
        merge.LocalClusters(store.read(f"{group}/{tile}/first_rows")[0], store.read(f"{group}/{tile}/contests").T)
        for tile in owners
    ]
    sizes = [read_sizes(store, f"{group}/{tile}") for tile in owners]
    return _Matched(clusters, sizes, np.concatenate([np.empty((0, 2), np.int64), *links]))


def _read_seam(store: Store, group: str) -> merge.SeamPoints:
    rows, labels, owned = store.read(f"{group}/seam")
    return merge.SeamPoints(rows, labels, owned.astype(bool))
