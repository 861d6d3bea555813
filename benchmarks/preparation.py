"""Normals, shape features, ground and heights: from a LAZ file to the values, beside PDAL's filters."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np
import pdal

from benchmarks import peers, scenes
from benchmarks.measure import POINTQUILT, measure, prefect_server, print_table
from clusterlib.names import FEATURES, GROUND, HEIGHT, NORMALS

_STAGES = ("ingest", "ground", "mark ground", "heights", "features")
_NORMAL, _COVARIANCE = {"type": "filters.normal", "knn": 10}, {"type": "filters.covariancefeatures"}
_TOLERANCE = 1e-4


class Case(NamedTuple):
    name: str
    dimensions: tuple[str, ...]
    filters: list[dict]
    target: float


CASES = [
    Case("Normals", NORMALS, [_NORMAL], 5),
    Case("Shape features", FEATURES[len(NORMALS) :], [_COVARIANCE], 5),
    Case("Normals and shape features", FEATURES, [_NORMAL, _COVARIANCE], 5),
    Case("Ground and height above it", (GROUND, HEIGHT), [{"type": "filters.smrf"}, {"type": "filters.hag_nn"}], 1),
]


def write_survey(path: Path, side: int) -> None:
    """The urban survey without its classes, mirrored into a square of copies."""
    files = [laspy.read(each) for each in sorted((scenes.FOLDER / "ign_urban_tiles").glob("*.laz"))]
    points = np.vstack([las.xyz for las in files])
    points -= points.min(axis=0)
    size = (points.max(axis=0) + 0.01) * [1, 1, 0]
    copies = [
        np.where(place % 2, size - 0.01 - points, points) + place * size
        for place in np.indices((side, side, 1)).reshape(3, -1).T
    ]
    header = laspy.LasHeader(point_format=6)
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(side * side * len(points), header=header))
    las.xyz = np.vstack(copies)
    for name in ("return_number", "number_of_returns"):
        las[name] = np.tile(np.concatenate([file[name] for file in files]), side * side)
    las.write(path)


def with_pdal(path: Path, filters: list[dict]) -> tuple[float, np.ndarray]:
    """With its default of one thread for each filter."""
    started = time.perf_counter()
    pipeline = pdal.Pipeline(json.dumps([str(path), *filters]))
    pipeline.execute()
    return time.perf_counter() - started, pipeline.arrays[0]


def agreement(case: Case, ours: laspy.LasData, theirs: np.ndarray) -> str:
    if GROUND in case.dimensions:
        same = np.mean(ours[GROUND] == (theirs["Classification"] == 2))
        return (
            f"{same:.3%} of classes; heights within {np.mean(np.abs(ours[HEIGHT] - theirs[HEIGHT])):.2f} m on average"
        )
    # The others have equally near neighbours to choose from, or an upright plane whose normal may point either way.
    same = np.all([np.abs(ours[name] - theirs[name]) <= _TOLERANCE for name in case.dimensions], axis=0)
    return f"{same.mean():.3%} of points within {_TOLERANCE:g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=2, help="copies of the survey along each side (0.4 M points each)")
    rows = []
    with tempfile.TemporaryDirectory() as name, prefect_server(Path(name) / "prefect") as server:
        folder, path = Path(name), Path(name) / "survey.laz"

        def ours(out: Path, dimensions: tuple[str, ...]) -> float:
            settings = ["--write-dims", ",".join(dimensions), "--eps", "0.5", "--workers", peers.THREADS]
            measure([POINTQUILT, "run", path, "-o", out, "--labels-only", *settings], server)
            timings = json.loads((out / "summary.json").read_text())["timings"]
            return sum(timings.get(stage, 0) for stage in _STAGES)

        write_survey(path, 1)
        ours(folder / "compiling", (*NORMALS, HEIGHT))
        write_survey(path, parser.parse_args().side)
        for number, case in enumerate(CASES):
            seconds, (pdal_seconds, theirs) = ours(folder / str(number), case.dimensions), with_pdal(path, case.filters)
            agreed = agreement(case, laspy.read(folder / str(number) / "points" / path.name), theirs)
            speed = f"{pdal_seconds / seconds:.1f}x"
            rows.append([case.name, f"{seconds:.2f}", f"{pdal_seconds:.2f}", speed, f"{case.target:g}x", agreed])
    print_table([f"{len(theirs):,} points", "pointquilt, s", "PDAL, s", "Speed", "Target", "Agreement"], rows)


if __name__ == "__main__":
    main()
