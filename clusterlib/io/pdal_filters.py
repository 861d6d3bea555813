"""PDAL's filters, run on points in memory."""

import json
import re
from collections.abc import Collection, Mapping

import numpy as np

from clusterlib.errors import InputError
from clusterlib.io.pdal_reader import pdal_installed
from clusterlib.names import CLASSIFICATION, COORDINATES, GROUND_CLASS, RETURNS, WITHHELD, plain

_POSITION = "PointquiltPosition"
_ALWAYS = (*COORDINATES, CLASSIFICATION, *RETURNS)
_TRIAL_SIDE = 24


def require_pdal(purpose: str, other_remedy: str) -> None:
    if not pdal_installed():
        raise InputError(f"{purpose} needs PDAL. Install python-pdal from conda-forge, or {other_remedy}.")


def run_filters(stages: str, columns: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The records that pass, and where each was in `columns`."""
    import pdal

    count = len(columns["X"])
    points = np.empty(count, [(name, np.float64) for name in (*columns, _POSITION)])
    for name, values in {**columns, _POSITION: np.arange(count)}.items():
        points[name] = values
    try:
        pipeline = pdal.Pipeline(stages, arrays=[points])
        pipeline.execute()
    except (RuntimeError, ValueError, TypeError) as error:
        raise InputError(f"PDAL's filters failed: {str(error).strip().rstrip('.')}. Check their options.") from None
    arrays = pipeline.arrays
    passed = arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [points[:0]])
    positions = passed[_POSITION].astype(np.int64)
    if not all(np.array_equal(passed[name], columns[name][positions]) for name in COORDINATES):
        raise InputError(
            "The filters move or make points, and labels could not go back to the files. Keep to filters that drop "
            "points or add dimensions; --voxel thins, and HeightAboveGround works in --dims."
        )
    return passed, positions


def inputs_of(stages: str, dimensions: Collection[str]) -> tuple[str, ...]:
    """What filters rely on without saying so, and whichever of `dimensions` their options name."""
    words = {plain(word) for word in re.findall(r"\w+", stages)} - {plain(name) for name in (*_ALWAYS, WITHHELD)}
    return (*_ALWAYS, *(name for name in dimensions if plain(name) in words))


def outputs_of(stages: str, inputs: tuple[str, ...]) -> tuple[str, ...]:
    """The dimensions that the filters add or may change, from a trial on a patch of rough ground."""
    require_pdal("--filters", "leave them out")
    x, y = np.indices((_TRIAL_SIDE, _TRIAL_SIDE), float).reshape(2, -1)
    columns = dict.fromkeys(inputs, np.ones(len(x))) | {"X": x + np.sin(y) / 3, "Y": y, "Z": np.sin(x * y) / 10}
    columns[CLASSIFICATION] = np.where(x % 5, GROUND_CLASS, 1)
    passed, _ = run_filters(stages, columns)
    return tuple(name for name in passed.dtype.names or () if name not in (*COORDINATES, *RETURNS, _POSITION))


def find_ground(points: np.ndarray, options: Mapping[str, float]) -> np.ndarray:
    """Which of the (3, n) `points` SMRF takes for ground."""
    columns = dict(zip(COORDINATES, points, strict=True))
    passed, positions = run_filters(json.dumps([{"type": "filters.smrf", **options}]), columns)
    ground = np.zeros(points.shape[1], bool)
    ground[positions] = passed[CLASSIFICATION] == GROUND_CLASS
    return ground
