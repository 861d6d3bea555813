"""Random draws that depend on a point's row and the seed alone, so that no tiling can change them."""

import numpy as np

from clusterlib.errors import InputError


def draws(rows: np.ndarray, seed: int, stream: int = 0) -> np.ndarray:
    """A uniform number in [0, 1) for each row: the output of the SplitMix64 generator at that position.

    Each use has a `stream` of its own, so that one choice of points says nothing of another.
    """
    state = rows.astype(np.uint64)
    state += np.random.SeedSequence([seed, stream]).generate_state(1, np.uint64)[0]
    state *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(factor)
    return (state >> np.uint64(11)).astype(np.int64) * 2.0**-53


def count_distinct(points: np.ndarray) -> int:
    """Among points of shape (dimensions, n)."""
    ordered = points[:, np.lexsort(points)]
    return min(points.shape[1], 1) + int(np.count_nonzero((ordered[:, 1:] != ordered[:, :-1]).any(axis=0)))


def check_distinct(points: np.ndarray, clusters: int) -> None:
    if (distinct := count_distinct(points)) < clusters:
        raise InputError(
            f"k is {clusters:,}, but the {points.shape[1]:,} points that the clusters start from have only "
            f"{distinct:,} distinct positions. Lower k."
        )
