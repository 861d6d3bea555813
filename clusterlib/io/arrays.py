"""One Zarr array of shape (rows, n): a single checksummed object, read a block at a time."""

import asyncio
import json
import os
import threading
import weakref
import zlib
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.api.asynchronous import create_array
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core import codec_pipeline
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore, MemoryStore, StorePath

from clusterlib.io import storage
from clusterlib.paths import is_remote

BLOCK_POINTS = 16_384
METADATA = "zarr.json"
# Zarr gives this for whatever is missing from a shard. The last row of an array never holds it.
_ABSENT = -(2**31)

# Where Zarr has it, this pipeline saves a coroutine for every block. The parallelism is Dask's.
_PIPELINE = {"codec_pipeline.path": "zarr.core.codec_pipeline.FusedCodecPipeline", "codec_pipeline.max_workers": 1}
_CONFIG = _PIPELINE if hasattr(codec_pipeline, "FusedCodecPipeline") else {}
_THREAD = threading.local()


def write_array(path: Path, values: np.ndarray) -> None:
    rows, count = values.shape
    block = max(min(count, BLOCK_POINTS), 1)
    # In memory first: an array is two objects, and Zarr would make several more requests around them.
    objects: dict[str, Any] = {}

    async def encode() -> None:
        array = await create_array(
            MemoryStore(objects),
            shape=values.shape,
            dtype=values.dtype,
            chunks=(rows, block),
            shards=(rows, -(-count // block) * block) if count > block else None,
            fill_value=_ABSENT,
            compressors=[BloscCodec(cname="lz4", clevel=1, shuffle="shuffle"), Crc32cCodec()],
            config={"write_empty_chunks": True},
        )
        await array.setitem(slice(None), values)

    with zarr.config.set(_CONFIG):
        _run_here(encode())
    metadata = json.loads(objects.pop(METADATA).to_bytes())
    storage.write_bytes(path / METADATA, json.dumps(metadata | {"attributes": _checksum(metadata)}).encode())
    for key, content in objects.items():
        storage.write_bytes(path / key, content.to_bytes())


def _checksum(metadata: dict[str, Any]) -> dict[str, int]:
    """Zarr checks the chunks, but not the shape and the type that they are read with."""
    return {"checksum": zlib.crc32(json.dumps(metadata | {"attributes": None}, sort_keys=True).encode())}


def array_reader(path: Path) -> Callable[[int, int | None], np.ndarray]:
    """A function from a range of columns to their values."""
    with zarr.config.set(_CONFIG):
        array = _open(path, storage.read_bytes(path / METADATA))

    def read(start: int, stop: int | None) -> np.ndarray:
        with zarr.config.set(_CONFIG):
            values = np.asarray((sync if is_remote(path) else _run_here)(array.getitem(np.s_[:, start:stop])))
        if (values[-1] == _ABSENT).any():
            raise ValueError("a chunk is missing")
        return values

    return read


@lru_cache(maxsize=4096)
def _open(path: Path, metadata: bytes) -> zarr.AsyncArray[Any]:
    """Opening takes longer than reading a block. The metadata is in the key because an array can be made again."""
    document = json.loads(metadata)
    if document["attributes"] not in ({}, _checksum(document)):
        raise ValueError("its metadata fails the checksum")
    if is_remote(path):
        store: Any = FsspecStore.from_url(str(path), dict(storage.filesystem(path).storage_options))
    else:
        store = LocalStore(path)
    return zarr.AsyncArray.from_dict(StorePath(store), document)


class _SameThread(ThreadPoolExecutor):
    def submit[Result](self, call: Callable[..., Result], /, *arguments: Any, **named: Any) -> Future[Result]:
        future: Future[Result] = Future()
        future.set_result(call(*arguments, **named))
        return future


def _run_here[Result](work: Coroutine[Any, Any, Result]) -> Result:
    """Zarr's own way passes each call through two more threads, which takes longer than decoding a block."""
    if asyncio._get_running_loop():  # As in a notebook.
        return sync(work)
    if getattr(_THREAD, "process", None) != os.getpid():
        _THREAD.process, _THREAD.loop = os.getpid(), asyncio.new_event_loop()
        _THREAD.loop.set_default_executor(_SameThread())
        weakref.finalize(threading.current_thread(), _THREAD.loop.close)
    return _THREAD.loop.run_until_complete(work)
