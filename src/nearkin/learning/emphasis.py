"""Learn a weight for each term of the distance, from lists of neighbours.

Each row is predicted from its list, with votes of exp(-distance), and the weights descend on the
squared error. So the cost follows the rows times the length of a list.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.vectors import Vector
from nearkin.learning.cases import Cases
from nearkin.learning.settings import Settings

LISTED = 48  # neighbours
_STEPS = 6  # Stopping early keeps the weights from fitting noise.
_PULL = 0.25  # towards equal weights, on their logarithms
_FOLDS = 3
_WIDEST = 9.0  # logarithm


class Lists(NamedTuple):
    """Rows with their neighbours. Places that are not filled have no votes."""

    terms: NDArray[np.float32]  # [row, place, part]: each at a weight of 1
    votes: NDArray[np.float64]  # [row, place]
    outcomes: NDArray[Any]  # [row, place]
    truths: NDArray[Any]  # [row]
    classes: int
    power: int

    def take(self, rows: Any) -> "Lists":
        """Give some of the rows."""
        return Lists(
            self.terms[rows],
            self.votes[rows],
            self.outcomes[rows],
            self.truths[rows],
            self.classes,
            self.power,
        )


def list_neighbours(
    cases: Cases, rows: NDArray[np.intp], factors: Vector, plain: Settings
) -> Lists:
    """Leave out each of these rows, from cases whose terms have these factors."""
    shape, plain = (len(rows), LISTED), plain._replace(k=LISTED, weights="uniform")
    terms, votes = np.zeros((*shape, len(factors)), np.float32), np.zeros(shape)
    outcomes = np.zeros(shape, cases.outcomes.dtype)
    for around in cases.leave_out(rows, LISTED):
        ballots, told = cases.weigh(around, around.ballots(LISTED), plain)
        places = np.arange(len(told)) - ballots.starts[ballots.queries]
        kept = places < LISTED
        queries = around.queries[ballots.queries[kept]]
        at = queries, places[kept]
        terms[at] = np.minimum(
            cases.finder.terms(around.asked, queries, ballots.voters[kept]) / factors, 1e20
        )
        votes[at], outcomes[at] = ballots.votes[kept], told[kept]
    lists = Lists(
        terms,
        votes,
        outcomes,
        cases.outcomes[rows],
        cases.examples.classes,
        cases.finder.space.terms.power,
    )
    return lists.take(votes.any(axis=1))


def factors_of(logarithms: Vector) -> Vector:
    """The last logarithm is common to all, and sets how fast votes fall away."""
    return np.exp(np.clip(logarithms[:-1], -_WIDEST, _WIDEST) + np.clip(logarithms[-1], -25, 25))


def descend(lists: Lists, start: Vector, steps: int = _STEPS) -> Vector:
    """Give better logarithms."""
    from scipy.optimize import minimize  # It is slow to import.

    def objective(logarithms: Vector) -> tuple[float, Vector]:
        loss, slopes = _loss(lists, factors_of(logarithms))
        # As a likelihood, the error outweighs the pull more as rows grow, whatever its units.
        half, own = len(lists.truths) / 2, logarithms[:-1]
        slopes = slopes * half / loss
        return half * np.log(loss) + _PULL * np.sum(own**2), np.append(
            slopes + 2 * _PULL * own, slopes.sum()
        )

    return minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": steps}).x


def flattery(lists: Lists, start: Vector, learned: Vector) -> float:
    """Estimate by how much a row's mean loss is lower for its having helped to learn."""
    folds, unseen = np.arange(len(lists.truths)) % _FOLDS, 0.0
    for fold in range(_FOLDS):
        own = descend(lists.take(folds != fold), start, 2 * _STEPS)
        unseen += _loss(lists.take(folds == fold), factors_of(own))[0]
    # Learning from fewer rows overstates it.
    return max(unseen - _loss(lists, factors_of(learned))[0], 0) / len(folds) * (1 - 1 / _FOLDS)


def _loss(lists: Lists, factors: Vector) -> tuple[float, Vector]:
    """Give the summed squared error, and its slope in each factor's logarithm."""
    count = len(lists.truths)
    sums = (
        np.einsum("rpt,t->rp", lists.terms, factors.astype(np.float32)).astype(np.float64) + 1e-30
    )
    distances = np.where(lists.votes > 0, sums ** (1 / lists.power), np.inf)
    shares = lists.votes * np.exp(distances.min(axis=1, keepdims=True) - distances)
    shares /= shares.sum(axis=1, keepdims=True)
    if lists.classes:
        cells = np.arange(count)[:, None] * lists.classes + lists.outcomes
        errors = np.bincount(cells.ravel(), shares.ravel(), count * lists.classes)
        errors[np.arange(count) * lists.classes + lists.truths] -= 1
        blame = errors[cells]
    else:
        errors = np.sum(shares * lists.outcomes, axis=1) - lists.truths
        blame = errors[:, None] * (lists.outcomes - lists.truths[:, None])
    by_distance = -2 * shares * (blame - np.sum(shares * blame, axis=1, keepdims=True))
    by_sum = by_distance * sums ** (1 / lists.power - 1) / lists.power
    loss = float(np.sum(errors**2)) + 1e-300
    size = np.abs(by_sum).max() or 1  # so that float32 holds them
    return loss, np.einsum(
        "rp,rpt->t", (by_sum / size).astype(np.float32), lists.terms
    ) * factors * size
