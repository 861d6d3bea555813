"""Files that workers stage, and that a run which follows a killed one need not write again."""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from clusterlib.io import storage
from clusterlib.io.store import Record

_READ_BYTES = 2**22


class Resumable(NamedTuple):
    """A file, and a receipt with its checksum. A power cut can leave a file that has its name but not its content."""

    path: Path
    receipt: Path

    @classmethod
    def at(cls, path: Path) -> Resumable:
        return cls(path, path.with_name(f"{path.name}.json"))

    def once(self, write: Callable[[Path], Record]) -> Record:
        """Unless the file is intact, have `write` make it on a disk. Returns what `write` did, now or then."""
        receipt = self._receipt()
        if receipt and self.is_there() and _checksum(self.path) == receipt["checksum"]:
            return dict(receipt["record"])
        with storage.written(self.path) as draft:
            record = write(draft)
            receipt = {"record": record, "size": draft.stat().st_size, "checksum": _checksum(draft)}
        text = json.dumps(receipt)
        storage.write_bytes(self.receipt, text.encode())
        return dict(json.loads(text)["record"])

    def is_there(self) -> bool:
        receipt = self._receipt()
        return bool(receipt) and storage.file_size(self.path) == receipt["size"]

    def record(self) -> Record | None:
        return self._receipt().get("record")

    def _receipt(self) -> dict[str, Any]:
        try:
            return dict(json.loads(storage.read_bytes(self.receipt)))
        except FileNotFoundError, ValueError:
            return {}


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_READ_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum
