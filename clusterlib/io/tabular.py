"""Sources that are tables with named columns: every format but LAS."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from clusterlib.errors import InputError
from clusterlib.io.source import PART_POINTS, Batch, LabelledPart, OutputForm, Part, Source, Span, damaged
from clusterlib.names import ADDED_FIELDS, CLASSIFICATION, WITHHELD, plain

# Keys of a Parquet file's metadata.
CRS_KEY, HEADER_KEY = b"pointquilt:crs", b"pointquilt:source_header"
_PART_BYTES = 2**25


@dataclass(frozen=True, kw_only=True)
class TabularSource(Source):
    names: tuple[str, ...]  # of each column as a dimension
    own_names: tuple[str, ...]  # as the file spells them

    def spelling(self, name: str) -> str | None:
        pairs = zip(self.own_names, self.names, strict=True)
        aliases = (dimension for own, dimension in pairs if plain(own) == plain(name) and dimension in self.dimensions)
        return super().spelling(name) or next(aliases, None)

    def first_points(self) -> np.ndarray:
        if self.spelling("X") and self.spelling("Y"):
            for span in self.spans():
                for part in self.read(span, ["X", "Y"], "laspy"):
                    if (xy := part.batch.raw[:, np.isfinite(part.batch.raw).all(axis=0)]).size:
                        return xy[:, :100]
        return np.empty((2, 0))

    def position(self, dimension: str) -> int:
        wanted = plain(self.spelling(dimension) or dimension)
        positions = [position for position, name in enumerate(self.names) if plain(name) == wanted]
        if len(positions) != 1:
            raise InputError(f"{self.path}: it has {len(positions)} columns named {dimension}. Rename all but one.")
        return positions[0]

    def kept_columns(self, form: OutputForm) -> list[int]:
        stale = {plain(name) for name in (*ADDED_FIELDS, *(form.added.names or ()))}
        return [position for position, name in enumerate(self.names) if plain(name) not in stale]


@dataclass(frozen=True, kw_only=True)
class TypedSource(TabularSource):
    """Its columns have types, and its labelled copy is a Parquet file with the same ones."""

    standard_columns = (CLASSIFICATION, WITHHELD)

    schema: pa.Schema

    @abstractmethod
    def tables(self, span: Span) -> Iterator[pa.Table]:
        """Every row of the span with every column of `schema`, in the same parts each time."""

    def read(self, span: Span, columns: Sequence[str], reader: str) -> Iterator[Part]:
        positions = [self.position(name) for name in columns]
        for table in filter(len, self.tables(span)):
            yield Part(as_batch([table.column(position) for position in positions], len(table)), {})

    def output_suffix(self, memos: Sequence[dict[str, Any]]) -> str:
        return ".parquet"

    def write_fragment(self, span: Span, parts: Iterator[LabelledPart], fragment: Path, form: OutputForm) -> None:
        schema, kept = self._labelled_schema(form), self.kept_columns(form)
        tables = filter(len, self.tables(span))
        with pa.ipc.new_stream(str(fragment), schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            for part in parts:
                table = next(tables, None)
                if table is None or len(table) != len(part.added):
                    raise damaged(self.path, "it gave other rows when read again, so it has changed")
                added = [pa.array(part.added[name]) for name in form.added.names or ()]
                writer.write_table(pa.table([*table.select(kept).columns, *added], schema=schema))

    def assemble(
        self, fragments: Sequence[tuple[Path, Any]], bounds: np.ndarray, target: Path, form: OutputForm
    ) -> None:
        from pyarrow import parquet

        schema = self._labelled_schema(form)
        # Measured values seldom repeat, so a dictionary of them only costs time.
        repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
        with parquet.ParquetWriter(target, schema, compression="zstd", use_dictionary=repeating) as writer:
            for path, _ in fragments:
                with path.open("rb") as file:
                    for batch in pa.ipc.open_stream(file):
                        writer.write_batch(batch)

    def _labelled_schema(self, form: OutputForm) -> pa.Schema:
        fields = [self.schema.field(position) for position in self.kept_columns(form)]
        fields += [(name, pa.from_numpy_dtype(form.added[name])) for name in form.added.names or ()]
        crs = {CRS_KEY: self.georeference.whole} if self.georeference.whole else {}
        return pa.schema(fields, (self.schema.metadata or {}) | crs)


def as_batch(columns: Sequence[pa.Array | pa.ChunkedArray], rows: int) -> Batch:
    values = np.empty((len(columns), rows))
    for target, column in zip(values, columns, strict=True):
        target[:] = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    values[np.isinf(values)] = np.nan
    return Batch.of(values)


def part_rows(row_bytes: float) -> int:
    """How many rows to hold at once, so that memory does not grow with the number of columns."""
    return max(min(PART_POINTS, int(_PART_BYTES / max(row_bytes, 1))), 1)
