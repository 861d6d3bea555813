"""`clusterlib.DBSCAN` beside PyPI `dbscan` and scikit-learn, on arrays in memory, each on two threads."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import peers, scenes
from benchmarks.measure import gigabytes, measure, print_table


def compare(cases: list[tuple[scenes.Scene, int]], folder: Path) -> bool:
    rows, ratios, all_equal = [], [], True
    for scene, dimensions in cases:
        points = np.ascontiguousarray(scene.load()[:, :dimensions])
        np.save(folder / "points.npy", points)
        seconds, cells = {}, []
        for tool in peers.TOOLS:
            repeats = 1 if tool == "scikit-learn" else 3
            files = (folder / "points.npy", folder / f"{tool}.npy")
            command = peers.command(peers.on_array, tool, *files, scene.eps, scene.min_samples, repeats)
            cost = measure(command, environment=peers.ENVIRONMENT)
            seconds[tool] = float(cost.printed.split()[-1])
            cells.append(f"{seconds[tool]:.3g} s, {gigabytes(cost.peak_bytes)}")
        equal = np.array_equal(np.load(folder / "pointquilt.npy"), np.load(folder / "scikit-learn.npy"))
        all_equal &= equal
        ratios.append(seconds["dbscan"] / seconds["pointquilt"])
        setting = f"{dimensions}D, {scene.eps}, {scene.min_samples}"
        rows.append(
            [scene.path.stem, f"{len(points):,}", setting, *cells, f"{ratios[-1]:.1f}x", "yes" if equal else "NO"]
        )
    print_table(["Scene", "Points", "eps, min", *peers.TOOLS, "Against dbscan", "Labels equal"], rows)
    print(f"Geometric mean against dbscan: {statistics.geometric_mean(ratios):.1f}x; lowest {min(ratios):.1f}x\n")
    return all_equal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--further", action="store_true", help="other scenes and settings, 2D among them")
    cases = scenes.FURTHER if parser.parse_args().further else [(scene, 3) for scene in scenes.MAIN]
    with tempfile.TemporaryDirectory() as folder:
        if not compare(cases, Path(folder)):
            sys.exit("The labels differ from scikit-learn's.")


if __name__ == "__main__":
    main()
