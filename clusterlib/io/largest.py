"""The top of a published cluster table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from clusterlib.io.storage import local_copy
from clusterlib.io.tables import TABLE_FILES


def largest_clusters(folder: Path, count: int, columns: Sequence[str]) -> list[dict[str, Any]]:
    """The rows with the most points, with those of `columns` that the table has."""
    from pyarrow import parquet

    with local_copy(folder / TABLE_FILES[0]) as path, parquet.ParquetFile(path) as file:
        table = file.read([name for name in columns if name in file.schema_arrow.names])
    return [table.slice(row, 1).to_pylist()[0] for row in np.argsort(-table["points"].to_numpy(), stable=True)[:count]]
