"""How much a neighbour's vote counts, by its distance."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.errors import InputError
from nearkin.kernels.compiling import kernel
from nearkin.voting.ballots import Ballots

Weighting = str | Callable[[NDArray[np.float64]], ArrayLike]

# Each takes distances in units of the bandwidth, and each voter's nearest fellow's. The smooth
# ones are taken relative to that, so that they cannot all underflow.
_KERNELS: dict[str, Callable[[Any, Any], Any]] = {
    "gaussian": lambda u, least: np.exp((least - u) * (least + u) / 2),
    "exponential": lambda u, least: np.exp(least - u),
    "triangular": lambda u, _: np.maximum(1 - u, 0),
    "epanechnikov": lambda u, _: np.maximum(1 - u**2, 0),
    "biweight": lambda u, _: np.maximum(1 - u**2, 0) ** 2,
    "tricube": lambda u, _: np.maximum(1 - u**3, 0) ** 3,
}
_INVERSE_POWERS = {"distance": 1, "distance_squared": 2}
KERNELS = tuple(_KERNELS)
WEIGHTINGS = ("uniform", *_INVERSE_POWERS, *KERNELS)
_BOUNDLESS = 1e200  # a weight past this counts as infinite, so that no sum overflows
MOST_VOTES = 1e40  # for a row, and for a class


def usual_bandwidths(ballots: Ballots, kernel_name: str, k: int) -> NDArray[np.float64]:
    """Give each ballot a bandwidth at which its query's farthest voter still has a say."""
    farthest = ballots.distances[ballots.starts[1:][ballots.queries] - 1]
    reach = 0.5 if kernel_name in KERNELS[:2] else 1 + 1 / k
    return np.where(farthest > 0, farthest * reach, 1)


def weigh(
    ballots: Ballots, weighting: Weighting, shape: tuple[int, ...] = (-1,), bandwidths: Any = 1
) -> Ballots:
    """Multiply each vote by its weight. A user's function is given the distances in `shape`.

    Where some of a query's weights are infinite, as at exact matches under 1/distance, those
    voters share its whole vote.
    """
    if weighting == "uniform":
        return ballots
    with np.errstate(divide="ignore", over="ignore"):
        if not isinstance(weighting, str):
            weights = _ask(weighting, ballots.distances.reshape(shape).copy())
        elif weighting in _INVERSE_POWERS:
            weights = 1 / ballots.distances ** _INVERSE_POWERS[weighting]
        else:
            units = np.minimum(ballots.distances / bandwidths, 1e100)
            weights = _KERNELS[weighting](units, units[ballots.starts[ballots.queries]])
    _multiply_votes(ballots, weights)
    return ballots._replace(votes=weights)


def check_votes(votes: NDArray[np.float64], name: str) -> None:
    """Require factors whose products and sums cannot overflow."""
    if not ((votes >= 0) & (votes <= MOST_VOTES)).all():
        raise InputError(f"Each {name} must be a number from 0 to {MOST_VOTES:g}.")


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
