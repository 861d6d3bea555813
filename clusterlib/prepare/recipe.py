"""The steps of preparation that a run needs, with their lengths in the cloud's unit."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from clusterlib.errors import InputError
from clusterlib.expressions import Expression, parse
from clusterlib.names import FEATURES, GROUND, HEIGHT, NEIGHBOUR_DISTANCE, NORMAL_PRODUCTS, NORMALS, OUTLIER
from clusterlib.settings import Settings
from clusterlib.units import Unit, length_in

MOST_WINDOW_CELLS = 100
# Copies of a point differ by rounding where their files have other offsets.
_SAME_PLACE = "0.000001m"
_SMRF_SCALAR = "1.25m"
# Marks normals that only the planes need, which must not replace those of the files or the filters.
PLANES_OWN = "plane's "


class Voxels(NamedTuple):
    size: float
    nudge: float  # keeps quantised coordinates off the faces, where rounding would part their copies

    @property
    def halo(self) -> float:
        """Holds the whole voxel of every point in a box, whatever the rounding."""
        return 1.1 * self.size


class Smrf(NamedTuple):
    """The options of PDAL's filter."""

    cell: float
    window: float
    slope: float
    threshold: float
    scalar: float


class Filters(NamedTuple):
    stages: str  # as JSON
    halo: float
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    files: tuple[str, ...]  # changes with the rasters and polygons that the stages name


@dataclass(frozen=True)
class Recipe:
    """One field for each step, in their order. A step whose field is false is not needed."""

    filters: Filters | None = None
    outliers: bool = False
    ground: Smrf | None = None
    marks_ground: bool = False
    heights: bool = False
    features: tuple[str, ...] = ()
    planes: bool = False
    where: Expression | None = None
    voxels: Voxels | None = None

    @property
    def is_spatial(self) -> bool:
        """Whether a step looks at the points around each."""
        return bool(self.filters or self.outliers or self.ground or self.heights or self.features or self.voxels)

    @property
    def writes(self) -> tuple[str, ...]:
        return (
            *(self.filters.writes if self.filters else ()),
            *(NEIGHBOUR_DISTANCE, OUTLIER) * self.outliers,
            *[GROUND] * self.marks_ground,
            *[HEIGHT] * self.heights,
            *self.features,
            *NORMAL_PRODUCTS * self.planes,
        )


def choose_recipe(settings: Settings, unit: Unit, derived: Collection[str], filters: Filters | None) -> Recipe:
    """`derived` are the dimensions that are asked for, and that neither the files nor the filters supply."""

    def length(name: str) -> float:
        return length_in(unit, getattr(settings, name))

    if not settings.outliers and (unmade := {OUTLIER, NEIGHBOUR_DISTANCE}.intersection(derived)):
        raise InputError(f"{min(unmade)} comes from outlier removal. Add --outliers statistical or radius.")
    ground = None
    if (settings.ground or ("auto" if HEIGHT in derived or GROUND in derived else "given")) != "given":
        cell, window = length("ground_cell"), length("ground_window")
        ground = Smrf(cell, window, settings.ground_slope, length("ground_threshold"), length_in(unit, _SMRF_SCALAR))
        if not 1 <= window / cell <= MOST_WINDOW_CELLS:
            raise InputError(
                f"ground-window is {window / cell:.3g} times ground-cell, and must be from 1 to {MOST_WINDOW_CELLS} "
                "times. Change either."
            )
    planes, same_place = any(name in derived for name in NORMAL_PRODUCTS), length_in(unit, _SAME_PLACE)
    features = [name for name in FEATURES if name in derived or (planes and name in NORMALS)]
    size = length("voxel") if settings.voxel else same_place * settings.merge_duplicates
    return Recipe(
        filters=filters,
        outliers=bool(settings.outliers),
        ground=ground,
        marks_ground=GROUND in derived,
        heights=HEIGHT in derived,
        features=tuple(name if name in derived else PLANES_OWN + name for name in features),
        planes=planes,
        where=parse(settings.where) if settings.where else None,
        voxels=Voxels(size, same_place / 2) if size else None,
    )


def choose_filters(settings: Settings, unit: Unit, dimensions: Collection[str]) -> Filters | None:
    """`dimensions` are those that every file has. A trial tells what the filters make, and finds their mistakes."""
    if not settings.filters:
        return None
    from clusterlib.io import pdal_filters

    stages = json.dumps(settings.filters)
    reads = pdal_filters.inputs_of(stages, dimensions)
    writes, files = pdal_filters.outputs_of(stages, reads), tuple(pdal_filters.files_of(settings.filters))
    return Filters(stages, length_in(unit, settings.filter_halo or 0), reads, writes, files)
