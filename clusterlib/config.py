"""TOML config files and presets."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

from clusterlib.errors import InputError
from clusterlib.limits import LARGEST_CONFIG_BYTES


def presets() -> dict[str, Path]:
    folder = Path(str(files("clusterlib.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_config(file_or_preset: str) -> dict[str, Any]:
    """The keys of a config, spelled as fields of `Settings`. Its `inputs` and `output` are relative to the file."""
    path = Path(file_or_preset).expanduser()
    if not path.is_file():
        if file_or_preset not in presets():
            raise InputError(
                f"{file_or_preset}: no such config file or preset. Give a TOML file or one of: {', '.join(presets())}."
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
        return place if "://" in place else str(path.parent / Path(place).expanduser())

    if "inputs" in values:
        inputs = values["inputs"]
        values["inputs"] = [located("inputs", place) for place in (inputs if isinstance(inputs, list) else [inputs])]
    if "output" in values:
        values["output"] = located("output", values["output"])
    return values
