"""Sparse graphs of neighbours, from a transformer or from a function."""

from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import StrOptions, validate_params

from nearkin.errors import InputError
from nearkin.neighbors.base import NeighborsBase
from nearkin.neighbors.queries import KNeighborsBase, RadiusNeighborsBase
from nearkin.neighbors.unsupervised import NearestNeighbors

_OWN_ARGUMENTS = {
    "mode": [StrOptions({"connectivity", "distance"})],
    "include_self": ["boolean", StrOptions({"auto"})],
}


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsBase):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Store a copy of the rows."""
        self._fit_rows(X)
        self._n_features_out = self.n_samples_fit_
        return self


class KNeighborsTransformer(_Transformer, KNeighborsBase):
    """Turn rows into a graph of their k nearest. The arguments are scikit-learn's, and `recall`."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        recall: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())

    def transform(self, X: Any) -> Any:
        """Give the graph. In "distance" mode a row has one neighbour more, as it may be its own."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(_Transformer, RadiusNeighborsBase):
    """Turn rows into a graph of those within a radius. The arguments are scikit-learn's."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())

    def transform(self, X: Any) -> Any:
        """Give the graph."""
        return self.radius_neighbors_graph(X, mode=self.mode)


@validate_params(_OWN_ARGUMENTS, prefer_skip_nested_validation=False)
def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    recall: float = 1.0,
    n_jobs: int | None = None,
) -> Any:
    """Give the graph from each row to its k nearest. `X` may be a fitted estimator."""
    fitted = _fitted(X, n_jobs, recall, metric=metric, p=p, metric_params=metric_params)
    return fitted.kneighbors_graph(_queries(fitted, include_self, mode), n_neighbors, mode)


@validate_params(_OWN_ARGUMENTS, prefer_skip_nested_validation=False)
def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """Give the graph from each row to those within a radius. `X` may be a fitted estimator."""
    fitted = _fitted(X, n_jobs, 1.0, metric=metric, p=p, metric_params=metric_params)
    return fitted.radius_neighbors_graph(_queries(fitted, include_self, mode), radius, mode)


def _fitted(X: Any, n_jobs: int | None, recall: float, **measure: Any) -> Any:
    if not isinstance(X, NeighborsBase):
        # Without their column names, as the stored rows will be the queries.
        fitted = NearestNeighbors(n_jobs=n_jobs, recall=recall, **measure).fit(X)
        fitted.__dict__.pop("feature_names_in_", None)
        return fitted
    for name, value in measure.items():
        if getattr(X, name) != value:
            raise InputError(
                f"Got {value!r} for {name}, while the estimator has {getattr(X, name)!r}."
            )
    return X


def _queries(fitted: Any, include_self: bool | str, mode: str) -> Any:
    included = mode == "connectivity" if include_self == "auto" else include_self
    return fitted._index.rows if included else None
