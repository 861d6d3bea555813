"""Union-find over provisional cluster labels. A set's root is its lowest label."""

import numpy as np

from clusterlib.algorithms.jit import inlined, kernel


@inlined
def find(parents: np.ndarray, label: int) -> int:
    while parents[label] != label:
        parents[label] = parents[parents[label]]
        label = parents[label]
    return label


@inlined
def unite(parents: np.ndarray, root: int, other_root: int) -> int:
    parents[max(root, other_root)] = min(root, other_root)
    return min(root, other_root)


@kernel
def number_sets(parents: np.ndarray, labels: np.ndarray) -> int:
    """Replace each label from 0 up by the number of its set, and return the number of sets. Consumes `parents`."""
    sets = 0
    for label in range(len(parents)):
        if parents[label] == label:
            parents[label] = sets
            sets += 1
        else:
            parents[label] = parents[parents[label]]
    for point in range(len(labels)):
        if labels[point] >= 0:
            labels[point] = parents[labels[point]]
    return sets
