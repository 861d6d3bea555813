"""The cluster table on disk."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from clusterlib.io.storage import local_copy

if TYPE_CHECKING:
    import pandas
    import pyarrow

TABLE_FILES = ("clusters.parquet", "clusters.csv")


def write_table(columns: Mapping[str, np.ndarray], folder: Path) -> None:
    write_parquet(columns, folder / TABLE_FILES[0])
    write_csv(columns, folder / TABLE_FILES[1])


def write_parquet(columns: Mapping[str, np.ndarray], path: Path) -> None:
    from pyarrow import parquet

    parquet.write_table(_arrow(columns), path)


def _arrow(columns: Mapping[str, np.ndarray]) -> "pyarrow.Table":
    """NaN becomes an empty cell."""
    import pyarrow as pa

    return pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})


def write_csv(columns: Mapping[str, np.ndarray], path: Path) -> None:
    """Columns of numbers, under names of our own."""
    from pyarrow import csv

    with path.open("wb") as file:
        # Arrow would put quotes around the names.
        file.write((",".join(columns) + "\n").encode())
        csv.write_csv(_arrow(columns), file, csv.WriteOptions(include_header=False))


def read_table(folder: Path) -> "pandas.DataFrame":
    from pyarrow import parquet

    with local_copy(folder / TABLE_FILES[0]) as path:
        return parquet.read_table(path).to_pandas()
