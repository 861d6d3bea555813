"""Matching of the points that neighbouring tiles have both labelled. Workers reduce them to pairs of local labels."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from clusterlib.algorithms.seams import SeamIndex, SeamPoints
from clusterlib.io.store import Record, Store
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling
from clusterlib.tiling.index import BoxIndex
from clusterlib.workers import Job, Workers

# One job matches the seam points of consecutive tiles, up to these numbers.
_SEAM_POINTS = 500_000
_SEAM_TILES = 256

TileReader = Callable[[Store, str], Any]


def write_seam(store: Store, group: str, seam: SeamPoints) -> Record:
    store.write(f"{group}/seam", np.array(seam, np.int64))
    return {"seam_points": len(seam.rows)}


def link_tiles(
    run: Run,
    workers: Workers,
    tiling: Tiling,
    group: str,
    records: list[Record],
    offsets: np.ndarray,
    halo: float,
    read_tile: TileReader | None = None,
) -> tuple[np.ndarray, list[Any]]:
    """Rows of (owner's label, neighbour's label, shared points), and what `read_tile` gives for each tile's group."""
    jobs = []
    for batch, nearby in batches(tiling, np.array([record["seam_points"] for record in records]), tiling.reach(halo)):
        visitors = {tile: int(offsets[tile]) for tile in nearby}
        call = partial(_match, run.store, group, batch, visitors, read_tile)
        points = sum(tiling.counts[tile] for tile in batch)
        jobs.append(Job(f"the seams of tiles {batch[0]} to {batch[-1]}", points, call))
    matched = workers.run("Merging", jobs)
    return np.concatenate([links for links, _ in matched]), [tile for _, tiles in matched for tile in tiles]


def batches(tiling: Tiling, seam_points: np.ndarray, halo: float) -> Iterator[tuple[list[int], list[int]]]:
    """Consecutive tiles, and the tiles with seam points whose halos reach them."""
    index = BoxIndex(*np.array(tiling.boxes).transpose(1, 0, 2))
    batch_numbers = np.cumsum(seam_points / _SEAM_POINTS + 1 / _SEAM_TILES).astype(int)
    for batch in np.split(np.arange(len(seam_points)), np.flatnonzero(np.diff(batch_numbers)) + 1):
        nearby = np.unique(np.concatenate([index.meeting(tiling.boxes[tile].grown(halo)) for tile in batch]))
        yield batch.tolist(), nearby[seam_points[nearby] > 0].tolist()


def _match(
    store: Store, group: str, owners: list[int], visitors: dict[int, int], read_tile: TileReader | None
) -> tuple[np.ndarray, list[Any]]:
    """`visitors` are the tiles, with their offsets, that may hold points of `owners`, these among them."""

    def read_seam(tile: int) -> SeamPoints:
        rows, labels, owned = store.read(f"{group}/{tile}/seam")
        return SeamPoints(rows, labels, owned.astype(bool))

    seams = {tile: read_seam(tile) for tile in owners if tile in visitors}
    index = SeamIndex(list(seams.values()), [visitors[tile] for tile in seams])
    links = [
        index.links(seams[tile] if tile in seams else read_seam(tile), offset) for tile, offset in visitors.items()
    ]
    extras = [read_tile(store, f"{group}/{tile}") for tile in owners] if read_tile else []
    return np.concatenate([np.empty((0, 3), np.int64), *links]), extras
