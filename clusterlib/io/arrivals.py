"""Which files on a disk may still be being copied. An object in object storage appears whole or not at all."""

import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from clusterlib.errors import InputError
from clusterlib.io.discover import find_files
from clusterlib.io.output import SUMMARY, OutputFolder
from clusterlib.io.storage import filesystem
from clusterlib.paths import is_remote, is_url

# Longer than the padding that writers of point files add.
_BLANK_BYTES = 4096


class UnfinishedError(InputError):
    """An input does not look whole yet."""


class Arrivals:
    """Watches the inputs over several looks."""

    def __init__(self, inputs: Sequence[str], output: OutputFolder, quiet_seconds: float) -> None:
        self._places = [place for place in inputs if not is_url(place)]
        self._output, self._quiet_seconds = output, quiet_seconds
        self._states: dict[Path, tuple[int, int, int]] = {}
        self._still_since: dict[Path, float] = {}
        self._published_at, self._published = _published(output)

    def changed(self) -> bool:
        """Whether any file has come, gone or been written since the last look."""
        earlier, self._states = self._states, {}
        for path in find_files(self._places, self._output.path) if self._places else ():
            with suppress(OSError):  # Reading it will say what is wrong.
                status = path.stat()
                # A copy can set the modification time back, but not the time of the last change.
                self._states[path] = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                if self._states[path] != earlier.get(path):
                    # A file server's clock may differ from ours, so a change that we saw counts from now.
                    age = 0 if path in earlier else max(time.time() - status.st_ctime, 0)
                    self._still_since[path] = time.monotonic() - age
        return self._states != earlier

    def unfinished(self) -> dict[Path, str]:
        """Look again, and give the reason for each file that is in doubt."""
        self.changed()
        doubts, being_written = {}, _open_for_writing() if self._states else ()
        for path, (size, _, changed_ns) in self._states.items():
            if time.monotonic() - self._still_since[path] < self._quiet_seconds:
                doubts[path] = f"it changed in the last {self._quiet_seconds:g} s"
            elif str(path) in self._published and changed_ns < self._published_at * 1e9:
                continue  # The last results were made from it as it is.
            elif being_written and os.path.realpath(path) in being_written:
                doubts[path] = "a program has it open for writing"
            elif _has_blanks(path, size):
                doubts[path] = "part of it is blank, as when a copy has reserved the space"
        return doubts


def _published(output: OutputFolder) -> tuple[float, set[str]]:
    """When the last results were published, and from which files."""
    path = output.path / SUMMARY
    try:
        written = filesystem(path).modified(str(path)).timestamp() if is_remote(path) else path.stat().st_mtime
        return written, {file["input"] for file in output.summary()["files"]}
    except OSError, ValueError, KeyError:
        return 0, set()


def _open_for_writing() -> Collection[str]:
    """As far as this user can see. Only Linux tells the mode."""
    return {
        file.path
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
        if getattr(file, "mode", "r") != "r"
    }


def _has_blanks(path: Path, size: int) -> bool:
    if not path.is_file():
        return False
    with suppress(OSError), path.open("rb", buffering=0) as file:
        file.seek(max(size - _BLANK_BYTES, 0))
        if not any(file.read(_BLANK_BYTES)):
            return True
        # A download in several streams leaves its gaps in the middle.
        return hasattr(os, "SEEK_HOLE") and os.lseek(file.fileno(), 0, os.SEEK_HOLE) < size
    return False
