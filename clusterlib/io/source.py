"""What the pipeline knows of an input file, whatever its format."""

import errno
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from clusterlib.errors import InputError
from clusterlib.faults import may_pass
from clusterlib.io.crs import Georeference
from clusterlib.io.storage import revision
from clusterlib.limits import MOST_FILE_DIMENSIONS
from clusterlib.names import plain
from clusterlib.tiling.boxes import Box

# Points in one stored piece, and so in one job of a file that can be read from the middle.
PART_POINTS = 500_000


class NotPointsError(InputError):
    """The file holds something else than points, and so is passed over where a search turned it up."""


@dataclass(frozen=True)
class Span:
    """Rows of a file that one job reads."""

    start: int
    count: int  # an estimate where the format has no count


class Batch(NamedTuple):
    """Columns as they are stored. A value is `raw * scale + offset`, in float64."""

    raw: np.ndarray  # (columns, n), int32 or float64
    scales: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Batch:
        return cls(values, np.ones(len(values)), np.zeros(len(values)))

    @classmethod
    def joined(cls, batches: Sequence[Batch]) -> Batch:
        """One batch with the same values, and still of integers if all share their scaling or need none."""
        raw = np.concatenate([batch.raw for batch in batches], axis=1, dtype=np.float64)
        joined = cls(raw, batches[0].scales.copy(), batches[0].offsets.copy())
        for column in range(len(raw)):
            if len({(batch.scales[column], batch.offsets[column]) for batch in batches}) > 1:
                raw[column] = np.concatenate([batch.values([column])[0] for batch in batches])
                joined.scales[column], joined.offsets[column] = 1, 0
        with np.errstate(invalid="ignore"):
            integers = raw.astype(np.int32)
        return joined._replace(raw=integers) if np.array_equal(integers, raw) else joined

    def values(self, columns: Sequence[int], at: np.ndarray | None = None, out: np.ndarray | None = None) -> np.ndarray:
        values = np.empty((len(columns), self.raw.shape[1] if at is None else len(at))) if out is None else out
        for target, column in zip(values, columns, strict=True):
            target[:] = self.raw[column] if at is None else self.raw[column].take(at)
            target *= self.scales[column]
            target += self.offsets[column]
        return values

    def select(self, columns: Sequence[int]) -> Batch:
        return Batch(*(array[list(columns)] for array in self))

    def inside(self, box: Box, axes: Sequence[int]) -> np.ndarray:
        """Which points are finite and in the box along the columns `axes`."""
        bounded = np.isfinite(box).any(axis=0)
        inside = Box(box.low[bounded], box.high[bounded]).holds(self.values(np.compress(bounded, axes).tolist()))
        if self.raw.dtype.kind == "f":
            for axis in axes:
                inside &= ~np.isnan(self.raw[axis])
        return inside


class Part(NamedTuple):
    """Consecutive rows of a span, with whatever their format must remember in order to write them back."""

    batch: Batch
    memo: dict[str, Any]


class LabelledPart(NamedTuple):
    added: np.ndarray  # a record for each point
    memo: dict[str, Any]


class OutputForm(NamedTuple):
    suffix: str
    added: np.dtype  # the fields that follow the input's own


@dataclass(frozen=True, kw_only=True)
class Source(ABC):
    """An input file whose header has been read and checked."""

    # Read whether or not this run asks for them, so that another selection needs no new ingest.
    standard_columns: ClassVar[tuple[str, ...]] = ()

    path: Path
    fingerprint: str
    points: int | None  # None where only reading tells
    dimensions: tuple[str, ...]
    georeference: Georeference
    bounds: np.ndarray | None = None  # (2, 3), as the header claims
    notes: tuple[str, ...] = ()  # what the user should know about how it is read

    @abstractmethod
    def spans(self) -> list[Span]: ...

    @abstractmethod
    def first_points(self) -> np.ndarray:
        """X and Y of some points from the start of the file, of shape (2, n)."""

    @abstractmethod
    def read(self, span: Span, columns: Sequence[str], reader: str) -> Iterator[Part]:
        """Every row of the span, in order. Values that are missing or not finite are NaN."""

    @abstractmethod
    def output_suffix(self, memos: Sequence[dict[str, Any]]) -> str: ...

    @abstractmethod
    def write_fragment(self, span: Span, parts: Iterator[LabelledPart], fragment: Path, form: OutputForm) -> Any:
        """Write the span's points with their labels, and return what `assemble` needs of them, fit for JSON."""

    @abstractmethod
    def assemble(
        self, fragments: Sequence[tuple[Path, Any]], bounds: np.ndarray, target: Path, form: OutputForm
    ) -> None:
        """Join the fragments of all spans into the labelled file. They may be in object storage; it is on a disk."""

    def verify(self, span: Span) -> None:
        """Raise an `InputError` if the span is damaged, however long it takes to tell."""
        list(self.read(span, self.dimensions[:1], "laspy"))

    @property
    def is_table(self) -> bool:
        """False for text that is mostly prose."""
        return True

    def is_list_beside(self, survey: Sequence[Source]) -> bool:
        """Whether this is a table of something other than the points that the files of `survey` hold."""
        return not (self.spelling("X") and self.spelling("Y"))

    def spelling(self, name: str) -> str | None:
        """The file's own name for a dimension, if it has it."""
        return next((own for own in self.dimensions if plain(own) == plain(name)), None)

    def check_unchanged(self) -> None:
        if fingerprint(self.path) != self.fingerprint:
            raise InputError(f"{self.path}: it changed during the run. Run again when it is complete.")


def fingerprint(path: Path) -> str:
    """Changes with the file's size, its modification time or ETag, or its header."""
    with reading(path), path.open("rb") as file:
        return hashlib.sha256(f"{revision(path)} ".encode() + file.read(4096)).hexdigest()[:20]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        lasting = FileNotFoundError | PermissionError | IsADirectoryError | NotADirectoryError
        if not isinstance(error, lasting) and error.errno != errno.ELOOP:
            raise
        if error.__cause__ and may_pass(error.__cause__):  # fsspec calls every failure of HTTP a missing file.
            raise error.__cause__ from None
        cause = error.strerror or ("No such file" if isinstance(error, FileNotFoundError) else str(error).rstrip("."))
        raise InputError(f"{path}: cannot be read: {cause}. Check the path and its permissions.") from None


def runs(counts: Sequence[int]) -> Iterator[tuple[int, int, range]]:
    """Consecutive blocks of rows joined into spans: the first row, the number of rows, and which blocks."""
    row = first = total = 0
    for position, count in enumerate(counts, 1):
        total += count
        if total and (position == len(counts) or total + counts[position] > PART_POINTS):
            yield row, total, range(first, position)
            row, first, total = row + total, position, 0


def check_dimension_count(path: Path, count: int) -> None:
    if count > MOST_FILE_DIMENSIONS:
        raise InputError(
            f"{path}: it has over {MOST_FILE_DIMENSIONS:,} dimensions, which is the limit. Save it with fewer."
        )


def damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path}: {cause}. Copy or export the file again, or leave it out.")
