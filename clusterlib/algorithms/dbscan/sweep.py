"""The point-by-point passes over the grid. In `labels`, core points have a label from 0 up and all others are below."""

import numpy as np
from numba import int64, uint32, uint64

from clusterlib.algorithms.dbscan.forest import find, unite
from clusterlib.algorithms.dbscan.grid import Grid, Strips, find_strips
from clusterlib.algorithms.dbscan.lanes import (
    LANES,
    Ball,
    above_bits,
    below_bits,
    count_bits,
    equal_bits,
    lowest_bit,
    near_bits,
)
from clusterlib.algorithms.jit import inlined, kernel

NOISE = -1
UNDECIDED = -2
# Around a cell with more strips than this, it pays to rank them so that a scan can stop early.
_FEW_STRIPS = 12


@kernel
def link_core_points(
    grid: Grid, strips: Strips, ball: Ball, min_samples: int, labels: np.ndarray, parents: np.ndarray, used: int
) -> int:
    """Label the core points among the undecided ones, and return the number of labels in use.

    A new core point is united with every neighbour that is already labelled, so each pair of core neighbours is united
    when the later of the two is reached. One scan both counts the neighbours and checks the usual case, in which all
    the labelled ones carry the label of the point before. Strips that hold no other label can add nothing once the
    point is known to be core and to have a labelled neighbour.
    """
    guess = 0
    for cell in range(grid.cells):
        found, required, ranked_for = 0, 0, NOISE
        for point in range(uint64(grid.starts[cell]), uint64(grid.starts[cell + 1])):
            if labels[point] != UNDECIDED:
                continue
            if found == 0:
                found = required = find_strips(grid, cell, strips)
            if found > _FEW_STRIPS and used and ranked_for != guess:
                required, ranked_for = _foreign_strips_first(strips, found, labels, parents, guess), guess
            neighbours, labelled, differing = 0, 0, 0
            for strip in range(uint64(required)):
                start = strips.starts[strip]
                near = near_bits(grid.points, start, point, ball) & strips.masks[strip]
                neighbours += count_bits(near)
                near &= above_bits(labels, start, NOISE)
                labelled |= near
                differing |= near & ~equal_bits(labels, start, guess)
            for strip in range(uint64(required), uint64(found)):
                if neighbours >= min_samples and labelled:
                    break
                start = strips.starts[strip]
                near = near_bits(grid.points, start, point, ball) & strips.masks[strip]
                neighbours += count_bits(near)
                labelled |= near & above_bits(labels, start, NOISE)
            if neighbours < min_samples:
                if neighbours == 1:
                    labels[point] = NOISE
                continue
            if differing:
                guess = _unite_neighbours(grid, strips, found, point, ball, labels, parents)
            elif not labelled:
                guess = parents[used] = used
                used += 1
            labels[point] = guess
    return used


@inlined
def _foreign_strips_first(strips: Strips, found: int, labels: np.ndarray, parents: np.ndarray, label: int) -> int:
    """Move the strips that hold core points of other sets than `label`'s to the front, and return their number."""
    foreign, root = 0, find(parents, label)
    for strip in range(found):
        start, mask = strips.starts[strip], strips.masks[strip]
        others = mask & above_bits(labels, start, NOISE) & ~equal_bits(labels, start, label)
        while others and find(parents, labels[start + lowest_bit(others)]) == root:
            labels[start + lowest_bit(others)] = label
            others &= others - 1
        if others:
            strips.starts[strip], strips.masks[strip] = strips.starts[foreign], strips.masks[foreign]
            strips.starts[foreign], strips.masks[foreign] = start, mask
            foreign += 1
    return foreign


@inlined
def _unite_neighbours(
    grid: Grid, strips: Strips, found: int, point: int, ball: Ball, labels: np.ndarray, parents: np.ndarray
) -> int:
    root = NOISE
    for strip in range(found):
        start = strips.starts[strip]
        others = _core_neighbours(grid, strips, strip, point, ball, labels) & ~equal_bits(labels, start, root)
        while others:
            other = start + lowest_bit(others)
            other_root = find(parents, labels[other])
            root = other_root if root == NOISE else unite(parents, root, other_root)
            others &= ~equal_bits(labels, start, labels[other])
            labels[other] = root  # Spares the next visitor this detour.
    return root


@kernel
def attach_border_points(
    grid: Grid, strips: Strips, ball: Ball, labels: np.ndarray, clusters: int, out: np.ndarray, core: np.ndarray
) -> np.ndarray:
    """Write every point's label and core flag in input order, and return the contests.

    Which of several clusters gets a border point is known only after the merge. So the point gets the label
    `clusters + i`, where contest `i` is a pair of labels (clusters, or earlier contests) of which the lower one wins.
    """
    contests = {(0, 0): 0}
    contests.clear()
    for point in range(len(out)):
        position = uint32(grid.order[point])
        out[position], core[position] = labels[point], labels[point] >= 0
    cell, found = 0, 0
    for block in range(0, len(out), LANES):
        waiting = equal_bits(labels, block, UNDECIDED) & ((1 << min(len(out) - block, LANES)) - 1)
        while waiting:
            point = block + lowest_bit(waiting)
            waiting &= waiting - 1
            if found == 0 or point >= grid.starts[cell + 1]:
                while grid.starts[cell + LANES] <= point:
                    cell += LANES
                cell += count_bits(below_bits(grid.starts, cell + 1, point + 1))
                found = find_strips(grid, cell, strips)
            label, more = _lowest_cluster_above(grid, strips, found, point, ball, labels, int64(NOISE))
            rival = label
            while more:
                rival, more = _lowest_cluster_above(grid, strips, found, point, ball, labels, rival)
                if (label, rival) not in contests:
                    contests[label, rival] = clusters + len(contests)
                label = contests[label, rival]
            out[uint32(grid.order[point])] = label
    pairs = np.empty((len(contests), 2), np.int32)
    for (first, second), label in contests.items():
        pairs[label - clusters, 0], pairs[label - clusters, 1] = first, second
    return pairs


@inlined
def _lowest_cluster_above(
    grid: Grid, strips: Strips, found: int, point: int, ball: Ball, labels: np.ndarray, floor: int
) -> tuple[int, bool]:
    """The lowest label above `floor` among a point's core neighbours, and whether there are more."""
    lowest, more = int64(NOISE), False
    for strip in range(found):
        start = strips.starts[strip]
        others = _core_neighbours(grid, strips, strip, point, ball, labels)
        others &= above_bits(labels, start, floor) & ~equal_bits(labels, start, lowest)
        while others:
            label = int64(labels[start + lowest_bit(others)])
            more = lowest != NOISE
            lowest = min(lowest, label) if more else label
            others &= ~equal_bits(labels, start, label)
    return lowest, more


@inlined
def _core_neighbours(grid: Grid, strips: Strips, strip: int, point: int, ball: Ball, labels: np.ndarray) -> int:
    start = strips.starts[strip]
    return near_bits(grid.points, start, point, ball) & strips.masks[strip] & above_bits(labels, start, NOISE)
