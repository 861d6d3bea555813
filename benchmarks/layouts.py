"""The same points as one file, in random order, and in 2,000 small files."""

import shutil
import tempfile
from pathlib import Path

import laspy
import numpy as np

from benchmarks import peers, scenes
from benchmarks.measure import POINTQUILT, measure, prefect_server, print_table

_COLUMNS, _ROWS = 40, 50


def write_layouts(scene: scenes.Scene, folder: Path) -> dict[str, Path]:
    las = laspy.read(scene.path)
    small = [
        np.sort(cell)
        for column in np.array_split(np.argsort(las.X), _COLUMNS)
        for cell in np.array_split(column[np.argsort(las.Y[column])], _ROWS)
    ]
    layouts = {
        "One file": [np.arange(len(las))],
        "Random order": [np.random.default_rng(0).permutation(len(las))],
        f"{len(small):,} files": small,
    }
    for position, files in enumerate(layouts.values()):
        (folder / str(position)).mkdir(parents=True)
        for number, rows in enumerate(files):
            las[rows].write(folder / str(position) / f"{number}.laz")
    return {name: folder / str(position) for position, name in enumerate(layouts)}


def main() -> None:
    scene, seconds = scenes.AUTZEN, {}
    with tempfile.TemporaryDirectory() as name, prefect_server(Path(name) / "prefect") as server:
        out = Path(name) / "out"
        settings = ["--eps", scene.eps, "--min-samples", scene.min_samples, "--labels-only", "--workers", peers.THREADS]
        for layout, survey in write_layouts(scene, Path(name) / "layouts").items():
            runs = []
            for _ in range(2):
                runs.append(measure([POINTQUILT, "run", survey, "-o", out, *settings], server).seconds)
                shutil.rmtree(out)
            copy = measure(peers.command(peers.copy, Path(name) / "copy.laz", *survey.iterdir()))
            seconds[layout] = min(runs), copy.seconds
    base, base_copy = seconds["One file"]
    rows = [
        [layout, f"{run:.1f}", f"{run / base:.2f}x", f"{copy:.1f}", f"{(run - copy + base_copy) / base:.2f}x"]
        for layout, (run, copy) in seconds.items()
    ]
    print_table([scene.file, "Seconds", "Against one file", "Copy", "Less the copy's extra time"], rows)


if __name__ == "__main__":
    main()
