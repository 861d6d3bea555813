"""The steps that decide which points take part: a user's PDAL filters, and the condition of --where."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from clusterlib.expressions import Expression
from clusterlib.io.pdal_filters import run_filters
from clusterlib.io.source import Batch
from clusterlib.names import COORDINATES, WITHHELD
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.preparation.amend import Findings, amend_points, amend_tiles
from clusterlib.pipeline.preparation.surroundings import Points, Tile, plan_upright
from clusterlib.pipeline.run import Run
from clusterlib.prepare.columns import LEFT_OUT, ROW, STATE, TAKES_PART, XYZ, Columns
from clusterlib.prepare.recipe import Filters
from clusterlib.units import Unit
from clusterlib.workers import Workers


def apply_filters(run: Run, workers: Workers, cloud: Cloud) -> Cloud:
    columns = run.survey.columns
    filters = columns.recipe.filters
    assert filters
    plan = partial(plan_upright, run, workers, cloud, filters.halo, _filter_tile, filters, columns)
    # Filters may look further than their halo, so the tiles can show in what they give.
    facts = (filters, run.settings.tile_points)
    return amend_tiles(run, workers, cloud, "Filtering", facts, [WITHHELD, *filters.writes], plan)


def apply_condition(run: Run, workers: Workers, cloud: Cloud) -> Cloud:
    columns, unit = run.survey.columns, run.survey.frame.unit
    where = columns.recipe.where
    assert where
    select = partial(_select, where, columns.positions(columns.tested), unit)
    return amend_points(run, workers, cloud, "Selecting", (where.tree, unit), [WITHHELD], select)


def _select(where: Expression, positions: tuple[int, ...], unit: Unit, batch: Batch) -> np.ndarray:
    holds = where.evaluate(dict(zip(where.names, batch.values(positions), strict=True)), unit)
    return np.where(holds, batch.raw[STATE], LEFT_OUT)


def _filter_tile(tile: Tile, filters: Filters, columns: Columns) -> Iterator[Findings]:
    wanted = [*columns.measured(COORDINATES[:2]), *columns.positions(filters.reads)]
    points = tile.load(tile.box.grown(filters.halo), wanted, Points(XYZ).flags)
    # Many filters go by the order of the points, which should be that of the files.
    points = points.take(np.argsort(points[ROW]), axis=1)
    owned = tile.box.holds(points[:2])
    if not owned.any():
        return
    given = dict(zip(filters.reads, points[2:ROW], strict=True))
    passed, positions = run_filters(filters.stages, given)
    values = np.full((1 + len(filters.writes), len(owned)), np.nan)
    values[0], values[0, positions] = LEFT_OUT, np.where(passed[WITHHELD], LEFT_OUT, TAKES_PART)
    for column, name in zip(values[1:], filters.writes, strict=True):
        column[:] = given.get(name, np.nan)
        if len(positions):
            column[positions] = passed[name]
    values[~np.isfinite(values)] = np.nan
    yield values[:, owned], points[ROW, owned]
