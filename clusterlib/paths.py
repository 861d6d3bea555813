"""Paths as users type them."""

import os
from pathlib import Path

from clusterlib.errors import InputError


def user_path(text: str | os.PathLike[str]) -> Path:
    """Absolute, with `~` expanded where it names a home. Links keep the name that the user gave."""
    return checked_name(Path(os.path.abspath(os.path.expanduser(text))))  # noqa: PTH100, PTH111


def checked_name(path: Path) -> Path:
    """Prefect, PDAL and the summary all need names that are text."""
    if os.fsencode(path).decode(errors="replace") != str(path):
        raise InputError(f"{os.fsencode(path).decode(errors='replace')}: this name is not valid UTF-8. Rename it.")
    return path


def is_remote(path: Path) -> bool:
    return not isinstance(path, Path)
