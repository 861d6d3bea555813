"""What the table, the GeoPackage and the report add to a run, and a million clusters within the memory budget."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import peers, scenes
from benchmarks.measure import POINTQUILT, Cost, Server, gigabytes, measure, prefect_server, print_table
from clusterlib.handover.formats import EXPORT_NAMES
from clusterlib.io.las_create import create_laz

_STAGES = {"Table and GeoPackage": ("table",), "Report": ("draw", "report")}
_WORKER_MEMORY = 1_000_000_000
_POINTS_A_CLUSTER = 5


def run(server: Server, inputs: Path, output: Path, *options: object) -> tuple[Cost, dict[str, Any]]:
    cost = measure([POINTQUILT, "run", inputs, "-o", output, "--workers", peers.THREADS, *options], server)
    return cost, json.loads((output / "summary.json").read_text())


def against_labels_only(server: Server, folder: Path) -> bool:
    scene = scenes.AUTZEN
    settings = ("--eps", scene.eps, "--min-samples", scene.min_samples)
    base = run(server, scene.path, folder / "labels", *settings, "--labels-only")[1]["timings"]["total"]
    summary = run(server, scene.path, folder / "out", *settings, "--stability", 0)[1]
    seconds = {name: sum(summary["timings"].get(stage, 0) for stage in stages) for name, stages in _STAGES.items()}
    seconds = {"The --labels-only run": base, **seconds, "Table, GeoPackage and report": sum(seconds.values())}
    print_table(
        [f"{scene.path.name}, {summary['clusters']:,} clusters", "Seconds", "Against the first row"],
        [[name, f"{value:.1f}", f"{value / base:.2f}x"] for name, value in seconds.items()],
    )
    return bool(seconds["Table, GeoPackage and report"] <= base)


def handover(output: Path) -> None:
    commands = {f"export --format {form}": ["export", output, "--format", form] for form in EXPORT_NAMES}
    commands["label --rule"] = ["label", output, "--rule", "5: height > 3m"]
    costs = {name: measure([POINTQUILT, *arguments]) for name, arguments in commands.items()}
    rows = [[name, f"{cost.seconds:.1f}", gigabytes(cost.largest_process_bytes)] for name, cost in costs.items()]
    print_table(["On that run", "Seconds", "Largest process"], rows)


def a_million_clusters(server: Server, folder: Path) -> None:
    """Dask ends a worker that exceeds its memory, and the run then fails. The largest process is the flow's own."""
    random, survey = np.random.default_rng(0), folder / "million"
    survey.mkdir()
    for strip in range(10):
        centres = 2.0 * np.indices((100, 1000, 1)).reshape(3, -1) + np.array([[5e5 + 200 * strip], [5e6], [0]])
        points = np.repeat(centres, _POINTS_A_CLUSTER, axis=1)
        points += random.uniform(0, 0.5, points.shape)
        create_laz(survey / f"{strip}.laz", points, {}, "EPSG:25832")
    options = ("--eps", 1, "--min-samples", _POINTS_A_CLUSTER, "--stability", 0, "--memory", _WORKER_MEMORY)
    cost, summary = run(server, survey, folder / "million-out", *options)
    print_table(
        [
            "Clusters",
            "Whole run, seconds",
            "Table and GeoPackage, seconds",
            "Memory for each worker",
            "Largest process",
        ],
        [
            [
                f"{summary['clusters']:,}",
                f"{cost.seconds:.1f}",
                f"{summary['timings']['table']:.1f}",
                gigabytes(_WORKER_MEMORY),
                gigabytes(cost.largest_process_bytes),
            ]
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exports", action="store_true", help="also time every export, and label")
    exports = parser.parse_args().exports
    with tempfile.TemporaryDirectory() as name, prefect_server(Path(name, "prefect")) as server:
        quick = against_labels_only(server, Path(name))
        if exports:
            handover(Path(name, "out"))
        a_million_clusters(server, Path(name))
    if not quick:
        sys.exit("The deliverables take longer than the labels.")


if __name__ == "__main__":
    main()
