"""PTS and PTX, Leica's text formats, as sources: one scan after another, each with a header that counts its rows.

PDAL stops after the first scan of a PTS file, drops the empty cells of a PTX grid, and rescales intensities.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar

import numpy as np
import pyarrow as pa

from clusterlib.errors import InputError
from clusterlib.io.column_names import COLOURS
from clusterlib.io.crs import Georeference
from clusterlib.io.records import counted_rows
from clusterlib.io.source import Source, Span, damaged, fingerprint, reading
from clusterlib.io.tabular import TypedSource
from clusterlib.io.text import TextSource
from clusterlib.io.text_numbers import is_number
from clusterlib.io.text_rows import line_at, take_lines
from clusterlib.names import COORDINATES

_NORMALS = ("nx", "ny", "nz")
_AFTER_COORDINATES = {
    3: (),
    4: ("Intensity",),
    6: COLOURS,
    7: ("Intensity", *COLOURS),
    10: ("Intensity", *COLOURS, *_NORMALS),
}


@dataclass(frozen=True, kw_only=True)
class PtsSource(TypedSource):
    # How many numbers each line of a scan's header has.
    header_shape: ClassVar[tuple[int, ...]] = (1,)
    extra_columns: ClassVar[tuple[str, ...]] = ()

    estimated_points: int

    @classmethod
    def open(cls, path: Path) -> Source:
        stamp = fingerprint(path)
        with reading(path), path.open("rb") as file:
            size = file.seek(0, io.SEEK_END)
            file.seek(0)
            if cls is PtsSource and not " ".join(_words(path, file)).isdecimal():
                return TextSource.open(path)  # Many programs give this extension to any list of points.
            file.seek(0)
            while (scan := cls._scan_header(path, file)) and not scan[0]:
                pass
            start, row = file.tell(), _words(path, file)
            sample = file.read(2**16)
        if scan and len(row) not in _AFTER_COORDINATES:
            if cls is PtsSource and len(row) in (1, 2):
                return TextSource.open(path)
            raise InputError(
                f"{path}: line {line_at(path, start):,} has {len(row)} fields, and not 3, 4, 6, 7 or 10. "
                "Save it as CSV with a header that names them."
            )
        names = (*COORDINATES, *_AFTER_COORDINATES[len(row) or 3], *cls.extra_columns)
        return cls(
            path=path,
            fingerprint=stamp,
            points=None if scan else 0,
            dimensions=(*names, "Scan"),
            georeference=Georeference(),
            names=(*names, "Scan"),
            own_names=(*names, "Scan"),
            schema=pa.schema([*((name, pa.float64()) for name in names), ("Scan", pa.int32())]),
            estimated_points=max(scan[0], sample.count(b"\n") * (size - start) // (len(sample) + 1)) if scan else 0,
        )

    @classmethod
    def _scan_header(cls, path: Path, file: BinaryIO) -> tuple[int, np.ndarray] | None:
        """The number of rows and the last lines' numbers, or None at the end of the file."""
        lines: list[list[float]] = []
        for length in cls.header_shape:
            start, words = file.tell(), _words(path, file)
            if not words and not lines:
                return None
            if len(words) != length or not all(map(str.isdecimal if length == 1 else is_number, words)):
                raise damaged(
                    path,
                    f"line {line_at(path, start):,} should be part of a scan's header, and is "
                    f"{' '.join(words)[:60]!r}, so the header or the count before it is wrong",
                )
            lines.append([float(word.replace(",", ".")) for word in words])
        count, start = np.prod([line[0] for line in lines if len(line) == 1]), file.tell()
        room = (file.seek(0, io.SEEK_END) - start + 1) // len(b"0 0 0\n")
        file.seek(start)
        if not count <= room:
            raise damaged(path, f"a header counts {count:,.0f} points, and at most {room:,} follow")
        return int(count), np.array(lines[-4:])

    def spans(self) -> list[Span]:
        return [Span(0, self.estimated_points)] if self.estimated_points else []

    def tables(self, span: Span) -> Iterator[pa.Table]:
        width, number = len(self.names) - len(self.extra_columns) - 1, 0
        with reading(self.path), self.path.open("rb") as file:
            while scan := self._scan_header(self.path, file):
                for rows in counted_rows(self.path, file, scan[0], width):
                    columns = [rows.numbers(at, name).to_numpy() for at, name in enumerate(self.names[:width])]
                    scans = np.full(len(rows), number, np.int32)
                    yield pa.table([*self._placed(columns, scan[1]), scans], schema=self.schema)
                number += 1

    def _placed(self, columns: list[np.ndarray], matrix: np.ndarray) -> list[np.ndarray]:
        return columns


class PtxSource(PtsSource):
    """X, Y and Z are registered, and NaN for a cell without a return. The scanner's own coordinates are kept too."""

    header_shape = (1, 1, 3, 3, 3, 3, 4, 4, 4, 4)
    extra_columns = ("ScannerX", "ScannerY", "ScannerZ")

    def _placed(self, columns: list[np.ndarray], matrix: np.ndarray) -> list[np.ndarray]:
        x, y, z = columns[:3]
        empty = (x == 0) & (y == 0) & (z == 0)
        # Not a matrix product, whose rounding varies with the processor.
        placed = [np.where(empty, np.nan, x * a + y * b + z * c + shift) for a, b, c, shift in matrix.T[:3]]
        return [*placed, *columns[3:], x, y, z]


def _words(path: Path, file: BinaryIO) -> list[str]:
    """Those of the next line that has any."""
    while line := take_lines(path, file, 1):
        if words := line.decode("utf-8-sig", errors="replace").split():
            return words
    return []
