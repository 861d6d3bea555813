"""New LAZ and COPC files, from chunks that are compressed apart."""

import datetime
import io
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import laspy
import lazrs
import numpy as np

from clusterlib.io.crs import load_crs
from clusterlib.io.las_form import LasForm
from clusterlib.io.las_layout import COMPRESSED, EXTRA_BYTES, HEADER, LASZIP, VLR, WKT_FLAG
from clusterlib.io.las_records import CHUNK_POINTS, compress_chunk

# A cube of a COPC octree: its level, and its position along X, Y and Z.
Node = tuple[int, int, int, int]

_WKT, _COPC_INFO = ("LASF_Projection", 2112), ("copc", 1)
_INFO = struct.Struct("<5d2Q2d88x")
_ENTRY = struct.Struct("<4iQ2i")
_HIERARCHY = struct.Struct("<2x16sHQ32x")
_BY_RETURN = 255


class Chunk(NamedTuple):
    data: bytes
    bounds: np.ndarray  # (2, 4): of X, Y, Z and GPS time
    by_return: np.ndarray  # from return number 0
    node: Node | None = None

    @property
    def points(self) -> int:
        return int(self.by_return.sum())


class Cube(NamedTuple):
    centre: np.ndarray
    half: float
    spacing: float


class LazWriter:
    """Writes any number of files of one form."""

    def __init__(self, form: LasForm) -> None:
        self.form, size = form, form.dtype.itemsize
        extra_bytes = size - laspy.PointFormat(form.point_format).size
        self._laszip = bytes(lazrs.LazVlr.new_for_compression(form.point_format, extra_bytes, True).record_data())
        contents = {LASZIP: self._laszip, EXTRA_BYTES: b"".join(extra.descriptor for extra in form.extras)}
        contents |= {_WKT: _as_las_wkt(form.crs).encode() + b"\0"} if form.crs else {}
        self._records = [_record(key, data) for key, data in contents.items()]

        blank = laspy.LasHeader(version="1.4", point_format=form.point_format)
        blank.generating_software, blank.creation_date = "pointquilt", datetime.date.today()
        blank.write_to(stream := io.BytesIO())
        self._head = bytearray(stream.getvalue()[: HEADER.itemsize])
        header = np.frombuffer(self._head, HEADER)[0]
        header["point_format"], header["record_size"] = form.point_format | COMPRESSED, size
        header["scales"], header["offsets"], header["encoding"] = (
            form.scales,
            form.offsets,
            WKT_FLAG | form.standard_time,
        )

    def chunk(self, records: np.ndarray, node: Node | None = None) -> Chunk:
        values = np.vstack([self.form.places(records), np.nan_to_num(records["gps_time"])])
        data = compress_chunk(np.ascontiguousarray(records).view(np.uint8), self._laszip)
        by_return = np.bincount(records["bit_fields"] & 15, minlength=16)
        return Chunk(data, np.array([values.min(axis=1), values.max(axis=1)]), by_return, node)

    def chunks(self, records: np.ndarray) -> list[Chunk]:
        return [self.chunk(records[start : start + CHUNK_POINTS]) for start in range(0, len(records), CHUNK_POINTS)]

    def write(self, path: Path, chunks: Iterable[Chunk], cube: Cube | None = None) -> int:
        """Returns the number of points. With a `cube`, each chunk is a node and the file is COPC."""
        head, records = bytearray(self._head), [_record(_COPC_INFO, bytes(_INFO.size))] * bool(cube) + self._records
        header, by_return = np.frombuffer(head, HEADER)[0], np.zeros(16, np.int64)
        low, high, table, nodes = np.full(4, np.inf), np.full(4, -np.inf), [], {}
        with path.open("wb") as file:
            header["vlrs"], header["points_start"] = len(records), file.write(head + b"".join(records))
            file.write(bytes(8))
            for chunk in chunks:
                if chunk.node:
                    nodes[chunk.node] = (file.tell(), len(chunk.data), chunk.points)
                table.append((chunk.points, file.write(chunk.data)))
                low, high = np.minimum(low, chunk.bounds[0]), np.maximum(high, chunk.bounds[1])
                by_return += chunk.by_return
            table_start, bounds = file.tell(), np.array([high, low]) if table else np.zeros((2, 4))
            lazrs.write_chunk_table(file, table, lazrs.LazVlr(self._laszip))
            if cube:
                header["evlrs"], header["evlrs_start"], page = 1, file.tell(), _hierarchy(nodes)
                file.write(_HIERARCHY.pack(b"copc", 1000, len(page)))
                info = _INFO.pack(*cube.centre, cube.half, cube.spacing, file.tell(), len(page), *bounds[::-1, 3])
                records[0] = _record(_COPC_INFO, info)
                file.write(page)
            header["points"], header["max_min"] = by_return.sum(), bounds[:, :3].T
            head[_BY_RETURN:] = by_return[1:].astype("<u8").tobytes()
            file.seek(0)
            file.write(head + b"".join(records) + table_start.to_bytes(8, "little"))
        return int(by_return.sum())


def _record(key: tuple[str, int], data: bytes) -> bytes:
    return VLR.pack(key[0].encode(), key[1], len(data)) + data


def _hierarchy(nodes: Mapping[Node, tuple[int, int, int]]) -> bytes:
    """Readers find a node through its ancestors, so those are listed even without points."""
    above = {(level - up, x >> up, y >> up, z >> up) for level, x, y, z in nodes for up in range(level + 1)}
    return b"".join(_ENTRY.pack(*node, *nodes.get(node, (0, 0, 0))) for node in sorted({(0, 0, 0, 0), *above}))


def _as_las_wkt(crs: str) -> str:
    """LAS 1.4 asks for the first version of WKT, which cannot express every CRS."""
    from pyproj.exceptions import CRSError

    try:
        return load_crs(crs).to_wkt("WKT1_GDAL")
    except CRSError:
        return crs
