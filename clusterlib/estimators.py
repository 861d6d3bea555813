"""scikit-learn estimators for arrays in memory."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted, validate_data

from clusterlib.algorithms.dbscan.in_memory import dbscan
from clusterlib.limits import LARGEST_EPS, SMALLEST_EPS


class DBSCAN(ClusterMixin, BaseEstimator):
    """Euclidean DBSCAN with the labels of `sklearn.cluster.DBSCAN`, in memory that does not grow with `eps`.

    Parameters
    ----------
    eps : float
        Points at this distance or closer are neighbours.
    min_samples : int
        Neighbours, itself included, that make a point a core point.
    n_jobs : int or None
        Threads; None is one and -1 is one for each core. The labels do not depend on it.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Clusters from 0, and -1 for noise.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
    components_ : ndarray of shape (n_core_samples, n_features)
        The core points, taken from the fitted array when asked for.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "eps": [Interval(Real, SMALLEST_EPS, LARGEST_EPS, closed="both")],
        "min_samples": [Interval(Integral, 1, None, closed="left")],
        "n_jobs": [Integral, None],
    }

    def __init__(self, eps: float = 0.5, *, min_samples: int = 5, n_jobs: int | None = None) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: None = None) -> Self:
        """Cluster `X`, of shape (n_samples, n_features)."""
        self._validate_params()
        self._points = validate_data(self, X, dtype=np.float64, order="C")
        self.labels_, core = dbscan(self._points, float(self.eps), int(self.min_samples), effective_n_jobs(self.n_jobs))
        self.core_sample_indices_ = np.flatnonzero(core)
        return self

    @property
    def components_(self) -> np.ndarray:
        check_is_fitted(self)
        return self._points[self.core_sample_indices_]
