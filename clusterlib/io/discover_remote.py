"""The files that a URL names: one object, all under a prefix, or those that match a glob."""

import re
from pathlib import Path

from clusterlib.io import storage
from clusterlib.io.formats import is_point_file
from clusterlib.io.output import PRIVATE
from clusterlib.io.source import reading


def find_objects(place: Path) -> list[Path]:
    """As on a disk, hidden names and result folders are passed over."""
    from fsspec.utils import glob_translate

    with reading(place):
        if not str(place).startswith("s3://") or storage.file_size(place) is not None:
            return [place]
        folder, names = place, storage.objects_under(place)
        if not names:
            while re.search(r"[*?[]", str(folder)) and folder.parent != folder:
                folder = folder.parent
            pattern = re.compile(glob_translate(_relative(place, folder) or "*"))
            names = storage.objects_under(folder) if folder != place else []
    results = tuple(name.partition(f"{PRIVATE}/")[0] for name in names if f"/{PRIVATE}/" in name)
    return [
        folder / name
        for name in names
        if (folder == place or any(pattern.match(str(above)) for above in [Path(name), *Path(name).parents[:-1]]))
        and "/." not in f"/{name}"
        and not name.startswith(results)
        and is_point_file(folder / name)
    ]


def _relative(path: Path, folder: Path) -> str:
    return str(path).removeprefix(str(folder).rstrip("/")).lstrip("/")
