"""The time of commands that have next to nothing to do, with the kernels compiled."""

import tempfile
from pathlib import Path

import laspy

from benchmarks import scenes
from benchmarks.measure import POINTQUILT, Server, measure, prefect_server, print_table

_REPEATS = 3


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, seconds = Path(name), {}
        laspy.read(scenes.FOLDER / "st_barth_100m.laz")[:1000].write(folder / "a.laz")
        alone = {"PREFECT_HOME": str(folder / "prefect"), "PREFECT_API_URL": ""}

        def best(row: str, server: Server | None, *words: object, fresh: bool = True) -> None:
            outs = [folder / f"out-{len(seconds) * fresh}-{repeat}" for repeat in range(_REPEATS)]
            commands = [[POINTQUILT, *words, *(["-o", out] if "run" in words else [])] for out in outs]
            seconds[row] = min(measure(command, server, {} if server else alone).seconds for command in commands)

        run = ("run", folder / "a.laz", "--eps", 1)
        with prefect_server(folder / "prefect") as server:
            best("A default run on 1,000 points", server, *run)
            best("The same again, with nothing to do", server, *run, fresh=False)
            best("With --labels-only", server, *run, "--labels-only")
        best("A default run without a server", None, *run)
        best("--help", None, "--help")
        best(f"info {scenes.AUTZEN.file}", None, "info", scenes.AUTZEN.path)
    print_table(["Command", "Seconds"], [[row, f"{value:.2f}"] for row, value in seconds.items()])


if __name__ == "__main__":
    main()
