"""The two models that are fitted by passes. Each gives statistics of some points, and an update from their sum."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from clusterlib.algorithms.mixture.passes import Densities

Covariance = Literal["full", "diag", "tied", "spherical"]

# scikit-learn's guard against an empty component.
_LEAST_COUNT = 10 * np.finfo(float).eps
# Keeps a perfect plane invertible in units so large that the fixed regularisation would be rounded away.
_LEAST_RELATIVE_VARIANCE = 1e-13


class Statistics(NamedTuple):
    """Sums over points, about each component's mean. They add up over tiles."""

    counts: np.ndarray
    sums: np.ndarray
    products: np.ndarray  # lower triangles; empty for k-means
    score: float  # the log-likelihood, or minus the inertia
    farthest: tuple[tuple[float, int, list[float]], ...] = ()  # (squared distance, label, step), when k-means asks

    @classmethod
    def total(cls, parts: Iterable["Statistics"]) -> "Statistics":
        return cls(*(reduce(operator.add, field) for field in zip(*parts, strict=True)))

    @property
    def mean_score(self) -> float:
        return float(self.score / self.counts.sum())


class Assignment(NamedTuple):
    labels: np.ndarray
    probabilities: np.ndarray
    distances: np.ndarray  # Mahalanobis, from the point's own component
    log_likelihoods: np.ndarray


@dataclass(frozen=True)
class Centres:
    """k-means."""

    means: np.ndarray
    empty: int = 0  # statistics then name this many of the points that are farthest from their means

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, Statistics]:
        from clusterlib.algorithms.mixture import passes

        labels, counts = np.empty(points.shape[1], np.int32), np.zeros(len(self.means))
        sums = np.zeros(self.means.shape)
        inertia = passes.nearest(np.ascontiguousarray(points), np.ascontiguousarray(self.means), labels, counts, sums)
        return labels, Statistics(counts, sums, np.empty(0), -inertia)

    def statistics(self, points: np.ndarray) -> Statistics:
        labels, statistics = self.nearest(points)
        if not self.empty:
            return statistics
        steps = points - self.means.T[:, labels]
        squares = (steps * steps).sum(axis=0)
        farthest = [(squares[at], labels[at], steps[:, at].tolist()) for at in np.argsort(-squares)[: self.empty]]
        return statistics._replace(farthest=tuple(point for point in farthest if point[0] > 0))

    def updated(self, statistics: Statistics) -> "Centres":
        """As in scikit-learn, a mean without points takes over the point that is farthest from its own."""
        means, counts, sums = self.means.copy(), statistics.counts.copy(), statistics.sums.copy()
        farthest = sorted(statistics.farthest, reverse=True)
        for empty, (_, label, step) in zip(np.flatnonzero(counts == 0), farthest, strict=False):
            means[empty] = self.means[label] + step
            counts[label], sums[label] = counts[label] - 1, sums[label] - step
        return Centres(means + sums / np.maximum(counts, 1)[:, None])

    def change(self, earlier: "Centres", gain: float) -> float:
        return float(((self.means - earlier.means) ** 2).sum())

    def take(self, components: np.ndarray) -> "Centres":
        return Centres(self.means[components])


@dataclass(frozen=True)
class Mixture:
    """A Gaussian mixture. Covariances are always whole matrices; `kind` is the constraint that an update keeps."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    kind: Covariance
    regularisation: float

    @classmethod
    def around(cls, means: np.ndarray, points: np.ndarray, kind: Covariance, regularisation: float) -> "Mixture":
        """One component for the points nearest to each mean."""
        labels, (counts, sums, *_) = Centres(means).nearest(points)
        steps = points - means.T[:, labels]
        products = np.array([[np.bincount(labels, step * other, len(means)) for other in steps] for step in steps]).T
        return cls(counts, means, products, kind, regularisation).updated(
            Statistics(counts, sums, np.tril(products), 0)
        )

    @cached_property
    def densities(self) -> "Densities":
        from clusterlib.algorithms.mixture.passes import Densities

        whiteners = np.tril(np.linalg.inv(np.linalg.cholesky(self.covariances)))
        scales = np.log(np.diagonal(whiteners, axis1=1, axis2=2) / np.sqrt(2 * np.pi)).sum(axis=1)
        return Densities(*map(np.ascontiguousarray, (self.means, whiteners, np.log(self.weights) + scales)))

    @property
    def free_parameters(self) -> int:
        count, dimensions = self.means.shape
        triangle = dimensions * (dimensions + 1) // 2
        shapes = {"full": count * triangle, "tied": triangle, "diag": count * dimensions, "spherical": count}
        return shapes[self.kind] + count * (dimensions + 1) - 1

    def bic(self, mean_log_likelihood: float, points: float) -> float:
        return float(self.free_parameters * np.log(points) - 2 * points * mean_log_likelihood)

    def statistics(self, points: np.ndarray) -> Statistics:
        from clusterlib.algorithms.mixture import passes

        sums = [np.zeros(array.shape) for array in (self.weights, self.means, self.covariances)]
        score = passes.expect(np.ascontiguousarray(points), self.densities, passes.new_work(self.densities), *sums)
        return Statistics(sums[0], sums[1], sums[2], score)

    def assign(self, points: np.ndarray) -> Assignment:
        from clusterlib.algorithms.mixture import passes

        labels, (best, totals) = np.empty(points.shape[1], np.int32), np.empty((2, points.shape[1]))
        passes.assign(
            np.ascontiguousarray(points), self.densities, passes.new_work(self.densities), labels, best, totals
        )
        distances = np.sqrt(2 * np.maximum(self.densities.peaks[labels] - best, 0))
        return Assignment(labels, 1 / totals, distances, best + np.log(totals))

    def log_densities(self, points: np.ndarray) -> np.ndarray:
        """Of every component at every point, weights included, of shape (components, n)."""
        parts = zip(*self.densities, strict=True)
        return np.array(
            [peak - ((factors @ (points - mean[:, None])) ** 2).sum(0) / 2 for mean, factors, peak in parts]
        )

    def updated(self, statistics: Statistics) -> "Mixture":
        counts = statistics.counts + _LEAST_COUNT
        shifts = statistics.sums / counts[:, None]
        products = statistics.products + np.tril(statistics.products, -1).transpose(0, 2, 1)
        covariances = products / counts[:, None, None] - shifts[:, :, None] * shifts[:, None, :]
        identity = np.eye(shifts.shape[1])
        # Rounding is relative to the products, which exceed the covariance when a mean has far to move.
        scales = np.diagonal(products, axis1=1, axis2=2) / counts[:, None]
        covariances += np.maximum(self.regularisation, _LEAST_RELATIVE_VARIANCE * scales)[:, None] * identity
        weights = counts / counts.sum()
        return replace(self, weights=weights, means=self.means + shifts, covariances=covariances).constrained()

    def constrained(self) -> "Mixture":
        covariances, identity = self.covariances, np.eye(self.means.shape[1])
        if self.kind == "tied":
            covariances = np.broadcast_to(np.average(covariances, axis=0, weights=self.weights), covariances.shape)
        elif self.kind == "diag":
            covariances = covariances * identity
        elif self.kind == "spherical":
            covariances = np.trace(covariances, axis1=1, axis2=2)[:, None, None] / len(identity) * identity
        return replace(self, covariances=covariances)

    def change(self, earlier: "Mixture", gain: float) -> float:
        return abs(gain)

    def take(self, components: np.ndarray) -> "Mixture":
        weights, means, covariances = (array[components] for array in (self.weights, self.means, self.covariances))
        return replace(self, weights=weights, means=means, covariances=covariances)


class Progress(NamedTuple):
    score: float  # mean for each point, before the last update
    iterations: int
    converged: bool


def fit[Model: (Centres, Mixture)](
    model: Model, gather: Callable[[Model], Statistics], tolerance: float, most: int
) -> tuple[Model, Progress]:
    """Update until the change is within `tolerance`, by scikit-learn's rules: Lloyd's algorithm, or EM."""
    score = -np.inf
    for iteration in range(1, most + 1):
        statistics, earlier = gather(model), model
        if isinstance(model, Centres) and not statistics.counts.all():
            statistics = gather(Centres(model.means, int(np.count_nonzero(statistics.counts == 0))))
        model, gain, score = model.updated(statistics), statistics.mean_score - score, statistics.mean_score
        change = model.change(earlier, gain)
        if change < tolerance or (change == 0 and isinstance(model, Centres)):
            return model, Progress(score, iteration, True)
    return model, Progress(score, most, False)


def fit_points[Model: (Centres, Mixture)](
    model: Model, points: np.ndarray, tolerance: float, most: int
) -> tuple[Model, Progress]:
    return fit(model, lambda current: current.statistics(points), tolerance, most)


def default_regularisation(variances: np.ndarray) -> float:
    """scikit-learn's, but smaller for data in units so large that it would blur them."""
    return 1e-6 * min(1.0, 100 * float(variances.sum()) or 1.0)
