"""The steps that rest on nearest neighbours: outliers, height above ground, normals and shape features."""

from collections.abc import Iterator, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from clusterlib.algorithms.moments import Moments
from clusterlib.errors import InputError
from clusterlib.io.pieces import Piece
from clusterlib.io.source import Batch
from clusterlib.io.store import Record, Store
from clusterlib.names import (
    COORDINATES,
    FEATURES,
    GROUND_CLASS,
    HEIGHT,
    NEIGHBOUR_DISTANCE,
    NORMAL_PRODUCTS,
    NORMALS,
    OUTLIER,
    WITHHELD,
)
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.preparation.amend import Findings, amend_points, amend_tiles
from clusterlib.pipeline.preparation.ground import has_ground
from clusterlib.pipeline.preparation.surroundings import Points, Tile, plan_upright, usable
from clusterlib.pipeline.run import Run
from clusterlib.prepare.columns import CLASS, LEFT_OUT, ROW, STATE
from clusterlib.prepare.recipe import PLANES_OWN, Voxels
from clusterlib.units import length_in
from clusterlib.workers import Job, Workers

# The ground under a point is interpolated from this far. Beyond it the nearest ground point alone counts.
_GROUND_REACH = "150m"


def remove_outliers(run: Run, workers: Workers, cloud: Cloud) -> Cloud:
    settings, by_radius = run.settings, run.settings.outliers == "radius"
    measure = "features:last_distance" if by_radius else "features:mean_distance"
    cloud = _from_neighbours(run, workers, cloud, measure, settings.outlier_neighbours, [NEIGHBOUR_DISTANCE])
    columns = run.survey.columns
    (column,) = columns.positions([NEIGHBOUR_DISTANCE])

    def statistical_limit() -> Record:
        # Summed over the files' pieces, which no tiling changes.
        jobs = [
            Job(f"piece {number}", piece.count, partial(_moments, run.store, piece, column))
            for number, piece in enumerate(cloud.catalog.pieces)
        ]
        moments = Moments.merged(workers.run("Spreads", jobs))
        if moments.points < 2:
            return {"limit": 0.0}
        deviation = np.sqrt(moments.variances[0] * moments.points / (moments.points - 1))
        return {"limit": float(moments.mean[0] + settings.outlier_deviations * deviation)}

    if by_radius:
        limit = length_in(run.survey.frame.unit, settings.outlier_radius or 0)
    else:
        group = run.group("estimates", cloud.identity, settings.outlier_deviations)
        limit = run.record_once(group, statistical_limit)["limit"]
    mark = partial(_mark_outliers, columns.measured(COORDINATES), column, float(np.float32(limit)))
    return amend_points(run, workers, cloud, "Marking outliers", limit, [WITHHELD, OUTLIER], mark)


def derive_features(run: Run, workers: Workers, cloud: Cloud) -> Cloud:
    names = run.survey.columns.recipe.features
    return _from_neighbours(run, workers, cloud, "shapes:shape_features", run.settings.neighbours, FEATURES, names)


def derive_planes(run: Run, workers: Workers, cloud: Cloud) -> Cloud:
    count, normals = run.settings.neighbours, run.survey.columns.recipe.features[: len(NORMALS)]
    return _from_neighbours(run, workers, cloud, "features:plane_products", count, NORMAL_PRODUCTS, needs=normals)


def derive_heights(run: Run, workers: Workers, cloud: Cloud) -> Cloud:
    xyz, reach = run.survey.columns.measured(COORDINATES), length_in(run.survey.frame.unit, _GROUND_REACH)

    def plan() -> Any:
        if not has_ground(run, workers, cloud):
            raise InputError(f"No point is ground (class 2), so there is no {HEIGHT}. Find it with --ground smrf.")
        return plan_upright(run, workers, cloud, 0, _heights_of_tile, xyz, reach)

    return amend_tiles(run, workers, cloud, "Heights", reach, [HEIGHT], plan)


def _from_neighbours(
    run: Run,
    workers: Workers,
    cloud: Cloud,
    measure: str,
    count: int,
    makes: Sequence[str],
    keeps: Sequence[str] | None = None,
    needs: Sequence[str] = (),
) -> Cloud:
    """`measure` names a function under `clusterlib.prepare`, as only workers pay for loading Numba."""
    columns, keeps = run.survey.columns, keeps or makes
    points, voxels = Points(columns.measured([*COORDINATES, *needs])), columns.recipe.voxels
    kept = [makes.index(name.removeprefix(PLANES_OWN)) for name in keeps]
    arguments = (points, voxels, count, measure, len(makes), kept)
    plan = partial(plan_upright, run, workers, cloud, voxels.halo if voxels else 0, _measure_tile, *arguments)
    return amend_tiles(run, workers, cloud, "Neighbours", (measure, count, voxels), keeps, plan)


def _measure_tile(
    tile: Tile, points: Points, voxels: Voxels | None, count: int, measure: str, width: int, kept: list[int]
) -> Iterator[Findings]:
    from clusterlib.pipeline.preparation.nearest import Neighbours, Search, measure_tile

    function = resolve_name(f"clusterlib.prepare.{measure}")
    return measure_tile(tile, Neighbours(points, voxels, Search(count + 1), function, width), kept)


def _heights_of_tile(tile: Tile, xyz: tuple[int, ...], reach: float) -> Iterator[Findings]:
    from clusterlib.pipeline.preparation.nearest import Neighbours, Search
    from clusterlib.prepare.features import height_above

    points = tile.load(tile.box, (*xyz, CLASS), Points(xyz).flags)
    points, is_ground = np.delete(points, 3, axis=0), points[3] == GROUND_CLASS
    ground, heights = points.compress(is_ground, axis=1), np.where(is_ground, 0.0, np.nan)
    # Ground on every side keeps the height of a wide roof right on a slope.
    for search in (Search(4, 2, reach), Search(1, 2)):
        if len(unknown := np.flatnonzero(np.isnan(heights))):
            neighbours = Neighbours(Points(xyz, GROUND_CLASS), None, search, height_above, 1)
            heights[unknown] = neighbours.values(tile, ground, points[:, unknown])[0]
    yield heights[None], points[ROW]


def _moments(store: Store, piece: Piece, column: int) -> Moments:
    raw = store.read(piece.name)
    values = raw[column, np.argsort(raw[ROW])].astype(np.float64)
    return Moments.of(values[None, ~np.isnan(values)])


def _mark_outliers(xyz: tuple[int, ...], column: int, limit: float, batch: Batch) -> np.ndarray:
    # A cloud with too few points gives no distance.
    is_outlier = usable(batch, xyz) & ~(batch.raw[column] <= limit)
    return np.array([np.where(is_outlier, LEFT_OUT, batch.raw[STATE]), is_outlier])
