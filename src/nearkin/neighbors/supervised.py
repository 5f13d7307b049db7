"""What the classifiers and the regressors share: fitting, and who votes."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin import voting
from nearkin.errors import InputError
from nearkin.neighbors.base import NeighborsBase
from nearkin.neighbors.queries import KNeighborsBase, RadiusNeighborsBase, as_objects
from nearkin.search.radius import Lists


def _as_votes(sample_weight: Any, rows: int) -> NDArray[np.float64]:
    given = 1 if sample_weight is None else sample_weight
    votes = np.full(rows, given, np.float64) if np.isscalar(given) else np.array(given, np.float64)
    if votes.shape != (rows,):
        raise InputError(f"sample_weight has the shape {votes.shape}, but there are {rows:,} rows.")
    voting.check_votes(votes, "sample_weight")
    return votes


class Voter(NeighborsBase):
    """An estimator whose stored rows vote."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Store a copy of the rows and their targets.

        A row's `sample_weight` multiplies its vote. With a weight of 0, it takes no voter's place.
        """
        return self._learn(X, y, sample_weight, True)

    def _learn(self, X: Any, y: Any, sample_weight: Any, afresh: bool, *more: Any) -> Self:
        with self._fitting():
            rows, y = self._checked(X, y, afresh)
            votes = _as_votes(sample_weight, len(y))
            votes = votes if afresh else np.concatenate([self._votes, votes])
            if not votes.any():
                raise InputError("Sample weights must contain at least one non-zero number.")
            learned = self._targets(y, votes, afresh, *more)
            self._store(rows, afresh)
        self._votes: NDArray[np.float64] = votes
        self._voters = None if votes.all() else np.flatnonzero(votes)
        self._is_even = bool((votes == 1).all())
        self.__dict__.update(learned)
        return self

    def _targets(self, y: Any, votes: NDArray[np.float64], afresh: bool) -> dict[str, Any]:
        """Give the attributes that hold these targets, after any that are stored."""
        raise NotImplementedError

    def _ballots(self, X: Any) -> tuple[voting.Ballots, NDArray[np.bool_] | None]:
        """Give the ballots, and which queries they are for if some have no voter."""
        raise NotImplementedError

    def _weighed(
        self, ballots: voting.Ballots, weighting: Any, shape: Any = (-1,)
    ) -> voting.Ballots:
        if weighting == "distance" and ballots.distances.min(initial=0) < 0:
            raise InputError(
                "This metric's distances can be negative, so weights='distance' has no meaning. "
                "Use 'uniform' or a function."
            )
        if not self._is_even:
            ballots = ballots._replace(votes=self._votes[ballots.voters])
        return voting.weigh(ballots, weighting or "uniform", shape)


class KNeighborsVoter(KNeighborsBase, Voter):
    """The k nearest rows vote."""

    def _ballots(self, X: Any) -> tuple[voting.Ballots, None]:
        hits = self._nearest(X, None, getattr(self, "_voters", None))
        ballots = voting.one_vote_each(hits)
        if len(ballots.votes) == hits.ids.size:
            return self._weighed(ballots, self.weights, hits.ids.shape), None
        if not hits.counts.all():
            raise InputError(
                f"Query {hits.counts.argmin()} has no distance to any row that can vote, as when "
                "all its values are missing."
            )
        return self._weighed(ballots, self.weights, (-1, 1)), None


class RadiusVoter(RadiusNeighborsBase, Voter):
    """The rows within a radius vote."""

    def _ballots(self, X: Any) -> tuple[voting.Ballots, NDArray[np.bool_] | None]:
        ids, distances, counts = self._within(X, None, getattr(self, "_voters", None))
        starts = np.concatenate([[0], np.cumsum(counts[counts > 0])])
        ballots = voting.Ballots(starts, ids.values, distances.values, np.ones(starts[-1]))

        def by_query(values: NDArray[np.float64]) -> Any:
            return np.concatenate(list(self.weights(as_objects(Lists(values, ids.starts)))))

        weighting = by_query if callable(self.weights) else self.weights
        return self._weighed(ballots, weighting), None if counts.all() else counts > 0
