"""Fused passes over points of shape (dimensions, n). Memory is a block of points times the components, whatever n.

Sums are taken about each component's current mean, so map coordinates lose no digits.
"""

from typing import NamedTuple

import numpy as np
from numba import float64, int64

from clusterlib.algorithms.jit import inlined, kernel, reordering

BLOCK = 256
# A component this far below the best, in log density, is under the rounding error of their sum.
_NEGLIGIBLE = 38.0
_LIKELY = 8.0
_EXP_TERMS = tuple(1 / float(np.prod(np.arange(1.0, power + 1))) for power in range(12, -1, -1))


class Densities(NamedTuple):
    """Component c has the weighted log density `peaks[c] - |whiteners[c] @ (x - means[c])|^2 / 2`."""

    means: np.ndarray
    whiteners: np.ndarray  # lower triangular
    peaks: np.ndarray


class _Work(NamedTuple):
    active: np.ndarray  # the components that matter in this block
    scores: np.ndarray  # (active, BLOCK) log densities, and then their ratios to the best
    best: np.ndarray
    totals: np.ndarray
    ceilings: np.ndarray  # of each component's score in this block
    box: np.ndarray  # the block's centre and half sides
    steps: np.ndarray  # (dimensions, BLOCK) from one mean
    line: np.ndarray


def new_work(densities: Densities) -> _Work:
    count, dimensions = densities.means.shape
    shapes = [(count, BLOCK), (BLOCK,), (BLOCK,), (count,), (2, dimensions), (dimensions, BLOCK), (BLOCK,)]
    return _Work(np.empty(count, np.int64), *[np.empty(shape) for shape in shapes])


@reordering
@kernel
def expect(
    points: np.ndarray, densities: Densities, work: _Work, counts: np.ndarray, sums: np.ndarray, products: np.ndarray
) -> float:
    """Add the responsibility-weighted count, steps and their products (lower triangle). Returns the log-likelihood."""
    likelihood = 0.0
    for start in range(0, points.shape[1], BLOCK):
        size = min(BLOCK, points.shape[1] - start)
        active = _score(points, start, size, densities, work)
        _exponentiate(size, active, work)
        likelihood += _log_likelihood(size, work)
        for point in range(size):
            work.totals[point] = 1 / work.totals[point]
        for slot in range(active):
            component, shares = work.active[slot], work.scores[slot]
            count = 0.0
            for point in range(size):
                shares[point] *= work.totals[point]
                count += shares[point]
            if count == 0:
                continue
            counts[component] += count
            _step(points, start, size, densities.means[component], work.steps)
            for axis in range(len(points)):
                total = 0.0
                for point in range(size):
                    work.line[point] = shares[point] * work.steps[axis, point]
                    total += work.line[point]
                sums[component, axis] += total
                for other in range(axis + 1):
                    total = 0.0
                    for point in range(size):
                        total += work.line[point] * work.steps[other, point]
                    products[component, axis, other] += total
    return likelihood


@reordering
@kernel
def assign(
    points: np.ndarray, densities: Densities, work: _Work, labels: np.ndarray, best: np.ndarray, totals: np.ndarray
) -> None:
    """Write each point's likeliest component, that one's log density, and the mixture's density as a multiple of it."""
    for start in range(0, points.shape[1], BLOCK):
        size = min(BLOCK, points.shape[1] - start)
        active = _score(points, start, size, densities, work)
        for point in range(size):
            work.line[point] = len(work.active)
        for slot in range(active):
            component = float64(work.active[slot])
            for point in range(size):
                wins = (work.scores[slot, point] == work.best[point]) & (component < work.line[point])
                work.line[point] = component if wins else work.line[point]
        _exponentiate(size, active, work)
        for point in range(size):
            labels[start + point] = work.line[point]
            best[start + point], totals[start + point] = work.best[point], work.totals[point]


@reordering
@kernel
def nearest(points: np.ndarray, means: np.ndarray, labels: np.ndarray, counts: np.ndarray, sums: np.ndarray) -> float:
    """Write each point's nearest mean, and add to that one's count and steps. Returns the summed squared distances."""
    inertia = 0.0
    squares, least, winners = np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK, np.int64)
    last = len(points) - 1
    for start in range(0, points.shape[1], BLOCK):
        size = min(BLOCK, points.shape[1] - start)
        for point in range(size):
            least[point], winners[point], squares[point] = np.inf, 0, 0.0
        for component in range(len(means)):
            for axis in range(last):
                values, mean = points[axis, start:], means[component, axis]
                for point in range(size):
                    squares[point] = (squares[point] if axis else 0.0) + (values[point] - mean) ** 2
            values, mean = points[last, start:], means[component, last]
            for point in range(size):
                square = squares[point] + (values[point] - mean) ** 2
                winners[point] = component if square < least[point] else winners[point]
                least[point] = square if square < least[point] else least[point]
        for point in range(size):
            inertia += least[point]
            labels[start + point] = winners[point]
            counts[winners[point]] += 1
            for axis in range(len(points)):
                sums[winners[point], axis] += points[axis, start + point] - means[winners[point], axis]
    return inertia


@reordering
@inlined
def _score(points: np.ndarray, start: int, size: int, densities: Densities, work: _Work) -> int:
    """Score the components that can matter anywhere in the block's box, and return their number.

    The likely ones go first. Their worst best score then tells which of the others are negligible for every point.
    """
    _find_ceilings(points, start, size, densities, work)
    for point in range(size):
        work.best[point] = -np.inf
    active, upper, lower = 0, np.inf, -np.inf
    for ceiling in work.ceilings:
        lower = max(lower, ceiling - _LIKELY)
    for _ in range(2):
        for component in range(len(work.ceilings)):
            if lower <= work.ceilings[component] < upper:
                work.active[active] = component
                _score_one(points, start, size, densities, component, work, work.scores[active])
                active += 1
        upper, lower = lower, np.inf
        for point in range(size):
            lower = min(lower, work.best[point] - _NEGLIGIBLE)
    return active


@reordering
@inlined
def _find_ceilings(points: np.ndarray, start: int, size: int, densities: Densities, work: _Work) -> None:
    for axis in range(len(points)):
        values = points[axis, start:]
        low = high = values[0]
        for point in range(size):
            low, high = min(low, values[point]), max(high, values[point])
        work.box[0, axis], work.box[1, axis] = (low + high) / 2, (high - low) / 2
    for component in range(len(work.ceilings)):
        least = 0.0
        for axis in range(len(points)):
            middle = slack = 0.0
            for other in range(axis + 1):
                factor = densities.whiteners[component, axis, other]
                middle += factor * (work.box[0, other] - densities.means[component, other])
                slack += abs(factor) * work.box[1, other]
            least += max(abs(middle) - slack, 0.0) ** 2
        work.ceilings[component] = densities.peaks[component] - least / 2


@reordering
@inlined
def _score_one(
    points: np.ndarray, start: int, size: int, densities: Densities, component: int, work: _Work, scores: np.ndarray
) -> None:
    _step(points, start, size, densities.means[component], work.steps)
    for point in range(size):
        scores[point] = densities.peaks[component]
        work.line[point] = 0.0
    for axis in range(len(points)):
        for other in range(axis):
            factor = densities.whiteners[component, axis, other]
            if factor != 0:
                for point in range(size):
                    work.line[point] += factor * work.steps[other, point]
        factor = densities.whiteners[component, axis, axis]
        for point in range(size):
            scores[point] -= 0.5 * (work.line[point] + factor * work.steps[axis, point]) ** 2
            work.line[point] = 0.0
    for point in range(size):
        work.best[point] = scores[point] if scores[point] > work.best[point] else work.best[point]


@inlined
def _step(points: np.ndarray, start: int, size: int, mean: np.ndarray, steps: np.ndarray) -> None:
    for axis in range(len(points)):
        values, origin = points[axis, start:], mean[axis]
        for point in range(size):
            steps[axis, point] = values[point] - origin


@reordering
@inlined
def _exponentiate(size: int, active: int, work: _Work) -> None:
    """Turn scores into ratios to the best. The library's exp would keep the loop from being vectorised."""
    for point in range(size):
        work.totals[point] = 0.0
    for slot in range(active):
        scores = work.scores[slot]
        for point in range(size):
            gap = scores[point] - work.best[point]
            bounded = gap if gap > -_NEGLIGIBLE else 0.0
            halvings = np.floor(bounded * np.log2(np.e) + 0.5)
            rest, series = bounded - halvings * np.log(2.0), 0.0
            for term in _EXP_TERMS:
                series = series * rest + term
            exponent = np.int64((int64(halvings) + 1023) << 52)
            ratio = series * exponent.view(np.float64)
            scores[point] = ratio if gap > -_NEGLIGIBLE else 0.0
            work.totals[point] += scores[point]


@reordering
@inlined
def _log_likelihood(size: int, work: _Work) -> float:
    likelihood = 0.0
    # Totals lie between 1 and the number of components, so 32 of them can share one logarithm.
    for first in range(0, size, 32):
        product, totals, best = 1.0, work.totals[first:], work.best[first:]
        for point in range(min(32, size - first)):
            product *= totals[point]
            likelihood += best[point]
        likelihood += np.log(product)
    return likelihood
