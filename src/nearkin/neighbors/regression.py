"""Regression by the neighbours' average."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import assert_all_finite

from nearkin import voting
from nearkin.errors import InputError
from nearkin.neighbors.supervised import KNeighborsVoter, RadiusVoter, Voter


class _Regressor(RegressorMixin, Voter):
    _y: NDArray[np.float64]

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Store more rows."""
        return self._learn(X, y, sample_weight, not hasattr(self, "_index"))

    def _targets(self, y: Any, votes: NDArray[np.float64], afresh: bool) -> dict[str, Any]:
        y = np.array(y, np.float64)
        assert_all_finite(y, input_name="y")  # None among objects has only now become NaN.
        if not afresh and y.shape[1:] != self._y.shape[1:]:
            raise InputError(f"y has the shape {y.shape}, but the stored targets {self._y.shape}.")
        return {"_y": y if afresh else np.concatenate([self._y, y])}

    def predict(self, X: Any) -> Any:
        """Give each query's estimate. With `X=None`, each stored row's, leaving it out."""
        ballots, answered = self._ballots(X)
        if self._y.ndim == 1:
            means = voting.averages(ballots, self._y[ballots.voters])
        else:
            means = np.column_stack(
                [voting.averages(ballots, y[ballots.voters]) for y in self._y.T]
            )
        if answered is None:
            return means
        message = "One or more samples have no neighbors within specified radius; predicting NaN."
        warnings.warn(message, stacklevel=2)
        whole = np.full((len(answered), *self._y.shape[1:]), np.nan)
        whole[answered] = means
        return whole


class KNeighborsRegressor(_Regressor, KNeighborsVoter):
    """Estimate from the k nearest rows. The arguments are scikit-learn's, and `recall`."""

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: voting.Weighting | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        recall: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())


class RadiusNeighborsRegressor(_Regressor, RadiusVoter):
    """Estimate from the rows within a radius. The arguments are those of scikit-learn's class."""

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: voting.Weighting | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())
