"""Gaussian mixtures of arrays."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self, get_args

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from clusterlib.algorithms.mixture.in_memory import in_chunks, statistics_in_threads
from clusterlib.algorithms.mixture.models import Assignment, Covariance, Mixture, default_regularisation, fit
from clusterlib.algorithms.mixture.starts import Mapper, sample_size, start_mixture, with_strays
from clusterlib.algorithms.sampling import draws


class GaussianMixture(DensityMixin, BaseEstimator):
    """A Gaussian mixture fitted by EM, in memory that does not grow with points x components.

    From the same start it equals `sklearn.mixture.GaussianMixture`, whose parameters and attributes these are. It also
    keeps its digits at map coordinates.

    Parameters
    ----------
    n_components : int or None
        None chooses the number, up to `max_components`, by BIC on a sample.
    reg_covar : float or None
        Added to every variance. None is 1e-6, or less for data whose variance is under 0.01.
    weights_init, means_init, precisions_init : array-like or None
        What is not given comes from the likeliest of several fits on a sample.
    n_jobs : int or None
        Threads; None is one and -1 is one for each core. The result does not depend on it.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "covariance_type": [StrOptions(set(get_args(Covariance)))],
        "tol": [Interval(Real, 0, None, closed="left")],
        "reg_covar": [Interval(Real, 0, None, closed="left"), None],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "max_components": [Interval(Integral, 1, None, closed="left")],
        **{name: ["array-like", None] for name in ("weights_init", "means_init", "precisions_init")},
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        n_components: int | None = 1,
        *,
        covariance_type: Covariance = "full",
        tol: float = 1e-3,
        reg_covar: float | None = None,
        max_iter: int = 100,
        max_components: int = 32,
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.max_components = max_components
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: None = None) -> Self:
        self._validate_params()
        points = validate_data(self, X, dtype=np.float64)
        with ThreadPoolExecutor(effective_n_jobs(self.n_jobs)) as pool:
            start = self._start(points, lambda calls: list(pool.map(lambda call: call(), calls)))
            mixture, progress = fit(start, statistics_in_threads(points, pool), self.tol, self.max_iter)
        if not progress.converged:
            warnings.warn(
                f"EM did not converge in {self.max_iter} iterations. Raise max_iter or tol.", ConvergenceWarning, 2
            )
        self._mixture = mixture
        self.lower_bound_, self.n_iter_, self.converged_ = progress
        self.weights_, self.means_ = mixture.weights, mixture.means
        self.covariances_ = self._packed(mixture.covariances)
        self.precisions_ = self._packed(np.linalg.inv(mixture.covariances))
        return self

    def fit_predict(self, X: Any, y: None = None) -> np.ndarray:
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> np.ndarray:
        return self._assigned(X, lambda assignment: assignment.labels.astype(np.int64))

    def predict_proba(self, X: Any) -> np.ndarray:
        from scipy.special import softmax

        points = self._checked(X)
        return np.asarray(softmax(self._mixture.log_densities(points.T), axis=0).T)

    def score_samples(self, X: Any) -> np.ndarray:
        return self._assigned(X, lambda assignment: assignment.log_likelihoods)

    def score(self, X: Any, y: None = None) -> float:
        return float(self.score_samples(X).mean())

    def bic(self, X: Any) -> float:
        scores = self.score_samples(X)
        return self._mixture.bic(scores.mean(), len(scores))

    def aic(self, X: Any) -> float:
        return float(-2 * self.score_samples(X).sum() + 2 * self._mixture.free_parameters)

    def _checked(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, dtype=np.float64, reset=False))

    def _assigned(self, X: Any, field: Callable[[Assignment], np.ndarray]) -> np.ndarray:
        chunks = in_chunks(self._checked(X))
        with ThreadPoolExecutor(effective_n_jobs(self.n_jobs)) as pool:
            return np.concatenate(list(pool.map(lambda chunk: field(self._mixture.assign(chunk)), chunks)))

    def _start(self, points: np.ndarray, run: Mapper) -> Mixture:
        count, dimensions, kind = self.n_components, points.shape[1], self.covariance_type
        regularisation = self.reg_covar
        if regularisation == 0 and not np.ptp(points, axis=0).all():
            raise ValueError("A column is constant, so reg_covar must be above zero.")
        if regularisation is None:
            regularisation = default_regularisation(points[:: len(points) // 1000 + 1].var(axis=0))
        given = {
            name: np.array(values, float)
            for name, values in (("weights", self.weights_init), ("means", self.means_init))
            if values is not None
        }
        if self.precisions_init is not None:
            given["covariances"] = np.linalg.inv(self._unpacked(np.array(self.precisions_init, float), dimensions))
        shapes = {"weights": (count,), "means": (count, dimensions), "covariances": (count, dimensions, dimensions)}
        for name, values in given.items():
            if values.shape != shapes[name]:
                raise ValueError(f"The initial {name} do not fit {count} components in {dimensions} dimensions.")
            if not np.isfinite(values).all() or (name == "weights" and values.min() <= 0):
                raise ValueError(f"The initial {name} must be finite, and weights above zero.")
        if len(given) == len(shapes):
            return Mixture(given["weights"], given["means"], given["covariances"], kind, regularisation)

        state = self.random_state
        seed = int(state) if isinstance(state, Integral) else int(check_random_state(state).randint(2**31))
        rate = sample_size(count or self.max_components) / len(points)
        sample = with_strays(points[draws(np.arange(len(points)), seed) < rate].T, points.T)
        if "means" not in given:
            start = start_mixture(sample, count, self.max_components, kind, regularisation, seed, run)
        else:
            start = Mixture.around(given["means"], sample, kind, regularisation)
        return replace(start, **given)  # type: ignore[arg-type]

    def _packed(self, matrices: np.ndarray) -> np.ndarray:
        """In scikit-learn's shape for this type of covariance."""
        diagonals = np.diagonal(matrices, axis1=1, axis2=2)
        forms = {"full": matrices, "tied": matrices[0], "diag": diagonals, "spherical": diagonals[:, 0]}
        return np.array(forms[self.covariance_type])

    def _unpacked(self, packed: np.ndarray, dimensions: int) -> np.ndarray:
        if self.covariance_type in ("diag", "spherical"):
            return packed.reshape(len(packed), 1, -1) * np.eye(dimensions)
        return packed if self.covariance_type == "full" else np.array([packed] * (self.n_components or 1))
