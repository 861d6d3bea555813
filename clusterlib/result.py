"""A finished run, from Python."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterlib.errors import InputError
from clusterlib.handover.finished import FinishedRun, StoredPart
from clusterlib.io.output import OutputFolder
from clusterlib.io.tables import read_table
from clusterlib.names import CLUSTER_ID, PROBABILITY
from clusterlib.tiling.boxes import Box

if TYPE_CHECKING:
    import dask.array
    import pandas
    from plotly.graph_objects import Figure

    from clusterlib.handover.export import Exported
    from clusterlib.handover.label import Labelled

_PLOTTED_POINTS = 100_000


class Result:
    """Points and labels are in input order: the files sorted by path, then each file's own order."""

    def __init__(self, path: Path) -> None:
        self._run = FinishedRun(OutputFolder(path))
        self.path = path
        self.summary: dict[str, Any] = self._run.summary

    def __repr__(self) -> str:
        return f"<Result {self.path}: {self.summary['points']:,} points, {self.summary['clusters']:,} clusters>"

    @property
    def files(self) -> list[Path]:
        """The labelled point files."""
        return [self.path / file["output"] for file in self.summary["files"]]

    @cached_property
    def clusters(self) -> "pandas.DataFrame":
        """One row for each cluster."""
        self._run.check_has_table()
        return read_table(self.path)

    @cached_property
    def points(self) -> "dask.array.Array":
        """The coordinates as the files hold them, of shape (n, 3), or (n, 2) for a table without Z."""
        return self._lazy("points", _read_points, np.float64, len(self._run.axes))

    @cached_property
    def labels(self) -> "dask.array.Array":
        """Each point's ClusterID: clusters from 0, -1 for noise and -2 for excluded."""
        return self._lazy(CLUSTER_ID, StoredPart.added, np.int32)

    @cached_property
    def probabilities(self) -> "dask.array.Array":
        """For a Gaussian mixture, each point's probability of belonging to its likeliest component; 0 if excluded."""
        if not self._run.record["probabilities"]:
            raise InputError(f"{self.path}: only runs with --algorithm gmm have probabilities.")
        return self._lazy(PROBABILITY, partial(StoredPart.added, field=PROBABILITY), np.float32)

    def cluster_points(self, cluster_id: int) -> "pandas.DataFrame":
        """One cluster's coordinates, indexed by row. Only the blocks of the store that its bounds meet are read."""
        import pandas

        self._check_current()
        self._run.check_has_places()
        place = np.flatnonzero(self._run.ids == cluster_id)
        if not len(place):
            raise InputError(f"{self.path}: this run has no cluster {cluster_id}. Its IDs are in `clusters`.")
        low_x, low_y, high_x, high_y = (values[place[0]] for values in self._plan_bounds.values())
        points, rows, ids = self._run.within(Box(np.array([low_x, low_y]), np.nextafter([high_x, high_y], np.inf)))
        own = ids == cluster_id
        return pandas.DataFrame(points.T[own], pandas.Index(rows[own], name="row"), self._run.record["coordinates"])

    def plot(self, clusters: int | Sequence[int] | None = None) -> "Figure":
        """An interactive Plotly figure of some clusters, or of a sample of the whole cloud."""
        from clusterlib.report.notebook import plot_points

        run = self._run
        run.check_has_places()
        if clusters is None:
            step = -(-self.summary["points"] // _PLOTTED_POINTS)
            parts = [(_read_points(part)[::step].copy(), part.added()[::step].copy()) for part in run.parts]
        else:
            found = ((self.cluster_points(each).to_numpy(), each) for each in np.atleast_1d(clusters).tolist())
            parts = [(points, np.full(len(points), each)) for points, each in found]
        points = np.concatenate([np.empty((0, len(run.axes))), *(points for points, _ in parts)]).T
        ids = np.concatenate([np.empty(0, np.int32), *(ids for _, ids in parts)])
        return plot_points(points, ids, run.record["coordinates"], run.cloud[1].scales(run.bounds.mean(axis=0)))

    def export(self, format: str, **options: Any) -> "Exported":
        """As `pointquilt export`, with its options `where`, `planar` and `workers`."""
        from clusterlib.handover.export import export

        self._check_current()
        return export(str(self.path), format, **options)

    def label(self, csv: str | os.PathLike[str] | None = None, **options: Any) -> "Labelled":
        """As `pointquilt label`, with `rules`, `majority`, `unlabelled`, `trust_ids` and `workers`."""
        from clusterlib.handover.label import label

        self._check_current()
        return label(str(self.path), csv, **options)

    def _check_current(self) -> None:
        """IDs that were looked up here would mean other objects in a later run."""
        if self._run.output.manifest()["result"] != self._run.manifest["result"]:
            raise InputError(f"{self.path}: a later run has replaced this one. Open the result again.")

    @cached_property
    def _plan_bounds(self) -> dict[str, np.ndarray]:
        return self._run.columns(["min_x", "min_y", "max_x", "max_y"])

    def _lazy(
        self, name: str, load: Callable[[StoredPart], np.ndarray], dtype: type, *width: int
    ) -> "dask.array.Array":
        import dask.array
        from dask.base import tokenize

        name, parts = f"{name}-{tokenize(self.path, self._run.manifest['result'])}", self._run.parts
        graph = {(name, number, *[0] * len(width)): (partial(load, part),) for number, part in enumerate(parts)}
        chunks = (tuple(part.piece.count for part in parts), *((size,) for size in width))
        return dask.array.Array(graph, name, chunks, dtype=dtype)


def open_result(path: str | os.PathLike[str]) -> Result:
    """Open the output folder of a finished run. Points and labels are read only when they are computed."""
    return Result(OutputFolder.at(path).path)


def _read_points(part: StoredPart) -> np.ndarray:
    return np.ascontiguousarray(part.points()[part.axes].T)
