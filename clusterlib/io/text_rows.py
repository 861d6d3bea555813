"""A stretch of whole lines of a text file, split into fields by Arrow. Errors name the file's own line."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from clusterlib.errors import InputError
from clusterlib.io.source import reading
from clusterlib.io.text_numbers import NotANumberError, as_numbers, holds, is_number
from clusterlib.limits import LONGEST_LINE_BYTES

# A part of a wide file ends early, so that memory does not grow with the number of columns.
PART_BYTES = 2**24
SPACES = " "
_COMMENT = "# |#$|//"
_TOTAL = re.compile(r"\s*(?:(?:grand )?totals?|sum(?:me)?|mean|average):?\s*", re.IGNORECASE)


class Dialect(NamedTuple):
    width: int
    delimiter: str = SPACES  # which stands for any run of spaces and tabs
    decimal: str = "."


class Rows:
    """Fields stay bytes, so that text in any ASCII-based encoding passes through. Blank rows are left out."""

    def __init__(self, path: Path, start: int, data: bytes, dialect: Dialect) -> None:
        self.path, self.start, self.dialect = path, start, dialect
        check_line_lengths(path, start, data)
        self.data = _single_spaced(data) if dialect.delimiter == SPACES else data
        self.columns = self._without_blank_rows(self._split())

    def __len__(self) -> int:
        return len(self.columns[0])

    def numbers(self, position: int, name: str) -> pa.Array:
        try:
            return as_numbers(self.columns[position], self.dialect.decimal)
        except NotANumberError as error:
            raise self.wrong_value(error.row, position, name, str(error)) from None

    def check_no_total(self, name: str) -> None:
        """A spreadsheet's closing row of sums would pass for a point."""
        last = [_text(self.columns[0], row) for row in range(max(len(self) - 2, 0), len(self))]
        if [bool(_TOTAL.fullmatch(text)) for text in last] != [False, True]:
            return
        texts = self.columns[0].view(pa.binary())
        if pc.index(texts, texts[-1]).as_py() == len(self) - 1:  # If other rows have the word, it is a category.
            raise self.wrong_value(len(self) - 1, 0, name, "so it is a summary and no point. Remove the line")

    def wrong_value(self, row: int, position: int, name: str, cause: str) -> InputError:
        text = _text(self.columns[position], row)
        return InputError(f"{self.path}: line {self._line_of(row):,} has {text[:40]!r} under {name}, {cause}.")

    def _split(self) -> list[pa.Array]:
        width, delimiter, _ = self.dialect
        # A blank row at the end gives Arrow something to read, and a quote that is never closed something to swallow.
        end = b"\n%b\n" % (delimiter.encode() * (width - 1) or b'""')
        quoted = b'"' in self.data
        table = self._parsed(self.data + end, quoted)
        if table is None:
            table = self._parsed(self._without_remarks() + end, quoted)
        if table is None:
            raise self._wrong_width()
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        swallowed_row = f"[\\r\\n](?:[^\\r\\n]*{re.escape(delimiter)}){{{min(width - 1, 100)}}}"
        for column in columns if quoted else ():
            if holds(column, b"\r\n"):
                row = pc.index(pc.match_substring_regex(column.view(pa.binary()), swallowed_row), True).as_py()
                if row >= 0:
                    row = len(self._without_blank_rows([each[:row] for each in columns])[0])
                    raise self._open_quote(self._line_of(row))
        return columns

    @staticmethod
    def _without_blank_rows(columns: list[pa.Array]) -> list[pa.Array]:
        """Spreadsheets save an empty row as delimiters alone."""
        first = pc.ascii_trim_whitespace(columns[0])
        blank = np.flatnonzero(pc.binary_length(first).to_numpy() == 0)
        for column in columns[1:]:
            blank = blank[pc.binary_length(pc.ascii_trim_whitespace(column.take(blank))).to_numpy() == 0]
        kept = np.ones(len(first), bool)
        kept[blank] = False
        if holds(first, b"#/"):
            for row in np.flatnonzero(pc.match_substring_regex(first.view(pa.binary()), f"^(?:{_COMMENT})")).tolist():
                kept[row] = not _is_remark([_text(column, row) for column in columns])
        count = np.count_nonzero(kept)
        return [column[:count] if kept[:count].all() else column.filter(kept) for column in columns]

    def _is_no_row(self, text: str) -> bool:
        return not text.replace(self.dialect.delimiter, "").strip() or bool(re.match(_COMMENT, text.lstrip()))

    def _parsed(self, data: bytes, quoted: bool) -> pa.Table | None:
        names = [str(position) for position in range(self.dialect.width)]
        try:
            return arrow_csv.read_csv(
                pa.py_buffer(data),
                arrow_csv.ReadOptions(use_threads=False, column_names=names, block_size=len(data) + 1),
                arrow_csv.ParseOptions(delimiter=self.dialect.delimiter, newlines_in_values=quoted),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid, UnicodeDecodeError:
            return None

    def _without_remarks(self) -> bytes:
        """Arrow can skip lines itself, but only those in UTF-8. Quoted fields and whole rows stay."""
        width, delimiter, _ = self.dialect

        def kept(match: re.Match[bytes]) -> bytes:
            lines = csv.reader([match[0][: csv.field_size_limit()].decode("latin-1")], delimiter=delimiter)
            return match[0] * bool(match["field"] or len(next(lines)) == width)

        remark = f"(?<![^\r\n])(?:[ \t]*+(?:# |#(?![^\r\n])|//)[^\r\n]*|[ \t{delimiter}]++(?![^\r\n]))"
        return re.sub(f'{remark}|(?P<field>(?<![^\r\n{delimiter}])"(?:[^"]|"")*+")'.encode(), kept, self.data)

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        """The line and the fields of each row. Arrow counts no blank lines, so messages come from this slow walk."""
        line = first = line_at(self.path, self.start)
        reader = csv.reader(io.StringIO(self.data.decode("latin-1"), newline=""), delimiter=self.dialect.delimiter)
        try:
            for fields in reader:
                text = "".join(fields).strip()
                remark = len(fields) != self.dialect.width and self._is_no_row(self.dialect.delimiter.join(fields))
                if text and not remark and not _is_remark(fields):
                    yield line, fields
                line = first + reader.line_num
        except csv.Error:  # A field is too long for it.
            yield line, []

    def _line_of(self, row: int) -> int:
        return list(islice(self._lines(), row + 1))[-1][0]

    def _open_quote(self, line: int) -> InputError:
        return InputError(
            f"{self.path}: a quote in line {line:,} encloses lines that look like rows. "
            "Close it in its own line, or remove it."
        )

    def _wrong_width(self) -> InputError:
        width, delimiter, _ = self.dialect
        line, fields = next((row for row in self._lines() if len(row[1]) != width), (0, None))
        if fields is None:
            return InputError(f"{self.path}: its rows cannot be split into {width} fields. Check its quotes.")
        if not fields or re.search("[\r\n]", "".join(fields)):
            return self._open_quote(line)
        remedy = "Correct or remove the line"
        if delimiter == "," and len(fields) > width:
            remedy += ". If its numbers have decimal commas, save it with semicolons between the fields"
        shown = delimiter.join(fields)[:60].encode("latin-1").decode(errors="replace")
        return InputError(f"{self.path}: line {line:,} has {len(fields)} fields, not {width}: {shown!r}. {remedy}.")


def _text(column: pa.Array, row: int) -> str:
    return str(column.view(pa.binary())[row].as_py().decode(errors="replace"))


def _is_remark(fields: list[str]) -> bool:
    """A comment can have as many words as a row has fields. With a number among them it may be a row, and stays."""
    return bool(re.match(_COMMENT, fields[0].strip())) and not any(is_number(field.strip()) for field in fields[1:])


def take_lines(path: Path, file: BinaryIO, most: int) -> bytes:
    """Up to `most` whole lines, and at least one unless the file ends."""
    start, size = file.tell(), min(most * 256, PART_BYTES)
    data = file.read(size)
    if b"\n" not in data:
        data += file.read(LONGEST_LINE_BYTES + 1)
        check_line_lengths(path, start, data)
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    if len(ends):
        data = data[: ends[:most][-1] + 1]
    file.seek(start + len(data))
    return data


def check_line_lengths(path: Path, start: int, data: bytes) -> None:
    position = 0
    while len(data) - position > LONGEST_LINE_BYTES:
        end = max(data.rfind(mark, position, position + LONGEST_LINE_BYTES + 1) for mark in (b"\n", b"\r"))
        if end < 0:
            raise InputError(
                f"{path}: line {line_at(path, start + position):,} is over {LONGEST_LINE_BYTES >> 20} MiB long, which "
                "is the limit. Save the file as text with one point a line."
            )
        position = end + 1


def line_at(path: Path, position: int) -> int:
    """The number of the line that a byte is in."""
    line, last = 1, b""
    with reading(path), path.open("rb") as file:
        while data := file.read(min(position - file.tell(), PART_BYTES)):
            line += data.count(b"\n") + data.count(b"\r") - (last + data).count(b"\r\n")
            last = data[-1:]
    return line


def _single_spaced(data: bytes) -> bytes:
    """One space between fields, and none at either end of a line. What is in quotes stays."""
    codes = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quoted = b'"' in data
    gap = (codes == ord(" ")) | (codes == ord("\t"))
    if quoted:
        gap &= ~np.logical_xor.accumulate(codes == ord('"'))
    if b"\t" in data:
        codes = np.where(gap, np.uint8(ord(" ")), codes)
    ends = (codes == ord("\n")) | (codes == ord("\r"))
    if (spare := gap & np.roll(gap | ends, -1)).any():
        codes, gap, ends = codes[~spare], gap[~spare], ends[~spare]
    if (spare := gap & np.roll(ends, 1)).any():
        codes = codes[~spare]
    return codes[1:-1].tobytes()
