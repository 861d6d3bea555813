"""Points sorted into cells just over eps wide, so that a point's neighbours lie in at most nine runs of the array."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from clusterlib.algorithms.dbscan.lanes import ALL_LANES, LANES, UNROLLED_DIMENSIONS, below_bits, count_bits
from clusterlib.algorithms.jit import inlined, kernel
from clusterlib.tiling.boxes import widest_axes

GRID_AXES = 3
# Rounding in a cell's index stays far below this margin up to _FARTHEST half cells, where indices are clamped.
_CELL_MARGIN = 1 + 2.0**-9
_FARTHEST = 2**40


class Grid(NamedTuple):
    """Only occupied cells are listed. Within a cell, points are sorted by octant."""

    points: np.ndarray  # (dimensions, n + LANES)
    order: np.ndarray  # where each point was in the input
    octants: np.ndarray  # each point's cell key * 8 + its octant
    keys: np.ndarray  # of each cell, ascending, then padding
    starts: np.ndarray  # first point of each cell, then n as padding
    cells: int
    run_offsets: np.ndarray  # from a cell's key to the first key of each run of three neighbouring cells


class Strips(NamedTuple):
    """The points around one cell, as stretches of up to `LANES` points."""

    starts: np.ndarray
    masks: np.ndarray
    cursors: np.ndarray  # first cell of each run; cells are visited in order, so these only advance


def build_grid(points: np.ndarray, eps: float) -> Grid:
    """Sort `points`, of shape (dimensions, n), along their three widest dimensions.

    Space too large for the keys is folded like a paper map. Folding and clamping never move two cells apart, so
    neighbours stay in adjacent cells, and a stray far point costs nothing.
    """
    dimensions, count = points.shape
    half_cell = eps * _CELL_MARGIN / 2
    middle = np.quantile(points[:, :: count // 64 + 1], 0.5, axis=1, method="lower")
    # Runs follow the widest axis and the thinnest varies next, which gives few long runs that are close in memory.
    axes = np.roll(widest_axes(points)[:GRID_AXES], -1)

    origins = np.array([max(points[axis].min(), middle[axis] - _FARTHEST // 2 * half_cell) for axis in axes])
    tops = [min(points[axis].max(), middle[axis] + _FARTHEST // 2 * half_cell) for axis in axes]
    spans = [min(int((top - origin) / half_cell) + 2, _FARTHEST) for top, origin in zip(tops, origins, strict=True)]
    index_bits = count.bit_length()
    folds = [1 << span.bit_length() for span in spans]
    while math.prod(sizes := [min(pair) // 2 + 3 for pair in zip(spans, folds, strict=True)]) >> (60 - index_bits):
        folds[sizes.index(max(sizes))] //= 2
    strides = [math.prod(sizes[position + 1 :]) for position in range(len(axes))]

    packed = np.arange(count, dtype=np.int64)
    for position, axis in enumerate(axes):
        cell_step, octant_step = strides[position] << (index_bits + 3), 1 << (index_bits + position)
        last = spans[position] - 1
        _add_axis(packed, points[axis], origins[position], half_cell, last, folds[position], cell_step, octant_step)
    packed.sort()

    steps = itertools.product(*[(-stride, 0, stride) for stride in strides[:-1]])
    grid = Grid(
        points=np.zeros((max(dimensions, UNROLLED_DIMENSIONS), count + LANES)),
        order=np.empty(count, np.int32),
        octants=packed,
        keys=np.empty(count + 2 * LANES, np.int64),
        starts=np.empty(count + 2 * LANES, np.int32),
        cells=0,
        run_offsets=np.array([sum(step) - 1 for step in sorted(steps, key=np.count_nonzero)], np.int64),
    )
    return grid._replace(cells=_unpack(grid, points, index_bits))


@kernel
def _add_axis(
    packed: np.ndarray,
    values: np.ndarray,
    origin: float,
    half_cell: float,
    last: int,
    fold: int,
    cell_step: int,
    octant_step: int,
) -> None:
    scale = 1 / half_cell
    for point in range(len(packed)):
        half = int(min(max((values[point] - origin) * scale, 0.0), last)) & (2 * fold - 1)
        half = min(half, 2 * fold - 1 - half)
        packed[point] += ((half >> 1) + 1) * cell_step + (half & 1) * octant_step


@kernel
def _unpack(grid: Grid, points: np.ndarray, index_bits: int) -> int:
    """Fill the grid from its sorted (cell, octant, index) numbers, and return the number of cells."""
    count = len(grid.order)
    cells, previous = 0, -1
    for point in range(count):
        packed = grid.octants[point]
        grid.order[point] = packed & ((1 << index_bits) - 1)
        grid.octants[point] = packed >> index_bits
        key = packed >> (index_bits + 3)
        grid.keys[cells] = key
        grid.starts[cells] = point
        cells += key != previous
        previous = key
    for padding in range(cells, cells + 2 * LANES):
        grid.keys[padding], grid.starts[padding] = np.iinfo(np.int64).max, count
    for axis in range(len(points)):
        for point in range(count):
            grid.points[axis, point] = points[axis, uint32(grid.order[point])]
    return cells


def new_strips(grid: Grid) -> Strips:
    runs = len(grid.run_offsets)
    most = len(grid.order) // LANES + runs + 1
    return Strips(np.empty(most, np.int64), np.empty(most, np.int64), np.zeros(runs, np.int64))


@inlined
def find_strips(grid: Grid, cell: int, strips: Strips) -> int:
    """List the points of `cell` and of the cells around it in `strips`, and return the number of strips."""
    found = uint64(0)
    for run in range(len(grid.run_offsets)):
        key = grid.keys[cell] + grid.run_offsets[run]
        cursor = strips.cursors[run]
        while below_bits(grid.keys, cursor, key + 3) == ALL_LANES:
            cursor += LANES - 3
        first = cursor + count_bits(below_bits(grid.keys, cursor, key))
        beyond = cursor + count_bits(below_bits(grid.keys, cursor, key + 3))
        strips.cursors[run] = first
        start, stop = int64(grid.starts[uint64(first)]), int64(grid.starts[uint64(beyond)])
        while stop - start > LANES:
            strips.starts[found], strips.masks[found] = start, ALL_LANES
            found += uint64(1)
            start += LANES
        # Written even when empty: a branch here could not be predicted.
        strips.starts[found], strips.masks[found] = start, (1 << (stop - start)) - 1
        found += uint64(stop > start)
    return int64(found)
