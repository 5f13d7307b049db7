"""Neighbours with no target."""

from typing import Any, Self

from nearkin.neighbors.queries import KNeighborsBase, RadiusNeighborsBase


class NearestNeighbors(KNeighborsBase, RadiusNeighborsBase):
    """Find stored rows near to queries. The arguments are scikit-learn's, and `recall`."""

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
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
        """Store a copy of the rows."""
        self._fit_rows(X)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Store more rows, which are numbered after the others."""
        self._fit_rows(X, afresh=not hasattr(self, "_index"))
        return self
