"""Further deliverables from a finished run."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clusterlib.errors import InputError
from clusterlib.faults import explained
from clusterlib.handover import pictures
from clusterlib.handover.copc import write_copc
from clusterlib.handover.finished import FinishedRun, holding, staged
from clusterlib.handover.formats import EXPORT_NAMES
from clusterlib.handover.las_cloud import LasCloud, write_each_cluster, write_laz
from clusterlib.handover.processes import Processes
from clusterlib.io.output import EXPORTS
from clusterlib.units import counted

MOST_FILES = 100_000


class Exported(NamedTuple):
    path: Path  # a folder for per-cluster
    content: str  # in words
    notes: list[str]


def export(
    output: str | os.PathLike[str],
    form: str,
    where: str | None = None,
    planar: str | None = None,
    workers: int | None = None,
) -> Exported:
    """Write one of `EXPORT_NAMES`. `where` and `planar` are conditions on the cluster table."""
    if form not in EXPORT_NAMES:
        raise InputError(f"format cannot be {form!r}. The choices are: {', '.join(EXPORT_NAMES)}.")
    if planar is not None and form != "mesh":
        raise InputError(f"planar means nothing to {form}. Drop it, or use the format mesh.")
    with holding(output) as run, explained(f"Exporting {run.path}"):
        run.check_has_places()
        job = _Export(run, f"{EXPORTS}/{EXPORT_NAMES[form]}", where, Processes(run.summary["points"], workers))
        content = job.mesh(planar) if form == "mesh" else getattr(job, form.replace("-", "_"))()
        run.output.publish_derived(job.names, job.name)
    return Exported(run.path / job.name, content, job.notes)


class _Export:
    """Each format's method stages its files, and says what they hold."""

    def __init__(self, run: FinishedRun, name: str, where: str | None, processes: Processes) -> None:
        self.run, self.name, self.processes = run, name, processes
        self.names, self.notes = [name], list[str]()
        self.chosen = None if where is None else run.meeting(where, "where")
        if self.chosen is not None and not self.chosen.any():
            raise InputError(f"No cluster meets {where}. Look up the values in {run.path / 'clusters.csv'}.")
        self.wanted = None if self.chosen is None else run.by_id(self.chosen, False)
        run.output.check_free([name] * (not name.endswith("/")))
        self.path, self.scratch = staged(run, name), staged(run, "spills")
        self.scratch.mkdir()

    @property
    def rows(self) -> np.ndarray:
        return np.ones(len(self.run.ids), bool) if self.chosen is None else self.chosen

    def laz(self) -> str:
        return self._points(write_laz(self._cloud(self.wanted), self.path), self.chosen)

    def copc(self) -> str:
        return self._points(write_copc(self._cloud(self.wanted), self.run.bounds, self.path, self.scratch), self.chosen)

    def ply(self) -> str:
        return self._points(pictures.write_ply(self.run, self.processes, self.wanted, self.path), self.chosen)

    def representatives(self) -> str:
        rows = self.run.columns(["representative_row"])["representative_row"][self.rows]
        cloud = self._cloud(None)
        cloud.keep_rows(rows)
        return f"{counted(write_laz(cloud, self.path), 'point')}, one for each cluster"

    def per_cluster(self) -> str:
        ids, sizes = self.run.ids[self.rows], self.run.columns(["points"])["points"][self.rows]
        if len(ids) > MOST_FILES:
            raise InputError(
                f"That would be {len(ids):,} files, and the limit is {MOST_FILES:,}. "
                'Choose fewer clusters, as with --where "points >= 100".'
            )
        self.path.mkdir()
        written = write_each_cluster(self._cloud(self.run.by_id(self.rows, False)), ids, sizes, self.path, self.scratch)
        self.names = [self.name + name for name in written]
        return f"{counted(len(written), 'file')} with {self._points(sum(written.values()), self.rows)}"

    def mesh(self, planar: str | None) -> str:
        has_planes = "plane_residual" in self.run.column_names
        flat = self.run.meeting(planar or pictures.PLANAR, "planar") if planar or has_planes else self.rows
        count = pictures.write_mesh(self.run, self.processes, self.rows, flat, self.path, self.scratch)
        if missing := int(self.rows.sum()) - count:
            self.notes.append(f"Left out: {counted(missing, 'cluster')} without a surface, all in one line or place.")
        return counted(count, "cluster")

    def _cloud(self, wanted: np.ndarray | None) -> LasCloud:
        cloud = LasCloud(self.run, self.processes, wanted)
        if cloud.words:
            self.notes.append(f"Left out, as LAS holds only numbers: {', '.join(cloud.words)}.")
        return cloud

    def _points(self, count: int, rows: np.ndarray | None) -> str:
        expected = (
            self.run.summary["points"] if rows is None else int(self.run.columns(["points"])["points"][rows].sum())
        )
        if count < expected:
            self.notes.append(f"Left out: {counted(expected - count, 'point')} without finite coordinates.")
        return counted(count, "point")
