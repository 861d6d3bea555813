"""The body of a PLY or PCD file: a stated number of records, packed in binary or one to a line."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from clusterlib.io.column_names import standard_names
from clusterlib.io.crs import Georeference
from clusterlib.io.source import Span, damaged, fingerprint, reading
from clusterlib.io.tabular import HEADER_KEY, TypedSource, part_rows
from clusterlib.io.text_rows import Dialect, Rows, take_lines
from clusterlib.limits import LONGEST_HEADER_BYTES


@dataclass(frozen=True, kw_only=True)
class RecordSource(TypedSource):
    points: int
    record: np.dtype
    start: int  # the byte of the first record
    is_text: bool
    is_last: bool = True  # whether the file ends with these records

    @property
    def width(self) -> int:
        return len(self.record.names or ())

    @staticmethod
    def described(path: Path, header: bytes, fields: list[tuple[str, pa.DataType]]) -> dict[str, Any]:
        """The arguments that follow from a header and the columns that it describes."""
        own = tuple(name for name, _ in fields)
        names = standard_names(own)
        schema = pa.schema(zip(names, (kind for _, kind in fields), strict=True), {HEADER_KEY: header})
        facts = {"path": path, "fingerprint": fingerprint(path), "georeference": Georeference()}
        return facts | {"dimensions": names, "names": names, "own_names": own, "schema": schema}

    def check_room(self, size: int) -> None:
        room = max(size - self.start, 0)
        held = (room + 1) // (2 * self.width) if self.is_text else room // self.record.itemsize
        if held < self.points:
            about = "at most " * self.is_text
            raise damaged(self.path, f"its header counts {self.points:,} points, and it holds {about}{held:,}")
        if self.is_last and not self.is_text and held > self.points:
            # PCL pads its files with zeros.
            with self.path.open("rb") as file:
                file.seek(self.start + self.points * self.record.itemsize)
                if file.read(self.record.itemsize).strip(b"\0\r\n"):
                    raise damaged(self.path, f"its header counts {self.points:,} points, but it holds {held:,}")

    def spans(self) -> list[Span]:
        # Only a reader that starts at the top can count lines.
        step = max(self.points, 1) if self.is_text else part_rows(self.record.itemsize)
        return [Span(start, min(step, self.points - start)) for start in range(0, self.points, step)]

    def tables(self, span: Span) -> Iterator[pa.Table]:
        with reading(self.path), self.path.open("rb") as file:
            for columns in self._from_text(file) if self.is_text else self._from_binary(file, span):
                yield pa.table(self.finished(columns), schema=self.schema)

    def finished(self, columns: list[np.ndarray]) -> list[np.ndarray]:
        """The columns of `schema`, from those of `record`."""
        return columns

    def _from_binary(self, file: BinaryIO, span: Span) -> Iterator[list[np.ndarray]]:
        file.seek(self.start + span.start * self.record.itemsize)
        data = file.read(span.count * self.record.itemsize)
        if len(data) < span.count * self.record.itemsize:
            raise damaged(self.path, f"it is truncated after point {span.start:,}")
        records = np.frombuffer(data, self.record)
        yield [records[name].astype(self.record[name].newbyteorder("=")) for name in self.record.names or ()]

    def _from_text(self, file: BinaryIO) -> Iterator[list[np.ndarray]]:
        file.seek(self.start)
        for rows in counted_rows(self.path, file, self.points, self.width):
            yield [
                _whole_numbers(rows, at, name) if self.record[name].kind in "iu" else rows.numbers(at, name).to_numpy()
                for at, name in enumerate(self.record.names or ())
            ]
        if self.is_last and file.read(4096).strip(b" \t\r\n\0"):
            raise damaged(self.path, f"its header counts {self.points:,} points, but it holds more")


def column_type(stored: np.dtype, is_text: bool) -> pa.DataType:
    """Text often has more digits than its header's types could keep."""
    if is_text:
        return pa.int64() if stored.kind in "iu" else pa.float64()
    return pa.from_numpy_dtype(stored.newbyteorder("="))


def read_header(path: Path, last_word: bytes) -> tuple[bytes, int]:
    """The lines up to the one that starts with `last_word`, and the size of the file."""
    with reading(path), path.open("rb") as file:
        head, size = file.read(LONGEST_HEADER_BYTES), file.seek(0, io.SEEK_END)
    length = 0
    for line in io.BytesIO(head):
        length += len(line)
        if line.split()[:1] == [last_word]:
            return head[:length], size
    limit = f" in its first {LONGEST_HEADER_BYTES >> 20} MiB, which is the limit" * (size > len(head))
    raise damaged(path, f"it is not a whole {path.suffix[1:].upper()} file: no {last_word.decode()} line comes{limit}")


def counted_rows(path: Path, file: BinaryIO, count: int, width: int) -> Iterator[Rows]:
    """The next `count` rows of numbers between spaces."""
    left = count
    while left:
        start = file.tell()
        if not (data := take_lines(path, file, min(left, part_rows(8 * width)))):
            raise damaged(path, f"it is truncated: a header counts {count:,} points, and {count - left:,} follow")
        # Programs that follow their locale write decimal commas, but none groups the digits.
        rows = Rows(path, start, data, Dialect(width, decimal="." if b"." in data else ","))
        if len(rows) > left:
            raise damaged(path, "its lines end in more ways than one")
        left -= len(rows)
        yield rows


def _whole_numbers(rows: Rows, position: int, name: str) -> np.ndarray:
    try:
        rows.columns[position][:16].cast(pa.int64())
        return np.asarray(rows.columns[position].cast(pa.int64()))
    except pa.ArrowInvalid:
        numbers = rows.numbers(position, name).to_numpy()
    if (wrong := (numbers != np.rint(numbers)) | (np.abs(numbers) > 2**53)).any():
        raise rows.wrong_value(int(wrong.argmax()), position, name, "which its header calls an integer. Correct either")
    return np.asarray(numbers, np.int64)
