"""Stored points, and reads of the ones inside a box.

A piece is one array of points, ordered so that each of its blocks is compact. With the bounds of every block known, any
box is read from the few blocks that it meets. So a tile is only a box, and a new tiling or halo rewrites nothing.
"""

import base64
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clusterlib.io.source import Batch
from clusterlib.io.store import BLOCK_POINTS, Record, Store
from clusterlib.tiling.boxes import Box, compact_order
from clusterlib.tiling.index import BoxIndex

# A catalog's sample holds one point in this many, a power of two.
SAMPLE_STEP = 2048


@dataclass(frozen=True)
class Piece:
    """The last column is the point's row in the whole cloud."""

    name: str
    count: int
    scales: np.ndarray
    offsets: np.ndarray
    bounds: np.ndarray  # (blocks, 2, columns)
    sample: np.ndarray  # (columns, n)

    @classmethod
    def from_record(cls, record: Record) -> Piece:
        columns = len(record["scales"])
        bounds, sample = (np.frombuffer(base64.b64decode(record[name]), "<f8") for name in ("bounds", "sample"))
        scales, offsets = np.array(record["scales"]), np.array(record["offsets"])
        return cls(
            record["name"],
            record["count"],
            scales,
            offsets,
            bounds.reshape(-1, 2, columns),
            sample.reshape(columns, -1),
        )

    def record(self) -> Record:
        return {
            "name": self.name,
            "count": self.count,
            "scales": self.scales.tolist(),
            "offsets": self.offsets.tolist(),
            "bounds": _encode(self.bounds),
            "sample": _encode(self.sample),
        }

    def shifted(self, column: int, amount: int) -> Piece:
        """This piece with `amount` added to a column of whole numbers."""
        shift = np.zeros(len(self.offsets))
        shift[column] = amount
        return replace(
            self, offsets=self.offsets + shift, bounds=self.bounds + shift, sample=self.sample + shift[:, None]
        )


def write_piece(store: Store, name: str, batch: Batch, axes: Sequence[int] = ()) -> Record:
    """Store a batch, ordered into blocks that are compact along the columns `axes`. Returns the record of the piece."""
    if axes:
        order = compact_order(np.nan_to_num(batch.values(axes), copy=False), BLOCK_POINTS)
        batch = batch._replace(raw=batch.raw.take(order, axis=1))
    raw = batch.raw
    store.write(name, raw)

    columns, starts = range(len(raw)), np.arange(0, raw.shape[1], BLOCK_POINTS)
    ends = [batch._replace(raw=end.reduceat(raw, starts, axis=1)).values(columns).T for end in (np.fmin, np.fmax)]
    # Chosen by row, since the order within a block varies with the processor. The remainder varies between pieces, so
    # that many tiny ones together get their fair share.
    remainder = zlib.crc32((np.fmax.reduce(ends[1]) + 0.0).tobytes()) % SAMPLE_STEP
    sampled = raw[:, raw[-1].astype(np.int64) & (SAMPLE_STEP - 1) == remainder]
    sampled = sampled[:, np.argsort(sampled[-1])]
    bounds, sample = np.sort(np.stack(ends, axis=1), axis=1), batch._replace(raw=sampled).values(columns)
    return Piece(name, raw.shape[1], batch.scales, batch.offsets, bounds, sample).record()


@dataclass(frozen=True)
class _PieceRead:
    name: str
    scales: np.ndarray
    offsets: np.ndarray
    ranges: list[tuple[int, int]]


@dataclass(frozen=True)
class BoxRead:
    """All that a worker needs in order to read the points in a box."""

    store: Store
    box: Box
    axes: tuple[int, ...]
    pieces: list[_PieceRead]

    @property
    def decoded_points(self) -> int:
        return sum(stop - start for piece in self.pieces for start, stop in piece.ranges)

    def batches(self) -> Iterator[Batch]:
        """The points in the box that are finite along its axes, in the order in which they are stored."""
        for batch, inside in self._decoded():
            yield batch if inside.all() else batch._replace(raw=batch.raw.compress(inside, axis=1))

    def values(self, columns: Sequence[int], select: Callable[[Batch], np.ndarray] | None = None) -> np.ndarray:
        """Some columns of the same points, or of those among them that `select` flags."""
        # Room for every decoded point: the pages that stay unused take no memory.
        values, count = np.empty((len(columns), self.decoded_points)), 0
        for batch, inside in self._decoded():
            chosen = np.flatnonzero(inside & select(batch) if select else inside)
            batch.values(columns, chosen, out=values[:, count : count + len(chosen)])
            count += len(chosen)
        return values[:, :count]

    def _decoded(self) -> Iterator[tuple[Batch, np.ndarray]]:
        for piece in self.pieces:
            for raw in self.store.read_ranges(piece.name, piece.ranges):
                batch = Batch(raw, piece.scales, piece.offsets)
                if (inside := batch.inside(self.box, self.axes)).any():
                    yield batch, inside


class Catalog:
    """Pieces with the same columns, looked up by boxes over the columns `axes`."""

    def __init__(self, store: Store, pieces: Sequence[Piece], axes: tuple[int, ...]) -> None:
        self.store, self.pieces, self.axes = store, pieces, axes
        self.count = sum(piece.count for piece in pieces)

    @cached_property
    def bounds(self) -> np.ndarray:
        """Of each piece along the axes, of shape (pieces, 2, axes)."""
        bounds = np.empty((len(self.pieces), 2, len(self.axes)))
        for out, piece in zip(bounds, self.pieces, strict=True):
            out[:] = np.fmin.reduce(piece.bounds[:, 0, self.axes]), np.fmax.reduce(piece.bounds[:, 1, self.axes])
        return bounds

    def sample(self, box: Box | None = None, thinning: int = 1) -> np.ndarray:
        """The places of one point in every `SAMPLE_STEP` x `thinning`, of all or of those in a box."""
        box = box or Box.everything(len(self.axes))
        samples = [piece.sample[self.axes, n % thinning :: thinning] for n, piece in enumerate(self._meeting(box))]
        sample = np.concatenate([np.empty((len(self.axes), 0)), *samples], axis=1)
        return sample.compress(np.isfinite(sample).all(axis=0) & box.holds(sample), axis=1)

    def read(self, box: Box) -> BoxRead:
        reads = []
        ranges: list[tuple[int, int]]
        for piece in self._meeting(box):
            bounds, ranges = piece.bounds.take(self.axes, axis=2), []
            for block in np.flatnonzero(box.meets(bounds[:, 0], bounds[:, 1])).tolist():
                start, stop = block * BLOCK_POINTS, min((block + 1) * BLOCK_POINTS, piece.count)
                ranges.append((ranges.pop()[0] if ranges and ranges[-1][1] == start else start, stop))
            if ranges:
                reads.append(_PieceRead(piece.name, piece.scales, piece.offsets, ranges))
        return BoxRead(self.store, box, self.axes, reads)

    def most_in(self, box: Box) -> int:
        """A quick upper bound of the points in a box."""
        return sum(piece.count for piece in self._meeting(box))

    def _meeting(self, box: Box) -> list[Piece]:
        return [self.pieces[index] for index in self._index.meeting(box).tolist()]

    @cached_property
    def _index(self) -> BoxIndex:
        return BoxIndex(self.bounds[:, 0], self.bounds[:, 1])


def _encode(values: np.ndarray) -> str:
    """JSON has no NaN, and long lists of numbers are slow to write."""
    return base64.b64encode(values.astype("<f8").tobytes()).decode()
