"""A billion points in one run: copies of a real scan side by side, so that every label is known beforehand."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import laspy
import numpy as np
import psutil

from benchmarks import peers, scenes
from benchmarks.measure import POINTQUILT, Server, gigabytes, prefect_server, print_table
from clusterlib.io.las_layout import HEADER

_COPIES_A_ROW = 10
_GAP = 100
_BYTES_A_POINT = 35


def write_copies(scene: scenes.Scene, folder: Path, copies: int) -> None:
    """Only the header's offsets and bounds differ."""
    content = scene.path.read_bytes()
    folder.mkdir()
    for number in range(copies):
        moved = bytearray(content)
        header = np.frombuffer(moved, HEADER, 1)[0]
        high, low = header["max_min"].T
        shift = np.round(high - low + _GAP) * [number % _COPIES_A_ROW, number // _COPIES_A_ROW, 0]
        header["offsets"] += shift
        header["max_min"] += shift[:, None]
        (folder / f"{number:04}.laz").write_bytes(moved)


def follow(command: list[object], server: Server, disk: Path) -> list[list[str]]:
    """Run it, with a row for each step that it reports as done."""
    free, peaks = shutil.disk_usage(disk).free, np.zeros(3, np.int64)
    variables = os.environ | server.environment
    process = psutil.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True, env=variables)

    def watch() -> None:
        while process.returncode is None:
            with suppress(psutil.Error):
                members = [process, *process.children(recursive=True), server.process]
                sizes = [member.memory_info().rss for member in members]
                np.maximum(peaks, [sum(sizes), sizes[0], free - shutil.disk_usage(disk).free], out=peaks)
            time.sleep(0.25)

    threading.Thread(target=watch, daemon=True).start()
    last = time.perf_counter()
    steps: dict[str, tuple[float, np.ndarray]] = {}
    for line in process.stderr:
        print(line, end="", file=sys.stderr)
        if (step := re.search(r" ([A-Z][\w -]+): done in", line)) and peaks.any():
            seconds, earlier = steps.get(step[1], (0, peaks))  # Some steps come in waves.
            steps[step[1]] = seconds + time.perf_counter() - last, np.maximum(earlier, peaks)
            last, peaks[:] = time.perf_counter(), 0
    if process.wait():
        sys.exit("The run failed.")
    return [[name, f"{seconds:.1f}", *map(gigabytes, most)] for name, (seconds, most) in steps.items()]


def check(scene: scenes.Scene, out: Path, copies: int) -> None:
    """Each copy is a window that ten or more seams cross, and its clusters are numbered after those before it."""
    expected = peers.TOOLS["scikit-learn"](scene.load(), scene.eps, scene.min_samples)
    each, summary = int(expected.max()) + 1, json.loads((out / "summary.json").read_text())
    print(f"{summary['points']:,} points in {summary['tiles']:,} tiles. Stages, in seconds: {summary['timings']}")
    np.testing.assert_equal([summary["points"], summary["clusters"]], [copies * len(expected), copies * each])
    for number, path in enumerate(sorted((out / "points").iterdir())):
        if not np.array_equal(laspy.read(path).ClusterID, np.where(expected < 0, -1, expected + number * each)):
            sys.exit(f"The labels of {path.name} differ from scikit-learn's.")
    print(f"{summary['clusters']:,} clusters are {copies} x {each:,}, and every written label equals scikit-learn's.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Further options go to `pointquilt run`.")
    parser.add_argument("--copies", type=int, default=94)
    (options, further), scene = parser.parse_known_args(), scenes.AUTZEN
    with tempfile.TemporaryDirectory() as name, laspy.open(scene.path) as reader:
        folder, needed = Path(name), options.copies * reader.header.point_count * _BYTES_A_POINT
        if shutil.disk_usage(folder).free < needed:
            sys.exit(f"This needs {gigabytes(needed)} free in {folder}. Set TMPDIR to a larger disk.")
        write_copies(scene, folder / "survey", options.copies)
        settings = ["--eps", scene.eps, "--min-samples", scene.min_samples, "--workers", peers.THREADS, *further]
        with prefect_server(folder / "prefect") as server:
            rows = follow([POINTQUILT, "run", folder / "survey", "-o", folder / "out", *settings], server, folder)
        print_table(["Step", "Seconds", "All processes", "The flow's process", "Disk beyond the input"], rows)
        check(scene, folder / "out", options.copies)


if __name__ == "__main__":
    main()
