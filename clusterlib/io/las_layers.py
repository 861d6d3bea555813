"""Further extra bytes for a LAZ chunk of point format 6 or later, without decoding it.

Such a chunk is its first record, its count, the size of each layer, and the layers. Every extra byte has a layer of its
own, last of all, whose coding depends on the rest of the points only through changes of their scanner channel.
"""

import struct
from itertools import pairwise
from pathlib import Path

import numpy as np

from clusterlib.io.las_layout import read_range
from clusterlib.io.las_records import CHUNK_POINTS, LasSpan, compress_chunk
from clusterlib.io.source import damaged, reading

_ITEMS_START = 34
_ITEM = struct.Struct("<HHH")  # kind, bytes, version
_EXTRA_BYTES = 14
# Of a point, its colour, its colour with near infrared, and its wave packet.
_LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}


def can_extend(laszip: bytes, extended: bytes, span: LasSpan) -> bool:
    """Whether the span is whole chunks of the usual size, coded as the copy's would be but for more extra bytes."""
    before, after = _items(laszip), _items(extended)
    rows = span.chunks[:, 0].tolist()
    standard = [[item for item in items if item[0] != _EXTRA_BYTES] for items in (before, after)]
    return (
        bool(before and after)
        and laszip[:4] == extended[:4]
        and standard[0] == standard[1]
        and all(version == after[-1][2] and kind in (*_LAYERS, _EXTRA_BYTES) for kind, _, version in before)
        and rows == [*range(span.start, span.start + span.count, CHUNK_POINTS), span.start + span.count]
    )


def write_extended(path: Path, laszip: bytes, span: LasSpan, added: np.ndarray, target: Path) -> list[tuple[int, int]]:
    """For points of one scanner channel. Returns the (points, bytes) of each chunk."""
    chunks = []
    with reading(path), path.open("rb") as source:
        content = read_range(source, *span.chunks[[0, -1], 1].tolist())
    with target.open("wb") as file:
        for (row, start), (next_row, stop) in pairwise((span.chunks - span.chunks[0]).tolist()):
            chunk = _extended(content[start:stop], laszip, added[row:next_row])
            if chunk is None:
                raise damaged(path, f"its compressed points are damaged after point {span.start + row:,}")
            chunks.append((next_row - row, file.write(chunk)))
    return chunks


def _extended(chunk: bytes, laszip: bytes, added: np.ndarray) -> bytes | None:
    """What compressing the records with `added` behind them would give, or None if the chunk's sizes are wrong."""
    items, width = _items(laszip), added.dtype.itemsize
    record = sum(size for _, size, _ in items)
    layers = sum(size if kind == _EXTRA_BYTES else _LAYERS[kind] for kind, size, _ in items)
    first, count, sizes, data = _split(chunk, record, layers)
    if count != len(added).to_bytes(4, "little") or len(sizes) != 4 * layers:
        return None
    used = int(np.frombuffer(sizes, "<u4").sum(dtype=np.int64))
    if used > len(data):
        return None
    alone = laszip[: _ITEMS_START - 2] + struct.pack("<H", 1) + _ITEM.pack(_EXTRA_BYTES, width, items[0][2])
    new_first, _, new_sizes, new_data = _split(
        compress_chunk(np.ascontiguousarray(added).view(np.uint8), alone), width, width
    )
    return b"".join([first, new_first, count, sizes, new_sizes, data[:used], new_data])


def _items(laszip: bytes) -> list[tuple[int, int, int]]:
    count = int.from_bytes(laszip[_ITEMS_START - 2 : _ITEMS_START], "little")
    return list(_ITEM.iter_unpack(laszip[_ITEMS_START : _ITEMS_START + count * _ITEM.size]))


def _split(chunk: bytes, record: int, layers: int) -> list[bytes]:
    edges = [0, record, record + 4, record + 4 + 4 * layers, len(chunk)]
    return [chunk[start:stop] for start, stop in pairwise(edges)]
