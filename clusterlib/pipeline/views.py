"""One pass over the labelled tiles, for the top view of all points and the sample of the 3D view."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from clusterlib.io.pieces import BoxRead, Catalog
from clusterlib.names import CLASSIFICATION, COORDINATES, EXCLUDED
from clusterlib.pipeline.labelled import LabelledTile, labelled_tiles
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling
from clusterlib.prepare.columns import ROW
from clusterlib.report import PREVIEW
from clusterlib.report.listing import Table, choose_rows, dominant_cluster
from clusterlib.report.sketch import Plan, Points, Sketch, merge_sketches, plan_sketch, sketch
from clusterlib.report.views import Views
from clusterlib.report.window import Window, choose_window
from clusterlib.tiling.boxes import Box
from clusterlib.units import counted
from clusterlib.workers import Job, Workers

# Below this the catalog's sample is too thin to tell strays by, and the points themselves are read.
_FEWEST_FOR_SAMPLE = 300_000
# Each job returns its occupied pixels. Tiles that are not cut in plan each cover all of them, so those get few jobs.
_MOST_JOBS, _MOST_OVERLAPPING_JOBS = 256, 8
_JOB_POINTS = 500_000

# A tile's owned points, their number, and those that took part if any did.
_Tile = tuple[BoxRead, int, LabelledTile | None]


def draw_views(run: Run, workers: Workers, tiling: Tiling, labels: Labels, table: Table) -> Views:
    window, axes = _choose_window(run, tiling)
    rows = np.union1d(*choose_rows(table))
    boxes = np.empty((0, 2, 2))
    if window.unit:
        boxes = np.array([[table[f"{end}_{axis}"][rows] for axis in "xy"] for end in ("min", "max")]).transpose(2, 0, 1)
        if window.wraps:
            boxes[:, :, 0] %= 360
    counts = (labels.catalog.count, sum(tiling.counts) - labels.catalog.count)
    listed = (table["cluster_id"][rows], table["points"][rows], boxes)
    plan = plan_sketch(window, run.settings.seed, dominant_cluster(table), counts, *listed)

    labelled = {tile.number: tile for tile in labelled_tiles(run, tiling, labels)}
    tiles = [
        (tiling.catalog.read(box), count, labelled.get(number))
        for number, (box, count) in enumerate(zip(tiling.boxes, tiling.counts, strict=True))
    ]
    dims = set(run.survey.columns.dims)
    cut_in_plan = set(window.names[:2]) <= dims <= set(window.names)
    most = min(_MOST_JOBS if cut_in_plan else _MOST_OVERLAPPING_JOBS, len(tiles), sum(tiling.counts) // _JOB_POINTS + 1)
    columns = (*axes, run.survey.columns.names.index(CLASSIFICATION))
    jobs = []
    for numbers in np.array_split(np.arange(len(tiles)), most):
        own = tiles[numbers[0] : numbers[-1] + 1]
        call = partial(_sketch_tiles, plan, columns, own)
        jobs.append(Job(f"tiles {numbers[0]} to {numbers[-1]}", sum(count for _, count, _ in own), call))
    whole = merge_sketches(plan, workers.run("Drawing", jobs))
    return Views(plan, whole, table, has_seams=len(tiles) > 1 and not dims.isdisjoint(window.names[:2]))


def write_preview(run: Run, labels: Labels, views: Views) -> str:
    caption = f"{counted(labels.clusters, 'cluster')}, {counted(views.drawn, 'point')}"
    (run.staging / PREVIEW).write_bytes(views.preview(caption))
    return PREVIEW


def _choose_window(run: Run, tiling: Tiling) -> tuple[Window, tuple[int, ...]]:
    """Over the coordinates, or without those the first clustered dimensions. Also gives their stored columns."""
    columns = run.survey.columns
    pieces, count = tiling.catalog.pieces, sum(tiling.counts)
    # A table's column may be there but empty.
    coordinates = tuple(
        name
        for name in columns.coordinates
        if any(np.isfinite(piece.bounds[:, 0, columns.names.index(name)]).any() for piece in pieces)
    )
    is_map = set(COORDINATES[:2]) <= set(coordinates)
    names = coordinates if is_map else columns.dims[:3]
    axes = tuple(map(columns.names.index, names))
    if len(names) == 1:
        names, axes = (*names, "Row"), (*axes, ROW)
    if tiling.catalog.count < _FEWEST_FOR_SAMPLE:
        values = tiling.catalog.read(Box.everything(len(tiling.catalog.axes))).values(axes)
        sample, extremes = values, np.empty((len(axes), 0))
    else:
        sample = Catalog(run.store, pieces, axes).sample()
        extremes = np.concatenate([piece.bounds[:, :, axes].reshape(-1, len(axes)) for piece in pieces]).T
    return choose_window(names, run.survey.frame if is_map else None, sample, extremes, count), axes


def _sketch_tiles(plan: Plan, columns: tuple[int, ...], tiles: Sequence[_Tile]) -> Sketch:
    def points(values: np.ndarray, rows: np.ndarray, ids: np.ndarray) -> Points:
        return Points(values[:-1], np.fmin(np.fmax(values[-1], 0), 255).astype(np.uint8), rows, ids)

    def reads() -> Iterator[tuple[Points, bool]]:
        for owned, count, labelled in tiles:
            taking_part = 0
            if labelled:
                values, rows, ids = labelled.load(columns)
                taking_part = len(rows)
                yield points(values, rows, ids), taking_part == count
            # Reading the tile again is quicker than matching its rows.
            if taking_part < count or not labelled:
                values = owned.values((*columns, ROW))
                rows = values[-1].astype(np.int64)
                yield points(values[:-1], rows, np.full(len(rows), EXCLUDED, np.int32)), True

    return sketch(plan, reads())
