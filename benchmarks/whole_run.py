"""LAZ in, labelled LAZ out, as whole processes: `pointquilt run` beside PDAL, two scripts, and a plain copy."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import laspy
import numpy as np

from benchmarks import peers, scenes
from benchmarks.measure import POINTQUILT, Cost, gigabytes, measure, prefect_server, print_table


def pdal_command(scene: scenes.Scene, folder: Path) -> list[object]:
    stages = [
        str(scene.path),
        {"type": "filters.dbscan", "eps": scene.eps, "min_points": scene.min_samples},
        {"type": "writers.las", "filename": str(folder / "pdal.laz"), "forward": "all", "extra_dims": "all"},
    ]
    (folder / "pipeline.json").write_text(json.dumps(stages))
    return ["pdal", "pipeline", folder / "pipeline.json"]


def compare(scene: scenes.Scene, folder: Path, repeats: int) -> bool:
    def ours(name: str, *further: str) -> list[object]:
        shutil.rmtree(folder / name, ignore_errors=True)
        settings = ["--eps", scene.eps, "--min-samples", scene.min_samples, "--labels-only", "--workers", peers.THREADS]
        return [POINTQUILT, "run", scene.path, "-o", folder / name, *settings, *further]

    costs: dict[str, Cost] = {}
    with prefect_server(folder / "prefect") as server:
        costs["pointquilt, Prefect server running"] = min(measure(ours("out"), server) for _ in range(repeats))
        with_laspy = (measure(ours("laspy", "--reader=laspy"), server) for _ in range(repeats))
        costs["The same with --reader laspy"] = min(with_laspy)
    alone = {"PREFECT_HOME": str(folder / "prefect"), "PREFECT_API_URL": ""}
    costs["pointquilt, no server"] = min(measure(ours("alone"), environment=alone) for _ in range(repeats))
    copy = peers.command(peers.copy, folder / "copy.laz", scene.path)
    costs["laspy copy with an empty label"] = min(measure(copy) for _ in range(repeats))
    for tool in ("dbscan", "scikit-learn"):
        script = peers.command(peers.on_file, tool, scene.path, folder / f"{tool}.laz", scene.eps, scene.min_samples)
        costs[f"laspy + {tool}"] = measure(script, environment=peers.ENVIRONMENT)
    if shutil.which("pdal"):
        costs["PDAL filters.dbscan"] = measure(pdal_command(scene, folder))
    else:
        print("PDAL is not installed, and is left out.")

    base = next(iter(costs.values())).seconds
    rows = [
        [name, f"{c.seconds:.1f}", f"{c.seconds / base:.2f}x", gigabytes(c.peak_bytes)] for name, c in costs.items()
    ]
    print_table([scene.path.name, "Seconds", "Time against the first row", "Peak memory"], rows)
    labelled = (folder / "out" / "points" / scene.path.name, folder / "scikit-learn.laz")
    return np.array_equal(*(laspy.read(path).ClusterID for path in labelled))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="the quick rows give their best of this many")
    with tempfile.TemporaryDirectory() as folder:
        if not compare(scenes.AUTZEN, Path(folder), parser.parse_args().repeats):
            sys.exit("The labels differ from scikit-learn's.")
    print("The labels equal scikit-learn's.")


if __name__ == "__main__":
    main()
