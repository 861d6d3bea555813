"""The output folder: who owns it, and how a run's results replace the last ones."""

import json
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from clusterlib.errors import BusyError, InputError
from clusterlib.faults import explained, is_full_disk, may_pass
from clusterlib.io import storage
from clusterlib.io.locks import DiskLock, Lease, lock_at
from clusterlib.paths import is_remote, user_path

SUMMARY = "summary.json"
POINTS = "points"
EXPORTS = "exports"
PRIVATE = ".pointquilt"


def is_output_folder(folder: Path) -> bool:
    if is_remote(folder):
        return storage.file_size(folder / PRIVATE / "lock") is not None
    return os.path.isdir(folder / PRIVATE)  # noqa: PTH112 - false, not an error, where the folder cannot be read


class OutputFolder:
    """While it is claimed, new results wait under their final names in `staging` or in `shared`."""

    # On this machine's disk, for the files that this process writes.
    staging: Path
    # Inside the folder, for what workers write. The same work finds it again after a crash.
    shared: Path
    # Inside the folder too, for what is of no use to a later run.
    scratch: Path
    _lock: DiskLock | Lease

    def __init__(self, path: Path) -> None:
        self.path, self.store = path, path / "store.zarr"
        self._manifest_path = path / PRIVATE / "manifest.json"

    @classmethod
    def at(cls, place: str | os.PathLike[str]) -> OutputFolder:
        """From a path or a URL as users give it."""
        if not str(place) or str(place).lower().startswith(("http://", "https://")):
            raise InputError("The output must be a folder on a disk, or under s3://. Give one with -o.")
        path = user_path(place)
        return cls(path if is_remote(path) else path.resolve())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def may_change(self, path: Path) -> bool:
        """Whether a run here may write to `path`. Other folders inside, such as the demo's survey, are left alone."""
        inside = str(path).removeprefix(str(self.path).rstrip("/"))
        if inside == str(path) or inside[:1] not in ("", "/", os.sep):
            return False
        parts = Path(inside[1:]).parts
        return (
            not parts
            or parts[0] in (POINTS, EXPORTS, self.store.name, PRIVATE)
            or (len(parts) == 1 and not path.is_dir())
        )

    def check_usable(self) -> None:
        with self._refusing():
            if not is_output_folder(self.path) and self._has_content():
                raise InputError(
                    f"{self.path}: it holds files that pointquilt did not make. Give a new or empty folder with -o."
                )

    @contextmanager
    def claimed(self, work: str | None = None) -> Iterator[None]:
        """Hold the folder. `work` names all that the results depend on, where they are worth resuming."""
        self.check_usable()
        with ExitStack() as stack:
            with self._refusing():
                self._lock = lock_at(self.path / PRIVATE / "lock")
                if not self._lock.acquire():
                    raise BusyError(f"{self.path}: another run is writing here. Wait for it, or use another -o.")
                stack.callback(self._lock.release)
                self._prepare(work, stack)
            keep = unreachable = False
            try:
                yield
            except BaseException as error:
                keep = bool(work) and not isinstance(error, InputError) and not is_full_disk(error)
                unreachable = is_remote(self.path) and may_pass(error.__cause__ or error)
                raise
            finally:
                with suppress(Exception):  # The next run clears up too.
                    for folder in [] if unreachable else [self.scratch] + [self.shared] * (not keep):
                        storage.remove_tree(folder)

    def _prepare(self, work: str | None, stack: ExitStack) -> None:
        # The jobs of a killed run may still be writing, so other work never gets the same folders.
        folders = self.path / PRIVATE / "work"
        self.scratch, self.shared = folders / uuid.uuid4().hex, folders / (work or uuid.uuid4().hex)
        for name in storage.subfolders(folders):
            if name != work:
                storage.remove_tree(folders / name)
        if is_remote(self.path):
            self.staging = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pointquilt-")))
        else:
            self.staging = self.scratch / "staging"
            self.staging.mkdir(parents=True)

    def manifest(self) -> dict[str, Any]:
        """What the last run published: its `key`, its `files` with their sizes, and its `result` in the store."""
        try:
            return dict(json.loads(storage.read_bytes(self._manifest_path)))
        except FileNotFoundError:
            return {"key": None, "files": {}, "result": None}
        except ValueError:
            raise InputError(
                f"{self._manifest_path}: it is damaged. Move the folder away, or use another -o."
            ) from None

    def summary(self) -> dict[str, Any]:
        try:
            return dict(json.loads(storage.read_bytes(self.path / SUMMARY)))
        except TypeError, ValueError:
            raise InputError(f"{self.path / SUMMARY}: it is damaged. Run the clustering again to restore it.") from None

    def holds(self, key: str) -> bool:
        """Whether the run with this key is published here, and still whole."""
        manifest = self.manifest()
        if manifest["key"] == key and self._sizes(manifest["files"]) == list(manifest["files"].values()):
            with suppress(InputError):
                return bool(self.summary())
        return False

    def check_free(self, names: Sequence[str]) -> None:
        manifest = self.manifest()
        ours = {*manifest["files"], *manifest.get("beside", ()), *manifest.get("derived", ())}
        new = [name for name in names if name not in ours]
        for name, taken in zip(
            new, storage.each(self.path, lambda name: (self.path / name).exists(), new), strict=True
        ):
            if taken:
                raise InputError(f"{self.path / name}: pointquilt did not make this file, and needs its name. Move it.")

    def publish(self, key: str, names: Sequence[str], result: str, summary: dict[str, Any]) -> None:
        """Move the staged files in. The summary leaves first and returns last, so a mixture never looks whole."""
        (self.staging / SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="utf-8")
        staged = [*names, SUMMARY]
        files = dict(zip(staged, storage.each(self.path, self._staged_size, staged), strict=True))
        self.check_free(names)
        manifest = self.manifest()
        # What was derived from the earlier results would look current beside the new ones.
        earlier = manifest["files"] | dict.fromkeys(manifest.get("derived", ()))
        self._lock.confirm()
        storage.remove(self.path / SUMMARY)
        # Both sets are ours from here on, in case this run dies half way.
        self._write_manifest({"key": None, "files": earlier | files, "result": None, "derived": []})
        storage.each(self.path, self._withdraw, earlier.keys() - files.keys())
        storage.each(self.path, self._move_in, names)
        self._lock.confirm()
        self._write_manifest({"key": key, "files": files, "result": result})
        self._move_in(SUMMARY)

    def publish_beside(self, names: Sequence[str]) -> None:
        """Move in staged files that are no part of a run's results, and outlast them."""
        self.check_free(names)
        self._lock.confirm()
        self._write_manifest({"beside": sorted({*self.manifest().get("beside", ()), *names})})
        storage.each(self.path, self._move_in, names)

    def publish_derived(self, names: Sequence[str], replacing: str) -> None:
        """Move in staged files that last as long as the run, in place of those whose names start with `replacing`."""
        self.check_free(names)
        earlier = set(self.manifest().get("derived", ()))
        stale = {name for name in earlier if name.startswith(replacing)} - set(names)
        self._lock.confirm()
        self._write_manifest({"derived": sorted({*earlier, *names})})
        storage.each(self.path, self._withdraw, stale)
        storage.each(self.path, self._move_in, names)
        self._write_manifest({"derived": sorted({*earlier, *names} - stale)})

    def _staged(self, name: str) -> Path:
        return self.staging / name if (self.staging / name).exists() else self.shared / name

    def _staged_size(self, name: str) -> int:
        return self._staged(name).stat().st_size

    def _move_in(self, name: str) -> None:
        storage.move(self._staged(name), self.path / name)

    def _withdraw(self, name: str) -> None:
        storage.remove(self.path / name)
        for folder in () if is_remote(self.path) else Path(name).parents[:-1]:
            with suppress(OSError):
                (self.path / folder).rmdir()

    def _sizes(self, names: Iterable[str]) -> list[int | None]:
        return storage.each(self.path, lambda name: storage.file_size(self.path / name), names)

    def _has_content(self) -> bool:
        if not is_remote(self.path):
            return self.path.exists() and any(self.path.iterdir())
        s3 = storage.filesystem(self.path)
        bucket, prefix, _ = s3.split_path(str(self.path))
        prefix = prefix and f"{prefix.rstrip('/')}/"
        listed = s3.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=2).get("Contents", ())
        return any(entry["Key"] != prefix for entry in listed)

    def _write_manifest(self, manifest: dict[str, Any]) -> None:
        storage.write_bytes(self._manifest_path, json.dumps(self.manifest() | manifest).encode(), durable=True)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        with explained(f"Opening {self.path}"):
            try:
                yield
            except OSError as error:
                if may_pass(error) or is_full_disk(error):
                    raise
                cause = str(error.strerror or error).rstrip(".")
                raise InputError(f"{self.path}: cannot be the output folder: {cause}. Give another with -o.") from None
