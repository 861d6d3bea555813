"""How a text file is laid out, judged from its first lines: the delimiter, the decimal mark, titles and the header."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from clusterlib.errors import InputError
from clusterlib.io.column_names import names_a_place
from clusterlib.io.source import NotPointsError, check_dimension_count
from clusterlib.io.text_headerless import PATTERN_ROWS, doubt_about
from clusterlib.io.text_numbers import MISSING, decimal_mark, is_number
from clusterlib.io.text_rows import SPACES, Dialect, check_line_lengths
from clusterlib.limits import MOST_FILE_DIMENSIONS
from clusterlib.names import COORDINATES

# In the order in which they win a tie.
_DELIMITERS = (";", "\t", "|", ",", SPACES)
_SAMPLE_LINES = 300
_UNIT = re.compile(r"[(\[].*[)\]]|m|mm|cm|km|ft|usft|deg|s|-|")


class TextLayout(NamedTuple):
    dialect: Dialect
    names: tuple[str, ...]  # as the header spells them
    start: int  # the byte after the header
    row_bytes: float
    header_line: int | None
    titles: int  # lines above the rows that are neither a header nor marked as comments
    is_table: bool  # false for prose, which may have a few lines that look like rows
    all_numbers: bool


class _Line(NamedTuple):
    number: int
    start: int
    stop: int
    text: str  # without a comment mark
    comment: bool


def read_layout(path: Path, head: bytes, is_whole: bool) -> TextLayout:
    if b"\0" in head[:4096]:
        raise InputError(f"{path}: this is not text, or it is UTF-16. Save it as UTF-8, or leave it out.")
    if head[:6].lower() == b"ncols ":
        raise NotPointsError(f"{path}: this is a raster grid. Turn it into points with `gdal_translate -of XYZ`.")
    check_line_lengths(path, 0, head)
    lines = _sample(head, is_whole)
    delimiters = [each for each in _DELIMITERS if each == SPACES or any(each in line.text for line in lines)]
    best = max((_Reading(lines, each) for each in delimiters), key=lambda reading: reading.merit)
    return best.layout(path, len(head))


def _sample(head: bytes, is_whole: bool) -> list[_Line]:
    lines: list[_Line] = []
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    for number, raw in enumerate(head[start:].splitlines(keepends=True)[: None if is_whole else -1], 1):
        text = raw.decode(errors="surrogateescape").rstrip("\r\n")
        bare = re.sub(r"^\s*(?://+|#+(?![,;\t|]|\d|N/A|[A-Z/0]+[!?])) *", "", text)
        if bare.strip("".join(_DELIMITERS)):
            lines.append(_Line(number, start, start + len(raw), bare, bare != text))
        start += len(raw)
        if len(lines) == _SAMPLE_LINES:
            break
    return lines


def _fields(text: str, delimiter: str) -> list[str]:
    if delimiter == SPACES:
        text = text.replace("\t", " ").strip()
    try:
        fields = next(csv.reader([text], delimiter=delimiter, skipinitialspace=delimiter != "\t"))
    except csv.Error:
        fields = [text]
    return [field.strip() for field in fields[: 2 * MOST_FILE_DIMENSIONS]]


def _names(text: str, delimiter: str) -> list[str]:
    return _fields(re.sub(r"(?<=\w) (?=[(\[])", "", text) if delimiter == SPACES else text, delimiter)


class _Reading:
    """The sample as it looks with one delimiter."""

    def __init__(self, lines: Sequence[_Line], delimiter: str) -> None:
        self.lines, self.delimiter = lines, delimiter
        self.rows = [[] if line.comment else _fields(line.text, delimiter) for line in lines]
        self.numbers = [{at for at, field in enumerate(row) if is_number(field)} for row in self.rows]
        widths = Counter[int]()
        for row, numbers in zip(self.rows, self.numbers, strict=True):
            widths[len(row)] += len(numbers)
        self.width = max(widths, key=widths.__getitem__) if widths.total() else 0
        self.full = [at for at, row in enumerate(self.rows) if len(row) == self.width and self.numbers[at]]
        self.numeric = {column for column in range(self.width) if self._is_numeric(column)}
        self.header, self.names, fit = self._find_header()
        figures = sum(len(self.rows[at][column]) for at in self.full for column in self.numbers[at])
        fits_apart = len(self.names) == self.width > 1 and delimiter != SPACES
        self.merit = (fit, fits_apart, self.width > 1, figures, delimiter != SPACES, len(self.names))

    def _is_numeric(self, column: int) -> bool:
        given = [at for at in self.full if self.rows[at][column].lower() not in MISSING]
        return 0 < len(given) <= 2 * sum(column in self.numbers[at] for at in given)

    def _is_row(self, at: int) -> bool:
        """A damaged row counts, so that it is reported and not passed over as a title."""
        row, hits = self.rows[at], len(self.numbers[at] & self.numeric)
        if len(row) == self.width and all(field.lower() in MISSING or is_number(field) for field in row):
            return bool(row)
        given = {row[column].lower() for column in self.numeric} if len(row) == self.width else set()
        if any(given) and given <= set(MISSING):
            return True
        return 0 < len(self.numeric) <= 2 * hits and len(row) > 1

    def _find_header(self) -> tuple[int | None, list[str], int]:
        """Its position and names, and how well it speaks for this delimiter."""
        sound = next((at for at in self.full if self.numeric <= self.numbers[at]), len(self.lines))
        for at in reversed(range(sound)):
            for delimiter in dict.fromkeys([self.delimiter, *_DELIMITERS]):
                line, names = self.lines[at], self._fitted(_names(self.lines[at].text, delimiter))
                fits = len(names) == self.width or at == len(self.lines) - 1
                remark = line.comment and len(names) > self.width > 0
                if names_a_place(names) and not remark and (fits or not self._has_title_words(names)):
                    return at, names, fits * (1 + (delimiter == self.delimiter))
        if self._starts_with_numbered_columns():
            return 0, self.rows[0], 1
        first = next(filter(self._is_row, range(len(self.lines))), None)
        if first is None:
            return (0, _names(self.lines[0].text, self.delimiter), 0) if self.lines else (None, [], 0)
        for at in reversed(range(first)):
            names = self._fitted(_names(self.lines[at].text, self.delimiter))
            if self.width == 1 and self.delimiter == SPACES and at == 0 and not self.lines[0].comment:
                names = [" ".join(names)]
            # A title with as many words as there are columns often has a number among them, or a gap below it.
            apart = self.delimiter == SPACES and self.lines[at + 1].number > self.lines[at].number + 1
            has_number = (self.delimiter == SPACES or self.lines[at].comment) and any(map(is_number, names))
            if len(names) != self.width or apart or has_number or self._is_units(at):
                continue
            if all(names[1:2]) or (any(names[1:]) and all(names[column] for column in self.numeric if column)):
                return at, names, 0
        # Words across the top are a header even if one is missing, or if line breaks in quotes blur the width.
        top = self.rows[0] if self.delimiter != SPACES else []
        words = sum(name.lower() not in MISSING and not is_number(name) for name in top)
        fits = len(top) == self.width or any(line.text.count('"') % 2 for line in self.lines[1:])
        return (0, top, 0) if fits and first > 0 and 2 * words > len(top) > 1 else (None, [], 0)

    def _starts_with_numbered_columns(self) -> bool:
        """As in pandas' `,0,1,2` or in `plot,2019,2020`: evenly spaced integers over columns of fractions."""
        if self.full[:1] != [0] or len(columns := sorted(self.numbers[0])) < 2:
            return False
        head = [self.rows[0][column] for column in columns]
        if not all(text.isdecimal() and len(text) < 5 for text in head):
            return False
        steps = {int(b) - int(a) for a, b in pairwise(head)}
        if head[0] == "0" and steps == {1} and columns[0] == 1 and not self.rows[0][0]:
            return True
        worded = len(head) < self.width and self.delimiter != SPACES and len(steps) == 1 and min(steps) > 0
        named = worded or (head[0] == "0" and steps == {1})
        below = [self.rows[at][column] for at in self.full[1:] for column in columns[:3]]
        return named and len(self.full) > PATTERN_ROWS and all(re.search("[.,]|^$", text) for text in below)

    def _has_title_words(self, names: Sequence[str]) -> bool:
        return self.width > 0 and len(names) > self.width and {"in", "of", "and", "are"} & set(names) != set()

    def _is_units(self, at: int) -> bool:
        return at > 0 and all(_UNIT.fullmatch(field) for field in self.rows[at] or ["comment"])

    def _fitted(self, names: list[str]) -> list[str]:
        """A delimiter at the end of the header alone, or of the rows alone, makes no difference."""
        while len(names) > self.width > 0 and not names[-1]:
            names = names[:-1]
        unnamed = any(any(self.rows[at][len(names) :]) for at in self.full)
        return names if unnamed else names + [""] * (self.width - len(names))

    def layout(self, path: Path, sampled: int) -> TextLayout:
        names, count = self.names, len(self.lines)
        if self.header is None:
            first = next(filter(self._is_row, range(count)), count)
            names = self._unnamed(path, first)
            while first and self._is_marked_row(first - 1):
                first -= 1
        else:
            first = self.header + 1
            if first < count and self._is_units(first) and len(self.rows[first]) == len(names):
                units = [unit.strip("()[]-") for unit in self.rows[first]]
                names = [f"{name} ({unit})" if unit else name for name, unit in zip(names, units, strict=True)]
                first += 1
            # CloudCompare can write the number of points below the header.
            if first < count - 1 and len(names) > 1 and re.fullmatch(r"\d+", text := self.lines[first].text.strip()):
                first += len(text) < 19 and (int(text) == count - first - 1 or int(text) > count - first > 200)
        check_dimension_count(path, len(names))
        body = self.lines[first:]
        start = body[0].start if body else self.lines[-1].stop if self.lines else sampled
        fewest = 2 if self.delimiter == SPACES and len(names) > 1 else 1
        rows = sum(len(self.numbers[at]) >= fewest and self._is_row(at) for at in range(first, count))
        is_table = 0 < len(body) <= 2 * rows or (self.header == 0 and self.merit[0] > 0)
        return TextLayout(
            Dialect(len(names), self.delimiter, self._decimal(first)),
            tuple(names),
            start,
            (body[-1].stop - start) / len(body) if body else sampled,
            None if self.header is None else self.lines[self.header].number,
            sum(not line.comment and not line.text.strip().isdigit() for line in self.lines[:first][: self.header]),
            is_table or (self.header == 0 and names_a_place(names) and self.delimiter != SPACES),
            len(self.numeric) == len(names),
        )

    def _is_marked_row(self, at: int) -> bool:
        """A point named #A1 is no comment."""
        row = _fields(self.lines[at].text, self.delimiter)
        fits = self.lines[at].comment and len(row) == self.width and min(self.numeric, default=0) > 0
        return fits and all(is_number(row[column]) for column in self.numeric)

    def _decimal(self, first: int) -> str:
        numbers = [self.rows[at][column] for at in range(first, len(self.rows)) for column in self.numbers[at]]
        marks = Counter(filter(None, map(decimal_mark, numbers)))
        if marks:
            return marks.most_common(1)[0][0]
        return "," if self.delimiter == ";" and any("," in number for number in numbers) else "."

    def _unnamed(self, path: Path, first: int) -> list[str]:
        """Without a header, the first columns of numbers are X, Y and Z."""
        if not self.lines:
            return list(COORDINATES)
        rows = [self.rows[at] for at in self.full if at >= first]
        numeric = sorted(self.numeric)
        if doubt := doubt_about(rows, numeric, self.delimiter):
            raise InputError(f"{path}: line {self.lines[first].number} starts rows without a header, and {doubt}.")
        axes = dict(zip(numeric, COORDINATES, strict=False))
        return [axes.get(column, f"Column{column + 1}") for column in range(self.width)]
