"""From the files, folders and globs that users name to a list of files."""

import glob
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from clusterlib.errors import InputError
from clusterlib.io.discover_remote import find_objects
from clusterlib.io.formats import EPT_INDEX, READABLE, is_point_file
from clusterlib.io.output import OutputFolder, is_output_folder
from clusterlib.io.source import reading
from clusterlib.paths import check_place, is_remote, is_url, user_path


def find_files(inputs: Sequence[str], output: Path | None = None) -> list[Path]:
    """Each file once, sorted by absolute path. Folders are searched to any depth, apart from hidden and result ones."""
    if not inputs:
        raise InputError(f"No input is given. Name at least one {READABLE} file, folder or glob.")
    found = sorted((path for place in inputs for path in _expand(place, output)), key=str)
    by_identity: dict[Path, Path] = {}
    tiled = {path.parent for path in found if path.name == EPT_INDEX}
    for path in found:
        check_place(str(path))
        if path.name == EPT_INDEX or not tiled or tiled.isdisjoint(path.parents):
            by_identity.setdefault(_real(path), path)
    return list(by_identity.values())


def output_stems(paths: Sequence[Path]) -> list[str]:
    """Each labelled file's name, before its extension. Those that would collide keep their folder and extension."""
    stems = [(path.name == EPT_INDEX and path.parent.name) or path.stem for path in paths]
    places = [Path("/", str(path).replace("://", "/")) for path in paths]
    root = Path(os.path.commonpath([place.parent for place in places]))
    long_names = [place.relative_to(root).as_posix() for place in places]
    while True:
        # Letter case does not count, as on many disks.
        uses = Counter(stem.casefold() for stem in stems)
        mended = [long if uses[stem.casefold()] > 1 else stem for stem, long in zip(stems, long_names, strict=True)]
        if mended == stems:
            return stems
        stems = mended


def _expand(place: str, output: Path | None) -> list[Path]:
    if not place:
        raise InputError("An input is an empty string. Name a file, a folder or a glob.")
    path = user_path(place)
    is_glob = any(mark in place for mark in "*?[") and (is_url(place) or not os.path.lexists(path))
    if not is_glob and _within(path, output):
        raise InputError(f"{place}: it is inside the output folder, where it could be overwritten. Use another -o.")
    if is_url(place):
        files = find_objects(path)
    elif os.path.lexists(path):
        if not path.is_dir():
            return [path]
        files = list(_search(path, output, set()))
    elif is_glob:
        files = list(_match(place, output))
    else:
        raise InputError(f"{place}: no such file or folder. Check the path.")
    if not files:
        raise InputError(f"{place}: no {READABLE} file is there. Check the path.")
    return files


def _match(pattern: str, output: Path | None) -> Iterator[Path]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 - a Path would drop the closing slash of a glob
    parts = Path(pattern).parts
    named = next(depth for depth, part in enumerate(parts) if any(mark in part for mark in "*?["))
    base = user_path(Path(*parts[:named]))
    for match in glob.iglob(pattern, recursive=True):  # noqa: PTH207 - Path.glob refuses absolute patterns
        path = Path(os.path.abspath(match))  # noqa: PTH100
        passed = [folder for folder in (path, *path.parents) if base in folder.parents]
        if _within(path, output) or any(map(is_output_folder, passed)):
            continue
        if path.is_dir():
            yield from _search(path, output, set())
        elif is_point_file(path):
            yield path


def _search(folder: Path, output: Path | None, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())
    if os.path.isfile(folder / EPT_INDEX):  # noqa: PTH113 - Path.is_file raises where the folder may not be read
        yield folder / EPT_INDEX
        return
    with reading(folder):
        entries = sorted(folder.iterdir())
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "lost+found" or _within(entry, output):
            continue
        if not entry.is_dir():
            if is_point_file(entry):
                yield entry
        elif entry.resolve() not in seen and not is_output_folder(entry):
            yield from _search(entry, output, seen)


def _real(path: Path) -> Path:
    """Unlike `resolve`, this leaves a loop of links for the reader to report."""
    return path if is_remote(path) else Path(os.path.realpath(path))


def _within(path: Path, output: Path | None) -> bool:
    return output is not None and OutputFolder(_real(output)).may_change(_real(path))
