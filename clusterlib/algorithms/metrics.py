"""The four distances, each defined once: as a map of the points, and a plain distance between their images.

Mahalanobis distance is Euclidean after whitening. Pearson distance, 1 - r, is half the squared Euclidean distance
between rows that are centred and scaled to length 1. Only Manhattan distance needs a test of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from clusterlib.algorithms.moments import Moments

Metric = Literal["euclidean", "manhattan", "mahalanobis", "pearson"]

# How a distance follows from the differences between two images.
ROOT, ABSOLUTE, HALF_SQUARED = range(3)

_LEAST_INDEPENDENCE = 1e-12


@dataclass(frozen=True)
class Space:
    """The image of a point is `matrix @ (point - centre)`, which Pearson distance then normalises."""

    metric: Metric = "euclidean"
    centre: list[float] | None = None
    matrix: list[list[float]] | None = None

    @property
    def moves_points(self) -> bool:
        return self.matrix is not None or self.metric == "pearson"

    @property
    def is_manhattan(self) -> bool:
        return self.metric == "manhattan"

    @property
    def kind(self) -> int:
        return {"manhattan": ABSOLUTE, "pearson": HALF_SQUARED}.get(self.metric, ROOT)

    def lengths(self, steps: np.ndarray) -> np.ndarray:
        """In this metric, of differences between images."""
        return self.distance(
            np.abs(steps).sum(axis=0) if self.is_manhattan else np.sqrt(np.einsum("ij,ij->j", steps, steps))
        )

    def distance(self, radii: np.ndarray) -> np.ndarray:
        """The inverse of `radius`."""
        return radii**2 / 2 if self.metric == "pearson" else radii

    def image(self, points: np.ndarray) -> np.ndarray:
        """Of points of shape (dimensions, n). A point whose values are all equal has no correlation, and gets NaN."""
        if self.matrix is not None:
            steps = points if self.centre is None else points - np.array(self.centre)[:, None]
            # Term by term, because BLAS would round a point differently by its place in the array.
            points = np.array([sum(f * step for f, step in zip(row, steps, strict=True) if f) for row in self.matrix])
        if self.metric != "pearson":
            return points
        if len(points) < 3:
            raise ValueError("Pearson distance needs three dimensions or more: any two correlate perfectly.")
        steps = points - points[0]
        steps -= sum(steps) / len(steps)
        with np.errstate(invalid="ignore"):
            return np.asarray(steps / np.sqrt(sum(steps * steps)))

    def radius(self, distance: float) -> float:
        """A distance in this metric, as one between images."""
        return float(np.sqrt(2 * distance)) if self.metric == "pearson" else distance

    def pairwise(self, images: np.ndarray) -> np.ndarray:
        """All distances in this metric between images of shape (dimensions, n), in SciPy's condensed form."""
        from scipy.spatial.distance import pdist

        if self.metric == "pearson":
            return np.asarray(pdist(images.T * np.sqrt(0.5), "sqeuclidean"))
        return np.asarray(pdist(images.T, "cityblock" if self.is_manhattan else "euclidean"))


def needs_moments(metric: Metric, standardise: bool) -> bool:
    return standardise or metric == "mahalanobis"


def make_space(metric: Metric, weights: Sequence[float] | None = None, moments: Moments | None = None) -> Space:
    """With `moments`, of all the points that take part, dimensions are whitened or else standardised."""
    if moments is None or moments.points < 2:
        return Space(metric, None, None if weights is None else np.diag(weights).tolist())
    spreads = np.sqrt(moments.variances)
    if metric != "mahalanobis":
        factors = np.divide(1.0 if weights is None else weights, np.where(spreads > 0, spreads, 1))
        return Space(metric, moments.mean.tolist(), np.diag(factors).tolist())
    if not spreads.all():
        raise ValueError(f"dimension {int(np.argmin(spreads)) + 1} is constant, so the covariance has no inverse")
    correlation = moments.scatter / (moments.points - 1) / np.outer(spreads, spreads)
    if np.linalg.eigvalsh(correlation)[0] < _LEAST_INDEPENDENCE:
        raise ValueError("one dimension follows from the others, so the covariance has no inverse")
    whitener = np.tril(np.linalg.inv(np.linalg.cholesky(correlation))) / spreads
    return Space(metric, moments.mean.tolist(), whitener.tolist())
