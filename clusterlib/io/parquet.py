"""Parquet tables as sources, so that every labelled copy can be read again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from clusterlib.io.column_names import implied_georeference, standard_names
from clusterlib.io.crs import from_text
from clusterlib.io.source import Span, check_dimension_count, damaged, fingerprint, reading, runs
from clusterlib.io.tabular import CRS_KEY, TypedSource, part_rows


@dataclass(frozen=True)
class ParquetSpan(Span):
    groups: range


@dataclass(frozen=True, kw_only=True)
class ParquetSource(TypedSource):
    group_rows: tuple[int, ...]

    @classmethod
    def open(cls, path: Path) -> ParquetSource:
        stamp = fingerprint(path)
        with _opened(path) as file:
            schema, groups = file.schema_arrow, map(file.metadata.row_group, range(file.num_row_groups))
            group_rows = tuple(group.num_rows for group in groups)
        check_dimension_count(path, len(schema))
        names, crs = standard_names(schema.names), (schema.metadata or {}).get(CRS_KEY)
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
        numeric = [any(is_kind(each.type) for is_kind in kinds) for each in schema]
        return cls(
            path=path,
            fingerprint=stamp,
            points=sum(group_rows),
            dimensions=tuple(name for name, is_numeric in zip(names, numeric, strict=True) if is_numeric),
            georeference=from_text(crs.decode(errors="replace")) if crs else implied_georeference(schema.names),
            names=names,
            own_names=tuple(schema.names),
            schema=schema,
            group_rows=group_rows,
        )

    def spans(self) -> list[Span]:
        return [ParquetSpan(*run) for run in runs(self.group_rows)]

    def tables(self, span: Span) -> Iterator[pa.Table]:
        assert isinstance(span, ParquetSpan)
        held = 0
        with _opened(self.path) as file:
            for batch in file.iter_batches(part_rows(8 * len(self.names)), span.groups, use_threads=False):
                held += len(batch)
                yield pa.Table.from_batches([batch])
        if held != span.count:
            raise damaged(self.path, f"its footer counts {span.count:,} rows where it holds {held:,}")


@contextmanager
def _opened(path: Path) -> Iterator[parquet.ParquetFile]:
    try:
        with reading(path), path.open("rb") as file:
            # With a buffer, a huge row group is read a page at a time.
            yield parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)
    except (pa.ArrowException, OSError) as error:
        # Arrow reports damage as a plain OSError without a number, unlike any failure of the storage.
        if isinstance(error, MemoryError) or (
            isinstance(error, OSError) and (type(error) is not OSError or error.errno)
        ):
            raise
        raise damaged(path, f"it is damaged, or not a Parquet file ({str(error).strip()[:100]})") from None
