"""The cluster table on disk."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from clusterlib.io.output import PRIVATE
from clusterlib.io.storage import local_copy, read_bytes

if TYPE_CHECKING:
    import pandas
    import pyarrow

TABLE_FILES = ("clusters.parquet", "clusters.csv")
FINGERPRINT = "run_fingerprint"
_FIRST_SEEN = f"{PRIVATE}/ids.json"
_ROWS_AT_ONCE = 16_384


def write_table(columns: Mapping[str, np.ndarray], units: Mapping[str, str], folder: Path) -> None:
    write_parquet(columns, folder / TABLE_FILES[0], units)
    write_csv(columns, folder / TABLE_FILES[1])


def write_parquet(columns: Mapping[str, np.ndarray], path: Path, units: Mapping[str, str] = {}) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    fields = next(in_batches(columns)).schema
    schema = pa.schema(f.with_metadata({"unit": units[f.name]}) if f.name in units else f for f in fields)
    # Looking for repeated values takes most of the time, and measurements have none.
    with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for batch in in_batches(columns):
            writer.write_batch(batch)


def write_csv(columns: Mapping[str, np.ndarray], path: Path) -> None:
    """Numbers and words of our own, which need no quotes."""
    from pyarrow import csv

    with path.open("wb") as file:
        # Arrow would put quotes around the names.
        file.write((",".join(columns) + "\n").encode())
        for batch in in_batches(columns):
            csv.write_csv(batch, file, csv.WriteOptions(include_header=False, quoting_style="none"))


def in_batches(columns: Mapping[str, np.ndarray]) -> Iterator["pyarrow.RecordBatch"]:
    """At least one. NaN becomes an empty cell."""
    import pyarrow as pa

    for start in range(0, max(*map(len, columns.values()), 1), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        yield pa.record_batch({name: pa.array(values[rows], from_pandas=True) for name, values in columns.items()})


def read_table(folder: Path) -> "pandas.DataFrame":
    from pyarrow import parquet

    with local_copy(folder / TABLE_FILES[0]) as path:
        return parquet.read_table(path).to_pandas()


def table_names(folder: Path) -> list[str]:
    from pyarrow import parquet

    with (folder / TABLE_FILES[0]).open("rb") as file:
        return list(parquet.read_schema(file).names)


def read_columns(folder: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    from pyarrow import parquet

    with (folder / TABLE_FILES[0]).open("rb") as file:
        table = parquet.ParquetFile(file).read(list(dict.fromkeys(names)))
    return {name: table[name].to_numpy() for name in names}


def first_seen(folder: Path, fingerprint: int) -> float | None:
    """Since when the IDs in an output folder have had their present meaning."""
    try:
        return json.loads(read_bytes(folder / _FIRST_SEEN)).get(str(fingerprint))
    except FileNotFoundError, ValueError:
        return None


def stage_first_seen(folder: Path, staging: Path, fingerprint: int) -> str:
    (staging / PRIVATE).mkdir(exist_ok=True)
    since = first_seen(folder, fingerprint) or time.time()
    (staging / _FIRST_SEEN).write_text(json.dumps({fingerprint: since}), encoding="utf-8")
    return _FIRST_SEEN
