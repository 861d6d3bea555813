"""Files on a disk or in object storage, for the operations that differ between the two."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clusterlib.paths import is_remote


@contextmanager
def local_copy(path: Path) -> Iterator[Path]:
    """For a library that can read only from a disk."""
    if not is_remote(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="pointquilt-") as folder:
        copy = Path(folder, path.name)
        _filesystem(path).get_file(str(path), str(copy))
        yield copy


@contextmanager
def written(path: Path) -> Iterator[Path]:
    """A place on a disk to write to. The file appears at `path` whole, or not at all."""
    if is_remote(path):
        with tempfile.TemporaryDirectory(prefix="pointquilt-") as folder:
            yield (draft := Path(folder, path.name))
            _filesystem(path).put_file(str(draft), str(path))
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def move(source: Path, target: Path) -> None:
    if is_remote(source):
        _filesystem(source).cp_file(str(source), str(target))
        source.unlink()
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)


def remove_tree(folder: Path) -> None:
    if not is_remote(folder):
        shutil.rmtree(folder, ignore_errors=True)
    elif names := _filesystem(folder).find(f"{folder}/"):
        _filesystem(folder).rm(names)


def _filesystem(path: Any) -> Any:
    return path.fs
