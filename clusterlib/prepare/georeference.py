"""Which CRS each file is in, and how files in different ones are brought together."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from clusterlib.errors import InputError
from clusterlib.io.crs import Georeference, distorts, from_text, load_crs, same_crs, transformer
from clusterlib.io.reprojected import Reprojected
from clusterlib.io.source import Source

# Beyond this, a CRS is being used far outside the region that it was made for.
_MOST_STRETCH = 0.01


def is_described(source: Source) -> bool:
    return source.points != 0 and bool(source.georeference.crs or source.georeference.unit)


def given_target(text: str | None) -> Georeference | None:
    target = _given("reproject", text)
    if target and target.crs and (distorts(target) or not load_crs(target.crs).is_projected):
        raise InputError(
            f"reproject is {target.name}, whose coordinates are not true lengths on a map. "
            "Give a projected CRS, such as the cloud's UTM zone."
        )
    return target


def in_one_crs(
    sources: Sequence[Source], assigned: str | None, target: Georeference | None
) -> tuple[list[Source], list[str]]:
    """Files that share a CRS stay in it. Others are all read in `target`, or refused without one."""
    notes: list[str] = []
    found = _without_false_claims(sources, notes)
    if given := _given("crs", assigned):
        found = _assign(found, given, notes)
    described = list(filter(is_described, found))
    lacking = [source for source in found if source.points != 0 and not source.georeference.crs]
    clash = _clash(described)
    if target and lacking and (clash or not any(source.georeference.crs for source in described)):
        raise InputError(f"{lacking[0].path}: it states no CRS, so it cannot be reprojected. Name its own with --crs.")
    if clash and not target:
        one, other = clash
        raise InputError(
            f"The files are in different CRSs: {one.path} is in {_describe(one.georeference)}, and {other.path} in "
            f"{_describe(other.georeference)}. Name one to measure them all in with --reproject, such as "
            f"--reproject {_suggestion(clash)}."
        )
    if described and (bare := [source for source in lacking if not is_described(source)]):
        for source in bare:
            if not _fits_degrees(source, described[0].georeference):
                raise InputError(
                    f"{source.path}: its X and Y are no longitude and latitude, as those of {described[0].path} are. "
                    "Name its CRS with --crs, and one to measure them all in with --reproject."
                )
        notes.append(f"Files without a CRS, such as {bare[0].path.name}, take that of {described[0].path.name}.")
    if target:
        for source in {source.georeference.crs: source for source in described if source.georeference.crs}.values():
            _check_fit(source, target)
    if clash and target:
        notes.append(
            f"The files are in different CRSs, so the cluster tables are in {target.name}. Heights are converted "
            "between units, not between vertical datums."
        )
        found = [Reprojected.of(source, target) if is_described(source) else source for source in found]
    return found, notes


def _given(setting: str, text: str | None) -> Georeference | None:
    if text is None:
        return None
    found = from_text(text)
    if not found.crs:
        raise InputError(
            f"{setting} cannot be {text[:80]!r}: that is no CRS with an X and a Y. "
            "Give a code such as EPSG:25832 or EPSG:2263+5703, or WKT."
        )
    return found


def some_places(source: Source) -> np.ndarray:
    """X and Y of a few early points. Scanners write (0, 0) where they had no fix, which says nothing of the site."""
    parts = (part for span in source.spans() for part in source.read(span, ["X", "Y"], "laspy"))
    first = source.first_points()
    for points in chain([first], (part.batch.values([0, 1]) for part in parts) if first.size else ()):
        if (placed := points.any(axis=0) & np.isfinite(points).all(axis=0)).any():
            return points[:, placed]
    return first


def _fits_degrees(source: Source, reference: Georeference) -> bool:
    if not reference.crs or reference.unit or source.points == 0:
        return True
    points = some_places(source)
    return not points.size or bool((np.abs(np.median(points, axis=1)) <= (360, 90)).all())


def _without_false_claims(sources: Sequence[Source], notes: list[str]) -> list[Source]:
    found = []
    for source in sources:
        reference = source.georeference
        if reference.unreadable:
            notes.append(f"{source.path.name}: its CRS cannot be read, and is set aside.")
        if not _fits_degrees(source, reference):
            note = f"The CRS ({reference.name}) is in degrees but the coordinates are not, so it is set aside."
            notes += [note] * (note not in notes)
            source = replace(source, georeference=Georeference())
        found.append(source)
    return found


def _assign(sources: Sequence[Source], given: Georeference, notes: list[str]) -> list[Source]:
    """To the files that state no CRS, or to all if each states one."""
    assert given.crs
    all_state = all(source.georeference.crs for source in sources if source.points != 0)
    found, overruled, assigned = [], [], False
    for source in sources:
        own = source.georeference
        if source.points != 0 and (all_state or not own.crs):
            if not assigned and not _fits_degrees(source, given):
                raise InputError(
                    f"{source.path}: crs is {given.name}, which is in degrees, but its X and Y are no longitude and "
                    "latitude. Give the CRS that they are in."
                )
            assigned = True
            # People write ft for either foot.
            same_unit = not own.unit or bool(given.unit and abs(own.unit.metres / given.unit.metres - 1) < 0.01)
            agrees = same_crs(own.crs, given.crs) if own.crs else same_unit
            overruled += [source] * (not agrees)
            heights = given.vertical_unit or (own.vertical_unit if agrees else None)
            source = replace(source, georeference=given._replace(vertical_unit=heights))
        found.append(source)
    if overruled:
        name, stated = overruled[0].path.name, _describe(overruled[0].georeference)
        notes.append(f"crs ({given.name}) overrules what the files state, such as {stated} in {name}.")
    return found


def _clash(sources: Sequence[Source]) -> tuple[Source, Source] | None:
    distinct = list({source.georeference: source for source in sources}.values())
    for position, other in enumerate(distinct):
        for one in distinct[:position]:
            a, b = one.georeference, other.georeference
            heights_differ = a.vertical_unit and b.vertical_unit and a.vertical_unit != b.vertical_unit
            if a.unit != b.unit or heights_differ or (a.crs and b.crs and not same_crs(a.crs, b.crs)):
                return one, other
    return None


def _describe(reference: Georeference) -> str:
    height = f", heights in {reference.vertical_unit.name}" if reference.vertical_unit else ""
    return f"{reference.name or 'its own CRS'} ({reference.unit.name if reference.unit else 'degree'}{height})"


def _suggestion(sources: Sequence[Source]) -> str:
    usable = [source.georeference.crs for source in sources if not distorts(source.georeference)]
    codes = (load_crs(crs).to_epsg() for crs in usable if crs)
    return next((f"EPSG:{code}" for code in codes if code), "EPSG:N for their UTM zone")


def _check_fit(source: Source, target: Georeference) -> None:
    """Refuse a target that the file cannot be taken to, or in which its distances would be wrong."""
    from pyproj import Proj
    from pyproj.exceptions import ProjError

    own, points = source.georeference, some_places(source)
    assert own.crs and target.crs
    crs = load_crs(target.crs)
    assert crs.geodetic_crs
    try:
        if not (source.spelling("X") and source.spelling("Y")) or load_crs(own.crs).is_geocentric:
            raise ProjError("no map coordinates")
        to_degrees = transformer(own.crs, crs.geodetic_crs.to_wkt())
    except ProjError:
        raise InputError(
            f"{source.path}: there is no way from its CRS ({own.name}) to {target.name}. Correct it with --crs."
        ) from None
    if points.size and not same_crs(own.crs, target.crs):
        factors = Proj(crs).get_factors(*to_degrees.transform(*np.median(points, axis=1)))
        if not (np.abs(np.array([factors.tissot_semimajor, factors.tissot_semiminor]) - 1) <= _MOST_STRETCH).all():
            raise InputError(
                f"{source.path}: where it lies, distances in {target.name} are off by over {_MOST_STRETCH:.0%}. "
                "Give --reproject a CRS of that region, or correct the file's own with --crs."
            )
