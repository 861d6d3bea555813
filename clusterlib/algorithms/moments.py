"""Count, mean and covariance of points, in a form that merges without losing digits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Moments(NamedTuple):
    points: int
    mean: np.ndarray
    scatter: np.ndarray  # summed products of the deviations from the mean

    @classmethod
    def of(cls, points: np.ndarray) -> Moments:
        """From points of shape (dimensions, n)."""
        dimensions, count = points.shape
        if count == 0:
            return cls(0, np.zeros(dimensions), np.zeros((dimensions, dimensions)))
        # Measured from a real point, so that a constant dimension has a scatter of exactly zero.
        steps = points - points[:, :1]
        shift = steps.mean(axis=1)
        steps -= shift[:, None]
        return cls(count, points[:, 0] + shift, steps @ steps.T)

    @classmethod
    def merged(cls, parts: Sequence[Moments]) -> Moments:
        filled = [part for part in parts if part.points]
        if not filled:
            return parts[0]
        counts = np.array([part.points for part in filled])
        steps = np.array([part.mean for part in filled]) - filled[0].mean
        shift = counts @ steps / counts.sum()
        between = (steps - shift).T * counts @ (steps - shift)
        return cls(int(counts.sum()), filled[0].mean + shift, sum(part.scatter for part in filled) + between)

    @property
    def variances(self) -> np.ndarray:
        return np.diag(self.scatter) / max(self.points, 1)
