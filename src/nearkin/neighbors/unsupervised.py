"""Neighbours with no target."""

from typing import Any, Self

from nearkin.neighbors.queries import KNeighborsBase


class NearestNeighbors(KNeighborsBase):
    """Find stored rows near to queries. The arguments are those of scikit-learn's class."""

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.n_neighbors, self.radius = n_neighbors, radius
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store a copy of the rows."""
        self._store(X)
        return self
