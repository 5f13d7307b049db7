"""What every estimator shares: its arguments, its index, and the checks on its input."""

import contextlib
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.metrics import DistanceMetric
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.errors import InputError
from nearkin.kernels.matrix import READABLE
from nearkin.kernels.threads import thread_limit
from nearkin.neighbors.arguments import METRIC_NAMES, effective_metric, index_arguments
from nearkin.neighbors.precomputed import Precomputed
from nearkin.search.index import Index

NO_TARGETS = "no_validation"  # as `validate_data` spells it


class NeighborsBase(MultiOutputMixin, BaseEstimator):
    """An estimator that keeps its rows in an `Index`."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "radius": [Interval(Real, 0, None, closed="both"), None],
        "weights": [StrOptions({"uniform", "distance"}), callable, None],
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "p": [Interval(Real, 0, np.inf, closed="right"), None],
        "metric": [StrOptions(METRIC_NAMES), callable, DistanceMetric],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
        "class_weight": [StrOptions({"balanced"}), dict, list, None],
        "tie_break": [StrOptions({"label", "nearest"})],
        "outlier_label": [Integral, str, "array-like", None],
        "mode": [StrOptions({"distance", "connectivity"})],
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        "novelty": ["boolean"],
        "recall": [Interval(Real, 0, 1, closed="right")],
    }
    _index: Index | Precomputed
    radius: Any = None  # scikit-learn gives every estimator both of these.
    n_neighbors: Any = None
    recall = 1.0  # A search by radius is always exact.

    def _take(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()`, each under its own name."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[None]:
        """Leave the estimator as it was if its input is refused."""
        before = dict(self.__dict__)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fit_rows(self, X: Any, afresh: bool = True) -> None:
        """Check and store rows that have no targets."""
        with self._fitting():
            self._store(self._checked(X, afresh=afresh)[0], afresh)

    def _checked(self, X: Any, y: Any = NO_TARGETS, afresh: bool = True) -> tuple[Any, Any]:
        """Check the arguments, and rows and targets that are to be stored."""
        self._validate_params()
        X = X._index.rows if isinstance(X, NeighborsBase) else X
        supervised = y is not NO_TARGETS
        options = {"multi_output": True} if supervised else {}
        checked = validate_data(
            self,
            X,
            y,
            afresh,
            accept_sparse="csr",
            ensure_all_finite=False,
            **options,
        )
        return checked if supervised else (checked, None)

    def _store(self, rows: Any, afresh: bool = True) -> None:
        """Index checked rows, in place of any others or after them."""
        with self._threads():
            if not afresh:
                self._index.add(rows)
            else:
                metric, parameters = effective_metric(self)
                self._index = self._indexed(rows, metric, parameters)
                self.effective_metric_, self.effective_metric_params_ = metric, parameters
        self.n_samples_fit_ = len(self._index)

    def _indexed(self, rows: Any, metric: Any, parameters: dict[str, Any]) -> Any:
        if metric != "precomputed":
            return Index(rows, recall=self.recall, **index_arguments(metric, parameters))
        if self.recall < 1:
            raise InputError("Precomputed distances have no approximate form. Leave recall at 1.")
        return Precomputed(rows)

    def _as_queries(self, X: Any) -> tuple[Any, Any]:
        """Check queries as scikit-learn does. None means the stored rows, each left out in turn."""
        if not hasattr(self, "_index"):
            check_is_fitted(self, "_index")
        if X is None:
            return self._index.rows, np.arange(self.n_samples_fit_)
        # scikit-learn's checks cost more than a search, and the index repeats them for an array.
        names = getattr(self, "feature_names_in_", None)
        values: Any = X if names is None else None
        if (
            names is not None
            and hasattr(X, "iloc")
            and X.ndim == 2
            and X.columns.tolist() == names.tolist()
        ):
            values = X.to_numpy()
        is_plain = type(values) is np.ndarray and values.ndim == 2 and values.dtype in READABLE
        if is_plain and len(values) and values.shape[1] == self.n_features_in_:
            return values, None
        checked = validate_data(self, X, reset=False, accept_sparse="csr", ensure_all_finite=False)
        return checked, None

    def _threads(self) -> Any:
        return thread_limit(None if self.n_jobs in (None, -1) else effective_n_jobs(self.n_jobs))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_index")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags
