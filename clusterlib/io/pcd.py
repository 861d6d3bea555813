"""PCD files as sources. PDAL refuses the compressed kind and loses the rows of padded text, so pypcd4 stands in."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from clusterlib.errors import InputError
from clusterlib.io.column_names import COLOURS
from clusterlib.io.records import RecordSource, column_type, read_header
from clusterlib.io.source import Span, check_dimension_count, damaged, reading
from clusterlib.io.tabular import part_rows

# The compressed kind is one block, which can only be unpacked whole.
MOST_UNPACKED_BYTES = 2**30
_MOST_LZF_RATIO = 90
_SIZES = struct.Struct("<II")
_PADDING = "_padding"


@dataclass(frozen=True, kw_only=True)
class PcdSource(RecordSource):
    is_compressed: bool

    @classmethod
    def open(cls, path: Path) -> PcdSource:
        header, size = read_header(path, b"DATA")
        points, record, encoding = _parse(path, header)
        is_text = encoding == "ascii"
        fields = [(name, column_type(record[name], is_text)) for name in record.names or () if _PADDING not in name]
        fields += [(name, pa.uint8()) for name in COLOURS if _packed_colour(record)]
        source = cls(
            **cls.described(path, header, fields),
            points=points,
            record=record,
            start=len(header),
            is_text=is_text,
            is_compressed=encoding not in ("ascii", "binary"),
        )
        if not source.is_compressed:
            source.check_room(size)
        elif points:
            source._check_block(size)
        return source

    def _check_block(self, size: int) -> None:
        with self.path.open("rb") as file:
            file.seek(self.start)
            packed, unpacked = _SIZES.unpack(file.read(_SIZES.size).ljust(_SIZES.size, b"\xff"))
        if self.start + _SIZES.size + packed > size:
            raise damaged(self.path, "it is truncated inside its compressed points")
        if unpacked != self.points * self.record.itemsize or unpacked > packed * _MOST_LZF_RATIO:
            raise damaged(self.path, f"its header counts {self.points:,} points, which its compressed block lacks")
        if unpacked > MOST_UNPACKED_BYTES:
            raise InputError(
                f"{self.path}: it unpacks to over {MOST_UNPACKED_BYTES >> 30} GiB, which is the limit for compressed "
                "PCD. Save it as binary, for example with `pcl_convert_pcd_ascii_binary IN OUT 1`."
            )

    def spans(self) -> list[Span]:
        return [Span(0, self.points)] if self.is_compressed and self.points else super().spans()

    def tables(self, span: Span) -> Iterator[pa.Table]:
        if not self.is_compressed:
            yield from super().tables(span)
            return
        block = self._unpacked()
        # Each field's values lie together. Those of a field with a COUNT are still by point.
        columns, offset = [], 0
        names = self.record.names or ()
        for stem in dict.fromkeys(name.rpartition("__")[0] or name for name in names):
            members = [name for name in names if (name.rpartition("__")[0] or name) == stem]
            values = np.frombuffer(block, self.record[members[0]], self.points * len(members), offset)
            columns += list(values.reshape(self.points, -1).T)
            offset += values.nbytes
        step = part_rows(self.record.itemsize)
        for start in range(0, self.points, step):
            yield pa.table(self.finished([column[start : start + step] for column in columns]), schema=self.schema)

    def _unpacked(self) -> bytes:
        import lzf

        with reading(self.path), self.path.open("rb") as file:
            file.seek(self.start)
            packed, unpacked = _SIZES.unpack(file.read(_SIZES.size))
            try:
                block = lzf.decompress(file.read(packed), unpacked)
            except ValueError:
                block = None
        if block is None or len(block) != unpacked:
            raise damaged(self.path, "its compressed points are damaged")
        return bytes(block)

    def finished(self, columns: list[np.ndarray]) -> list[np.ndarray]:
        by_name = dict(zip(self.record.names or (), columns, strict=True))
        columns = [column for name, column in by_name.items() if _PADDING not in name]
        if name := _packed_colour(self.record):
            # PCL keeps a colour in the bits of one number, which it calls a float as often as not.
            bits = np.array(by_name[name], self.record[name] if self.record[name].kind == "f" else np.int64)
            bits = bits.view(np.uint32) if bits.dtype.kind == "f" else bits
            if self.is_text and self.record[name].kind == "f":
                # In text it writes the bits as an integer instead when, as a float, they could be NaN.
                opaque = (by_name[name] >= 0xFF000000) & (by_name[name] < 2**32)
                bits = np.where(opaque, np.where(opaque, by_name[name], 0).astype(np.uint32), bits)
            columns += [(bits >> shift).astype(np.uint8) for shift in (16, 8, 0)]
        return columns


def _packed_colour(record: np.dtype) -> str | None:
    names = record.names or ()
    if any(name.lower() in ("red", "r") for name in names):
        return None
    return next((name for name in names if name in ("rgb", "rgba") and record[name].itemsize == 4), None)


def _parse(path: Path, header: bytes) -> tuple[int, np.dtype, str]:
    from pypcd4 import MetaData

    lines = [line.split() for line in header.decode("utf-8-sig", errors="replace").splitlines()]
    given = {words[0]: words[1:] for words in lines if words and not words[0].startswith("#")}
    names = [f"{_PADDING}{at}" if name == "_" else name for at, name in enumerate(given.get("FIELDS", ()))]
    try:
        points = int(given["POINTS"][0]) if "POINTS" in given else int(given["WIDTH"][0]) * int(given["HEIGHT"][0])
        # Its own reader of headers refuses versions before 0.7, and names padding at random.
        described = MetaData.model_validate(
            {"fields": names, "size": given["SIZE"], "type": given["TYPE"], "points": points, "width": points}
            | {"count": given.get("COUNT", [1] * len(names)), "data": given["DATA"][0].lower()}
        )
        if not 0 < len(names) == len(described.size) == len(described.type) == len(described.count):
            raise ValueError
        count = sum(described.count)
    except LookupError, ValueError:
        raise damaged(path, "its header is damaged: FIELDS, SIZE, TYPE, COUNT, POINTS or DATA is wrong") from None
    check_dimension_count(path, count)
    try:
        return points, described.build_dtype(), described.data.value
    except KeyError, ValueError:
        raise damaged(path, "its header is damaged: a field has no known type, or two have one name") from None
