"""The cluster table on disk."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas

TABLE_FILES = ("clusters.parquet", "clusters.csv")


def write_table(columns: Mapping[str, np.ndarray], folder: Path) -> None:
    import pyarrow as pa
    from pyarrow import csv, parquet

    table = pa.table(dict(columns))
    parquet.write_table(table, folder / TABLE_FILES[0])
    with (folder / TABLE_FILES[1]).open("wb") as file:
        # Arrow would put quotes around the names.
        file.write((",".join(columns) + "\n").encode())
        csv.write_csv(table, file, csv.WriteOptions(include_header=False))


def read_table(folder: Path) -> "pandas.DataFrame":
    from pyarrow import parquet

    return parquet.read_table(folder / TABLE_FILES[0]).to_pandas()
