"""Labels in the store. Each tile writes local labels once, and a small lookup turns them into cluster IDs.

A tile's local labels count from 1, with 0 for noise. Shifted by the tile's offset, they are positions in the lookup.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from clusterlib.errors import InputError, StoreError
from clusterlib.io.pieces import BoxRead, Catalog, Piece, write_piece
from clusterlib.io.source import Batch
from clusterlib.io.store import Record, Store
from clusterlib.limits import MOST_CLUSTERS
from clusterlib.names import CLUSTER_ID, EXCLUDED, NOISE, PROBABILITY
from clusterlib.prepare.columns import ROW
from clusterlib.settings import Settings
from clusterlib.tiling.boxes import Box

_LABEL = 0
_PROBABILITY = 1
BY_ROW = (ROW,)


class Labels:
    """The finished clustering."""

    def __init__(self, store: Store, identity: str, tiles: Sequence[Record], record: Record) -> None:
        self.identity = identity
        self.lookup = f"{identity}/lookup"
        self.clusters: int = record["clusters"]
        self.id_count: int = record["id_count"]  # above `clusters` only where a saved model leaves gaps
        self.noise_points: int = record["noise_points"]
        self.has_probabilities = any(tile.get("probabilities") for tile in tiles)
        self.files: list[str] = []  # that the algorithm has staged
        self.largest: int = record.get("largest", 0)  # before any limit on size, and counting a voxel once
        self.too_small: int = record.get("too_small", 0)  # the points that are noise by min-cluster-size, likewise
        self.thinned: Labels | None = None  # the labels of the points that were clustered, where others follow them
        self.offsets = np.cumsum([0, *(tile["labels"] + 1 for tile in tiles)])
        self._list_pieces(store, dict(enumerate(tiles)))

    def spread(self, identity: str, tiles: Mapping[int, Record]) -> Labels:
        """The same clusters, from local labels that the thinned points have too."""
        other = copy.copy(self)
        other.identity, other.thinned = identity, self
        other.noise_points = sum(tile["noise_points"] for tile in tiles.values())
        other._list_pieces(self.catalog.store, tiles)
        return other

    def _list_pieces(self, store: Store, tiles: Mapping[int, Record]) -> None:
        self.by_tile = {
            number: Piece.from_record(tile["piece"]).shifted(_LABEL, self.offsets[number])
            for number, tile in tiles.items()
            if tile["piece"]
        }
        self.catalog = Catalog(store, list(self.by_tile.values()), BY_ROW)


def write_local_labels(
    store: Store, group: str, rows: np.ndarray, labels: np.ndarray, count: int, probabilities: np.ndarray | None = None
) -> Record:
    """Store a tile's `labels`, from -1 for noise to below `count`, and the size of each."""
    store.write(f"{group}/sizes", np.bincount(labels + 1, minlength=count + 1)[None])
    record = {"labels": count, "probabilities": probabilities is not None, "piece": None}
    if len(rows) == 0:
        return record
    first_row = rows.min()
    # A float32's bits, so that the piece stays one of small integers.
    bits = [] if probabilities is None else [probabilities.astype(np.float32).view(np.int32)]
    batch = Batch.of(np.array([labels + 1, *bits, rows - first_row], np.int32 if np.ptp(rows) < 2**31 else np.float64))
    batch.offsets[ROW] = first_row
    return record | {"piece": write_piece(store, f"{group}/labels", batch)}


def read_sizes(store: Store, group: str) -> np.ndarray:
    return store.read(f"{group}/sizes")[0]


def write_lookup(
    store: Store,
    group: str,
    numbers: Sequence[np.ndarray],
    sizes: Sequence[np.ndarray],
    settings: Settings,
    keep_numbers: bool = False,
) -> Record:
    """Store the cluster ID of every local label, given each tile's cluster numbers, and apply the limits on size."""
    lookup = np.concatenate([*(part for tile in numbers for part in ([NOISE], tile)), [NOISE]])
    local_sizes = np.concatenate([*sizes, [0]])
    cluster_sizes = np.bincount(lookup + 1, weights=local_sizes)[1:]
    kept = (cluster_sizes >= (settings.min_cluster_size or 1)) & (
        cluster_sizes <= (settings.max_cluster_size or np.inf)
    )
    if kept.sum() > MOST_CLUSTERS:
        raise InputError(
            f"There are over {MOST_CLUSTERS:,} clusters, which ClusterID cannot hold. Set --min-cluster-size."
        )
    lookup = np.append(np.where(kept, np.cumsum(kept | keep_numbers) - 1, NOISE), NOISE)[lookup].astype(np.int32)
    store.write(f"{group}/lookup", lookup[None])
    return {
        "clusters": int(kept.sum()),
        "id_count": int(lookup.max()) + 1,
        "noise_points": int(local_sizes[lookup == NOISE].sum()),
        "largest": int(cluster_sizes.max(initial=0)),
        "too_small": int(cluster_sizes[cluster_sizes < (settings.min_cluster_size or 1)].sum()),
    }


def added_fields(has_probabilities: bool) -> np.dtype:
    """What a labelled copy has after the input's own fields."""
    return np.dtype([(PROBABILITY, "<f4")] * has_probabilities + [(CLUSTER_ID, "<i4")])


class LabelRead(NamedTuple):
    """All that a worker needs in order to read some points' cluster IDs."""

    read: BoxRead
    lookup: str
    has_probabilities: bool = False

    @classmethod
    def of_rows(cls, catalog: Catalog, lookup: str, start: int, count: int, has_probabilities: bool) -> LabelRead:
        box = Box(np.array([start], float), np.array([start + count], float))
        return cls(catalog.read(box), lookup, has_probabilities)

    def as_stored(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows and `added_fields` of the points that took part."""
        rows, _, fields = self.with_local_labels()
        return rows, fields

    def with_local_labels(self) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """Between those two, the positions in the lookup, in parts."""
        batches = [batch.values(range(len(batch.raw))).astype(np.int64) for batch in self.read.batches()]
        fields = np.empty(sum(batch.shape[1] for batch in batches), added_fields(self.has_probabilities))
        if not batches:
            return np.empty(0, np.int64), [], fields
        ranges = [(int(batch[_LABEL].min()), int(batch[_LABEL].max()) + 1) for batch in batches]
        tables = zip(batches, ranges, self.read.store.read_ranges(self.lookup, ranges), strict=True)
        fields[CLUSTER_ID] = np.concatenate([table[0, batch[_LABEL] - start] for batch, (start, _), table in tables])
        if self.has_probabilities:
            fields[PROBABILITY].view(np.int32)[:] = np.concatenate([batch[_PROBABILITY] for batch in batches])
        return np.concatenate([batch[ROW] for batch in batches]), [batch[_LABEL] for batch in batches], fields

    def in_row_order(self) -> np.ndarray:
        """The `added_fields` of every row in the box."""
        start, stop = int(self.read.box.low[0]), int(self.read.box.high[0])
        rows, stored = self.as_stored()
        fields = np.zeros(stop - start, stored.dtype)
        fields[CLUSTER_ID] = EXCLUDED
        for name in fields.dtype.names or ():
            fields[name][rows - start] = stored[name]
        if np.count_nonzero(fields[CLUSTER_ID] != EXCLUDED) != len(rows):
            raise StoreError(f"{self.read.store.path}: two tiles own the same point. Delete the store and run again.")
        return fields
