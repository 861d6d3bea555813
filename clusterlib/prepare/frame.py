"""The one frame in which a run measures distances."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clusterlib.errors import InputError
from clusterlib.io.crs import Georeference, distorts, load_crs, transformer
from clusterlib.io.source import Source
from clusterlib.prepare.georeference import given_target, in_one_crs, is_described, some_places
from clusterlib.settings import Settings
from clusterlib.units import METRE, Unit, parse_unit

# The local projection stretches distances by 0.2% this far from its centre.
LOCAL_REACH_METRES = 600_000


@dataclass(frozen=True)
class Frame:
    unit: Unit
    crs_name: str | None = None
    z_factor: float = 1.0  # from the files' vertical unit to `unit`
    projection: tuple[str, str] | None = None  # from the files' CRS to the one that is measured in
    crs: str | None = None  # WKT of X, Y and Z as they are read and stored
    is_local: bool = False  # whether the projection is a plane around the cloud, and not a CRS that the user chose

    @property
    def plane(self) -> str | None:
        return self.projection[1] if self.projection else None

    @property
    def changed(self) -> tuple[str, ...]:
        """The coordinates that are not measured as the files hold them."""
        return ("X", "Y") * bool(self.projection) + ("Z",) * (self.z_factor != 1)

    def measure(self, xyz: np.ndarray) -> np.ndarray:
        """The `changed` coordinates of points of shape (3, n)."""
        measured: list[np.ndarray] = []
        if self.projection:
            measured += transformer(*self.projection).transform(xyz[0], xyz[1])
        if self.z_factor != 1:
            measured.append(xyz[2] * self.z_factor)
        return np.where(np.isfinite(measured), measured, np.nan)


def choose_frame(sources: Sequence[Source], settings: Settings) -> tuple[list[Source], Frame, list[str]]:
    """The files as they are to be read, their frame, and what the user should know about it."""
    target = given_target(settings.reproject)
    sources, notes = in_one_crs(sources, settings.crs, target)
    described = list(filter(is_described, sources))
    if not described:
        unit = parse_unit(settings.unit) if settings.unit else METRE
        height = next(filter(None, (source.georeference.vertical_unit for source in sources)), unit)
        if height != unit:
            notes.append(f"Z is stated in {height.name}, and X and Y are taken in {unit.name}. --unit sets theirs.")
        return sources, Frame(unit, z_factor=height.metres / unit.metres), notes
    first = next((source for source in described if source.georeference.crs), described[0])
    own = first.georeference
    projection = _projection(first, target, settings.reproject)
    unit = (target.unit if target else None if projection else own.unit) or METRE
    if settings.unit and parse_unit(settings.unit) != unit:
        raise InputError(
            f"unit is {settings.unit}, but {first.path} has a CRS that is measured in {unit.name}. "
            "Leave unit out: it is for clouds without a CRS, and eps can carry its own, as in 2ft."
        )
    heights = filter(None, (source.georeference.vertical_unit for source in described))
    z_factor = next(heights, own.unit or METRE).metres / unit.metres
    is_local = bool(projection and not target)
    return (
        sources,
        Frame(unit, own.name or (None if unit == METRE else unit.name), z_factor, projection, own.whole, is_local),
        notes,
    )


def _projection(source: Source, target: Georeference | None, target_text: str | None) -> tuple[str, str] | None:
    own = source.georeference
    if not own.crs or (target and target.crs == own.crs):
        return None
    if target and target.crs and target_text:
        return own.crs, target.crs if load_crs(target_text).is_compound else target_text
    if not distorts(own):
        return None
    crs, points = load_crs(own.crs), some_places(source)
    x, y = np.median(points, axis=1) if points.size else (0, 0)
    if crs.is_projected and crs.geodetic_crs:
        x, y = transformer(own.crs, crs.geodetic_crs.to_wkt()).transform(x, y)
    return own.crs, f"+proj=sterea +lon_0={round(float(x), 1)} +lat_0={round(float(y), 1)} +ellps=WGS84 +units=m"
