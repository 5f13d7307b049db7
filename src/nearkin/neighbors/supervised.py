"""What the classifier and the regressor share: their arguments, and who votes."""

from typing import Any

from sklearn.base import MultiOutputMixin

from nearkin import voting
from nearkin.errors import InputError
from nearkin.metrics import resolve_metric
from nearkin.neighbors.queries import KNeighborsBase


class KNeighborsVoter(MultiOutputMixin, KNeighborsBase):
    """An estimator whose k nearest rows vote."""

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: voting.Weighting | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.n_neighbors, self.weights = n_neighbors, weights
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.device = device

    def _ballots(self, X: Any) -> voting.Ballots:
        hits = self._nearest(X)
        if self.weights == "distance" and resolve_metric(self.effective_metric_).can_be_negative:
            raise InputError(
                f"Distances under {self.effective_metric_!r} can be negative, so "
                "weights='distance' has no meaning. Use 'uniform' or a function."
            )
        return voting.weigh(voting.one_vote_each(hits), self.weights or "uniform", hits.ids.shape)
