"""DBSCAN of arrays."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self, get_args

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from clusterlib.algorithms.dbscan.in_memory import dbscan
from clusterlib.algorithms.dbscan.merge import Neighbourhood
from clusterlib.algorithms.metrics import Metric, make_space, needs_moments
from clusterlib.algorithms.moments import Moments
from clusterlib.limits import LARGEST_EPS, SMALLEST_EPS


class DBSCAN(ClusterMixin, BaseEstimator):
    """DBSCAN with the labels of `sklearn.cluster.DBSCAN`, in memory that does not grow with `eps`.

    Parameters
    ----------
    eps : float
        Points at this distance or closer are neighbours.
    min_samples : int
        Neighbours, itself included, that make a point a core point.
    metric : {"euclidean", "manhattan", "mahalanobis", "pearson"}
        Mahalanobis distance uses the covariance of all the points. Pearson distance is 1 - r.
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
        "metric": [StrOptions(set(get_args(Metric)))],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self, eps: float = 0.5, *, min_samples: int = 5, metric: Metric = "euclidean", n_jobs: int | None = None
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: None = None) -> Self:
        """Cluster `X`, of shape (n_samples, n_features)."""
        self._validate_params()
        points = self._points = validate_data(self, X, dtype=np.float64, order="C")
        space = make_space(self.metric, None, Moments.of(points.T) if needs_moments(self.metric, False) else None)
        if space.moves_points:
            points = np.ascontiguousarray(space.image(points.T).T)
            if np.isnan(points).any():
                raise ValueError("A row whose values are all equal has no Pearson distance. Leave such rows out.")
        rule = Neighbourhood(space.radius(float(self.eps)), int(self.min_samples), space.is_manhattan)
        self.labels_, core = dbscan(points, rule, effective_n_jobs(self.n_jobs))
        self.core_sample_indices_ = np.flatnonzero(core)
        return self

    @property
    def components_(self) -> np.ndarray:
        check_is_fitted(self)
        return self._points[self.core_sample_indices_]
