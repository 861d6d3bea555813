"""What scores, resamples and a sweep cost beside the clustering itself, and the silhouette beside scikit-learn's."""

import argparse
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import laspy
import numpy as np
from sklearn.metrics import silhouette_score

import clusterlib
from benchmarks import scenes
from benchmarks.measure import POINTQUILT, Server, gigabytes, measure, prefect_server, print_table
from benchmarks.peers import THREADS

_RESAMPLES, _REPEATS = 6, 2


def timings(server: Server, folder: Path, source: Path, *options: object) -> dict[str, float]:
    """The best seconds of each stage, and of the whole process."""
    runs = []
    for _ in range(_REPEATS):
        shutil.rmtree(folder / "out", ignore_errors=True)
        cost = measure([POINTQUILT, "run", source, "-o", folder / "out", "--workers", THREADS, *options], server)
        stages = clusterlib.open_result(folder / "out").summary["timings"]
        runs.append(stages | {"process": cost.seconds, "memory": cost.peak_bytes})
    return {stage: min(run[stage] for run in runs) for stage in runs[0]}


def compare_stages(server: Server, folder: Path) -> None:
    scene = scenes.AUTZEN
    options = (server, folder, scene.path, "--eps", scene.eps, "--min-samples", scene.min_samples)
    bare, scored = timings(*options, "--labels-only"), timings(*options, "--stability", 0)
    default, resampled = timings(*options), timings(*options, "--stability", _RESAMPLES)
    tune = [
        POINTQUILT,
        "tune",
        scene.path,
        "-o",
        folder / "out",
        "--min-samples",
        scene.min_samples,
        "--workers",
        THREADS,
    ]
    sweeps = []
    for _ in range(_REPEATS):
        measure(tune, server)
        sweeps.append(
            sum(json.loads((folder / "out" / "tune.json").read_text())["timings"][s] for s in ("excerpt", "sweep"))
        )
    dbscan = bare["cluster"] + bare["merge"]
    rows = [
        ("All scores", scored["assess"], "DBSCAN and ingest", dbscan + bare["ingest"]),
        ("One resample", (resampled["assess"] - scored["assess"]) / _RESAMPLES, "DBSCAN", dbscan),
        ("A sweep of 10 values of eps", min(sweeps), "DBSCAN", dbscan),
        (
            f"The default run ({gigabytes(int(default['memory']))})",
            default["process"],
            "--labels-only",
            bare["process"],
        ),
    ]
    cells = [[name, f"{own:.2f}", base, f"{other:.2f}", f"{own / other:.2f}x"] for name, own, base, other in rows]
    print_table([scene.file, "Seconds", "Against", "Seconds", "Ratio"], cells)


def compare_silhouettes(server: Server, folder: Path) -> bool:
    las = laspy.read(scenes.FOLDER / "st_barth_100m.laz")
    las.points = las.points[np.flatnonzero(las.classification != 2)[:100_000]]
    las.write(folder / "part.laz")
    ours = timings(server, folder, folder / "part.laz", "--eps", 0.6, "--min-samples", 1, "--stability", 0)["assess"]
    result = clusterlib.open_result(folder / "out")
    points, labels = result.points.compute(), result.labels.compute()
    started = time.perf_counter()
    full = silhouette_score(points - points.mean(axis=0), labels, n_jobs=THREADS)
    theirs = time.perf_counter() - started
    low, high = result.summary["metrics"]["silhouette_interval"]
    rows = [
        ["pointquilt, with all other scores", f"{ours:.2f}", f"{low:.4f} to {high:.4f}"],
        ["scikit-learn", f"{theirs:.1f} ({theirs / ours:.0f}x)", f"{full:.4f}"],
    ]
    print_table([f"Silhouette of {len(labels):,} points in {labels.max() + 1:,} clusters", "Seconds", "Value"], rows)
    return bool(abs(full - (low + high) / 2) < high - low)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name, prefect_server(Path(name) / "prefect") as server:
        compare_stages(server, Path(name))
        if not compare_silhouettes(server, Path(name)):
            sys.exit("The silhouette is far outside its interval.")


if __name__ == "__main__":
    main()
