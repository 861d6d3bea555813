"""Labels in the store. Each tile writes local labels once, and a small lookup turns them into cluster IDs.

A tile's local labels count from 1, with 0 for noise. Shifted by the tile's offset, they are positions in the lookup.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clusterlib.errors import InputError, StoreError
from clusterlib.io.pieces import BoxRead, Catalog, Piece, write_piece
from clusterlib.io.source import Batch
from clusterlib.io.store import Record, Store
from clusterlib.limits import MOST_CLUSTERS
from clusterlib.names import EXCLUDED, NOISE
from clusterlib.prepare.columns import ROW
from clusterlib.settings import Settings
from clusterlib.tiling.boxes import Box

_LABEL = 0
BY_ROW = (1,)


class Labels:
    """The finished clustering."""

    def __init__(self, store: Store, identity: str, tiles: Sequence[Record], record: Record) -> None:
        self.identity = identity
        self.lookup = f"{identity}/lookup"
        self.clusters: int = record["clusters"]
        self.noise_points: int = record["noise_points"]
        offsets = np.cumsum([0, *(tile["labels"] + 1 for tile in tiles)])
        self.by_tile = {
            number: Piece.from_record(tile["piece"]).shifted(_LABEL, offsets[number])
            for number, tile in enumerate(tiles)
            if tile["piece"]
        }
        self.catalog = Catalog(store, list(self.by_tile.values()), BY_ROW)


def write_local_labels(store: Store, group: str, rows: np.ndarray, labels: np.ndarray, count: int) -> Record:
    """Store a tile's `labels`, from -1 for noise to below `count`, and the size of each."""
    store.write(f"{group}/sizes", np.bincount(labels + 1, minlength=count + 1)[None])
    if len(rows) == 0:
        return {"labels": count, "piece": None}
    first_row = rows.min()
    raw = np.empty((2, len(rows)), np.int32 if rows.max() - first_row < 2**31 else np.float64)
    raw[_LABEL], raw[ROW] = labels + 1, rows - first_row
    batch = Batch(raw, np.ones(2), np.array([0.0, first_row]))
    return {"labels": count, "piece": write_piece(store, f"{group}/labels", batch)}


def read_sizes(store: Store, group: str) -> np.ndarray:
    return store.read(f"{group}/sizes")[0]


def write_lookup(
    store: Store, group: str, numbers: Sequence[np.ndarray], sizes: Sequence[np.ndarray], settings: Settings
) -> Record:
    """Store the cluster ID of every local label, given each tile's cluster numbers, and apply the limits on size."""
    lookup = np.concatenate([part for tile in numbers for part in ([NOISE], tile)])
    local_sizes = np.concatenate(sizes)
    cluster_sizes = np.bincount(lookup + 1, weights=local_sizes)[1:]
    kept = (cluster_sizes >= (settings.min_cluster_size or 1)) & (
        cluster_sizes <= (settings.max_cluster_size or np.inf)
    )
    if kept.sum() > MOST_CLUSTERS:
        raise InputError(
            f"There are over {MOST_CLUSTERS:,} clusters, which ClusterID cannot hold. Set --min-cluster-size."
        )
    lookup = np.append(np.where(kept, np.cumsum(kept) - 1, NOISE), NOISE)[lookup].astype(np.int32)
    store.write(f"{group}/lookup", lookup[None])
    return {"clusters": int(kept.sum()), "noise_points": int(local_sizes[lookup == NOISE].sum())}


class LabelRead(NamedTuple):
    """All that a worker needs in order to read some points' cluster IDs."""

    read: BoxRead
    lookup: str

    @classmethod
    def of_rows(cls, catalog: Catalog, lookup: str, start: int, count: int) -> "LabelRead":
        return cls(catalog.read(Box(np.array([start], float), np.array([start + count], float))), lookup)

    def as_stored(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows and cluster IDs of the points that took part."""
        batches = [batch.values([_LABEL, ROW]).astype(np.int64) for batch in self.read.batches()]
        if not batches:
            return np.empty(0, np.int64), np.empty(0, np.int32)
        ranges = [(int(local.min()), int(local.max()) + 1) for local, _ in batches]
        tables = self.read.store.read_ranges(self.lookup, ranges)
        ids = [table[0, local - start] for (local, _), (start, _), table in zip(batches, ranges, tables, strict=True)]
        return np.concatenate([rows for _, rows in batches]), np.concatenate(ids)

    def in_row_order(self) -> np.ndarray:
        """The cluster ID of every row in the box."""
        start, stop = int(self.read.box.low[0]), int(self.read.box.high[0])
        rows, ids = self.as_stored()
        labels = np.full(stop - start, EXCLUDED, np.int32)
        labels[rows - start] = ids
        if np.count_nonzero(labels != EXCLUDED) != len(rows):
            raise StoreError(f"{self.read.store.path}: two tiles own the same point. Delete the store and run again.")
        return labels
