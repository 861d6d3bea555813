"""A finished run, from Python."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterlib.errors import InputError
from clusterlib.io.output import SUMMARY, OutputFolder, is_output_folder
from clusterlib.io.pieces import Catalog, Piece
from clusterlib.io.source import Batch
from clusterlib.io.store import Store
from clusterlib.io.tables import TABLE_FILES, read_table
from clusterlib.names import CLUSTER_ID, COORDINATES, PROBABILITY
from clusterlib.pipeline.labels import BY_ROW, LabelRead
from clusterlib.prepare.columns import ROW

if TYPE_CHECKING:
    import dask.array
    import pandas


class Result:
    """Points and labels are in input order: the files sorted by path, then each file's own order."""

    def __init__(self, path: Path) -> None:
        if not (is_output_folder(path) and (path / SUMMARY).is_file()):
            raise InputError(f"{path}: no finished run is here. Give the folder of a run that has its {SUMMARY}.")
        output = OutputFolder(path)
        self.path = path
        self.summary: dict[str, Any] = output.summary()
        self._manifest = output.manifest()
        self._store = Store(output.store)

    def __repr__(self) -> str:
        return f"<Result {self.path}: {self.summary['points']:,} points, {self.summary['clusters']:,} clusters>"

    @property
    def files(self) -> list[Path]:
        """The labelled point files."""
        return [self.path / file["output"] for file in self.summary["files"]]

    @cached_property
    def clusters(self) -> "pandas.DataFrame":
        """One row for each cluster."""
        if TABLE_FILES[0] not in self._manifest["files"]:
            raise InputError(f"{self.path}: this run has no cluster table. Run it again without --labels-only.")
        return read_table(self.path)

    @cached_property
    def points(self) -> "dask.array.Array":
        """The coordinates as the files hold them, of shape (n, 3), or (n, 2) for a table without Z."""
        columns = [COORDINATES.index(name) for name in self._record["coordinates"]]
        loaders = [partial(_read_points, self._store, piece, columns) for piece in self._pieces]
        return self._lazy("points", loaders, np.float64, len(columns))

    @cached_property
    def labels(self) -> "dask.array.Array":
        """Each point's ClusterID: clusters from 0, -1 for noise and -2 for excluded."""
        return self._added(CLUSTER_ID, np.int32)

    @cached_property
    def probabilities(self) -> "dask.array.Array":
        """For a Gaussian mixture, each point's probability of belonging to its likeliest component; 0 if excluded."""
        if not self._record["probabilities"]:
            raise InputError(f"{self.path}: only runs with --algorithm gmm have probabilities.")
        return self._added(PROBABILITY, np.float32)

    def _added(self, field: str, dtype: type) -> "dask.array.Array":
        record = self._record
        catalog = Catalog(self._store, [Piece.from_record(piece) for piece in record["labels"]], BY_ROW)
        starts = np.cumsum([0, *(piece.count for piece in self._pieces)]).tolist()
        reads = [
            LabelRead.of_rows(catalog, record["lookup"], start, piece.count, record["probabilities"])
            for start, piece in zip(starts, self._pieces, strict=False)
        ]
        return self._lazy(field, [partial(_read_field, read, field) for read in reads], dtype)

    @cached_property
    def _record(self) -> dict[str, Any]:
        self._store.check_version()
        record = self._store.record(self._manifest["result"])
        if record is None:
            raise InputError(f"{self._store.path}: this run's points are no longer there. Open the result again.")
        return record

    @cached_property
    def _pieces(self) -> list[Piece]:
        return [Piece.from_record(record) for record in self._record["points"]]

    def _lazy(
        self, name: str, loaders: Sequence[Callable[[], np.ndarray]], dtype: type, *width: int
    ) -> "dask.array.Array":
        import dask.array
        from dask.base import tokenize

        name = f"{name}-{tokenize(self.path, self._manifest['result'])}"
        graph = {(name, number, *[0] * len(width)): (load,) for number, load in enumerate(loaders)}
        chunks = (tuple(piece.count for piece in self._pieces), *((size,) for size in width))
        return dask.array.Array(graph, name, chunks, dtype=dtype)


def open_result(path: str | os.PathLike[str]) -> Result:
    """Open the output folder of a finished run. Points and labels are read only when they are computed."""
    return Result(OutputFolder.at(path).path)


def _read_field(read: LabelRead, field: str) -> np.ndarray:
    return np.ascontiguousarray(read.in_row_order()[field])


def _read_points(store: Store, piece: Piece, columns: list[int]) -> np.ndarray:
    batch = Batch(store.read(piece.name), piece.scales, piece.offsets)
    points = np.empty((piece.count, len(columns)))
    points[batch.raw[ROW].astype(np.int64)] = batch.values(columns).T
    return points
