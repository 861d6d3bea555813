"""Starting models, fitted on a sample of shape (dimensions, n)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from clusterlib.algorithms.mixture.models import Centres, Covariance, Mixture, fit_points
from clusterlib.algorithms.sampling import check_distinct, count_distinct
from clusterlib.tiling.boxes import compact_order

# Runs independent calls, perhaps in parallel, and gives their results in order.
Mapper = Callable[[Sequence[Callable[[], Any]]], list[Any]]

_SAMPLE_POINTS = 30_000
_SAMPLE_POINTS_A_COMPONENT = 30
_MOST_RESTARTS = 12
_RESTARTS_FOR_EACH_K = 2
_COMPACT_POINTS = 256
_STRAY_RADII = 20
_MOST_STRAYS = 16


def sample_size(components: int) -> int:
    return max(_SAMPLE_POINTS, _SAMPLE_POINTS_A_COMPONENT * components)


def stray_limits(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """A centre, and a squared distance from it that only strays exceed."""
    centre = np.median(sample, axis=1)
    return centre, _STRAY_RADII**2 * float(np.quantile(((sample - centre[:, None]) ** 2).sum(axis=0), 0.95) or np.inf)


def strays(points: np.ndarray, centre: np.ndarray, limit: float) -> np.ndarray:
    """The farthest few points beyond the limit. A sample misses them, yet one can outweigh all the rest in a fit."""
    squares = sum((axis - middle) ** 2 for axis, middle in zip(points, centre, strict=True))
    far = np.flatnonzero(squares > limit)
    return points[:, far[np.argsort(-np.asarray(squares)[far], kind="stable")[:_MOST_STRAYS]]]


def with_strays(sample: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    far = strays(candidates, *stray_limits(sample))
    unseen = [not (sample == point[:, None]).all(axis=0).any() for point in far.T]
    return np.ascontiguousarray(np.hstack([sample, far[:, np.array(unseen, bool)]]))


def in_compact_blocks(points: np.ndarray) -> np.ndarray:
    """The order in which a pass can skip the most components."""
    return compact_order(points, _COMPACT_POINTS)


def start_centres(sample: np.ndarray, count: int, seed: int, run: Mapper) -> Centres:
    check_distinct(sample, count)
    tries = run([partial(_try_centres, sample, count, [seed, attempt], 100) for attempt in range(_restarts(count))])
    return max(tries, key=lambda attempt: attempt[1])[0]


def rough_centres(sample: np.ndarray, most: int, seed: int) -> np.ndarray:
    return _try_centres(sample, min(most, count_distinct(sample)), [seed], 10)[0].means


def start_mixture(
    sample: np.ndarray, count: int | None, most: int, kind: Covariance, regularisation: float, seed: int, run: Mapper
) -> Mixture:
    """The likeliest of several fits. Without a `count`, the one up to `most` with the lowest BIC on the sample."""
    sample = np.ascontiguousarray(sample[:, in_compact_blocks(sample)])
    attempt = partial(try_mixture, sample, kind=kind, regularisation=regularisation)
    tries = []
    if count is None:
        counts = range(1, min(most, max(count_distinct(sample) // (len(sample) + 2), 1)) + 1)
        calls = [partial(attempt, each, [seed, 1, n]) for each in counts for n in range(_RESTARTS_FOR_EACH_K)]
        tries = [min(run(calls), key=lambda tried: tried[0].bic(tried[1], sample.shape[1]))]
        count = len(tries[0][0].means)
    check_distinct(sample, count)
    tries += run([partial(attempt, count, [seed, 2, n], tolerance=1e-4) for n in range(_restarts(count))])
    return max(tries, key=lambda tried: tried[1])[0]


def try_mixture(
    sample: np.ndarray, count: int, seed: list[int], kind: Covariance, regularisation: float, tolerance: float = 1e-3
) -> tuple[Mixture, float]:
    """One fit from a k-means start, with its mean log-likelihood."""
    start = Mixture.around(_try_centres(sample, count, seed, 10)[0].means, sample, kind, regularisation)
    mixture, progress = fit_points(start, sample, tolerance, 200)
    return mixture, progress.score


def _try_centres(sample: np.ndarray, count: int, seed: list[int], iterations: int) -> tuple[Centres, float]:
    centres, progress = fit_points(
        Centres(_spread_out(sample, count, np.random.default_rng(seed))), sample, 0, iterations
    )
    return centres, progress.score


def _spread_out(sample: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """k-means++ seeds, from a subsample that keeps it quick."""
    from sklearn.cluster import kmeans_plusplus

    # The order of a compact sample varies with the processor, and the seeds must not.
    size, canonical = max(2000, 10 * count), np.lexsort(sample)
    chosen = with_strays(sample[:, canonical[random.permutation(sample.shape[1])[:size]]], sample)
    if sample.shape[1] > size and count_distinct(chosen) < count:
        chosen = sample[:, canonical]
    # scikit-learn's distances lose their digits at map coordinates.
    rows = kmeans_plusplus((chosen - chosen[:, :1]).T, count, random_state=int(random.integers(2**32)))[1]
    return np.ascontiguousarray(chosen.T[rows])


def _restarts(count: int) -> int:
    return int(np.clip(800 // count, 1, _MOST_RESTARTS))
