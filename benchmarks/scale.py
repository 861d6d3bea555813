"""Time and memory as a generated survey grows, beside a plain copy and the memory that the planner expects."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from benchmarks import peers
from benchmarks.measure import POINTQUILT, gigabytes, measure, prefect_server, print_table
from clusterlib.demo.survey import write_survey
from clusterlib.pipeline.memory import tile_bytes

_VARIANTS = ("", "--reader laspy", "--workers 1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, nargs="+", default=[10_000_000, 100_000_000])
    parser.add_argument("--tile-points", type=int, default=1_000_000)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name, prefect_server(Path(name) / "prefect") as server:
        survey, output = Path(name) / "survey", Path(name) / "out"
        for points in options.points:
            files = write_survey(survey, points, file_points=4_000_000)
            copy = measure(peers.command(peers.copy, Path(name) / "copy.laz", *files))
            settings = ["--eps", 0.5, "--labels-only", "--workers", peers.THREADS, "--tile-points", options.tile_points]
            for variant in _VARIANTS if points == max(options.points) else _VARIANTS[:1]:
                ours = measure([POINTQUILT, "run", survey, "-o", output, *settings, *variant.split()], server)
                summary = json.loads((output / "summary.json").read_text())
                print(f"Stages of {summary['points']:,} points {variant}, in seconds: {summary['timings']}\n")
                times = [f"{ours.seconds:.1f}", f"{copy.seconds:.1f}", f"{ours.seconds / copy.seconds:.2f}x"]
                sizes = [ours.peak_bytes, ours.largest_process_bytes, tile_bytes(summary["largest_tile_points"], 3)]
                rows.append([f"{summary['points']:,} {variant}".strip(), *times, *map(gigabytes, sizes)])
                shutil.rmtree(output)
            shutil.rmtree(survey)
    print_table(["Points", "Seconds", "Copy", "Against copy", "All processes", "Largest process", "Planned"], rows)


if __name__ == "__main__":
    main()
