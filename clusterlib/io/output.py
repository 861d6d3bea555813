"""The output folder: who owns it, and how a run's results replace the last ones."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from clusterlib.errors import InputError

SUMMARY = "summary.json"
POINTS = "points"
_PRIVATE = ".pointquilt"


def is_output_folder(folder: Path) -> bool:
    return os.path.isdir(folder / _PRIVATE)  # noqa: PTH112 - false, not an error, where the folder cannot be read


@dataclass(frozen=True)
class OutputFolder:
    path: Path

    @property
    def store(self) -> Path:
        return self.path / "store.zarr"

    @property
    def staging(self) -> Path:
        """Holds the new results, under their final names, until all are ready."""
        return self.path / _PRIVATE / "staging"

    @property
    def fragments(self) -> Path:
        return self.path / _PRIVATE / "fragments"

    @property
    def _manifest_path(self) -> Path:
        return self.path / _PRIVATE / "manifest.json"

    def may_change(self, path: Path) -> bool:
        """Whether a run here may write to `path`. Other folders inside, such as the demo's survey, are left alone."""
        if not path.is_relative_to(self.path):
            return False
        parts = path.relative_to(self.path).parts
        return not parts or parts[0] in (POINTS, self.store.name, _PRIVATE) or (len(parts) == 1 and not path.is_dir())

    def check_usable(self) -> None:
        try:
            if self.path.exists() and not is_output_folder(self.path) and any(self.path.iterdir()):
                raise InputError(
                    f"{self.path}: it holds files that pointquilt did not make. Give a new or empty folder with -o."
                )
        except OSError as error:
            raise self._unusable(error) from None

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder for one run. The system frees the lock when its process dies."""
        self.check_usable()
        lock = FileLock(self.path / _PRIVATE / "lock", blocking=False)
        try:
            (self.path / _PRIVATE).mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"{self.path}: another run is writing here. Wait for it, or use another -o.") from None
        except OSError as error:
            raise self._unusable(error) from None
        try:
            self._clear_scratch()
            self.staging.mkdir(exist_ok=True)
            self.fragments.mkdir(exist_ok=True)
            yield
        finally:
            self._clear_scratch()
            lock.release()

    def manifest(self) -> dict[str, Any]:
        """What the last run published: its `key`, its `files` with their sizes, and its `result` in the store."""
        if not self._manifest_path.exists():
            return {"key": None, "files": {}, "result": None}
        try:
            return dict(json.loads(self._manifest_path.read_bytes()))
        except ValueError:
            raise InputError(
                f"{self._manifest_path}: it is damaged. Move the folder away, or use another -o."
            ) from None

    def summary(self) -> dict[str, Any]:
        return dict(json.loads((self.path / SUMMARY).read_bytes()))

    def holds(self, key: str) -> bool:
        """Whether the run with this key is published here, and still whole."""
        manifest = self.manifest()
        whole = all(_size(self.path / name) == size for name, size in manifest["files"].items())
        return manifest["key"] == key and whole

    def check_free(self, names: Sequence[str]) -> None:
        manifest = self.manifest()
        ours = {*manifest["files"], *manifest.get("beside", ())}
        for name in names:
            if name not in ours and (self.path / name).exists():
                raise InputError(f"{self.path / name}: pointquilt did not make this file, and needs its name. Move it.")

    def publish(self, key: str, names: Sequence[str], result: str, summary: dict[str, Any]) -> None:
        """Move the staged files in. The summary leaves first and returns last, so a mixture never looks whole."""
        (self.staging / SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="utf-8")
        files = {name: (self.staging / name).stat().st_size for name in [*names, SUMMARY]}
        self.check_free(names)
        earlier = self.manifest()["files"]
        (self.path / SUMMARY).unlink(missing_ok=True)
        # Both sets are ours from here on, in case this run dies half way.
        self._write_manifest({"key": None, "files": earlier | files, "result": None})
        for name in earlier.keys() - files.keys():
            (self.path / name).unlink(missing_ok=True)
            for folder in Path(name).parents[:-1]:
                with suppress(OSError):
                    (self.path / folder).rmdir()
        for name in names:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.staging / name).replace(self.path / name)
        self._write_manifest({"key": key, "files": files, "result": result})
        (self.staging / SUMMARY).replace(self.path / SUMMARY)

    def publish_beside(self, names: Sequence[str]) -> None:
        """Move in staged files that are no part of a run's results, and outlast them."""
        self.check_free(names)
        self._write_manifest({"beside": sorted({*self.manifest().get("beside", ()), *names})})
        for name in names:
            (self.staging / name).replace(self.path / name)

    def _write_manifest(self, manifest: dict[str, Any]) -> None:
        manifest = self.manifest() | manifest
        draft = self._manifest_path.with_suffix(".draft")
        with draft.open("w", encoding="utf-8") as file:
            json.dump(manifest, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._manifest_path)

    def _clear_scratch(self) -> None:
        for folder in (self.staging, self.fragments):
            shutil.rmtree(folder, ignore_errors=True)

    def _unusable(self, error: OSError) -> InputError:
        return InputError(f"{self.path}: cannot be the output folder: {error.strerror}. Give another with -o.")


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.is_file() else None
