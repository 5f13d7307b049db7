"""Count the votes: each class's share, the winning class, or the average target.

Labels and targets are given for each ballot. Labels run from 0, in the classes' sorted order.
"""

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.kernels.compiling import kernel
from nearkin.search.ties import TIED
from nearkin.voting.ballots import Ballots


def class_shares(ballots: Ballots, labels: NDArray[np.int64], classes: int) -> NDArray[np.float64]:
    """Give each class's share of each query's vote, (queries, classes)."""
    shares = np.zeros((len(ballots.starts) - 1, classes))
    _add_by_class(ballots, labels, shares)
    return np.divide(shares, _turnout(ballots)[:, None], out=shares)


def winners(
    ballots: Ballots, labels: NDArray[np.int64], class_sizes: NDArray[np.int64], by_nearest: bool
) -> NDArray[np.int64]:
    """Give each query's label with the most votes. A tied vote goes to the smaller label.

    With `by_nearest`, votes are tied to within rounding, and a tie goes first to the class with
    the nearest neighbour, then to the commoner class.
    """
    elected = np.empty(len(_turnout(ballots)), np.int64)
    _elect(ballots, labels, class_sizes, by_nearest, np.zeros(len(class_sizes)), elected)
    return elected


def averages(ballots: Ballots, targets: NDArray[np.float64]) -> NDArray[np.float64]:
    """Give each query's mean target, weighted by the votes."""
    turnout = _turnout(ballots)
    means = np.empty(len(turnout))
    _average(ballots, targets, turnout, means)
    return means


def medians(ballots: Ballots, targets: NDArray[np.float64]) -> NDArray[np.float64]:
    """Give each query's weighted median. Where the votes split evenly, it is the midpoint."""
    turnout, order = _turnout(ballots), np.lexsort((targets, ballots.queries))
    middles = np.empty(len(turnout))
    _halve(ballots._replace(votes=ballots.votes[order]), targets[order], turnout, middles)
    return middles


def cheapest(
    shares: NDArray[np.float64], costs: NDArray[np.float64], elected: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Give each query's label of least expected cost. A tie goes to the elected label, if it can.

    `costs` is [true label, answer].
    """
    expected = np.einsum("qt,ta->qa", shares, costs)
    is_least = expected <= expected.min(axis=1, keepdims=True) * TIED
    return np.where(is_least[np.arange(len(elected)), elected], elected, is_least.argmax(axis=1))


@kernel
def _halve(
    ballots: Ballots,
    targets: NDArray[np.float64],
    turnout: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None:
    for query in range(len(out)):
        below, lower = 0.0, np.nan
        for ballot in range(ballots.starts[query], ballots.starts[query + 1]):
            below += ballots.votes[ballot]
            if lower != lower and 2 * below * TIED >= turnout[query]:
                lower = targets[ballot]
            if 2 * below > turnout[query] * TIED:
                out[query] = (lower + targets[ballot]) / 2
                break


def _turnout(ballots: Ballots) -> NDArray[np.float64]:
    totals = np.add.reduceat(ballots.votes, ballots.starts[:-1])
    if np.count_nonzero(totals) < len(totals):
        raise InputError(
            "All neighbours of some query have zero weights, so it has no answer. "
            "Keep weights and class_weight above zero for the nearest neighbour."
        )
    return totals


@kernel
def _add_by_class(ballots: Ballots, labels: NDArray[np.int64], out: NDArray[np.float64]) -> None:
    for query in range(len(out)):
        for ballot in range(ballots.starts[query], ballots.starts[query + 1]):
            out[query, labels[ballot]] += ballots.votes[ballot]


@kernel
def _elect(
    ballots: Ballots,
    labels: NDArray[np.int64],
    class_sizes: NDArray[np.int64],
    by_nearest: bool,
    totals: NDArray[np.float64],
    out: NDArray[np.int64],
) -> None:
    """Only the voters' classes are touched, so the cost does not grow with the class count."""
    for query in range(len(out)):
        start, stop = ballots.starts[query], ballots.starts[query + 1]
        most = 0.0
        for ballot in range(start, stop):
            totals[labels[ballot]] += ballots.votes[ballot]
            most = max(most, totals[labels[ballot]])
        enough = most / TIED if by_nearest else most
        best, best_size, farthest = -1, -1, np.inf
        for ballot in range(start, stop):
            label = labels[ballot]
            if totals[label] < enough or ballots.votes[ballot] == 0:
                continue
            if by_nearest and best < 0:
                farthest = ballots.distances[ballot] * TIED
            size = class_sizes[label] if by_nearest else 0
            better = size > best_size or (size == best_size and label < best)
            if better and (best < 0 or ballots.distances[ballot] <= farthest):
                best, best_size = label, size
        out[query] = best
        for ballot in range(start, stop):
            totals[labels[ballot]] = 0.0


@kernel
def _average(
    ballots: Ballots,
    targets: NDArray[np.float64],
    turnout: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None:
    """Sum differences from the heaviest voter's target, so that equal targets give just that."""
    for query in range(len(out)):
        start, stop = ballots.starts[query], ballots.starts[query + 1]
        heaviest = start
        for ballot in range(start, stop):
            heaviest = ballot if ballots.votes[ballot] > ballots.votes[heaviest] else heaviest
        shift = 0.0
        for ballot in range(start, stop):
            shift += ballots.votes[ballot] / turnout[query] * (targets[ballot] - targets[heaviest])
        out[query] = targets[heaviest] + shift
