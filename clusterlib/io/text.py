"""Delimited text with a header, as a source. The labelled copy repeats every field's text unchanged."""

import csv
import io
import shutil
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterlib.errors import InputError
from clusterlib.io.crs import Georeference
from clusterlib.io.source import (
    PART_POINTS,
    Batch,
    LabelledPart,
    OutputForm,
    Part,
    Source,
    Span,
    damaged,
    fingerprint,
    reading,
)
from clusterlib.io.storage import local_copy
from clusterlib.limits import LONGEST_LINE_BYTES
from clusterlib.names import ADDED_FIELDS, plain

if TYPE_CHECKING:
    import pyarrow

_DELIMITERS = ",;\t"
_MISSING = ["", "na", "n/a", "#n/a", "null"]
_WANTED = "Save it as UTF-8 CSV with a first line such as X,Y,Z and a decimal point in numbers."
# A part of a wide file ends early, so that memory does not grow with the number of columns.
_PART_BYTES = 2**25


@dataclass(frozen=True, kw_only=True)
class TextSource(Source):
    suffixes = (".csv",)

    names: tuple[str, ...]  # as the header spells them
    delimiter: str
    estimated_points: int

    @classmethod
    def open(cls, path: Path) -> "TextSource":
        stamp = fingerprint(path)
        with reading(path), path.open("rb") as file:
            start = file.read(LONGEST_LINE_BYTES + 1)
        lines = start.splitlines()
        try:
            if not lines or len(lines[0]) > LONGEST_LINE_BYTES:
                raise ValueError("it is over 1 MiB long" if lines else "the file is empty")
            header = lines[0].decode("utf-8-sig")
            delimiter = max(_DELIMITERS, key=header.count)
            names = next(csv.reader([header], delimiter=delimiter, skipinitialspace=True, strict=True), [])
        except (ValueError, csv.Error) as error:
            raise InputError(f"{path}: line 1 is not a header: {error}. {_WANTED}") from None
        return cls(
            path=path,
            fingerprint=stamp,
            points=None,
            dimensions=tuple(name.strip() for name in names if name.strip()),
            georeference=Georeference(),
            names=tuple(names),
            delimiter=delimiter,
            estimated_points=(len(lines) - 1) * path.stat().st_size // len(start),
        )

    def spans(self) -> list[Span]:
        # Quoted fields can hold line breaks, so only a reader that starts at the top knows where a row starts.
        return [Span(0, self.estimated_points)]

    def first_points(self) -> np.ndarray:
        return np.empty((2, 0))

    def read(self, span: Span, columns: Sequence[str], reader: str) -> Iterator[Part]:
        positions = [self._position(name) for name in columns]
        first_row = 0
        for table in self._tables():
            self._check_quotes(table, first_row)
            values = np.array([self._numbers(table, position, first_row) for position in positions])
            yield Part(Batch.of(values), {"checksum": _checksum(table)})
            first_row += len(table)

    def output_suffix(self, memos: Sequence[dict[str, Any]]) -> str:
        return ".csv"

    def write_fragment(self, span: Span, parts: Iterator[LabelledPart], fragment: Path, form: OutputForm) -> None:
        import pyarrow as pa
        from pyarrow import csv as arrow_csv

        kept = [position for position, name in enumerate(self.names) if plain(name) not in map(plain, ADDED_FIELDS)]
        added = form.added.names or ()
        header = io.StringIO()
        csv.writer(header, delimiter=self.delimiter, lineterminator="\n").writerow(
            [*(self.names[position] for position in kept), *added]
        )
        tables = self._tables()
        with fragment.open("wb") as file:
            file.write(header.getvalue().encode())
            for part in parts:
                table = next(tables, None)
                if table is None or _checksum(table) != part.memo["checksum"]:
                    raise damaged(self.path, "it gave other rows when read again, so it has changed")
                table = table.select(kept)
                for name in added:
                    table = table.append_column(name, pa.array(part.added[name]))
                for batch in table.to_batches():
                    # Arrow quotes either all text or none, and here every field is text.
                    quoting = "needed" if self._needs_quotes(batch.columns[: len(kept)]) else "none"
                    options = arrow_csv.WriteOptions(
                        include_header=False, delimiter=self.delimiter, quoting_style=quoting
                    )
                    arrow_csv.write_csv(batch, file, options)

    def assemble(
        self, fragments: Sequence[tuple[Path, Any]], bounds: np.ndarray, target: Path, form: OutputForm
    ) -> None:
        ((fragment, _),) = fragments
        with local_copy(fragment) as text:
            shutil.copyfile(text, target)

    def _position(self, column: str) -> int:
        positions = [position for position, name in enumerate(self.names) if plain(name.strip()) == plain(column)]
        if len(positions) > 1:
            raise InputError(
                f"{self.path}: its header has {len(positions)} columns named {column}. Rename all but one."
            )
        return positions[0]

    def _tables(self) -> Iterator["pyarrow.Table"]:
        """The rows as text, in the same parts every time."""
        import pyarrow as pa
        from pyarrow import csv as arrow_csv

        names = [str(position) for position in range(len(self.names))]
        batches, rows, size = [], 0, 0
        try:
            with reading(self.path), self.path.open("rb") as file:
                # The header is read as a row, so that the numbers in Arrow's messages are the file's own.
                for number, batch in enumerate(
                    arrow_csv.open_csv(
                        file,
                        arrow_csv.ReadOptions(use_threads=False, column_names=names, block_size=2 * LONGEST_LINE_BYTES),
                        arrow_csv.ParseOptions(
                            delimiter=self.delimiter,
                            newlines_in_values=True,
                            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
                        ),
                        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                    )
                ):
                    batches.append(batch if number else batch[1:])
                    rows, size = rows + len(batches[-1]), size + batch.nbytes
                    if rows >= PART_POINTS or size >= _PART_BYTES:
                        yield pa.Table.from_batches(batches)
                        batches, rows, size = [], 0, 0
        except pa.ArrowInvalid as error:
            # Arrow cannot parse a header without a line end, and such a file has no rows.
            if self.estimated_points:
                raise InputError(f"{self.path}: {str(error)[:300]}. {_WANTED}") from None
        if rows:
            yield pa.Table.from_batches(batches)

    def _numbers(self, table: "pyarrow.Table", position: int, first_row: int) -> np.ndarray:
        import pyarrow as pa
        import pyarrow.compute as pc

        texts = table[position]
        try:
            values = texts.cast(pa.float64())
        except pa.ArrowInvalid:
            texts = pc.utf8_trim_whitespace(texts)
            texts = pc.if_else(pc.is_in(pc.utf8_lower(texts), pa.array(_MISSING)), "nan", texts)
            try:
                values = texts.cast(pa.float64())
            except pa.ArrowInvalid as error:
                text = str(error).partition("'")[2].rpartition("'")[0]
                row = first_row + pc.index(texts, text).as_py() + 2
                raise InputError(
                    f"{self.path}: row {row:,} has {text[:40]!r} under {self.names[position]}, which is not a number. "
                    f"{_WANTED}"
                ) from None
        numbers = values.to_numpy()
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def _check_quotes(self, table: "pyarrow.Table", first_row: int) -> None:
        """A quote that is never closed would swallow the rows after it without an error."""
        import pyarrow.compute as pc

        swallowed_row = f"[\\r\\n](?:[^\\r\\n]*{self.delimiter}){{{min(len(self.names) - 1, 100)}}}"
        for column in table.columns:
            if any(_holds(chunk, b"\r\n") for chunk in column.chunks):
                row = pc.index(pc.match_substring_regex(column, swallowed_row), True).as_py()
                if row >= 0:
                    raise InputError(
                        f"{self.path}: a quote in row {first_row + row + 2:,} encloses lines that look like rows. "
                        "Close it in its own line, or remove it."
                    )

    def _needs_quotes(self, texts: Sequence["pyarrow.Array"]) -> bool:
        return any(_holds(column, self.delimiter.encode() + b'"\r\n') for column in texts)


def _holds(texts: "pyarrow.Array", characters: bytes) -> bool:
    joined = texts.buffers()[2].to_pybytes()
    return any(character in joined for character in characters)


def _checksum(table: "pyarrow.Table") -> int:
    checksum = len(table)
    for column in table.columns:
        for chunk in column.chunks:
            checksum = zlib.crc32(chunk.buffers()[2], checksum)
    return checksum
