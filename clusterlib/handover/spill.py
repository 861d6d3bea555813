"""Records regrouped by a key through a local disk: each job leaves its own sorted, and later jobs read ranges."""

import uuid
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

POINTS_A_JOB = 500_000
_CLUSTERS_A_JOB = 5000
SAMPLE_STEP = 256


class Spill(NamedTuple):
    path: Path
    first: int
    last: int


def spill(folder: Path, keys: np.ndarray, records: np.ndarray) -> list[Spill]:
    """Records with equal keys keep their order."""
    if not len(keys):
        return []
    order, path = np.argsort(keys, kind="stable"), folder / uuid.uuid4().hex
    for suffix, values in ((".keys", keys.astype(np.int64)), (".records", records)):
        with path.with_suffix(suffix).open("wb") as file:
            np.save(file, values.take(order))
    return [Spill(path, int(keys[order[0]]), int(keys[order[-1]]))]


def meeting(spills: Sequence[Spill], first: int, last: int) -> list[Spill]:
    return [each for each in spills if each.first <= last and each.last >= first]


def parts_between(spills: Sequence[Spill], first: int, last: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Keys and records of each spill that has any."""
    for each in spills:
        keys = np.load(each.path.with_suffix(".keys"), "r")
        rows = slice(np.searchsorted(keys, first), np.searchsorted(keys, last, "right"))
        if rows.stop > rows.start:
            yield np.array(keys[rows]), np.array(np.load(each.path.with_suffix(".records"), "r")[rows])


def between(spills: Sequence[Spill], first: int, last: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The same joined, in the order of the keys."""
    parts = [(np.empty(0, np.int64), np.empty(0, dtype)), *parts_between(spills, first, last)]
    keys = np.concatenate([keys for keys, _ in parts])
    order = np.argsort(keys, kind="stable")
    # As plain bytes, which NumPy copies many times faster than fields.
    return keys[order], np.concatenate([records.view(f"V{dtype.itemsize}") for _, records in parts])[order].view(dtype)


def batches_of_clusters(sizes: np.ndarray) -> list[slice]:
    """Consecutive clusters that are together worth a job. A large one has its own."""
    large = sizes > POINTS_A_JOB // 2
    stretch = np.cumsum(sizes + POINTS_A_JOB // _CLUSTERS_A_JOB) // POINTS_A_JOB
    cuts = np.flatnonzero(large[1:] | large[:-1] | (np.diff(stretch) > 0)) + 1
    return [slice(start, stop) for start, stop in pairwise([0, *cuts.tolist(), len(sizes)]) if stop > start]
