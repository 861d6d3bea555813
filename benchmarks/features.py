"""Every feature, on 1,000 points through the flow and on two million through the command line."""

import argparse
import os
import re
import shlex
import shutil
import tempfile
import time
from pathlib import Path

import laspy
import numpy as np
import pandas as pd

from benchmarks import peers, scenes
from benchmarks.measure import POINTQUILT, Server, gigabytes, measure, prefect_server, print_table
from clusterlib.config import presets, read_config
from clusterlib.handover.formats import EXPORT_NAMES

_COPIES, _SMALL = 8, 1000
_PLAIN = {"eps": 0.7, "exclude_classes": 2, "labels_only": True}
_SCORED = _PLAIN | {"labels_only": False, "stability": 0}
_OPTIONS: dict[str, dict] = {
    "DBSCAN": _PLAIN,
    "DBSCAN, eps estimated": {"exclude_classes": 2, "labels_only": True},
    "Manhattan": _PLAIN | {"metric": "manhattan"},
    "Mahalanobis": _PLAIN | {"metric": "mahalanobis", "eps": 0.02},
    "Pearson": _PLAIN | {"metric": "pearson", "eps": 1e-6, "dims": "Z,Intensity,ReturnNumber,NumberOfReturns"},
    "GMM for each tile": {"algorithm": "gmm", "labels_only": True},
    "Global GMM, k 16": {"algorithm": "gmm", "k": 16, "labels_only": True},
    "k-means, k 16": {"algorithm": "kmeans", "k": 16, "labels_only": True},
    "Ward, k 16": {"algorithm": "hierarchical", "k": 16, "labels_only": True},
    "Outliers": _PLAIN | {"outliers": "statistical"},
    "Scores, table and report": _SCORED,
    "With a reference and concave footprints": _SCORED | {"reference": "Classification", "footprints": "concave"},
    "With t-SNE": _SCORED | {"tsne": "clusters"},
    "With 5 resamples (the default run)": _SCORED | {"stability": 5},
}


def write_inputs(folder: Path, count: int | None) -> None:
    """A scan that nothing was tuned on, in every format."""
    import pdal
    import pye57

    las = laspy.read(scenes.FOLDER / "st_barth_100m.laz")
    if count:
        las = las[np.sort(np.argsort(np.hypot(las.x - np.mean(las.x), las.y - np.mean(las.y)))[:count])]
    else:
        each, las = len(las), las[np.tile(np.arange(len(las)), _COPIES)]
        las.x += np.repeat(np.arange(_COPIES), each) * np.ceil(np.ptp(las.x))
    folder.mkdir()
    las.write(folder / "a.laz")
    las.write(folder / "a.las")
    table = pd.DataFrame(las.xyz.round(3), columns=["X", "Y", "Z"])
    table.to_parquet(folder / "a.parquet")
    table.to_csv(folder / "a.csv", index=False)
    rows = table.to_csv(sep=" ", header=False, index=False)
    (folder / "a.pts").write_text(f"{len(table)}\n{rows}")
    records = table.to_records(index=False).view(np.ndarray)
    pdal.Writer.ply(str(folder / "a.ply"), storage_mode="little endian").pipeline(records).execute()
    pdal.Writer.pcd(str(folder / "a.pcd"), compression="binary", order="X=Double,Y=Double,Z=Double").pipeline(
        records
    ).execute()
    (pdal.Reader.las(str(folder / "a.las")) | pdal.Writer.copc(str(folder / "a.copc.laz"))).execute()
    with pye57.E57(str(folder / "a.e57"), "w") as file:
        file.write_scan_raw({f"cartesian{name}": (values - values.min()).to_numpy() for name, values in table.items()})


def as_words(options: dict) -> list[str]:
    given = {name.replace("_", "-"): value for name, value in options.items() if value is not False}
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items()]


def cases(folder: Path) -> list[tuple[str, str, dict]]:
    formats = sorted(path.name for path in folder.iterdir() if path.name != "a.laz")
    return [
        *((name, "a.laz", options) for name, options in _OPTIONS.items()),
        *((f"Preset {name}", "a.laz", {"config": name, "labels_only": True}) for name in presets()),
        *((f"From {name[1:]}", name, {"eps": 0.7, "labels_only": True}) for name in formats),
    ]


def table(folder: Path, server: Server, wanted: str) -> list[list[str]]:
    from clusterlib.flows import cluster_cloud

    rows, out, kept = [], folder / "out", folder / "kept"

    def command(name: str, small: str, *words: object) -> None:
        cost = measure([POINTQUILT, *words], server)
        rows.append([name, small, f"{cost.seconds:.1f}", gigabytes(cost.largest_process_bytes)])
        print(*rows[-1], flush=True)

    for name, file, options in cases(folder / "large"):
        if re.search(wanted, name):
            settings = {key: value for key, value in options.items() if key != "config"}
            settings = (read_config(options["config"]) if "config" in options else {}) | settings
            started = time.perf_counter()
            cluster_cloud(folder / "small" / file, folder / f"small-{len(rows)}", settings)
            small = f"{time.perf_counter() - started:.1f}"
            command(
                name, small, "run", folder / "large" / file, "-o", out, "--workers", peers.THREADS, *as_words(options)
            )
            out.rename(kept) if options is _SCORED else shutil.rmtree(out)
    large = shlex.quote(str(folder / "large" / "a.laz"))
    others = {
        "tune": f"tune {large} -o {shlex.quote(str(out))} --exclude-classes 2",
        "attributes": f"attributes {large}",
    }
    if kept.exists():
        others |= {f"export {form}": f"export {shlex.quote(str(kept))} --format {form}" for form in EXPORT_NAMES}
        others["label"] = f"label {shlex.quote(str(kept))} --rule '5: height > 3m'"
    for name, words in others.items():
        if re.search(wanted, name):
            command(name, "", *shlex.split(words))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="the rows whose names match")
    wanted = parser.parse_args().only
    with tempfile.TemporaryDirectory() as name, prefect_server(Path(name) / "prefect") as server:
        os.environ.update(server.environment, PREFECT_LOGGING_LEVEL="ERROR")
        write_inputs(Path(name, "small"), _SMALL)
        write_inputs(Path(name, "large"), None)
        rows = table(Path(name), server, wanted)
    print_table(["Feature", "1,000 points, flow, s", "2 M points, command, s", "Largest process"], rows)


if __name__ == "__main__":
    main()
