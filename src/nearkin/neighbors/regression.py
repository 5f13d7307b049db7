"""Regression by the neighbours' average."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import assert_all_finite

from nearkin import voting
from nearkin.neighbors.supervised import KNeighborsVoter


class KNeighborsRegressor(RegressorMixin, KNeighborsVoter):
    """Estimate from the k nearest rows. The arguments are those of scikit-learn's class."""

    def fit(self, X: Any, y: Any) -> Self:
        """Store a copy of the rows and their targets."""
        self._y = np.array(self._store(X, y), np.float64)
        assert_all_finite(self._y, input_name="y")  # None among objects has only now become NaN.
        return self

    def predict(self, X: Any) -> Any:
        """Give each query's estimate. With `X=None`, each stored row's, leaving it out."""
        ballots = self._ballots(X)
        if self._y.ndim == 1:
            return voting.averages(ballots, self._y[ballots.voters])
        return np.column_stack([voting.averages(ballots, y[ballots.voters]) for y in self._y.T])
