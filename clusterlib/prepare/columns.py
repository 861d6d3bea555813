"""Which columns the store holds, and which points take part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clusterlib.errors import InputError
from clusterlib.io.source import Batch, Source
from clusterlib.limits import LARGEST_VALUE
from clusterlib.names import CLASSIFICATION, COORDINATES, WITHHELD, plain
from clusterlib.prepare.frame import Frame
from clusterlib.settings import Settings, suggestion

STANDARD = (*COORDINATES, CLASSIFICATION, WITHHELD)
XYZ = (0, 1, 2)
ROW = -1


@dataclass(frozen=True)
class Columns:
    """Stored in this order: those of the files, then coordinates as the frame measures them, then the row."""

    dims: tuple[str, ...]  # the clustered dimensions
    coordinates: tuple[str, ...]  # those that every file has
    selects_classes: bool
    frame: Frame
    reference: str | None

    @property
    def of_files(self) -> tuple[str, ...]:
        return (*STANDARD, *sorted({*self.dims, *filter(None, [self.reference])} - set(STANDARD)))

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.of_files, *(f"measured {name}" for name in self.frame.changed), "row")

    @property
    def axes(self) -> tuple[int, ...]:
        """The positions of the clustered columns."""
        return tuple(self.names.index(f"measured {name}" if name in self.frame.changed else name) for name in self.dims)

    def weights(self, given: Mapping[str, float]) -> list[float] | None:
        """One for each clustered dimension, or None if all are 1."""
        by_name = {plain(name): weight for name, weight in given.items()}
        for name in given:
            if plain(name) not in map(plain, self.dims):
                raise InputError(f"weights names {name}, which is not clustered. {suggestion(name, self.dims)}")
        weights = [by_name.get(plain(name), 1.0) for name in self.dims]
        return None if set(weights) == {1.0} else weights

    def read_from(self, source: Source) -> list[str]:
        """The columns that `source` supplies. The others hold zeros."""
        wanted = {
            *COORDINATES,
            *self.dims,
            self.reference,
            *source.standard_columns,
            *[CLASSIFICATION] * self.selects_classes,
        }
        return [name for name in self.of_files if name in wanted and source.spelling(name)]

    def complete(self, batch: Batch, names: Sequence[str]) -> Batch:
        """All the stored columns, from a batch of those named. Rows count from zero."""
        count = batch.raw.shape[1]
        whole = Batch.of(np.zeros((len(self.names), count), np.float64 if self.frame.changed else batch.raw.dtype))
        positions = [self.names.index(name) for name in names]
        whole.raw[positions], whole.scales[positions], whole.offsets[positions] = batch
        if whole.raw.dtype.kind == "f":
            whole.raw[np.abs(whole.raw) > LARGEST_VALUE] = np.nan
        if self.frame.changed:
            whole.raw[len(self.of_files) : ROW] = self.frame.measure(whole.values(XYZ))
        whole.raw[ROW] = np.arange(count)
        return whole


def check_present(sources: Sequence[Source], names: Sequence[str], remedy: str) -> None:
    for source in sources:
        for name in names:
            if not source.spelling(name):
                raise InputError(
                    f"{source.path}: it has no dimension {name}. {suggestion(name, source.dimensions)} "
                    f"{remedy}, or leave the file out."
                )


def choose_columns(sources: Sequence[Source], frame: Frame, settings: Settings) -> Columns:
    has_height = any(source.spelling("Z") for source in sources)
    asked = settings.dims or COORDINATES[: 3 if has_height else 2]
    selects_classes = bool(settings.classes or settings.exclude_classes)
    check_present(sources, asked, "Name the dimensions to cluster with --dims")
    check_present(sources, [CLASSIFICATION] * selects_classes, "Select no classes")
    check_present(sources, [settings.reference] if settings.reference else [], "Name another reference")
    standard = {plain(name): name for name in STANDARD}

    def spelled(name: str) -> str:
        return standard.get(plain(name)) or sources[0].spelling(name) or name

    dims = tuple(map(spelled, asked))
    if settings.metric == "pearson" and len(dims) < 3:
        raise InputError("Pearson distance needs three dimensions or more: any two correlate perfectly. Add to --dims.")
    coordinates = tuple(name for name in COORDINATES if all(source.spelling(name) for source in sources))
    return Columns(dims, coordinates, selects_classes, frame, settings.reference and spelled(settings.reference))


class Selection(NamedTuple):
    classes: tuple[int, ...] | None
    excluded_classes: tuple[int, ...]

    @classmethod
    def of(cls, settings: Settings) -> "Selection":
        classes = tuple(sorted(set(settings.classes))) if settings.classes else None
        return cls(classes, tuple(sorted(set(settings.exclude_classes))))

    def flags(self, batch: Batch) -> np.ndarray:
        classes = batch.raw[STANDARD.index(CLASSIFICATION)]
        chosen = batch.raw[STANDARD.index(WITHHELD)] == 0
        if self.classes:
            chosen &= np.isin(classes, self.classes)
        if self.excluded_classes:
            chosen &= ~np.isin(classes, self.excluded_classes)
        return chosen
