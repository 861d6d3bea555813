"""The point that stands for each voxel. The grid starts at the origin, so it is the same for every tile."""

import numpy as np

from clusterlib.algorithms.jit import inlined, kernel
from clusterlib.prepare.recipe import Voxels

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def leaders(points: np.ndarray, rows: np.ndarray, voxels: Voxels, groups: np.ndarray | None = None) -> np.ndarray:
    """For each of the finite (3, n) `points`, the position of the lowest row in its voxel and group."""
    keys = np.zeros((len(rows), 4))
    # Adding zero turns -0.0 into 0.0, as the keys are compared by their bits.
    keys[:, :3] = (np.floor((points + voxels.nudge) / voxels.size) + 0.0).T
    if groups is not None:
        keys[:, 3] = groups
    return _lowest_rows(keys.view(np.uint64), np.ascontiguousarray(rows), (2 * len(rows) + 1).bit_length())


@kernel
def _lowest_rows(keys: np.ndarray, rows: np.ndarray, bits: int) -> np.ndarray:
    table, slots = np.full(1 << bits, -1, np.int32), np.empty(len(rows), np.int64)
    for point in range(len(rows)):
        mixed = np.uint64(0)
        for part in range(4):
            mixed = (mixed ^ keys[point, part]) * _MIXER
            mixed ^= mixed >> np.uint64(32)
        slot = np.int64((mixed * _MIXER) >> np.uint64(64 - bits))
        while table[slot] >= 0 and _differ(keys, table[slot], point):
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0 or rows[point] < rows[table[slot]]:
            table[slot] = point
        slots[point] = slot
    for point in range(len(rows)):
        slots[point] = table[slots[point]]
    return slots


@inlined
def _differ(keys: np.ndarray, first: int, second: int) -> bool:
    differing = False
    for part in range(4):
        differing |= keys[first, part] != keys[second, part]
    return differing
