"""From the files, folders and globs that users name to a list of files."""

import glob
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from clusterlib.errors import InputError
from clusterlib.io.formats import READABLE, is_point_file
from clusterlib.io.output import OutputFolder, is_output_folder
from clusterlib.io.source import reading
from clusterlib.paths import checked_name, user_path


def find_files(inputs: Sequence[str], output: Path | None = None) -> list[Path]:
    """Each file once, sorted by absolute path. Folders are searched to any depth, apart from hidden and result ones."""
    if not inputs:
        raise InputError(f"No input is given. Name at least one {READABLE} file, folder or glob.")
    found = sorted((path for place in inputs for path in _expand(place, output)), key=str)
    by_identity: dict[Path, Path] = {}
    for path in found:
        by_identity.setdefault(_real(path), checked_name(path))
    return list(by_identity.values())


def output_stems(paths: Sequence[Path]) -> list[str]:
    """Each labelled file's name, before its extension. Those that would collide keep their folder and extension."""
    stems = [path.stem for path in paths]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    long_names = [path.relative_to(root).as_posix() for path in paths]
    while True:
        # Letter case does not count, as on many disks.
        uses = Counter(stem.casefold() for stem in stems)
        mended = [long if uses[stem.casefold()] > 1 else stem for stem, long in zip(stems, long_names, strict=True)]
        if mended == stems:
            return stems
        stems = mended


def _expand(place: str, output: Path | None) -> list[Path]:
    if "://" in place:
        scheme = place.partition("://")[0]
        raise InputError(f"{scheme}:// inputs cannot be read. Copy the files to a disk and name them there.")
    if not place:
        raise InputError("An input is an empty string. Name a file, a folder or a glob.")
    path = user_path(place)
    if os.path.lexists(path):
        if _within(path, output):
            raise InputError(f"{place}: it is inside the output folder, where it could be overwritten. Use another -o.")
        if not path.is_dir():
            return [path]
        files = list(_search(path, output, set()))
    elif any(mark in place for mark in "*?["):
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
    return Path(os.path.realpath(path))


def _within(path: Path, output: Path | None) -> bool:
    return output is not None and OutputFolder(output.resolve()).may_change(_real(path))
