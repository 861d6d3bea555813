"""The point-by-point passes over the grid. In `labels`, core points have a label from 0 up and all others are below."""

import numpy as np

from clusterlib.algorithms.dbscan.forest import find, unite
from clusterlib.algorithms.dbscan.grid import Grid, Strips, find_strips
from clusterlib.algorithms.dbscan.lanes import above_bits, count_bits, equal_bits, lowest_bit, near_bits
from clusterlib.algorithms.jit import inlined, kernel

NOISE = -1
UNDECIDED = -2


@kernel
def link_core_points(
    grid: Grid, strips: Strips, limit: float, min_samples: int, labels: np.ndarray, parents: np.ndarray, used: int
) -> int:
    """Label the core points among the undecided ones, and return the number of labels in use.

    A new core point is united with every neighbour that is already labelled, so each pair of core neighbours is united
    when the later of the two is reached. One scan both counts the neighbours and checks the usual case, in which all
    the labelled ones carry the label of the point before.
    """
    guess = 0
    for cell in range(len(grid.starts) - 1):
        found = 0
        for point in range(np.int64(grid.starts[cell]), np.int64(grid.starts[cell + 1])):
            if labels[point] != UNDECIDED:
                continue
            if found == 0:
                found = find_strips(grid, cell, strips)
            neighbours, labelled, differing = 0, 0, 0
            for strip in range(found):
                start = strips.starts[strip]
                near = near_bits(grid.points, start, point, limit) & strips.masks[strip]
                neighbours += count_bits(near)
                near &= above_bits(labels, start, NOISE)
                labelled |= near
                differing |= near & ~equal_bits(labels, start, guess)
            if neighbours < min_samples:
                if neighbours == 1:
                    labels[point] = NOISE
                continue
            if differing:
                guess = _unite_neighbours(grid, strips, found, point, limit, labels, parents)
            elif not labelled:
                guess = parents[used] = used
                used += 1
            labels[point] = guess
    return used


@inlined
def _unite_neighbours(
    grid: Grid, strips: Strips, found: int, point: int, limit: float, labels: np.ndarray, parents: np.ndarray
) -> int:
    root = NOISE
    for strip in range(found):
        start = strips.starts[strip]
        others = _core_neighbours(grid, strips, strip, point, limit, labels) & ~equal_bits(labels, start, root)
        while others:
            other = start + lowest_bit(others)
            other_root = find(parents, labels[other])
            root = other_root if root == NOISE else unite(parents, root, other_root)
            others &= ~equal_bits(labels, start, labels[other])
            labels[other] = root  # Spares the next visitor this detour.
    return root


@kernel
def attach_border_points(
    grid: Grid, strips: Strips, limit: float, labels: np.ndarray, clusters: int, out: np.ndarray, core: np.ndarray
) -> np.ndarray:
    """Write every point's label and core flag in input order, and return the contests.

    Which of several clusters gets a border point is known only after the merge. So the point gets the label
    `clusters + i`, where contest `i` is a pair of labels (clusters, or earlier contests) of which the lower one wins.
    """
    contests = {(0, 0): 0}
    contests.clear()
    for cell in range(len(grid.starts) - 1):
        found = 0
        for point in range(np.int64(grid.starts[cell]), np.int64(grid.starts[cell + 1])):
            label = np.int64(labels[point])
            core[np.uint32(grid.order[point])] = label >= 0
            if label == UNDECIDED:
                if found == 0:
                    found = find_strips(grid, cell, strips)
                label = np.int64(NOISE)
                cluster = _lowest_cluster_above(grid, strips, found, point, limit, labels, NOISE)
                while cluster[0] >= 0:
                    if label == NOISE:
                        label = cluster[0]
                    else:
                        label = contests.setdefault((label, cluster[0]), clusters + len(contests))
                    if not cluster[1]:
                        break
                    cluster = _lowest_cluster_above(grid, strips, found, point, limit, labels, cluster[0])
            out[np.uint32(grid.order[point])] = label
    pairs = np.empty((len(contests), 2), np.int32)
    for (first, second), label in contests.items():
        pairs[label - clusters, 0], pairs[label - clusters, 1] = first, second
    return pairs


@inlined
def _lowest_cluster_above(
    grid: Grid, strips: Strips, found: int, point: int, limit: float, labels: np.ndarray, floor: int
) -> tuple[int, bool]:
    """The lowest label above `floor` among a point's core neighbours, and whether there are more."""
    lowest, more = np.int64(NOISE), False
    for strip in range(found):
        start = strips.starts[strip]
        others = _core_neighbours(grid, strips, strip, point, limit, labels)
        others &= above_bits(labels, start, floor) & ~equal_bits(labels, start, lowest)
        while others:
            label = np.int64(labels[start + lowest_bit(others)])
            more = lowest != NOISE
            lowest = min(lowest, label) if more else label
            others &= ~equal_bits(labels, start, label)
    return int(lowest), more


@inlined
def _core_neighbours(grid: Grid, strips: Strips, strip: int, point: int, limit: float, labels: np.ndarray) -> int:
    start = strips.starts[strip]
    return near_bits(grid.points, start, point, limit) & strips.masks[strip] & above_bits(labels, start, NOISE)
