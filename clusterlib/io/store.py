"""The Zarr store: checksummed arrays, in groups whose attributes record that they are complete."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from clusterlib.errors import DamageError, InputError
from clusterlib.io import storage
from clusterlib.io.arrays import BLOCK_POINTS, METADATA, array_reader, write_array
from clusterlib.paths import is_remote

__all__ = ["BLOCK_POINTS", "FORMAT_VERSION", "Record", "Store", "key_of"]

FORMAT_VERSION = 1
# An empty group that stays until the next run has finished.
_DAMAGE_FOUND = "damage/found"

Record = dict[str, Any]

# The arrays of the group that is being filled.
_WRITTEN: ContextVar[list[str]] = ContextVar("written")


def key_of(*facts: Any) -> str:
    """A name that changes whenever one of the facts does."""
    return hashlib.sha256(json.dumps([FORMAT_VERSION, *facts], sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Store:
    """Each group has one writer. Paths are `section/key` or `section/key/name`."""

    path: Path

    def exists(self) -> bool:
        return self._has_group("")

    def awaits_repair(self) -> bool:
        return self._has_group(_DAMAGE_FOUND)

    def create(self) -> None:
        if not self.exists():
            self._write_group("", {"pointquilt_format": FORMAT_VERSION})

    def check_version(self) -> None:
        version = self._attributes("").get("pointquilt_format")
        if version is None:
            raise InputError(f"{self.path}: the store is missing or damaged. Delete it and run again.")
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self.path}: the store has format {version}, and this pointquilt reads format {FORMAT_VERSION}. "
                "Upgrade pointquilt, or use another output folder."
            )

    def make_group(self, group: str) -> None:
        """Prepare a group that jobs will make their own groups in."""
        parts = group.split("/")
        for depth in range(1, len(parts) + 1):
            if not self._has_group(parent := "/".join(parts[:depth])):
                self._write_group(parent, {})

    def record(self, group: str) -> Record | None:
        """The group's completion record, if it has one that is intact."""
        attributes = self._attributes(group)
        intact = "record" in attributes and key_of(attributes["record"]) == attributes.get("checksum")
        return dict(attributes["record"]) if intact else None

    def records(self, groups: Collection[str]) -> list[Record | None]:
        """Those of many groups, without asking for any that a listing shows to be absent."""
        parents = {group.rpartition("/")[0] for group in groups}
        present = {f"{parent}/{name}" for parent in parents for name in storage.subfolders(self.path / parent)}
        return storage.each(self.path, lambda group: self.record(group) if group in present else None, groups)

    def once(self, group: str, fill: Callable[[], Record]) -> Record:
        """The group's record. Without one, `fill` writes the arrays and returns it, and it is written last.

        Arrays are replaced whole and nothing is deleted, so a job of a killed run that still fills the same group
        does no harm.
        """
        record = self.record(group)
        if record is None:
            token = _WRITTEN.set([])
            try:
                record = json.loads(json.dumps(fill(), allow_nan=False))
                arrays = [name for name in _WRITTEN.get() if name.startswith(f"{group}/")]
            finally:
                _WRITTEN.reset(token)
            self._write_group(group, {"record": record, "checksum": key_of(record), "arrays": arrays})
        return record

    def write(self, name: str, values: np.ndarray) -> None:
        """Write an array of shape (rows, n)."""
        write_array(self.path / name, values)
        _WRITTEN.get([]).append(name)

    def read(self, name: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        return next(self.read_ranges(name, [(start, stop)]))

    def read_ranges(self, name: str, ranges: Collection[tuple[int, int | None]]) -> Iterator[np.ndarray]:
        with self._forgetting_damage(name):
            read = array_reader(self.path / name)
        for start, stop in ranges:
            with self._forgetting_damage(name):
                values = read(start, stop)
            yield values

    def groups(self) -> list[str]:
        """Every `section/key`."""
        sections = storage.subfolders(self.path)
        return [f"{section}/{key}" for section in sections for key in storage.subfolders(self.path / section)]

    def remove(self, group: str) -> None:
        # Records go first, so that a run that dies here leaves none without its arrays.
        for member in () if is_remote(self.path) else self.members(group):
            storage.remove(self.path / member / METADATA)
        storage.remove_tree(self.path / group)

    def members(self, group: str) -> list[str]:
        """The groups that may have a record: this one, or those of its jobs."""
        if "record" in self._attributes(group):
            return [group]
        return [f"{group}/{name}" for name in storage.subfolders(self.path / group)]

    def verify(self, group: str) -> bool:
        """Read all of a group's arrays, and withdraw its record if one is damaged."""
        try:
            for name in self._attributes(group).get("arrays", ()):
                self.read(name)
        except DamageError:
            return False
        return True

    def _has_group(self, group: str) -> bool:
        return storage.file_size(self.path / group / METADATA) is not None

    def _attributes(self, group: str) -> dict[str, Any]:
        try:
            return dict(json.loads(storage.read_bytes(self.path / group / METADATA))["attributes"])
        except FileNotFoundError, KeyError, TypeError, ValueError:
            return {}

    def _write_group(self, group: str, attributes: dict[str, Any]) -> None:
        metadata = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        storage.write_bytes(self.path / group / METADATA, json.dumps(metadata).encode())

    @contextmanager
    def _forgetting_damage(self, name: str) -> Iterator[None]:
        """Withdraw the record of a group that fails its checks, so that it is made again."""
        try:
            yield
        except (FileNotFoundError, KeyError, TypeError, ValueError, RuntimeError) as error:
            with suppress(OSError):  # A reader may lack the right to write.
                storage.remove((self.path / name).parent / METADATA)
                self.make_group(_DAMAGE_FOUND)
            raise DamageError(
                f"{self.path / name}: damaged ({error}). Run the clustering again to rebuild it."
            ) from None
