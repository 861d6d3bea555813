"""What `pointquilt info` reports, from headers where they have the count and the bounds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clusterlib.errors import InputError
from clusterlib.io.reprojected import Reprojected
from clusterlib.io.source import Source
from clusterlib.names import COORDINATES
from clusterlib.pipeline.memory import tile_bytes
from clusterlib.pipeline.survey import Survey, open_sources
from clusterlib.settings import Settings


def describe(inputs: Sequence[str], settings: Settings) -> dict[str, Any]:
    """`problems` would stop a run, and `warnings` would not."""
    sources, problems = open_sources(inputs, settings)
    files: list[dict[str, Any]] = []
    warnings: list[str] = []
    for source in sources:
        try:
            files.append(_describe_file(source, warnings))
        except InputError as error:
            problems.append(str(error))
    survey = None
    try:
        survey = Survey(sources, settings) if sources else None
    except InputError as error:
        problems.append(str(error))

    points = sum(file["points"] for file in files)
    # Corners in different CRSs make no box.
    in_one_crs = not (survey and any(isinstance(source, Reprojected) for source in survey.sources))
    bounds = np.array([file["bounds"] for file in files if file["bounds"] and in_one_crs]).reshape(-1, 2, 3)
    dimensions = len(survey.columns.dims) if survey else 3
    return {
        "points": points,
        "bounds": {"min": bounds[:, 0].min(axis=0).tolist(), "max": bounds[:, 1].max(axis=0).tolist()}
        if len(bounds)
        else None,
        "crs": survey.frame.crs_name if survey else None,
        "unit": survey.frame.unit.name if survey else None,
        "dimensions": [name for name in sources[0].dimensions if all(s.spelling(name) for s in sources)]
        if sources
        else [],
        "planned_tiles": -(-points // settings.tile_points),
        "memory_per_worker_bytes": tile_bytes(min(points, settings.tile_points), dimensions),
        "problems": problems,
        "warnings": (survey.notes if survey else []) + warnings,
        "files": [
            file | {"bounds": file["bounds"] and dict(zip(("min", "max"), file["bounds"], strict=True))}
            for file in files
        ],
    }


def _describe_file(source: Source, warnings: list[str]) -> dict[str, Any]:
    points, bounds = source.points, source.bounds
    if points is None or bounds is None:
        points, bounds = _scan(source)
    elif points:
        first, (low, high) = source.first_points(), bounds[:, :2, None]
        slack = 0.01 * (high - low) + 1e-9 * np.abs(high)
        if not ((first >= low - slack) & (first <= high + slack)).all():
            warnings.append(f"{source.path.name}: the bounds in its header are wrong. Runs do not use them.")
            points, bounds = _scan(source)
    if not points:
        warnings.append(f"{source.path.name}: it has no points.")
    reference = source.georeference
    return {
        "path": str(source.path),
        "points": points,
        "bounds": bounds.tolist() if points and np.isfinite(bounds).all() else None,
        "crs": reference.name,
        "unit": reference.unit.name if reference.unit else "degree" if reference.crs else None,
        "vertical_unit": reference.vertical_unit.name if reference.vertical_unit else None,
        "dimensions": list(source.dimensions),
    }


def _scan(source: Source) -> tuple[int, np.ndarray]:
    """Count and bounds from the points themselves. A coordinate that the file lacks is zero."""
    present = [axis for axis, name in enumerate(COORDINATES) if source.spelling(name)]
    names = [COORDINATES[axis] for axis in present] or source.dimensions[:1]
    count, bounds = 0, np.zeros((2, 3))
    bounds[:, present or slice(None)] = np.nan
    for span in source.spans():
        for part in source.read(span, names, "laspy"):
            count += part.batch.raw.shape[1]
            values = part.batch.values(range(len(present)))
            bounds[0, present] = np.fmin(bounds[0, present], np.fmin.reduce(values, axis=1))
            bounds[1, present] = np.fmax(bounds[1, present], np.fmax.reduce(values, axis=1))
    return count, bounds
