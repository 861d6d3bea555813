"""Changes to the cloud that a trustworthy cluster survives. They follow from rows, so no tiling can show in them."""

from typing import NamedTuple

import numpy as np

from clusterlib.algorithms.sampling import draws, random_bits

_SUBSET_STREAM, _NOISE_STREAM = 3, 4


class Resample(NamedTuple):
    seed: int
    fraction: float = 1.0  # of the points that stay
    shift: float = 0.0  # the most that a point moves along each axis

    def keeps(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(draws(rows, self.seed, _SUBSET_STREAM) < self.fraction)

    def move(self, points: np.ndarray, rows: np.ndarray) -> None:
        """In place, for points of shape (dimensions, n)."""
        for axis, values in enumerate(points):
            if axis % 4 == 0:
                steps = random_bits(rows, self.seed, _NOISE_STREAM + axis).view(np.int16).reshape(-1, 4)
            values += steps[:, axis % 4] * (self.shift / 2**15)

    def thinned(self, count: int, deviations: float = 0) -> int:
        """What is left of so many points in the subset: the mean, plus some standard deviations."""
        return max(round(count * self.fraction + deviations * (count * self.fraction * (1 - self.fraction)) ** 0.5), 1)
