"""What every estimator shares: its arguments, its index, and the checks on its input."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.errors import InputError
from nearkin.kernels.matrix import READABLE
from nearkin.kernels.threads import thread_limit
from nearkin.metrics import METRICS
from nearkin.search.checks import from_card, is_on_card
from nearkin.search.index import Index


class NeighborsBase(BaseEstimator):
    """An estimator that keeps its rows in an `Index`."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "radius": [Interval(Real, 0, None, closed="both"), None],
        "weights": [StrOptions({"uniform", "distance"}), callable, None],
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [StrOptions({*METRICS, "minkowski"})],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
        "device": [object],  # `Index` names what is wrong with one.
    }

    def _store(self, X: Any, y: Any = "no_validation") -> Any:
        """Check the arguments and the data, and index the rows. Give the checked targets."""
        self._validate_params()
        supervised = not (isinstance(y, str) and y == "no_validation")
        options, y = {"multi_output": True} if supervised else {}, from_card(y)
        # scikit-learn cannot read rows on a card, so it checks a blank of their shape.
        seen = np.broadcast_to(0.0, X.shape) if is_on_card(X) else X
        checked = validate_data(self, seen, y, ensure_all_finite=False, **options)
        rows, targets = checked if supervised else (checked, None)
        rows = rows if seen is X else X
        parameters = dict(self.metric_params or {})
        p = parameters.pop("p", self.p)
        if parameters:
            raise InputError(f"The metric {self.metric!r} takes no {next(iter(parameters))!r}.")
        with self._threads():
            self._index = Index(rows, metric=self.metric, p=p, device=self.device)
        self.effective_metric_ = "euclidean" if self.metric == "minkowski" else self.metric
        self.effective_metric_params_ = parameters
        self.n_samples_fit_ = len(rows)
        return targets

    def _as_queries(self, X: Any) -> Any:
        """Check queries as scikit-learn does. None means the stored rows."""
        if not hasattr(self, "_index"):
            check_is_fitted(self, "_index")
        if X is None:
            return self._index.rows
        if is_on_card(X):
            validate_data(self, np.broadcast_to(0.0, X.shape), reset=False, ensure_all_finite=False)
            return X
        # scikit-learn's checks cost more than a search, and the index repeats them for an array.
        plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype in READABLE and len(X) > 0
        if plain and X.shape[1] == self.n_features_in_ and not hasattr(self, "feature_names_in_"):
            return X
        return validate_data(self, X, reset=False, ensure_all_finite=False)

    def _threads(self) -> Any:
        return thread_limit(None if self.n_jobs in (None, -1) else effective_n_jobs(self.n_jobs))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_index")
