"""The one frame in which a run measures distances."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clusterlib.errors import InputError
from clusterlib.io.crs import Georeference, load_crs, same_crs
from clusterlib.io.source import Source
from clusterlib.units import METRE, Unit, parse_unit

# The local projection stretches distances by 0.2% this far from its centre.
LOCAL_REACH_METRES = 600_000


@dataclass(frozen=True)
class Frame:
    unit: Unit
    crs_name: str | None = None
    z_factor: float = 1.0  # from the files' vertical unit to `unit`
    projection: tuple[str, str] | None = None  # from the files' CRS to one in true metres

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
            from pyproj import Transformer

            measured += Transformer.from_crs(*self.projection, always_xy=True).transform(xyz[0], xyz[1])
        if self.z_factor != 1:
            measured.append(xyz[2] * self.z_factor)
        return np.where(np.isfinite(measured), measured, np.nan)


def choose_frame(sources: Sequence[Source], given_unit: str | None) -> tuple[Frame, list[str]]:
    """The frame of the files' shared CRS, and what the user should know about it."""
    notes = [
        f"{source.path.name}: its CRS cannot be read, and is set aside."
        for source in sources
        if source.georeference.unreadable
    ]
    described = [
        source for source in sources if source.points != 0 and (source.georeference.crs or source.georeference.unit)
    ]
    if not described:
        return _without_crs(given_unit), notes
    _check_agreement(described)
    first, reference = described[0], described[0].georeference
    if others := [source for source in sources if source.points != 0 and not any(source.georeference[:3])]:
        notes.append(f"Files without a CRS, such as {others[0].path.name}, take that of {first.path.name}.")

    centre = _centre_in_degrees(first) if _needs_projection(reference) else None
    if centre is None and reference.unit is None:
        notes.append(f"The CRS ({reference.name}) is in degrees but the coordinates are not, so it is set aside.")
        return _without_crs(given_unit), notes
    unit = METRE if centre or reference.unit is None else reference.unit
    if given_unit and parse_unit(given_unit) != unit:
        raise InputError(
            f"unit is {given_unit}, but {first.path} has a CRS that is measured in {unit.name}. "
            "Leave unit out: it is for clouds without a CRS, and eps can carry its own, as in 2ft."
        )
    vertical = next(
        (source.georeference.vertical_unit for source in described if source.georeference.vertical_unit), unit
    )
    projection = None
    if centre and reference.crs:
        projection = (reference.crs, f"+proj=sterea +lon_0={centre[0]} +lat_0={centre[1]} +ellps=WGS84 +units=m")
    return Frame(unit, reference.name or unit.name, vertical.metres / unit.metres, projection), notes


def _without_crs(given_unit: str | None) -> Frame:
    return Frame(parse_unit(given_unit) if given_unit else METRE)


def _check_agreement(sources: Sequence[Source]) -> None:
    distinct = list({source.georeference: source for source in sources}.values())
    for position, one in enumerate(distinct):
        for other in distinct[:position]:
            a, b = one.georeference, other.georeference
            heights_differ = a.vertical_unit and b.vertical_unit and a.vertical_unit != b.vertical_unit
            if a.unit != b.unit or heights_differ or (a.crs and b.crs and not same_crs(a.crs, b.crs)):
                raise InputError(
                    f"The files are in different CRSs: {other.path} is in {_describe(b)}, and {one.path} in "
                    f"{_describe(a)}. Reproject them into one, for example with `pdal translate IN OUT reprojection`."
                )


def _describe(reference: Georeference) -> str:
    height = f", heights in {reference.vertical_unit.name}" if reference.vertical_unit else ""
    return f"{reference.name or 'its own CRS'} ({reference.unit.name if reference.unit else 'degree'}{height})"


def _needs_projection(reference: Georeference) -> bool:
    """Degrees are no lengths, and Web Mercator's metres are true only at the equator."""
    if reference.crs is None or reference.unit is None:
        return reference.crs is not None
    operation = load_crs(reference.crs).coordinate_operation
    method = operation.method_name if operation else ""
    return "Pseudo Mercator" in method or "Auxiliary_Sphere" in method


def _centre_in_degrees(source: Source) -> tuple[float, float] | None:
    from pyproj import Transformer

    assert source.georeference.crs
    crs = load_crs(source.georeference.crs)
    x, y = np.median(source.first_points(), axis=1)
    if crs.is_projected:
        x, y = Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True).transform(x, y)
    return (round(float(x), 1), round(float(y), 1)) if abs(x) <= 360 and abs(y) <= 90 else None
