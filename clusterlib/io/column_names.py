"""The standard dimensions behind the names that programs and people give to columns."""

import re
from collections import Counter
from collections.abc import Sequence

from clusterlib.io.crs import Georeference, from_text
from clusterlib.names import CLASSIFICATION, COORDINATES, WITHHELD, plain
from clusterlib.units import Unit, parse_unit

COLOURS = ("Red", "Green", "Blue")
_LONGITUDE, _LATITUDE = ("longitude", "lon", "long", "lng"), ("latitude", "lat")
# The first pair of which a file has both is its X and Y.
_PAIRS = (
    (("x",), ("y",)),
    (("xcoord", "coordx", "pointx", "posx", "positionx"), ("ycoord", "coordy", "pointy", "posy", "positiony")),
    (("easting", "east", "e", "rechtswert", "ost"), ("northing", "north", "n", "hochwert", "nord")),
    (_LONGITUDE, _LATITUDE),
)
_ELEVATIONS = ("z", "zcoord", "coordz", "pointz", "posz", "positionz", "elevation", "elev", "altitude", "alt")
# Beside a plain X and Y, these are as likely to be the size of a tree.
_HEIGHTS = ("h", "height", "höhe", "hoehe", "orthoheight", "orthometricheight", "ellipsoidalheight", "rl", "level")
_COLOUR_SETS = (("red", "green", "blue"), ("r", "g", "b"), ("diffusered", "diffusegreen", "diffuseblue"))
_OTHERS = ("Intensity", CLASSIFICATION, WITHHELD, "ReturnNumber", "NumberOfReturns", "GpsTime", "PointSourceId")
_WITH_UNIT = re.compile(r"(.+?)(?: *[(\[]([^()\[\]]*)[)\]]|[_ ](m|mm|cm|ft|usft|feet|meters|metres))", re.IGNORECASE)


def standard_names(own: Sequence[str]) -> tuple[str, ...]:
    """The name of each column as a dimension."""
    # CloudCompare puts "scalar_" before every attribute.
    keys = [plain(_split_unit(name)[0].removeprefix("scalar_")) for name in own]
    found = {plain(name): name for name in (*COORDINATES, *COLOURS, *_OTHERS)}
    for number, pair in enumerate(_PAIRS):
        x, y = (_first(spellings, keys) for spellings in pair)
        if x and y:
            found |= {x: "X", y: "Y", _first(_ELEVATIONS + _HEIGHTS * (number > 1), keys) or "z": "Z"}
            break
    else:
        if list(filter(None, keys))[:2] == ["0", "1"] and not {"x", "y", "z"} & set(keys):
            found |= dict(zip("012", COORDINATES, strict=True))  # As pandas numbers the columns of an array.
    found |= dict(zip(next((three for three in _COLOUR_SETS if set(three) <= set(keys)), ()), COLOURS, strict=False))
    # A column that has a standard name outright keeps it from one that only comes close.
    taken, uses = {plain(name) for name in own}, Counter(keys)
    return tuple(
        found[key]
        if key in found and (plain(name) == plain(found[key]) or (plain(found[key]) not in taken and uses[key] == 1))
        else name
        for name, key in zip(own, keys, strict=True)
    )


def names_a_place(own: Sequence[str]) -> bool:
    return {"X", "Y"} <= set(standard_names([name for name in own if not name.isdecimal()]))


def implied_georeference(own: Sequence[str]) -> Georeference:
    """What names such as `Longitude` or `Easting (ft)` say."""
    by_dimension = dict(zip(standard_names(own), map(_split_unit, own), strict=True))
    (x, unit), (_, vertical) = (by_dimension.get(name, ("", None)) for name in "XZ")
    if plain(x) in _LONGITUDE:
        return from_text("EPSG:4326")._replace(vertical_unit=vertical)
    return Georeference(unit=unit, vertical_unit=vertical)


def _first(spellings: Sequence[str], keys: Sequence[str]) -> str | None:
    return next((spelling for spelling in spellings if spelling in keys), None)


def _split_unit(name: str) -> tuple[str, Unit | None]:
    if len(name) > 100 or not (match := _WITH_UNIT.fullmatch(name)):
        return name, None
    try:
        return match[1], parse_unit((match[2] or match[3] or "").strip())
    except ValueError:
        return match[1], None
