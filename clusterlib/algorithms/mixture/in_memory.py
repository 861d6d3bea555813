"""Passes over an array of shape (n, dimensions), with threads for workers."""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from clusterlib.algorithms.mixture.models import Centres, Mixture, Statistics

# Fixed, so that the order of the sums does not depend on the number of threads.
_CHUNK_POINTS = 65_536


def in_chunks(points: np.ndarray) -> list[np.ndarray]:
    return [points[start : start + _CHUNK_POINTS].T for start in range(0, len(points), _CHUNK_POINTS)]


def statistics_in_threads(points: np.ndarray, pool: Executor) -> Callable[[Centres | Mixture], Statistics]:
    chunks = list(pool.map(lambda chunk: np.array(chunk, order="C"), in_chunks(points)))
    return lambda model: Statistics.total(pool.map(model.statistics, chunks))
