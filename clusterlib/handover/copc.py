"""A COPC file of any size.

Points are sorted along a Z-order curve, on which every node of the octree, and every voxel of a node, is one range of
keys. Each job builds a branch that fits in memory, and gives the nodes above it their share of its points.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from clusterlib.geometry.groups import group_starts
from clusterlib.handover import spill
from clusterlib.handover.las_cloud import LasCloud, Share
from clusterlib.io.laz_writer import Chunk, Cube, LazWriter, Node
from clusterlib.workers import Job

_DEPTH = 20
_VOXEL_LEVELS = 7  # a node is sampled on a grid of 128 voxels a side
_LEAF_POINTS = 50_000
_BRANCH_POINTS = 1_000_000
_SPREADING = ((32, 0x1F00000000FFFF), (16, 0x1F0000FF0000FF), (8, 0x100F00F00F00F00F), (4, 0x10C30C30C30C30C3))
_SPREADING += ((2, 0x1249249249249249),)  # type: ignore[assignment]


def write_copc(cloud: LasCloud, bounds: np.ndarray, path: Path, scratch: Path) -> int:
    low, high = np.nan_to_num(bounds)
    half = float(((high - low) / 2 + cloud.form.scales).max())
    # A flat cloud lies at the bottom of its cube, where no plane between nodes cuts through it.
    cube = Cube(low - cloud.form.scales + half, half, 2 * half / 2**_VOXEL_LEVELS)
    return cloud.writer.write(path, _chunks(cloud, cube, scratch), cube)


def _chunks(cloud: LasCloud, cube: Cube, scratch: Path) -> Iterator[Chunk]:
    sorted_out = list(cloud.each("Sorting", _spill_by_place, cube, scratch))
    spills = [each for own, _ in sorted_out for each in own]
    sample = np.sort(np.concatenate([np.empty(0, np.int64), *(keys for _, keys in sorted_out)]))
    jobs = []
    for level, prefix, points in _branches(sample, 0, 0):
        if own := spill.meeting(spills, *_keys_of(level, prefix)):
            jobs.append(Job("a branch", points, partial(_build, cloud.writer, own, level, prefix, scratch)))
    lifted, numbers = [], set[int]()
    for chunks, own, nodes in cloud.processes.each("Indexing", jobs):
        yield from chunks
        lifted += own
        numbers |= nodes
    calls = [partial(_join, cloud.writer, spill.meeting(lifted, each, each), each) for each in sorted(numbers)]
    yield from cloud.processes.each("Joining", [Job("a node", _LEAF_POINTS, call) for call in calls])


def _spill_by_place(share: Share, cube: Cube, scratch: Path) -> tuple[list[spill.Spill], np.ndarray]:
    spills, samples = [], [np.empty(0, np.int64)]
    for records in share.records():
        steps = (share.form.places(records) - (cube.centre - cube.half)[:, None]) * (2**_DEPTH / (2 * cube.half))
        cells = np.clip(steps, 0, 2**_DEPTH - 1).astype(np.int64)
        for shift, mask in _SPREADING:
            cells = (cells | cells << shift) & mask
        keys = cells[0] | cells[1] << 1 | cells[2] << 2
        spills += spill.spill(scratch, keys, records)
        samples.append(np.sort(keys)[:: spill.SAMPLE_STEP].copy())
    return spills, np.concatenate(samples)


def _keys_of(level: int, prefix: int) -> tuple[int, int]:
    """The first and the last in a node, whose keys all start with `prefix`."""
    shift = 3 * (_DEPTH - level)
    return prefix << shift, ((prefix + 1) << shift) - 1


def _branches(sample: np.ndarray, level: int, prefix: int) -> Iterator[tuple[int, int, int]]:
    first, last = _keys_of(level, prefix)
    points = int(np.searchsorted(sample, last, "right") - np.searchsorted(sample, first)) * spill.SAMPLE_STEP
    if points <= _BRANCH_POINTS or level == _DEPTH:
        yield level, prefix, points
        return
    for child in range(8):
        yield from _branches(sample, level + 1, 8 * prefix + child)


def _build(
    writer: LazWriter, spills: Sequence[spill.Spill], top: int, prefix: int, scratch: Path
) -> tuple[list[Chunk], list[spill.Spill], set[int]]:
    """The branch's own nodes, its points for the nodes above it, and the numbers of those."""
    keys, records = spill.between(spills, *_keys_of(top, prefix), writer.form.dtype)
    left, numbers = np.arange(len(keys)), np.empty(len(keys), np.int64)
    for level in range(_DEPTH + 1):
        nodes = keys[left] >> 3 * (_DEPTH - level)
        counts = np.diff(group_starts(nodes))
        taken = np.repeat((level >= top) & ((counts <= _LEAF_POINTS) | (level == _DEPTH)), counts)
        voxels = group_starts(keys[left] >> 3 * max(_DEPTH - level - _VOXEL_LEVELS, 0))
        taken[(voxels[:-1] + voxels[1:]) // 2] = True
        # A node's number is its prefix behind a leading 1, which tells the level.
        numbers[left[taken]], left = nodes[taken] | 1 << 3 * level, left[~taken]
    order = np.argsort(numbers, kind="stable")
    above, own = np.split(order, [np.count_nonzero(numbers < 1 << 3 * top)])
    groups = np.split(own, group_starts(numbers[own])[1:])[:-1] if len(own) else []
    chunks = [_node(writer, records.take(group), int(numbers[group[0]])) for group in groups]
    return chunks, spill.spill(scratch, numbers[above], records.take(above)), set(np.unique(numbers[above]).tolist())


def _join(writer: LazWriter, spills: Sequence[spill.Spill], number: int) -> Chunk:
    return _node(writer, spill.between(spills, number, number, writer.form.dtype)[1], number)


def _node(writer: LazWriter, records: np.ndarray, number: int) -> Chunk:
    level = number.bit_length() // 3
    x, y, z = (sum((number >> 3 * bit + axis & 1) << bit for bit in range(level)) for axis in range(3))
    node: Node = (level, x, y, z)
    # LAZ compresses points best in the order in which they were scanned.
    return writer.chunk(records.take(np.argsort(records["gps_time"], kind="stable")), node)
