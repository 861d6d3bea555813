"""Which columns the store holds, and which points take part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from clusterlib.errors import InputError
from clusterlib.expressions import parse
from clusterlib.io.source import Batch, Source
from clusterlib.limits import LARGEST_VALUE, MOST_DIMENSIONS
from clusterlib.names import (
    CLASSIFICATION,
    COORDINATES,
    NOISE_CLASSES,
    NORMAL,
    NORMAL_PRODUCTS,
    RETURNS,
    WITHHELD,
    plain,
)
from clusterlib.prepare.dimensions import Dimensions, check_present
from clusterlib.prepare.frame import Frame
from clusterlib.prepare.recipe import Recipe, choose_filters, choose_recipe
from clusterlib.settings import Settings, suggestion
from clusterlib.units import length_in

STANDARD = (*COORDINATES, CLASSIFICATION, WITHHELD)
XYZ = (0, 1, 2)
CLASS = STANDARD.index(CLASSIFICATION)
ROW = -1
# The files' withheld flag is stored here. Preparation sets it for the points that it excludes or thins away.
STATE = STANDARD.index(WITHHELD)
TAKES_PART, LEFT_OUT, THINNED = 0, 1, 2

# The row of the point that stands for a voxel.
LEADER = "leader's row"
# A reference must not see the classes that preparation gives.
_GIVEN_CLASS = "the files' Classification"


@dataclass(frozen=True)
class Columns:
    """Stored in this order: those of the files, coordinates as the frame measures them, derived ones, then the row."""

    dims: tuple[str, ...]  # the clustered dimensions
    coordinates: tuple[str, ...]  # those that every file has
    frame: Frame
    reference: str | None
    read: tuple[str, ...]  # from the files that have them
    recipe: Recipe = field(default_factory=Recipe)
    tested: tuple[str, ...] = ()  # the condition's names, as they are stored
    written: tuple[str, ...] = ()  # derived, and added to the labelled files
    normal_weight: float = 1.0

    @property
    def of_files(self) -> tuple[str, ...]:
        return (*STANDARD, *sorted(set(self.read) - set(STANDARD)))

    @property
    def ingested(self) -> tuple[str, ...]:
        """Before any preparation, which inserts its columns before the row."""
        return (*self.of_files, *(f"measured {name}" for name in self.frame.changed), "row")

    @property
    def names(self) -> tuple[str, ...]:
        thinning = (LEADER, *(f"leader's {name}" for name in self.dims)) if self.recipe.voxels else ()
        return (*dict.fromkeys((*self.ingested[:ROW], *self.recipe.writes, *thinning)), "row")

    def positions(self, names: Sequence[str]) -> tuple[int, ...]:
        return tuple(map(self.names.index, names))

    def measured(self, names: Sequence[str]) -> tuple[int, ...]:
        """Positions, where coordinates are those that the frame measures."""
        return self.positions([f"measured {name}" if name in self.frame.changed else name for name in names])

    @property
    def axes(self) -> tuple[int, ...]:
        """The positions of the clustered columns."""
        return self.measured(self.dims)

    @property
    def clustered_axes(self) -> tuple[int, ...]:
        """After thinning, the values of each point's leader take the place of `axes`."""
        return tuple(range(len(self.names) - 1))[-len(self.dims) :] if self.recipe.voxels else self.axes

    @property
    def first_axes(self) -> tuple[int, ...]:
        """Those that the first tiles are cut along."""
        if self.recipe.is_spatial:
            return self.measured(COORDINATES[:2])
        return tuple(axis for axis in self.axes if axis < len(self.ingested) - 1) or XYZ[:2]

    def weights(self, given: Mapping[str, float]) -> list[float] | None:
        """One for each clustered dimension, or None if all are 1."""
        by_name = {plain(name): weight for name, weight in given.items()}
        for name in given:
            if plain(name) not in map(plain, self.dims):
                remedy = "Use --normal-weight." if plain(name) == plain(NORMAL) else suggestion(name, self.dims)
                raise InputError(f"weights names {name}, which is not clustered. {remedy}")
        weights = [
            by_name.get(plain(name), 1.0) * (self.normal_weight if name in NORMAL_PRODUCTS else 1) for name in self.dims
        ]
        return None if set(weights) == {1.0} else weights

    def read_from(self, source: Source) -> list[str]:
        """The columns that `source` supplies. The others hold zeros."""
        wanted = {*COORDINATES, *self.read, *source.standard_columns}
        return [name for name in self.of_files if name in wanted and source.spelling(name)]

    def complete(self, batch: Batch, names: Sequence[str]) -> Batch:
        """All the ingested columns, from a batch of those named. Rows count from zero."""
        count = batch.raw.shape[1]
        whole = Batch.of(np.zeros((len(self.ingested), count), np.float64 if self.frame.changed else batch.raw.dtype))
        positions = list(self.positions(names))
        whole.raw[positions], whole.scales[positions], whole.offsets[positions] = batch
        if whole.raw.dtype.kind == "f":
            whole.raw[np.abs(whole.raw) > LARGEST_VALUE] = np.nan
        if _GIVEN_CLASS in self.read:
            whole.raw[self.names.index(_GIVEN_CLASS)] = whole.raw[CLASS]
        if self.frame.changed:
            whole.raw[len(self.of_files) : ROW] = self.frame.measure(whole.values(XYZ))
        whole.raw[ROW] = np.arange(count)
        return whole


def choose_columns(sources: Sequence[Source], frame: Frame, settings: Settings) -> Columns:
    def shared(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name in names if all(source.spelling(name) for source in sources))

    filters = choose_filters(settings, frame.unit, shared(sources[0].dimensions) if settings.filters else ())
    finds_ground = settings.ground in ("auto", "smrf")
    names = Dimensions(sources, filters.writes if filters else (), finds_ground)
    has_height = any(source.spelling("Z") for source in sources)
    asked = names.expanded(settings.dims or COORDINATES[: 3 if has_height else 2])
    dims = tuple(names.anywhere(name, "Name the dimensions to cluster with --dims") for name in asked)
    if settings.metric == "pearson" and len(dims) < 3:
        raise InputError("Pearson distance needs three dimensions or more: any two correlate perfectly. Add to --dims.")
    where = parse(settings.where) if settings.where else None
    tested = [names.anywhere(name, "Change --where") for name in where.names] if where else []
    if where and where.has_lengths and (unlike := set(tested) & set(frame.changed)):
        raise InputError(
            f"where has a length with a unit beside {min(unlike)}, which the files do not hold in {frame.unit.name}. "
            "Write bare numbers: the files' own for X, Y and Z."
        )
    written = names.to_write(names.expanded(settings.write_dims or ()))
    reference = settings.reference and names.in_files(settings.reference, "Name another reference")

    recipe = choose_recipe(settings, frame.unit, names.derived, filters)
    if recipe.is_spatial:
        needs_height = recipe.ground or recipe.heights or recipe.features
        check_present(sources, COORDINATES[: 3 if needs_height else 2], "Ask for no preparation")
    # A file without classes has no point that is marked as noise, so presets can leave those out of any file.
    if settings.classes or set(settings.exclude_classes) - set(NOISE_CLASSES):
        check_present(sources, [CLASSIFICATION] * (not recipe.ground and not filters), "Select no classes")
    if settings.classes or settings.exclude_classes or settings.class_groups or recipe.is_spatial:
        names.read.add(CLASSIFICATION)
    names.read.update(RETURNS if recipe.ground else (), filters.reads if filters else ())
    if reference == CLASSIFICATION and (recipe.ground or filters):
        names.read.add(reference := _GIVEN_CLASS)
    if len(names.read | set(recipe.writes)) > MOST_DIMENSIONS + len(STANDARD) + 1:
        raise InputError(f"The settings use over {MOST_DIMENSIONS} dimensions in all. Name fewer.")
    weight = length_in(frame.unit, settings.normal_weight or 1)
    return Columns(
        dims, shared(COORDINATES), frame, reference, tuple(sorted(names.read)), recipe, tuple(tested), written, weight
    )


class Selection(NamedTuple):
    classes: tuple[int, ...] | None
    excluded_classes: tuple[int, ...]
    with_thinned: bool = False

    @classmethod
    def of(cls, settings: Settings) -> Selection:
        classes = tuple(sorted(set(settings.classes))) if settings.classes else None
        return cls(classes, tuple(sorted(set(settings.exclude_classes))))

    def flags(self, batch: Batch) -> np.ndarray:
        classes = batch.raw[CLASS]
        chosen = batch.raw[STATE] != LEFT_OUT if self.with_thinned else batch.raw[STATE] == TAKES_PART
        if self.classes:
            chosen &= np.isin(classes, self.classes)
        if self.excluded_classes:
            chosen &= ~np.isin(classes, self.excluded_classes)
        return chosen


def group_numbers(classes: np.ndarray, groups: Sequence[Sequence[int]]) -> np.ndarray:
    """Each point's class group, from 1, with 0 for the classes that are in none."""
    numbers = np.zeros(len(classes))
    for number, group in enumerate(groups, 1):
        numbers[np.isin(classes, group)] = number
    return numbers
