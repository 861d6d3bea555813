"""The formats that can be read."""

from pathlib import Path

from clusterlib.errors import InputError
from clusterlib.io.las import LasSource
from clusterlib.io.source import Source
from clusterlib.io.text import TextSource

_FORMATS: dict[str, type[Source]] = {suffix: kind for kind in (LasSource, TextSource) for suffix in kind.suffixes}
READABLE = "LAS, LAZ, COPC or CSV"


def is_point_file(path: Path) -> bool:
    """Whether a file that a folder or a glob turns up is taken as an input."""
    return path.suffix.lower() in _FORMATS


def open_source(path: Path) -> Source:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: this is not a {READABLE} file. Convert it, for example with `pdal translate`.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: this is not a regular file, and inputs are read twice. Save it as one.")
    return _FORMATS[path.suffix.lower()].open(path)
