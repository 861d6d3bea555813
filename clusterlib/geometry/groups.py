"""Where groups start."""

import numpy as np


def group_starts(keys: np.ndarray) -> np.ndarray:
    """The start of each stretch of equal keys, and then the end of the last."""
    return np.concatenate([[0][: len(keys)], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]]).astype(np.int64)
