"""Raw point records of LAS and LAZ files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import lazrs
import numpy as np

from clusterlib.io.las_layout import Layout, read_range
from clusterlib.io.source import Span, damaged, reading

CHUNK_POINTS = 50_000
# Encoders may end a chunk's streams differently by a few bytes.
_ENCODER_SLACK = 4


@dataclass(frozen=True)
class LasSpan(Span):
    chunks: np.ndarray  # (first row, first byte) of each chunk that it touches, then of the end of the last


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    try:
        with reading(path):
            yield
    except BaseException as error:
        # A panic in lazrs arrives as an exception that is neither an `Exception` nor importable.
        if isinstance(error, lazrs.LazrsError) or type(error).__name__ == "PanicException":
            raise damaged(path, f"its compressed points are damaged ({error})") from None
        raise


def read_records(path: Path, layout: Layout, laszip: bytes, span: LasSpan) -> Iterator[np.ndarray]:
    """The span's records, a chunk at a time, as bytes of shape (n, record size)."""
    for first_row, _, records in _chunks(path, layout, laszip, span, span.start + span.count):
        yield records[max(span.start - first_row, 0) :]


def verify_chunks(path: Path, layout: Layout, laszip: bytes, span: LasSpan) -> None:
    """Raise for a chunk that does not compress back to its own size.

    LAZ has no checksum, and a damaged chunk often decodes into nonsense without an error. The nonsense then takes a
    different number of bytes than the chunk has.
    """
    with decoding(path):
        for first_row, size, records in _chunks(path, layout, laszip, span, layout.points):
            if layout.compressed and abs(len(compress_chunk(records, laszip)) - size) > _ENCODER_SLACK:
                raise damaged(path, f"its compressed points are damaged or miscounted after point {first_row:,}")


def compress_chunk(records: np.ndarray, laszip: bytes) -> bytes:
    # lazrs frames its chunks with the position of their table, and that table. All go in one chunk of any size.
    one_chunk = laszip[:12] + (2**32 - 2).to_bytes(4, "little") + laszip[16:]
    framed = lazrs.compress_points(lazrs.LazVlr(one_chunk), records.ravel(), False)
    return bytes(framed[8 : int.from_bytes(framed[:8], "little")])


def _chunks(
    path: Path, layout: Layout, laszip: bytes, span: LasSpan, end: int
) -> Iterator[tuple[int, int, np.ndarray]]:
    """(first row, stored size, records) of each chunk, up to row `end`. laspy's `seek` misses in COPC files."""
    edges = span.chunks.tolist()
    with decoding(path), path.open("rb") as file:
        for (row, start), (next_row, stop) in pairwise(edges):
            count = min(next_row, end) - row
            if count == 0:
                continue
            data = read_range(file, start, stop)
            if len(data) < stop - start:
                raise damaged(path, f"it is truncated after point {row:,}")
            records = np.frombuffer(data, np.uint8)[: count * layout.record_size]
            if layout.compressed:
                records = np.empty(count * layout.record_size, np.uint8)
                lazrs.decompress_points_with_chunk_table(data, laszip, records, [(count, len(data))])
            yield row, len(data), records.reshape(-1, layout.record_size)
