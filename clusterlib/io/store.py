"""The Zarr store: checksummed arrays, in groups whose attributes record that they are complete."""

import hashlib
import json
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core import codec_pipeline
from zarr.errors import ContainsGroupError

from clusterlib.errors import InputError, StoreError

FORMAT_VERSION = 1
# An array is one object, read a block at a time.
BLOCK_POINTS = 16_384
# An empty group that stays until the next run has finished.
_DAMAGE_FOUND = "damage/found"
_METADATA = "zarr.json"
# Zarr gives this for whatever is missing from a shard. The last row of an array never holds it.
_ABSENT = -(2**31)

# Where Zarr has it, this pipeline saves a coroutine for every block. The parallelism is Dask's.
_PIPELINE = {"codec_pipeline.path": "zarr.core.codec_pipeline.FusedCodecPipeline", "codec_pipeline.max_workers": 1}
_CONFIG = _PIPELINE if hasattr(codec_pipeline, "FusedCodecPipeline") else {}

Record = dict[str, Any]


def key_of(*facts: Any) -> str:
    """A name that changes whenever one of the facts does."""
    return hashlib.sha256(json.dumps([FORMAT_VERSION, *facts], sort_keys=True).encode()).hexdigest()[:20]


@lru_cache(maxsize=4096)
def _open(path: Path, _metadata: bytes) -> "zarr.Array[Any]":
    """Opening takes longer than reading a block. The metadata is in the key because an array can be made again."""
    return zarr.open_array(path, mode="r", zarr_format=3)


@dataclass(frozen=True)
class Store:
    """Each group has one writer. Paths are `section/key` or `section/key/name`."""

    path: Path

    def exists(self) -> bool:
        return (self.path / _METADATA).exists()

    def awaits_repair(self) -> bool:
        return (self.path / _DAMAGE_FOUND).exists()

    def create(self) -> None:
        if not self.exists():
            zarr.create_group(self.path, attributes={"pointquilt_format": FORMAT_VERSION})

    def check_version(self) -> None:
        try:
            version = zarr.open_group(self.path, mode="r", zarr_format=3).attrs.get("pointquilt_format")
        except (OSError, ValueError):
            raise InputError(f"{self.path}: the store is missing or damaged. Delete it and run again.") from None
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self.path}: the store has format {version}, and this pointquilt reads format {FORMAT_VERSION}. "
                "Upgrade pointquilt, or use another output folder."
            )

    def make_group(self, group: str) -> None:
        """Prepare a group that jobs will make their own groups in."""
        parts = group.split("/")
        for depth in range(1, len(parts) + 1):
            if not self.path.joinpath(*parts[:depth], _METADATA).exists():
                with suppress(ContainsGroupError):  # Another task came first.
                    zarr.create_group(self.path.joinpath(*parts[:depth]))

    def record(self, group: str) -> Record | None:
        """The group's completion record, if it has one that is intact."""
        try:
            attributes = json.loads((self.path / group / _METADATA).read_bytes())["attributes"]
            return dict(attributes["record"]) if key_of(attributes["record"]) == attributes["checksum"] else None
        except (FileNotFoundError, KeyError, ValueError):
            return None

    def once(self, group: str, fill: Callable[[], Record]) -> Record:
        """The group's record. Without one, `fill` writes the arrays and returns it, and it is written last."""
        record = self.record(group)
        if record is None:
            shutil.rmtree(self.path / group, ignore_errors=True)
            record = json.loads(json.dumps(fill(), allow_nan=False))
            zarr.create_group(self.path / group, attributes={"record": record, "checksum": key_of(record)})
        return record

    def write(self, name: str, values: np.ndarray) -> None:
        """Write an array of shape (rows, n)."""
        rows, count = values.shape
        block = max(min(count, BLOCK_POINTS), 1)
        with zarr.config.set(_CONFIG):
            array = zarr.create_array(
                self.path / name,
                shape=values.shape,
                dtype=values.dtype,
                chunks=(rows, block),
                shards=(rows, -(-count // block) * block) if count > block else None,
                fill_value=_ABSENT,
                compressors=[BloscCodec(cname="lz4", clevel=1, shuffle="shuffle"), Crc32cCodec()],
                config={"write_empty_chunks": True},
            )
            array[:] = values

    def read(self, name: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        return next(self.read_ranges(name, [(start, stop)]))

    def read_ranges(self, name: str, ranges: Collection[tuple[int, int | None]]) -> Iterator[np.ndarray]:
        with self._forgetting_damage(name):
            array = _open(self.path / name, (self.path / name / _METADATA).read_bytes())
        for start, stop in ranges:
            with self._forgetting_damage(name):
                values = np.asarray(array[:, start:stop])
                if (values[-1] == _ABSENT).any():
                    raise ValueError("a chunk is missing")
            yield values

    def keep_only(self, groups: Collection[str]) -> None:
        for group in self.path.glob("*/*/"):
            if group.relative_to(self.path).as_posix() not in groups:
                shutil.rmtree(group, ignore_errors=True)

    @contextmanager
    def _forgetting_damage(self, name: str) -> Iterator[None]:
        """Withdraw the record of a group that fails its checks, so that the next run makes it again."""
        try:
            with zarr.config.set(_CONFIG):
                yield
        except (FileNotFoundError, ValueError, RuntimeError) as error:
            with suppress(OSError):  # A reader may lack the right to write.
                ((self.path / name).parent / _METADATA).unlink(missing_ok=True)
                self.make_group(_DAMAGE_FOUND)
            raise StoreError(
                f"{self.path / name}: damaged ({error}). Run the clustering again to rebuild it."
            ) from None
