"""The survey of `pointquilt demo`, inside its output folder."""

import json
from pathlib import Path

import clusterlib
from clusterlib.demo.survey import OBJECT_ID, write_survey
from clusterlib.errors import InputError
from clusterlib.io.output import OutputFolder

# Tiles are small, so that even the default survey has seams to merge.
SETTINGS = {"eps": "0.9m", "min_samples": 6, "exclude_classes": [2], "tile_points": 150_000, "reference": OBJECT_ID}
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
