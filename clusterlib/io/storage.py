"""Files on a disk or in object storage: the operations that differ between the two.

Object names may hold `*`, `?` and `[`, so nothing here goes through the calls of fsspec that expand globs.
"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from clusterlib.faults import retried, with_retries
from clusterlib.paths import is_remote

_REQUESTS_AT_ONCE = 16
_DELETES_A_REQUEST = 1000
_SECONDS_TO_SEND = 30
_SLOWEST_BYTES_A_SECOND = 20_000


def filesystem(path: Any) -> Any:
    return path.fs


def time_to_send(size: int = 0) -> float:
    """The S3 client times only answers, so it would wait for ever for a silent server to take a request's body."""
    return _SECONDS_TO_SEND + size / _SLOWEST_BYTES_A_SECOND


@contextmanager
def local_copy(path: Path) -> Iterator[Path]:
    """For a library that can read only from a disk."""
    if not is_remote(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="pointquilt-") as folder:
        filesystem(path).get_file(str(path), str(copy := Path(folder, path.name)))
        yield copy


@contextmanager
def written(path: Path) -> Iterator[Path]:
    """A place on a disk to write to. The file then appears at `path` whole, or not at all."""
    with tempfile.TemporaryDirectory(prefix="pointquilt-") if is_remote(path) else _beside(path) as folder:
        draft = Path(folder, f".draft-{uuid.uuid4().hex}{path.suffix}")
        try:
            yield draft
            move(draft, path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _beside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    yield path.parent


@with_retries
def write_bytes(path: Path, content: bytes, durable: bool = False) -> None:
    """As `written`. A `durable` file outlasts a power cut."""
    if is_remote(path):
        filesystem(path).pipe_file(str(path), content, timeout=time_to_send(len(content)))
        return
    with written(path) as draft, draft.open("wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


@with_retries
def read_bytes(path: Path) -> bytes:
    """In one request."""
    return bytes(filesystem(path).cat_file(str(path))) if is_remote(path) else path.read_bytes()


@with_retries
def file_size(path: Path) -> int | None:
    try:
        if not is_remote(path):
            return path.stat().st_size if path.is_file() else None
        facts = filesystem(path).info(str(path))
    except FileNotFoundError:
        return None
    return int(facts["size"]) if facts["type"] == "file" else None


def revision(path: Path) -> str:
    """Changes when the file is written."""
    if not is_remote(path):
        status = path.stat()
        return f"{status.st_size} {status.st_mtime_ns}"
    facts = filesystem(path).info(str(path))
    return f"{facts['size']} {facts.get('ETag') or facts.get('Last-Modified')}"


@with_retries
def objects_under(folder: Path) -> list[str]:
    """The names of all objects at any depth, relative to a folder in object storage."""
    prefix = filesystem(folder)._strip_protocol(str(folder)).rstrip("/") + "/"
    found = filesystem(folder).find(prefix)
    return [name.removeprefix(prefix) for name in found if name.startswith(prefix) and not name.endswith("/")]


@with_retries
def subfolders(folder: Path) -> list[str]:
    try:
        if not is_remote(folder):
            return [entry.name for entry in os.scandir(folder) if entry.is_dir()]
        entries = filesystem(folder).ls(str(folder), detail=True)
    except FileNotFoundError:
        return []
    return [entry["name"].rstrip("/").rpartition("/")[2] for entry in entries if entry["type"] == "directory"]


@with_retries
def move(source: Path, target: Path) -> None:
    if not is_remote(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
        return
    send = filesystem(target).cp_file if is_remote(source) else filesystem(target).put_file
    send(str(source), str(target), timeout=time_to_send(source.stat().st_size))
    remove(source)


@with_retries
def remove(path: Path) -> None:
    """It need not exist."""
    if is_remote(path):
        filesystem(path).rm_file(str(path))
    else:
        path.unlink(missing_ok=True)


@with_retries
def remove_tree(folder: Path) -> None:
    """In object storage, the shallowest objects go first."""
    if not is_remote(folder):
        shutil.rmtree(folder, ignore_errors=True)
        return
    bucket, prefix, _ = filesystem(folder).split_path(str(folder))
    keys = [{"Key": f"{prefix}/{name}"} for name in sorted(objects_under(folder), key=lambda name: name.count("/"))]
    for start in range(0, len(keys), _DELETES_A_REQUEST):
        batch: dict[str, Any] = {"Objects": keys[start : start + _DELETES_A_REQUEST], "Quiet": True}
        filesystem(folder).call_s3(
            "delete_objects", Bucket=bucket, Delete=batch, timeout=time_to_send(100 * len(batch["Objects"]))
        )


def each[Item, Result](place: Path, call: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map a call that waits for the storage behind `place`, with retries. Requests to a server overlap."""
    calls = [partial(call, item) for item in items]
    if not is_remote(place):
        return list(map(retried, calls))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(retried, calls))
