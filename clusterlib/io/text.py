"""Delimited text as a source. The labelled copy is CSV that repeats every field's text unchanged."""

import csv
import io
import re
import shutil
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterlib.io.column_names import implied_georeference, names_a_place, standard_names
from clusterlib.io.source import (
    PART_POINTS,
    LabelledPart,
    OutputForm,
    Part,
    Source,
    Span,
    damaged,
    fingerprint,
    reading,
)
from clusterlib.io.tabular import TabularSource, as_batch
from clusterlib.io.text_layout import TextLayout, read_layout
from clusterlib.io.text_numbers import holds
from clusterlib.io.text_rows import PART_BYTES, SPACES, Rows, check_line_lengths
from clusterlib.limits import LONGEST_LINE_BYTES
from clusterlib.names import COORDINATES
from clusterlib.units import counted


@dataclass(frozen=True)
class TextSpan(Span):
    """The rows that start in a range of bytes."""

    first_byte: int
    last_byte: int


@dataclass(frozen=True, kw_only=True)
class TextSource(TabularSource):
    layout: TextLayout
    size: int

    @classmethod
    def open(cls, path: Path) -> TextSource:
        stamp = fingerprint(path)
        with reading(path), path.open("rb") as file:
            head = file.read(LONGEST_LINE_BYTES + 1)
            size = file.seek(0, io.SEEK_END)
        layout = read_layout(path, head, is_whole=len(head) == size)
        own = tuple(name.encode(errors="surrogateescape").decode(errors="replace") for name in layout.names)
        names = standard_names(own)
        is_empty = len(head) == size and not head[layout.start :].strip(b" \t\r\n,;|")
        note = f"{path.name}: it has no header, and starts with {counted(layout.titles, 'line')} taken as a title."
        return cls(
            path=path,
            fingerprint=stamp,
            points=0 if is_empty else None,
            dimensions=tuple(filter(None, names)),
            georeference=implied_georeference(own),
            notes=(note,) * bool(layout.titles and layout.header_line is None),
            names=names,
            own_names=own,
            layout=layout,
            size=size,
        )

    @property
    def is_table(self) -> bool:
        # Notes may well quote a header, and are seldom saved as CSV.
        has_header = self.layout.header_line is not None and names_a_place(self.own_names)
        return self.layout.is_table or (self.path.suffix.lower() != ".txt" and (has_header or self.size == 0))

    def is_list_beside(self, survey: Sequence[Source]) -> bool:
        others = [each for each in survey if each.points != 0]
        if self.layout.header_line is None:  # Then X and Y are only the names of its first numbers.
            has_all = all(map(self.spelling, COORDINATES))
            return not has_all and any(each.spelling("Z") and not isinstance(each, TextSource) for each in others)
        if self.spelling("X") or self.spelling("Y"):  # The other one is misspelt.
            return False
        # Laid out like the survey's own files, it is one of them with a mistake in its header.
        alike = any(isinstance(each, TextSource) and each.layout.dialect == self.layout.dialect for each in others)
        return super().is_list_beside(survey) and not (alike and self.layout.all_numbers)

    def spans(self) -> list[Span]:
        if self.points == 0:
            return []
        start, row_bytes = self.layout.start, self.layout.row_bytes
        length = self.size - start
        count = -(-length // min(int(PART_POINTS * row_bytes), PART_BYTES))
        edges = [start + length * number // count for number in range(count + 1)]
        rows = max(round(length / count / row_bytes), 1)
        return [TextSpan(number * rows, rows, *edges[number : number + 2]) for number in range(count)]

    def read(self, span: Span, columns: Sequence[str], reader: str) -> Iterator[Part]:
        positions = [self.position(name) for name in columns]
        if len(rows := self._rows(span)):
            rows.check_no_total(self.own_names[0])
            numbers = [rows.numbers(position, self.own_names[position]) for position in positions]
            yield Part(as_batch(numbers, len(rows)), {"checksum": zlib.crc32(rows.data)})

    def _rows(self, span: Span) -> Rows:
        assert isinstance(span, TextSpan)
        with reading(self.path), self.path.open("rb") as file:
            start, stop = self._row_start(file, span.first_byte), self._row_start(file, span.last_byte)
            file.seek(start)
            data = file.read(stop - start)
        return Rows(self.path, start, data, self.layout.dialect)

    def _row_start(self, file: BinaryIO, position: int) -> int:
        """The first place from `position` on where a row starts. The spans on either side find the same one.

        A line break may be inside a quoted field. What follows it is then no whole row, or else the file is refused
        for a quote that encloses rows.
        """
        if position in (self.layout.start, self.size):
            return position
        file.seek(position - 1)
        window = file.read(2 * LONGEST_LINE_BYTES + 2)
        check_line_lengths(self.path, position - 1, window)
        width, delimiter, _ = self.layout.dialect
        mark, gap = (" \t", "[ \t]++") if delimiter == SPACES else (delimiter, re.escape(delimiter))
        field, margin = f'(?:"(?:[^"]|"")*+"|[^"\r\n{mark}]*+)', "[ \t]*+" * (delimiter == SPACES)
        line_start = "(?:\r\n|\n|\r(?!\n))"
        whole_row = f"{line_start}(?={margin}{field}(?:{gap}{field}){{{width - 1}}}{margin}[\r\n])"
        match = re.search(whole_row.encode(), window)
        if not match and position - 1 + len(window) < self.size:
            match = re.search(line_start.encode(), window)
        return position - 1 + match.end() if match else self.size

    def output_suffix(self, memos: Sequence[dict[str, Any]]) -> str:
        return ".csv"

    @property
    def _output_delimiter(self) -> str:
        _, delimiter, decimal = self.layout.dialect
        return delimiter if delimiter != SPACES else ";" if decimal == "," else ","

    def write_fragment(self, span: Span, parts: Iterator[LabelledPart], fragment: Path, form: OutputForm) -> None:
        with fragment.open("wb") as file:
            for part in parts:
                rows = self._rows(span)
                if zlib.crc32(rows.data) != part.memo["checksum"]:
                    raise damaged(self.path, "it gave other rows when read again, so it has changed")
                fields = [rows.columns[position] for position in self.kept_columns(form)]
                for name in form.added.names or ():
                    texts = pa.array(part.added[name]).cast(pa.string())
                    fields.append(pc.replace_substring(texts, ".", ",") if rows.dialect.decimal == "," else texts)
                file.write(_lines(fields, self._output_delimiter))

    def assemble(
        self, fragments: Sequence[tuple[Path, Any]], bounds: np.ndarray, target: Path, form: OutputForm
    ) -> None:
        header = io.StringIO()
        csv.writer(header, delimiter=self._output_delimiter, lineterminator="\n").writerow(
            [*(self.layout.names[position] for position in self.kept_columns(form)), *(form.added.names or ())]
        )
        with target.open("wb") as file:
            file.write(header.getvalue().encode(errors="surrogateescape"))
            for path, _ in fragments:
                with path.open("rb") as fragment:
                    shutil.copyfileobj(fragment, file, PART_BYTES)


def _lines(columns: Sequence[pa.Array], delimiter: str) -> pa.Buffer:
    """Arrow's own writer quotes either every field or none."""
    fields = []
    for column in columns:
        texts = column.view(pa.binary())
        if holds(texts, f'{delimiter}"\r\n'.encode()):
            quoted = pc.binary_join_element_wise(b'"', pc.replace_substring(texts, '"', '""'), b'"', b"")
            texts = pc.if_else(pc.match_substring_regex(texts, f'[{delimiter}"\r\n]'), quoted, texts)
        fields.append(texts)
    fields[-1] = pc.binary_join_element_wise(fields[-1], b"\n", b"")
    lines = pc.binary_join_element_wise(*fields, delimiter.encode())
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]
