"""The formats that can be read. Each one's libraries are loaded when its first file is opened."""

from importlib import import_module
from pathlib import Path
from typing import cast

from clusterlib.errors import InputError
from clusterlib.io.source import NotPointsError, Source, reading
from clusterlib.io.storage import filesystem

EPT_INDEX = "ept.json"
READABLE = "LAS, LAZ, COPC, EPT, E57, PLY, PCD, PTS, PTX, Parquet or text"
# Files with these extensions are as often notes or lists as they are points.
GENERAL_SUFFIXES = (".csv", ".tsv", ".txt", ".asc", ".parquet")
# These may hold points that cannot be read, so a search names them.
UNREAD_SUFFIXES = (".zlas", ".bpf", ".rcp", ".rcs", ".fls", ".rxp", ".dat", ".xlsx", ".gz", ".zip", ".7z")
_FORMATS = {
    **dict.fromkeys((".las", ".laz"), ("las", "LasSource")),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".asc", ".xyz", ".xyzi", ".xyzn", ".xyzrgb"), ("text", "TextSource")),
    ".e57": ("e57", "E57Source"),
    ".parquet": ("parquet", "ParquetSource"),
    ".pcd": ("pcd", "PcdSource"),
    ".ply": ("ply", "PlySource"),
    ".pts": ("leica", "PtsSource"),
    ".ptx": ("leica", "PtxSource"),
    EPT_INDEX: ("ept", "EptSource"),
}


def is_point_file(path: Path) -> bool:
    """Whether a file that a folder or a glob turns up is looked at."""
    return _kind(path) in _FORMATS or _kind(path) in UNREAD_SUFFIXES


def open_source(path: Path) -> Source:
    if _kind(path) not in _FORMATS:
        raise NotPointsError(f"{path}: this is not a {READABLE} file. Convert it, for example with `pdal translate`.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: this is not a regular file, and inputs are read twice. Save it as one.")
    if str(path).startswith(("http://", "https://")) and path.name != EPT_INDEX:
        _check_ranges(path)
    module, name = _FORMATS[_kind(path)]
    return cast(Source, getattr(import_module(f"clusterlib.io.{module}"), name).open(path))


def _check_ranges(url: Path) -> None:
    try:
        with reading(url), filesystem(url).open(str(url), cache_type="none") as file:
            file.seek(1)
            file.read(1)
    except ValueError as error:
        if isinstance(error, InputError | OSError):
            raise
        raise InputError(f"{url}: its server does not send parts of a file (ranges). Download it first.") from None


def _kind(path: Path) -> str:
    return EPT_INDEX if path.name == EPT_INDEX else path.suffix.lower()
