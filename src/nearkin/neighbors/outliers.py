"""Score rows by how much sparser their neighbourhoods are than their neighbours' are."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from nearkin.errors import InputError
from nearkin.neighbors.queries import KNeighborsBase

_USUAL_OFFSET = -1.5
_LEAST_SPREAD = 1e-10  # keeps the density of repeated rows finite


def _only_with(novelty: bool) -> Callable[[Any], Any]:
    def check(estimator: Any) -> bool:
        if estimator.novelty != novelty:
            raise AttributeError(f"This method is not available when novelty={not novelty}.")
        return True

    return available_if(check)


class LocalOutlierFactor(OutlierMixin, KNeighborsBase):
    """Find outliers among the rows or, with `novelty`, among new ones, as scikit-learn's does."""

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        contamination: float | str = "auto",
        novelty: bool = False,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        recall: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store a copy of the rows, and score each against the others."""
        self._fit_rows(X)
        if self.n_neighbors > self.n_samples_fit_:
            warnings.warn(
                f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples "
                f"({self.n_samples_fit_}), so all the others are each one's neighbours.",
                stacklevel=2,
            )
        self.n_neighbors_ = max(min(self.n_neighbors, self.n_samples_fit_ - 1), 1)
        distances, ids = self.kneighbors(None, self.n_neighbors_)
        if distances.min() < 0:
            raise InputError("An outlier factor needs distances that are not negative.")
        self._reaches = distances[:, -1].copy()
        spreads = self._spreads(distances, ids)
        self._densities = 1 / spreads
        scores = self.negative_outlier_factor_ = -self._densities[ids].mean(axis=1) * spreads
        automatic = self.contamination == "auto"
        self.offset_ = _USUAL_OFFSET if automatic else np.quantile(scores, self.contamination)
        if scores.min() < -1e7 and not self.novelty:
            message = "Duplicate values are leading to incorrect results. Use more neighbours."
            warnings.warn(message, stacklevel=2)
        return self

    @_only_with(novelty=False)
    def fit_predict(self, X: Any, y: Any = None) -> Any:
        """Give -1 for each row that is an outlier, and 1 for the others."""
        return self.fit(X)._verdicts(None)

    @_only_with(novelty=True)
    def predict(self, X: Any = None) -> Any:
        """Give -1 for each query that is an outlier, and 1 for the others."""
        return self._verdicts(X)

    @_only_with(novelty=True)
    def decision_function(self, X: Any) -> Any:
        """Give scores that are negative for outliers."""
        return self._scores(X) - self.offset_

    @_only_with(novelty=True)
    def score_samples(self, X: Any) -> Any:
        """Give minus each query's outlier factor: about -1 for one that is like its neighbours."""
        return self._scores(X)

    def _verdicts(self, X: Any) -> Any:
        stored = X is None and hasattr(self, "offset_")
        return np.where(
            (self.negative_outlier_factor_ if stored else self._scores(X)) < self.offset_, -1, 1
        )

    def _scores(self, X: Any) -> Any:
        distances, ids = self.kneighbors(X, getattr(self, "n_neighbors_", None))
        return -self._densities[ids].mean(axis=1) * self._spreads(distances, ids)

    def _spreads(self, distances: NDArray[np.float64], ids: NDArray[np.int64]) -> Any:
        """Give the mean distance to the neighbours, each taken as no less than its own k-th."""
        return np.maximum(distances, self._reaches[ids]).mean(axis=1) + _LEAST_SPREAD
