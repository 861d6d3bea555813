"""The survey of `pointquilt demo`, inside its output folder, and how many of its objects a run found."""

import json
from collections import Counter
from pathlib import Path

import numpy as np

import clusterlib
from clusterlib.demo.survey import OBJECT_ID, write_survey
from clusterlib.errors import InputError
from clusterlib.io.discover import open_source
from clusterlib.io.output import OutputFolder
from clusterlib.names import CLUSTER_ID, COORDINATES

# Tiles are small, so that even the default survey has seams to merge.
SETTINGS = {"eps": "0.9m", "min_samples": 6, "exclude_classes": [2], "tile_points": 150_000}
_FEWEST_POINTS, _MOST_POINTS = 100, 10**11


def prepare(output: Path, points: int, seed: int) -> Path:
    """The folder of the survey, which is generated unless it is there already."""
    if not _FEWEST_POINTS <= points <= _MOST_POINTS:
        raise InputError(f"points cannot be {points}: it must be from {_FEWEST_POINTS} to {_MOST_POINTS:,}.")
    folder, recipe = output / "survey", [clusterlib.__version__, points, seed]
    stamp = folder / ".generated.json"
    with OutputFolder(output).claimed():
        if folder.exists() and not stamp.exists():
            raise InputError(f"{folder}: the demo did not make this folder, and needs its name. Use another -o.")
        earlier = sorted(folder.glob("tile_*_*.laz"))
        if not stamp.exists() or stamp.read_text() != json.dumps([recipe, len(earlier)]):
            folder.mkdir(exist_ok=True)
            stamp.write_text("")
            for path in earlier:
                path.unlink()
            stamp.write_text(json.dumps([recipe, len(write_survey(folder, points, seed))]))
    return folder


def count_found(output: Path) -> tuple[int, int]:
    """The number of true objects that share over half of their union with a cluster, and the number of all."""
    shared: Counter[tuple[int, int]] = Counter()
    for file in OutputFolder(output).summary()["files"]:
        source = open_source(output / file["output"])
        for span in source.spans():
            for part in source.read(span, [*COORDINATES, OBJECT_ID, CLUSTER_ID], "laspy"):
                objects, clusters = part.batch.raw[3:].astype(np.int64) + 2
                pairs, counts = np.unique(objects << 32 | clusters, return_counts=True)
                shared.update({divmod(pair, 2**32): n for pair, n in zip(pairs.tolist(), counts.tolist(), strict=True)})
    object_sizes: Counter[int] = Counter()
    cluster_sizes: Counter[int] = Counter()
    for (identity, cluster), count in shared.items():
        object_sizes[identity] += count
        cluster_sizes[cluster] += count
    # Both were shifted by 2, so that the marks for no object, noise and excluded points are 0 and 1.
    found = sum(
        min(identity, cluster) >= 2 and 3 * count > object_sizes[identity] + cluster_sizes[cluster]
        for (identity, cluster), count in shared.items()
    )
    return found, sum(identity >= 2 for identity in object_sizes)
