"""What the report costs: on a large scan beside a run that only labels, and on a tiny cloud."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import scenes
from benchmarks.measure import POINTQUILT, measure, prefect_server, print_table
from benchmarks.peers import THREADS
from clusterlib.report import PREVIEW, REPORT


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as name, prefect_server(Path(name) / "prefect") as server:
        tiny, scene = Path(name) / "tiny.csv", scenes.AUTZEN
        np.savetxt(tiny, np.random.default_rng(0).uniform(0, 60, (3000, 3)), "%.3f", ",", header="X,Y,Z", comments="")
        for source in (tiny, scene.path):
            command = [POINTQUILT, "run", source, "--eps", scene.eps, "--min-samples", scene.min_samples]
            command += ["--workers", THREADS, "-o"]
            out = Path(name) / source.stem
            measure([*command, out, "--stability", 1], server)
            bare = measure([*command, f"{out}-bare", "--labels-only"], server).seconds
            timings = json.loads((out / "summary.json").read_text())["timings"]
            own = timings["draw"] + timings["report"]
            sizes = [f"{(out / file).stat().st_size / 1e6:.2f} MB" for file in (REPORT, PREVIEW)]
            rows.append([source.name, f"{own:.2f}", f"{bare:.1f}", f"{own / bare:.2f}x", *sizes])
    print_table(["Input", "Report, seconds", "--labels-only, seconds", "Ratio", REPORT, PREVIEW], rows)


if __name__ == "__main__":
    main()
