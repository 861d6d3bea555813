"""Locks that one run holds on its output folder. Neither kind outlives its holder for long."""

import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from clusterlib.errors import StorageError
from clusterlib.faults import with_retries
from clusterlib.io.storage import filesystem, time_to_send
from clusterlib.paths import is_remote

SECONDS_BETWEEN_BEATS = 2
# A lease that stands still for this long belongs to a dead run.
SECONDS_TO_EXPIRE = 20
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class DiskLock:
    """The system frees it when its process dies."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(path, blocking=False, thread_local=False)

    def acquire(self) -> bool:
        with suppress(Timeout):
            self._lock.acquire()
        return self._lock.is_locked

    def confirm(self) -> None:
        """It cannot be lost."""

    def release(self) -> None:
        self._lock.release()


class Lease:
    """An object that its holder keeps rewriting, by conditional writes. It needs no agreement between clocks.

    It is emptied rather than deleted, because it also marks the folder as an output.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._s3 = path, filesystem(path)
        self._bucket, self._key, _ = self._s3.split_path(str(path))
        self._holder, self._beats = uuid.uuid4().hex, 0
        self._released, self._turn = threading.Event(), threading.Lock()
        self._heart = threading.Thread(target=self._beat, name="pointquilt-lease", daemon=True)

    def acquire(self) -> bool:
        tag, holder = self._read()
        deadline = time.monotonic() + SECONDS_TO_EXPIRE
        while holder and time.monotonic() < deadline:
            time.sleep(SECONDS_BETWEEN_BEATS / 4)
            latest, holder = self._read()
            if holder and latest != tag:
                return False
            tag = latest
        if not self._write(self._holder, tag):
            return False
        self._heart.start()
        return True

    @with_retries
    def confirm(self) -> None:
        if not self._renew(self._holder):
            raise StorageError(
                f"{self._path.parent.parent}: another run took over while this one was out of touch with the object "
                "store. Let that one finish."
            )

    def release(self) -> None:
        self._released.set()
        self._heart.join(SECONDS_TO_EXPIRE)

    def _beat(self) -> None:
        while not self._released.wait(SECONDS_BETWEEN_BEATS):
            with suppress(Exception):  # `confirm` decides, when it matters.
                self._renew(self._holder)
        with suppress(Exception):  # It expires anyway.
            self._renew("")

    def _renew(self, holder: str) -> bool:
        with self._turn:
            # Read first, as the answer to the last write may have been lost.
            tag, current = self._read()
            return current == self._holder and self._write(holder, tag)

    def _read(self) -> tuple[str | None, str]:
        try:
            answer = self._s3.call_s3("head_object", Bucket=self._bucket, Key=self._key)
        except FileNotFoundError:
            return None, ""
        return answer["ETag"], {name.lower(): value for name, value in answer["Metadata"].items()}.get("holder", "")

    def _write(self, holder: str, tag: str | None) -> bool:
        self._beats += 1
        request: dict[str, Any] = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        request |= {"Body": f"{self._holder} {self._beats}".encode(), "Metadata": {"holder": holder} if holder else {}}
        try:
            self._s3.call_s3("put_object", Bucket=self._bucket, Key=self._key, timeout=time_to_send(), **request)
        except OSError as error:
            if getattr(error.__cause__, "response", {}).get("Error", {}).get("Code") not in _LOST_RACE:
                raise
        # Also covers a repeated request whose first try went through, and servers that ignore conditions.
        return self._read()[1] == holder


def lock_at(path: Path) -> DiskLock | Lease:
    return Lease(path) if is_remote(path) else DiskLock(path)
