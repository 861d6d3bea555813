"""The positions and shapes of all clusters, from two passes over the tiles."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from clusterlib.analysis.objects import FOOTPRINT, Drawing, Members, describe, essential
from clusterlib.analysis.table import Summaries, merge_summaries, position_columns, summarise
from clusterlib.geometry.spread import scatter_about
from clusterlib.names import COORDINATES, HEIGHT
from clusterlib.pipeline.labelled import LabelledTile
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.waves import in_waves
from clusterlib.prepare.columns import XYZ
from clusterlib.prepare.ruler import Ruler
from clusterlib.units import length_in
from clusterlib.workers import Job, Workers

Columns = dict[str, np.ndarray]

_HAIR_METRES = 0.0005
_BYTES_A_CLUSTER = 500
_CLUSTERS_A_JOB = 60_000
_POINTS_A_JOB = 200_000
_MISSING = {"f": np.nan, "i": -1, "O": None}


class _Reader(NamedTuple):
    ruler: Ruler
    absent: list[int]  # coordinates that some file lacks, which are taken as zero

    def load(self, tile: LabelledTile, further: tuple[int, ...] = ()) -> tuple[np.ndarray, ...]:
        """The fields of `Members`, with further columns behind the files' own coordinates."""
        own, rows, ids = tile.load((*XYZ, *further))
        own[self.absent] = 0
        return ids, self.ruler.measure(own[:3] if further else own), own, rows


class _Measured(NamedTuple):
    """The clusters that lie wholly in a tile, and its share of the others."""

    columns: Columns
    rest: Members
    scatter: np.ndarray


def measure_clusters(run: Run, workers: Workers, tiles: list[LabelledTile]) -> Columns:
    """A row for each cluster that has points, in the order of the IDs."""
    ruler, detail, columns = Ruler(run.survey.frame), run.settings.footprint_detail, run.survey.columns
    reader = _Reader(ruler, [axis for axis in XYZ if COORDINATES[axis] not in columns.coordinates])
    size = None if detail is None else length_in(ruler.frame.unit, detail)
    drawing = Drawing(
        run.settings.footprints == "concave", size, _HAIR_METRES / ruler.step, ruler.measure, ruler.unmeasure
    )

    heights = columns.positions([HEIGHT] if HEIGHT in columns.names else [])
    parts = workers.run("Locating", [tile.job(_summarise, reader, tuple(heights)) for tile in tiles])
    own = merge_summaries([own for own, _ in parts], 3 + len(heights))
    differs = any(measured is not None for _, measured in parts)
    whole = merge_summaries([measured or own for own, measured in parts], 3) if differs else own
    held = [np.searchsorted(whole.clusters, (measured or own).clusters) for own, measured in parts]
    del parts

    table = position_columns(own) | ({"height_above_ground": own.highs[3]} if heights else {})
    for found in _described(workers, tiles, reader, whole, held, drawing):
        places = np.searchsorted(own.clusters, found.pop("cluster_id"))
        for name, values in found.items():
            if name not in table:
                table[name] = np.full(len(own.clusters), _MISSING[values.dtype.kind], values.dtype)
            table[name][places] = values
    return table


def _described(
    workers: Workers,
    tiles: list[LabelledTile],
    reader: _Reader,
    whole: Summaries,
    held: list[np.ndarray],
    drawing: Drawing,
) -> Iterator[Columns]:
    jobs, bounds = [], []
    for tile, places in zip(tiles, held, strict=True):
        # A row of the table is larger than a few points, so a tile of tiny clusters takes several jobs.
        for start in range(0, len(places), _CLUSTERS_A_JOB):
            some = whole.take(places[start : start + _CLUSTERS_A_JOB])
            jobs.append(tile.job(_measure, reader, some, drawing))
            bounds.append(len(some.clusters) * _BYTES_A_CLUSTER)
    rests = [Members.of(np.empty(0, np.int32), np.empty((3, 0)), np.empty((3, 0)), np.empty(0, np.int64))]
    owners, scatters = [rests[0].ids], [np.empty((0, 3, 3))]
    for found in in_waves(workers, "Measuring", jobs, bounds, _size):
        yield found.columns
        rests.append(found.rest)
        owners.append(found.rest.ids[found.rest.starts[:-1]])
        scatters.append(found.scatter)

    members = Members.joined(rests)
    del rests
    starts = members.starts
    split = whole.take(np.searchsorted(whole.clusters, members.ids[starts[:-1]]))
    scatter = np.zeros((len(split.clusters), 3, 3))
    np.add.at(scatter, np.searchsorted(split.clusters, np.concatenate(owners)), np.concatenate(scatters))
    # Even without clusters there is one job, which names the columns.
    cuts = [0, *(np.flatnonzero(np.diff(starts[:-1] // _POINTS_A_JOB)) + 1).tolist(), len(split.clusters)]
    calls = []
    for first, end in pairwise(cuts):
        on_seams, clusters = members.take(np.arange(starts[first], starts[end])), split.take(np.arange(first, end))
        call = partial(describe, on_seams, clusters, scatter[first:end], drawing)
        calls.append(Job("clusters on seams", int(clusters.counts.sum()), call))
    yield from workers.run("Joining shapes", calls)


def _summarise(tile: LabelledTile, reader: _Reader, further: tuple[int, ...]) -> tuple[Summaries, Summaries | None]:
    """Of the files' columns and, unless that is the same, of the measured coordinates of the points with a place."""
    ids, measured, own, _ = reader.load(tile, further)
    placed = np.isfinite(measured).all(axis=0)
    same = measured is own and placed.all()
    return summarise(own, ids), None if same else summarise(measured, np.where(placed, ids, -1))


def _measure(tile: LabelledTile, reader: _Reader, whole: Summaries, drawing: Drawing) -> _Measured:
    ids, *fields = reader.load(tile)
    members = Members.of(np.where((ids >= whole.clusters[0]) & (ids <= whole.clusters[-1]), ids, -1), *fields)
    del fields
    starts = members.starts
    scatter, counts = scatter_about(members.measured, starts, whole.means), np.diff(starts)

    def chosen(flags: np.ndarray) -> tuple[Members, Summaries]:
        return members.take(np.flatnonzero(np.repeat(flags, counts))), whole.take(np.flatnonzero(flags))

    inside = counts == whole.counts
    columns = describe(*chosen(inside), scatter[inside], drawing)
    return _Measured(columns, essential(*chosen(~inside), drawing), scatter[~inside])


def _size(found: _Measured) -> int:
    return len(found.columns[FOOTPRINT]) * _BYTES_A_CLUSTER
