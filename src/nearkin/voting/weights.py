"""How much a neighbour's vote counts, by its distance."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.errors import InputError
from nearkin.kernels.compiling import kernel
from nearkin.voting.ballots import Ballots

Weighting: TypeAlias = str | Callable[[NDArray[np.float64]], ArrayLike]

WEIGHTINGS = ("uniform", "distance")
_BOUNDLESS = 1e200  # a weight past this counts as infinite, so that no sum overflows
_MOST_VOTES = 1e40  # for a row, and for a class


def weigh(ballots: Ballots, weighting: Weighting, shape: tuple[int, ...] = (-1,)) -> Ballots:
    """Multiply each vote by its weight. A user's function is given the distances in `shape`.

    Where some of a query's weights are infinite, as at exact matches under 1/distance, those
    voters share its whole vote.
    """
    if weighting == "uniform":
        return ballots
    with np.errstate(divide="ignore", over="ignore"):
        if isinstance(weighting, str):
            weights = 1 / ballots.distances
        else:
            weights = _ask(weighting, ballots.distances.reshape(shape).copy())
    _multiply_votes(ballots, weights)
    return ballots._replace(votes=weights)


def check_votes(votes: NDArray[np.float64], name: str) -> None:
    """Require factors whose products and sums cannot overflow."""
    if not ((votes >= 0) & (votes <= _MOST_VOTES)).all():
        raise InputError(f"Each {name} must be a number from 0 to {_MOST_VOTES:g}.")


def _ask(
    function: Callable[[NDArray[np.float64]], ArrayLike], distances: NDArray[np.float64]
) -> NDArray[np.float64]:
    weights = np.array(function(distances), np.float64)
    if weights.shape != distances.shape:
        raise InputError(
            f"The weights function was given distances of shape {distances.shape}, "
            f"but returned shape {weights.shape}. It must return one weight for each."
        )
    if not (weights >= 0).all():
        place = np.argmin(weights >= 0)
        raise InputError(
            f"The weights function returned {weights.flat[place]:g} for the distance "
            f"{distances.flat[place]:g}. A weight must be zero or more."
        )
    return weights.ravel()


@kernel
def _multiply_votes(ballots: Ballots, weights: NDArray[np.float64]) -> None:
    for query in range(len(ballots.starts) - 1):
        start, stop = ballots.starts[query], ballots.starts[query + 1]
        exact = False
        for ballot in range(start, stop):
            exact |= (weights[ballot] > _BOUNDLESS) & (ballots.votes[ballot] > 0)
        for ballot in range(start, stop):
            weight = 1.0 * (weights[ballot] > _BOUNDLESS) if exact else weights[ballot]
            weights[ballot] = min(weight, _BOUNDLESS) * ballots.votes[ballot]
