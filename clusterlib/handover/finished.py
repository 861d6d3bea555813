"""A finished run, as its output folder and its store describe it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clusterlib.errors import InputError
from clusterlib.expressions import parse
from clusterlib.io import storage
from clusterlib.io.formats import open_source
from clusterlib.io.output import SUMMARY, OutputFolder, is_output_folder
from clusterlib.io.pieces import Catalog, Piece
from clusterlib.io.source import Batch, Source
from clusterlib.io.store import Store
from clusterlib.io.tables import TABLE_FILES, read_columns, table_names
from clusterlib.names import CLUSTER_ID, COORDINATES, plain
from clusterlib.pipeline.labels import BY_ROW, LabelRead
from clusterlib.prepare.columns import ROW, XYZ
from clusterlib.prepare.frame import choose_frame
from clusterlib.prepare.ruler import Ruler
from clusterlib.settings import Settings, suggestion
from clusterlib.tiling.boxes import Box


class StoredPart(NamedTuple):
    """All that a job needs in order to read consecutive rows from the store."""

    store: Store
    piece: Piece
    labels: LabelRead
    axes: list[int]  # the coordinates that the run has

    def points(self) -> np.ndarray:
        """Of shape (3, n), with zeros for a coordinate that the run lacks."""
        batch = Batch(self.store.read(self.piece.name), self.piece.scales, self.piece.offsets)
        points = np.zeros((3, self.piece.count))
        points[np.ix_(self.axes, batch.raw[ROW].astype(np.int64))] = batch.values(self.axes)
        return points

    def added(self, field: str = CLUSTER_ID) -> np.ndarray:
        return np.ascontiguousarray(self.labels.in_row_order()[field])


class FinishedRun:
    def __init__(self, output: OutputFolder) -> None:
        self.output, self.path = output, output.path
        if not (is_output_folder(self.path) and (self.path / SUMMARY).is_file()):
            raise InputError(f"{self.path}: no finished run is here. Give the folder of a run that has its {SUMMARY}.")
        self.summary, self.manifest, self.store = output.summary(), output.manifest(), Store(output.store)

    @cached_property
    def record(self) -> dict[str, Any]:
        self.store.check_version()
        record = self.store.record(self.manifest["result"])
        if record is None:
            raise InputError(f"{self.store.path}: this run's points are no longer there. Open the result again.")
        return record

    @cached_property
    def axes(self) -> list[int]:
        return [COORDINATES.index(name) for name in self.record["coordinates"]]

    @cached_property
    def parts(self) -> list[StoredPart]:
        pieces, record = [Piece.from_record(each) for each in self.record["points"]], self.record
        starts = np.cumsum([0, *(piece.count for piece in pieces)]).tolist()
        reads = (
            LabelRead.of_rows(self._labels, record["lookup"], start, piece.count, record["probabilities"])
            for start, piece in zip(starts, pieces, strict=False)
        )
        return [StoredPart(self.store, piece, read, self.axes) for piece, read in zip(pieces, reads, strict=True)]

    @cached_property
    def _labels(self) -> Catalog:
        return Catalog(self.store, [Piece.from_record(piece) for piece in self.record["labels"]], BY_ROW)

    @property
    def bounds(self) -> np.ndarray:
        bounds = Catalog(self.store, [part.piece for part in self.parts], XYZ).bounds
        return np.array([np.fmin.reduce(bounds[:, 0]), np.fmax.reduce(bounds[:, 1])])

    @cached_property
    def files(self) -> list[Source]:
        """The labelled files, each in its own CRS."""

        def opened(file: dict[str, Any]) -> Source:
            path = self.path / file["output"]
            if storage.file_size(path) != self.manifest["files"][file["output"]]:
                raise InputError(f"{path}: it is missing or has been changed. Run the clustering again to restore it.")
            return open_source(path)

        return storage.each(self.path, opened, self.summary["files"])

    @cached_property
    def cloud(self) -> tuple[list[Source], Ruler]:
        """The labelled files as one cloud, in the coordinates of the store and the table."""
        given = {name: self.summary["parameters"].get(name) for name in ("crs", "reproject")}
        unit = None if self.summary["crs"] else self.summary["unit"]
        sources, frame, _ = choose_frame(self.files, Settings.model_construct(unit=unit, **given))
        return sources, Ruler(frame)

    def check_has_table(self) -> None:
        if TABLE_FILES[0] not in self.manifest["files"]:
            raise InputError(f"{self.path}: this run has no cluster table. Run it again without --labels-only.")

    def check_has_places(self) -> None:
        if not {0, 1} <= set(self.axes):
            raise InputError(f"{self.path}: these points have no X and Y. Use the labelled files, or `label`.")

    @cached_property
    def column_names(self) -> list[str]:
        self.check_has_table()
        return table_names(self.path)

    def columns(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Those that the table has."""
        return read_columns(self.path, [name for name in names if name in self.column_names])

    @cached_property
    def ids(self) -> np.ndarray:
        return self.columns(["cluster_id"])["cluster_id"]

    def by_id(self, values: np.ndarray, others: Any) -> np.ndarray:
        """From a value for each row of the table to one for each ClusterID. Negative IDs count from the end."""
        spread = np.full(int(self.ids.max(initial=-1)) + 3, others, values.dtype)
        spread[self.ids] = values
        return spread

    def meeting(self, condition: str, setting: str) -> np.ndarray:
        """Which rows of the table meet a condition."""
        try:
            expression = parse(condition)
        except ValueError as error:
            raise InputError(f"{setting} cannot be {condition[:200]!r}: {error}.") from None
        known = {plain(name): name for name in self.column_names}
        for name in expression.names:
            if plain(name) not in known:
                raise InputError(
                    f"{setting} names {name}, which is not in the table. {suggestion(name, known.values())}"
                )
        columns = self.columns([known[plain(name)] for name in expression.names])
        values = {name: columns[known[plain(name)]] for name in expression.names}
        return (
            expression.evaluate(values, self.cloud[1].frame.unit)
            if expression.has_lengths
            else expression.evaluate(values)
        )

    def within(self, box: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Coordinates, rows and IDs of the points that took part, from the few blocks that a box meets."""
        catalog = Catalog(self.store, [part.piece for part in self.parts], tuple(self.axes[: len(box.low)]))
        values = catalog.read(box).values([*self.axes, ROW])
        values = values[:, np.argsort(values[ROW])]
        rows, pieces = values[ROW].astype(np.int64), []
        for piece in self._labels.pieces:
            first, last = piece.bounds[:, :, ROW].T
            if (met := np.searchsorted(rows, last, "right") > np.searchsorted(rows, first)).any():
                pieces.append(replace(piece, bounds=np.where(np.reshape(met, (-1, 1, 1)), piece.bounds, np.nan)))
        read = Catalog(self.store, pieces, BY_ROW).read(Box.everything(1))
        labelled, fields = LabelRead(read, self.record["lookup"]).as_stored()
        _, ours, theirs = np.intersect1d(rows, labelled, assume_unique=True, return_indices=True)
        return values[:ROW, ours], rows[ours], fields[CLUSTER_ID][theirs]


@contextmanager
def holding(place: str | os.PathLike[str]) -> Iterator[FinishedRun]:
    """The run in a folder, which nothing else may change meanwhile."""
    output = OutputFolder.at(place)
    if not is_output_folder(output.path):
        FinishedRun(output)  # It refuses, before the lock would make this an output folder.
    with output.claimed():
        yield FinishedRun(output)


def staged(run: FinishedRun, name: str) -> Path:
    path = run.output.staging / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
