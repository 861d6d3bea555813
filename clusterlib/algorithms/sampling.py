"""Random draws that depend on a point's row and the seed alone, so that no tiling can change them."""

import numpy as np

from clusterlib.errors import TooFewPointsError

_CACHED_ROWS = 32_768


def draws(rows: np.ndarray, seed: int, stream: int = 0) -> np.ndarray:
    """A uniform number in [0, 1) for each row. Each use has a `stream`, so that one choice says nothing of another."""
    return (random_bits(rows, seed, stream) >> np.uint64(11)).view(np.int64) * 2.0**-53


def random_bits(rows: np.ndarray, seed: int, stream: int) -> np.ndarray:
    """The output of the SplitMix64 generator at each row's position."""
    bits = rows.astype(np.int64).view(np.uint64)
    start = np.random.SeedSequence([seed, stream]).generate_state(1, np.uint64)[0]
    for first in range(0, len(bits), _CACHED_ROWS):
        state = bits[first : first + _CACHED_ROWS]
        state += start
        state *= np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return bits


def count_distinct(points: np.ndarray) -> int:
    """Among points of shape (dimensions, n)."""
    ordered = points[:, np.lexsort(points)]
    return min(points.shape[1], 1) + int(np.count_nonzero((ordered[:, 1:] != ordered[:, :-1]).any(axis=0)))


def check_distinct(points: np.ndarray, clusters: int) -> None:
    if (distinct := count_distinct(points)) < clusters:
        raise TooFewPointsError(
            f"k is {clusters:,}, but the {points.shape[1]:,} points that the clusters start from have only "
            f"{distinct:,} distinct positions. Lower k."
        )
