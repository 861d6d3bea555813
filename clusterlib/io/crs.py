"""A file's coordinate reference system and units."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from clusterlib.units import FOOT, METRE, US_FOOT, Unit

if TYPE_CHECKING:
    import pyproj

_GEOGRAPHIC_KEY, _PROJECTED_KEY, _UNIT_KEY, _VERTICAL_KEY, _VERTICAL_UNIT_KEY = 2048, 3072, 3076, 4096, 4099
_MODEL_KEY, _PROJECTED_MODEL = 1024, 1
_USER_DEFINED = 32767
_UNIT_CODES = {9001: METRE, 9002: FOOT, 9003: US_FOOT}


class Georeference(NamedTuple):
    """Plain text and numbers, so that workers need not load PROJ."""

    crs: str | None = None  # horizontal part only
    name: str | None = None
    unit: Unit | None = None  # None for degrees
    vertical_unit: Unit | None = None
    unreadable: bool = False
    whole: str | None = None  # WKT, with the vertical part


@cache
def load_crs(text: str) -> "pyproj.CRS":
    import pyproj

    return pyproj.CRS(text)


@cache
def from_text(text: str) -> Georeference:
    """From WKT, or a code such as EPSG:2154."""
    from pyproj.exceptions import CRSError

    try:
        crs = load_crs(text)
    except CRSError:
        return Georeference(unreadable=True)
    axes = crs.axis_info
    vertical = next(
        (_unit(axis.unit_name, axis.unit_conversion_factor) for axis in axes if axis.direction == "up"), None
    )
    if crs.is_vertical and not crs.is_compound:
        return Georeference(vertical_unit=vertical)
    horizontal = crs.sub_crs_list[0] if crs.is_compound else crs
    if horizontal.is_bound and horizontal.source_crs:
        horizontal = horizontal.source_crs
    unit = None if horizontal.is_geographic else _unit(axes[0].unit_name, axes[0].unit_conversion_factor)
    return Georeference(horizontal.to_2d().to_wkt(), crs.name, unit, vertical, whole=crs.to_wkt())


def from_geotiff_keys(keys: Mapping[int, int]) -> Georeference:
    """A unit key overrules the unit of the CRS's code: that is how LAS files say 'this zone, but in feet'."""
    projected = _PROJECTED_KEY in keys or keys.get(_MODEL_KEY) == _PROJECTED_MODEL
    found = _from_code(keys.get(_PROJECTED_KEY if projected else _GEOGRAPHIC_KEY))
    vertical = _UNIT_CODES.get(keys.get(_VERTICAL_UNIT_KEY, 0)) or _from_code(keys.get(_VERTICAL_KEY)).vertical_unit
    unit = _UNIT_CODES.get(keys.get(_UNIT_KEY, 0), found.unit) if projected or not found.crs else found.unit
    if found.crs and found.unit and unit and unit != found.unit:
        wkt = _in_unit(found.crs, unit)
        found = found._replace(crs=wkt, whole=wkt)
    return found._replace(unit=unit, vertical_unit=vertical)


def _in_unit(text: str, unit: Unit) -> str:
    import pyproj

    definition = load_crs(text).to_json_dict()
    definition.pop("id", None)
    for axis in definition["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.metres}
    return pyproj.CRS.from_json_dict(definition).to_wkt()


def distorts(reference: Georeference) -> bool:
    """Degrees are no lengths, and the metres of a Mercator or plate carrée map are true on one parallel only."""
    if reference.crs is None or reference.unit is None:
        return reference.crs is not None
    operation = load_crs(reference.crs).coordinate_operation
    method = operation.method_name if operation else ""
    return "Pseudo Mercator" in method or method.startswith(("Mercator", "Equidistant Cylindrical"))


@cache
def transformer(source: str, target: str) -> "pyproj.Transformer":
    """X is east or longitude on both sides, as in point files, whatever order a CRS defines."""
    import pyproj

    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def same_crs(first: str, second: str) -> bool:
    """Whether two definitions are one CRS, however each is worded."""
    a, b = load_crs(first), load_crs(second)
    return a.equals(b, ignore_axis_order=True) or (a.to_epsg() is not None and a.to_epsg() == b.to_epsg())


def _from_code(code: int | None) -> Georeference:
    return from_text(f"EPSG:{code}") if code and code != _USER_DEFINED else Georeference()


def _unit(name: str, metres: float) -> Unit:
    return next((unit for unit in _UNIT_CODES.values() if abs(unit.metres - metres) < 1e-9), Unit(name, metres))
