"""What more workers cannot shorten, for 100 billion points in 100,000 tiles.

The flow's own code runs on the records that such a cloud would have: a flat survey in pieces of the usual size. No
point exists, so the jobs that go through Dask carry a tile's real description and do nothing with it.
"""

import argparse
import json
import logging
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from distributed import Client

from benchmarks.measure import gigabytes, print_table
from clusterlib.algorithms.dbscan.merge import LocalClusters, number_clusters
from clusterlib.algorithms.metrics import Space
from clusterlib.flows.local_cluster import local_cluster
from clusterlib.io.pieces import SAMPLE_STEP, Catalog, Piece
from clusterlib.io.source import PART_POINTS
from clusterlib.io.store import BLOCK_POINTS, Store, key_of
from clusterlib.pipeline import regroup, seams, tiles
from clusterlib.prepare.columns import Selection
from clusterlib.settings import Settings
from clusterlib.tasks.cluster_watch import ClusterWatch
from clusterlib.tasks.dask_workers import DaskWorkers
from clusterlib.workers import Job, bundle

_TILE_POINTS, _SIDE, _HALO = 1_000_000, 200, 1
_CLUSTERS_A_TILE, _LINKS_A_TILE = 200, 40
_MANY_WORKERS = 300


def flat_survey(count: int) -> list[Piece]:
    random, blocks = np.random.default_rng(0), -(-PART_POINTS // BLOCK_POINTS)
    corners = np.zeros((blocks, 1, 6))
    corners[:, 0, :2] = np.transpose(np.divmod(np.arange(blocks), 6)) * _SIDE / 6
    bounds = corners + np.array([[0] * 6, [_SIDE / 6, _SIDE / 6, 30, 9, 0, 1]])
    pieces = []
    for number in range(count):
        shift = np.array([*divmod(number, int(count**0.5)), 0, 0, 0, 0]) * _SIDE
        sample = random.random((6, PART_POINTS // SAMPLE_STEP)) * bounds[:, 1].max(axis=0)[:, None] + shift[:, None]
        pieces.append(Piece(f"points/{number:020}/0", PART_POINTS, np.ones(6), np.zeros(6), bounds + shift, sample))
    return pieces


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", type=int, default=100_000)
    count, rows = parser.parse_args().tiles, []
    logging.getLogger("distributed").setLevel(logging.ERROR)

    @contextmanager
    def step(name: str) -> Iterator[None]:
        started = time.process_time()
        yield
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        rows.append([name, f"{time.process_time() - started:.1f}", gigabytes(peak)])

    catalog = Catalog(Store(Path("store.zarr")), flat_survey(count * _TILE_POINTS // PART_POINTS), (0, 1, 2))
    with step("Encode and decode the record of every piece"):
        for piece in catalog.pieces:
            Piece.from_record(piece.record()).shifted(-1, 0)
    with step("Judge memory and scattering"):
        tiles.fit_to_memory(catalog, _TILE_POINTS, _HALO, 2 * 10**9)
        regroup.overhead(catalog)
    with step("Cut space into tiles"):
        boxes = [(box, _TILE_POINTS) for box in regroup.sampled_boxes(catalog, _TILE_POINTS)]
    with step("Describe every tile's read"):
        tiling, selection = tiles.Tiling("", Space(), catalog, boxes, True), Selection.of(Settings())
        reads = [tiling.read(tile, selection, _HALO) for tile in range(len(boxes))]
    jobs = [Job(f"tile {tile}", _TILE_POINTS, partial(len, read)) for tile, read in enumerate(reads)]
    with local_cluster(1, 2 * 10**9) as cluster, Client(cluster) as client, step("Send every tile through Dask"):
        DaskWorkers(ClusterWatch(client, "the cluster", 60), 0).quiet().run("Counting", jobs)
    with step("Find the neighbours at the seams"):
        list(seams.batches(tiling, np.full(len(boxes), 5000), _HALO))
    with step(f"Number {_CLUSTERS_A_TILE * len(boxes):,} local clusters"):
        first_rows = np.arange(len(boxes) * _CLUSTERS_A_TILE)
        linked = first_rows[: -_CLUSTERS_A_TILE : _CLUSTERS_A_TILE // _LINKS_A_TILE]
        local = [LocalClusters(own, np.empty((0, 2), np.int32)) for own in np.split(first_rows, len(boxes))]
        number_clusters(local, np.column_stack([linked, linked + _CLUSTERS_A_TILE]))
    with step("Encode the record of the result's points"):
        record = [replace(piece, sample=piece.sample[:, :0]).record() for piece in catalog.pieces]
        size = len(json.dumps([record, key_of(record)]))
    print_table([f"{len(boxes):,} tiles", "CPU seconds of the flow and scheduler", "Peak memory so far"], rows)
    print(f"Dask tasks in one stage on {_MANY_WORKERS} workers: {len(bundle(jobs, _MANY_WORKERS)):,}.")
    print(f"The record of the result's points: {gigabytes(size)}.")


if __name__ == "__main__":
    main()
