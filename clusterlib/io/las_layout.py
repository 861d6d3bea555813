"""Where everything lies in a LAS file, with its header and records kept as bytes.

laspy rewrites the records that it knows and renumbers versions that it cannot write, and a labelled copy must not.
"""

import io
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lazrs
import numpy as np

from clusterlib.io.source import damaged
from clusterlib.limits import LARGEST_CHUNK_BYTES, MOST_CHUNK_POINTS

_FIELDS = {
    "encoding": (6, "<u2"),
    "major": (24, "u1"),
    "minor": (25, "u1"),
    "header_size": (94, "<u2"),
    "points_start": (96, "<u4"),
    "vlrs": (100, "<u4"),
    "point_format": (104, "u1"),
    "record_size": (105, "<u2"),
    "legacy_points": (107, "<u4"),
    "legacy_by_return": (111, "5<u4"),
    "scales": (131, "3<f8"),
    "offsets": (155, "3<f8"),
    "max_min": (179, "(3,2)<f8"),
    "waveform_start": (227, "<u8"),
    "evlrs_start": (235, "<u8"),
    "evlrs": (243, "<u4"),
    "points": (247, "<u8"),
}
HEADER = np.dtype(
    {
        "names": list(_FIELDS),
        "offsets": [offset for offset, _ in _FIELDS.values()],
        "formats": [kind for _, kind in _FIELDS.values()],
        "itemsize": 375,
    }
)
# Bytes of HEADER that each minor version has.
HEADER_SIZES = (227, 227, 227, 235, 375)
VLR = struct.Struct("<2x16sHH32x")
_EVLR = struct.Struct("<2x16sHQ32x")
COMPRESSED = 0x80
WKT_FLAG = 0x10

LASZIP = ("laszip encoded", 22204)
EXTRA_BYTES = ("LASF_Spec", 4)


class Record(NamedTuple):
    """A VLR or an EVLR."""

    key: tuple[str, int]
    start: int
    data_start: int
    stop: int


@dataclass(frozen=True)
class Layout:
    head: bytes  # the header, padded to the size of the newest version
    vlrs: tuple[Record, ...]
    evlrs: tuple[Record, ...]
    points: int

    @property
    def header(self) -> np.void:
        return np.frombuffer(self.head, HEADER)[0]

    @property
    def point_format(self) -> int:
        return int(self.header["point_format"]) & 0x3F

    @property
    def record_size(self) -> int:
        return int(self.header["record_size"])

    @property
    def compressed(self) -> bool:
        return bool(self.header["point_format"] & COMPRESSED)

    def data(self, file: BinaryIO, key: tuple[str, int]) -> list[bytes]:
        records = [record for record in self.vlrs + self.evlrs if record.key == key]
        return [read_range(file, record.data_start, record.stop) for record in records]


def read_range(file: BinaryIO, start: int, stop: int) -> bytes:
    file.seek(start)
    return file.read(stop - start)


def read_layout(path: Path, file: BinaryIO) -> Layout:
    size = file.seek(0, io.SEEK_END)
    head = read_range(file, 0, HEADER.itemsize)
    if not head.startswith(b"LASF"):
        raise damaged(path, "it is not a LAS or LAZ file" if head else "the file is empty, without even a header")
    header = np.frombuffer(head.ljust(HEADER.itemsize, b"\0"), HEADER)[0]
    if size < max(HEADER_SIZES[0], header["points_start"]):
        raise damaged(path, "it is truncated inside its header")
    if header["major"] != 1 or header["minor"] >= len(HEADER_SIZES):
        raise damaged(path, f"it is LAS {header['major']}.{header['minor']}, and only 1.0 to 1.4 are read")
    known = HEADER_SIZES[header["minor"]]
    if not known <= header["header_size"] <= header["points_start"]:
        raise damaged(path, "its header is damaged: the sizes in it contradict each other")
    head = head[:known].ljust(HEADER.itemsize, b"\0")
    header = np.frombuffer(head, HEADER)[0]

    vlrs = _records(path, file, VLR, int(header["header_size"]), int(header["vlrs"]), int(header["points_start"]))
    evlrs_start, evlr_count = int(header["evlrs_start"]), int(header["evlrs"])
    if not evlr_count and header["waveform_start"] >= header["points_start"]:
        evlrs_start, evlr_count = int(header["waveform_start"]), 1
    evlrs = _records(path, file, _EVLR, evlrs_start, evlr_count, size)
    layout = Layout(head, vlrs, evlrs, int(header["points"] or header["legacy_points"]))

    if not layout.compressed and layout.record_size:
        room = (evlrs_start if evlrs else size) - int(header["points_start"])
        held, spare = divmod(room, layout.record_size)
        if held < layout.points:
            raise damaged(path, f"it is truncated: its header counts {layout.points:,} points and it holds {held:,}")
        # Some writers pad the file, but whole records beyond the count are points that would be lost.
        beyond = int(header["points_start"]) + layout.points * layout.record_size
        if held > layout.points and not spare and any(read_range(file, beyond, beyond + layout.record_size)):
            raise damaged(path, f"its header counts {layout.points:,} points, but it holds {held:,}")
    return layout


def read_chunks(path: Path, file: BinaryIO, layout: Layout, laszip: bytes) -> np.ndarray:
    """The (first row, first byte) of each chunk of a LAZ file, and then of its end."""
    size, start = file.seek(0, io.SEEK_END), int(layout.header["points_start"])
    table_start = int.from_bytes(read_range(file, start, start + 8), "little", signed=True)
    if table_start == -1:  # The writer could not seek back, and put the position last.
        table_start = int.from_bytes(read_range(file, size - 8, size), "little", signed=True)
    if not start < table_start <= size - 8:
        raise damaged(path, "it is truncated: the table of its compressed chunks is missing")
    version, count = struct.unpack("<II", read_range(file, table_start, table_start + 8))
    if version != 0 or count > (table_start - start) // 4:
        raise damaged(path, "the table of its compressed chunks is damaged")
    vlr = lazrs.LazVlr(laszip)
    if vlr.item_size() != layout.record_size:
        raise damaged(path, "its header and its compression record disagree on the size of a point")
    file.seek(start)
    chunks = np.cumsum([(0, start + 8), *lazrs.read_chunk_table(file, vlr)], axis=0, dtype=np.float64)
    slack = 1 if vlr.uses_variable_size_chunks() else vlr.chunk_size()
    if chunks[-1, 1] > table_start:
        raise damaged(path, "the table of its compressed chunks is damaged")
    if not 0 <= chunks[-1, 0] - layout.points < slack:
        raise damaged(
            path, f"its header counts {layout.points:,} points, but its chunks hold about {chunks[-1, 0]:,.0f}"
        )
    chunks[-1, 0] = layout.points
    if layout.point_format >= 6 and layout.points:
        # In these formats a chunk states its count, after its first point.
        row, position = chunks[np.searchsorted(chunks[:, 0], layout.points) - 1].astype(int).tolist()
        position += layout.record_size
        if (held := row + int.from_bytes(read_range(file, position, position + 4), "little")) != layout.points:
            raise damaged(path, f"its header counts {layout.points:,} points, but it holds {held:,}")
    most = min(MOST_CHUNK_POINTS, LARGEST_CHUNK_BYTES // layout.record_size)
    if np.diff(chunks[:, 0]).max(initial=0) > most:
        raise damaged(path, f"it is compressed in chunks of over {most:,} points, which is the limit")
    return chunks.astype(np.int64)


def _records(path: Path, file: BinaryIO, form: struct.Struct, start: int, count: int, end: int) -> tuple[Record, ...]:
    records = []
    for _ in range(count):
        stop = data_start = start + form.size
        if data_start <= end:
            user, number, length = form.unpack(read_range(file, start, data_start))
            stop += length
        if stop > end:
            raise damaged(path, "it is truncated or damaged: a header record (VLR or EVLR) runs past its end")
        records.append(Record((user.split(b"\0")[0].decode("latin-1"), number), start, data_start, stop))
        start = stop
    return tuple(records)
