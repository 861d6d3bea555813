"""PDAL's filters, run on points in memory."""

import glob
import json
import os
import re
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from clusterlib.errors import InputError
from clusterlib.io.pdal_reader import pdal_installed
from clusterlib.io.storage import revision
from clusterlib.names import CLASSIFICATION, COORDINATES, GROUND_CLASS, RETURNS, WITHHELD, plain

_POSITION = "PointquiltPosition"
_ALWAYS = (*COORDINATES, CLASSIFICATION, WITHHELD, *RETURNS)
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
    # Where no point passes there is no array, and only the schema tells which dimensions the filters add.
    arrays = pipeline.arrays or [
        np.empty(0, [(dimension["name"], np.float64) for dimension in pipeline.schema["schema"]["dimensions"]])
    ]
    passed = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    positions = passed[_POSITION].astype(np.int64)
    if not all(np.array_equal(passed[name], columns[name][positions]) for name in COORDINATES):
        raise InputError(
            "The filters move or make points, and labels could not go back to the files. Keep to filters that drop "
            "points or add dimensions; --voxel thins, and HeightAboveGround works in --dims."
        )
    return passed, positions


def inputs_of(stages: str, dimensions: Collection[str]) -> tuple[str, ...]:
    """What filters rely on without saying so, and whichever of `dimensions` their options name."""
    words = {plain(word) for word in re.findall(r"\w+", stages)} - {plain(name) for name in _ALWAYS}
    return (*_ALWAYS, *(name for name in dimensions if plain(name) in words))


def files_of(options: Any) -> list[str]:
    """The revisions of the files that options name, with those of one stem, such as a shapefile's table."""
    if isinstance(options, dict | list):
        values = options.values() if isinstance(options, dict) else options
        return [each for value in values for each in files_of(value)]
    if not (isinstance(options, str) and os.path.exists(options)):  # noqa: PTH110 - false for text too long for a name
        return []
    path = Path(options)
    parts = path.iterdir() if path.is_dir() else path.parent.glob(f"{glob.escape(path.stem)}.*")
    return [f"{part.absolute()} {revision(part)}" for part in sorted({path, *parts}) if part.is_file()]


def outputs_of(stages: str, inputs: tuple[str, ...]) -> tuple[str, ...]:
    """The dimensions that the filters add or may change, from a trial on a patch of rough ground."""
    require_pdal("--filters", "leave them out")
    x, y = np.indices((_TRIAL_SIDE, _TRIAL_SIDE), float).reshape(2, -1)
    columns = dict.fromkeys(inputs, np.ones(len(x))) | {"X": x + np.sin(y) / 3, "Y": y, "Z": np.sin(x * y) / 10}
    columns |= {CLASSIFICATION: np.where(x % 5, GROUND_CLASS, 1), WITHHELD: np.zeros(len(x))}
    passed, _ = run_filters(stages, columns)
    return tuple(name for name in passed.dtype.names or () if name not in (*COORDINATES, WITHHELD, *RETURNS, _POSITION))


def smrf_terrain(lowest: np.ndarray, corner: np.ndarray, options: Mapping[str, float]) -> np.ndarray:
    """SMRF's terrain, and how far ground may be from it, of shape (2, columns, rows).

    `lowest` has each cell's lowest height or infinity, with a height in each of its outermost columns and rows.
    """
    import pdal

    # A gradient needs two cells each way.
    lowest = np.pad(lowest, [(0, int(side == 1)) for side in lowest.shape], "edge")
    cells, cell = np.array(np.nonzero(lowest < np.inf)), options["cell"]
    # PDAL's raster starts at the first points, and the others are where rounding cannot take them out of their cells.
    x, y = corner[:, None] + np.where(cells > 0, cells + 0.5, 0) * cell
    # Lengths that were converted must not round up to another cell.
    window = (np.ceil(round(options["window"] / cell, 6)) - 0.5) * cell
    with tempfile.TemporaryDirectory(prefix="pointquilt-") as folder:
        stage = {"type": "filters.smrf", **options, "window": window, "dir": folder}
        run_filters(json.dumps([stage]), {"X": x, "Y": y, "Z": lowest[lowest < np.inf]})
        rasters = []
        for name in ("zipro_fill", "thresh"):
            pipeline = pdal.Reader.gdal(f"{folder}/{name}.tif").pipeline()
            pipeline.execute()
            rasters.append(pipeline.arrays[0]["band_1"].reshape(lowest.shape[::-1]).T.astype(np.float64))
    return np.array(rasters)
