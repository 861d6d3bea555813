"""TOML config files and presets."""

import glob
import os
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

from clusterlib.errors import InputError
from clusterlib.limits import LARGEST_CONFIG_BYTES
from clusterlib.paths import is_remote, user_path


def presets() -> dict[str, Path]:
    folder = Path(str(files("clusterlib.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_config(file_or_preset: str) -> dict[str, Any]:
    """The keys of a config, spelled as fields of `Settings`. Its paths are relative to the file."""
    path = user_path(file_or_preset)
    if is_remote(path):
        raise InputError(f"{path}: a config must be on a disk. Download it first.")
    if not os.path.isfile(path):  # noqa: PTH113 - false, not an error, in a folder that cannot be read
        if file_or_preset not in presets():
            raise InputError(
                f"{file_or_preset}: no such config can be read. Give a TOML file or a preset: {', '.join(presets())}."
            )
        path = presets()[file_or_preset]
    try:
        if path.stat().st_size > LARGEST_CONFIG_BYTES:
            raise InputError(f"{path}: too large for a config file (the limit is 1 MiB). Give a TOML file of settings.")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: cannot be read as TOML: {error}. Save it as UTF-8, as key = value lines.") from None

    values = {key.replace("-", "_"): value for key, value in document.items()}
    if len(values) < len(document):
        raise InputError(f"{path}: a key is given twice, once with '-' and once with '_'. Keep one.")

    def located(key: str, place: Any) -> str:
        if not isinstance(place, str):
            raise InputError(f"{path}: {key} cannot be {place!r}. Give a path in quotes.")
        if "://" in place:
            return place
        given = os.path.expanduser(place)  # noqa: PTH111 - a name that only starts with ~ is no error
        is_glob = key == "inputs" and glob.escape(given) != given and not os.path.lexists(path.parent / given)
        return str(Path(glob.escape(str(path.parent)) if is_glob else path.parent, given))

    if "inputs" in values:
        inputs = values["inputs"]
        values["inputs"] = [located("inputs", place) for place in (inputs if isinstance(inputs, list) else [inputs])]
    for key in values.keys() & {"output", "model", "start"}:
        values[key] = located(key, values[key])
    return values
