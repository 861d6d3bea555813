"""A generated survey of any size, written one file at a time."""

import itertools
import math
from pathlib import Path

import numpy as np

from clusterlib.demo.scene import LOT_METRES, Points, scan_lot
from clusterlib.io.las_create import create_laz

OBJECT_ID = "ObjectID"
_CRS, _CORNER = "EPSG:25832", np.array([[512_000.0], [5_403_000.0], [0.0]])
_POINTS_A_SQUARE_METRE = 22.1
_SCAN_LINE_METRES = 0.25
# Typical return strength of each class.
_INTENSITIES = np.array([0, 2400, 1300, 0, 0, 600, 1900, 150, 0, 0, 0, 0, 0, 0, 300, 900])


def write_survey(folder: Path, points: int, seed: int = 0, file_points: int = 1_000_000) -> list[Path]:
    """Write a square survey of about `points` as at least four LAZ files, with each point's true `ObjectID`.

    Files are cut without regard to objects, as delivered tiles are. Memory follows `file_points` alone.
    """
    side = math.sqrt(points / _POINTS_A_SQUARE_METRE)
    files_a_side = max(math.ceil(math.sqrt(points / file_points)), 2)
    edges = np.linspace(0, side, files_a_side + 1)
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for column, row in itertools.product(range(files_a_side), repeat=2):
        paths.append(folder / f"tile_{column:03}_{row:03}.laz")
        low, high = edges[[column, row]], edges[[column + 1, row + 1]]
        _write_file(paths[-1], _scan_square(seed, low, high, math.ceil(side / LOT_METRES)), [seed, column, row])
    return paths


def _scan_square(seed: int, low: np.ndarray, high: np.ndarray, lots_a_row: int) -> Points:
    lots = (
        range(int(start // LOT_METRES), math.ceil(stop / LOT_METRES)) for start, stop in zip(low, high, strict=True)
    )
    scan = Points.joined([scan_lot(seed, column, row, lots_a_row) for column, row in itertools.product(*lots)])
    scan = scan.take(np.flatnonzero(((low <= scan.xyz[:2].T) & (high > scan.xyz[:2].T)).all(axis=1)))
    return scan.take(np.argsort(scan.xyz[1] // _SCAN_LINE_METRES * (high[0] + 1) + scan.xyz[0]))


def _write_file(path: Path, scan: Points, seed: list[int]) -> None:
    count = len(scan.classes)
    fields = {
        "classification": scan.classes,
        "intensity": (_INTENSITIES[scan.classes] * np.random.default_rng(seed).uniform(0.8, 1.2, count)).astype("u2"),
        "return_number": np.ones(count, np.uint8),
        "number_of_returns": np.ones(count, np.uint8),
        "gps_time": np.arange(count) * 1e-5,
        OBJECT_ID: scan.objects,
    }
    create_laz(path, scan.xyz + _CORNER, fields, _CRS)
