"""A linear trend, by which each neighbour's target is adjusted to the query's own values."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.vectors import Vector
from nearkin.metrics.mixed import Terms
from nearkin.tables.scaling import Matrix

_MOST_NUMBERS, _MOST_LEVELS = 200, 300
_PENALTIES = 10 ** np.arange(-3, 6, 0.5)
_BATCH = 1 << 14


class Basis:
    """Each number is a coordinate, standardised and 0 where missing. So is each common level."""

    def __init__(self, terms: Terms) -> None:
        self._terms, is_level = terms, terms.caps == 1
        numbers = np.flatnonzero(~is_level & (terms.both_missing > 0))
        self._numbers, self._categories = numbers[:_MOST_NUMBERS], np.flatnonzero(is_level)
        usual = terms.both_missing[self._numbers] ** (1 / terms.power)
        self._factors = terms.factors[self._numbers] / usual * 1.25  # That is about 1 deviation.
        # A category's knots are its levels' shares.
        shares = np.where(np.repeat(is_level, np.diff(terms.starts)), terms.knots, 0)
        common = np.argsort(-shares, kind="stable")[: min(np.count_nonzero(shares), _MOST_LEVELS)]
        self.size = len(self._numbers) + len(common)
        self._places = np.full(len(shares) + 1, self.size)  # The others share one that stays 0.
        self._places[common] = len(self._numbers) + np.arange(len(common))

    def coordinates(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Give [point, coordinate]."""
        terms, result = self._terms, np.zeros((len(values), self.size + 1))
        offsets = values[:, self._numbers] - terms.means[self._numbers]
        result[:, : len(self._numbers)] = np.where(np.isnan(offsets), 0, offsets * self._factors)
        if len(self._categories):
            codes = values[:, self._categories]
            levels = np.where(codes >= 0, terms.starts[self._categories] + codes, -1)
            result[np.arange(len(values))[:, None], self._places[levels.astype(np.intp)]] = 1
        return result[:, :-1]

    def heights(self, values: NDArray[np.float64], slopes: Matrix) -> Matrix:
        """Give each trend at each point, with the same bits in any company."""
        if len(values) <= _BATCH:
            return np.einsum("pc,tc->pt", self.coordinates(values), slopes)
        batches = (values[start : start + _BATCH] for start in range(0, len(values), _BATCH))
        return np.concatenate([self.heights(each, slopes) for each in batches])


class Fit(NamedTuple):
    """A ridge regression."""

    slopes: Vector
    loss: float  # the mean squared error on rows that are left out
    flattery: float  # how much lower that is on the rows that were fitted


def fit_slopes(offsets: Matrix, errors: Vector, units: NDArray[np.int64], roles: int = 2) -> Fit:
    """Explain errors by how rows lie from their neighbours.

    It is ridge regression, with the penalty that does best on each unit when that is left out.
    A row has two `roles` in the fit: as a query, and as its neighbours' neighbour.
    """
    squares, axes = np.linalg.eigh(offsets.T @ offsets)
    turned, inverses = offsets @ axes, 1 / (np.maximum(squares, 0)[:, None] + _PENALTIES)
    solutions = (errors @ turned)[:, None] * inverses  # [axis, penalty]
    left = errors[:, None] - turned @ solutions

    def if_left_out(rests: Matrix, places: Matrix, sizes: Any = 1) -> Matrix:
        return rests / np.maximum(1 - sizes * (places**2 @ inverses), 1e-9) ** roles

    _, members, sizes = np.unique(units, return_inverse=True, return_counts=True)
    if len(sizes) == len(units):
        unseen = if_left_out(left, turned)
    else:  # What a unit's rows share leaves with all of them, and the rest with each alone.
        order, starts = np.argsort(members, kind="stable"), np.cumsum(sizes) - sizes
        rests, places = (
            np.add.reduceat(each[order], starts) / sizes[:, None] for each in (left, turned)
        )
        unseen = if_left_out(rests, places, sizes[:, None])[members]
        unseen += if_left_out(left - rests[members], turned - places[members])
    losses, untaught = np.mean(unseen**2, axis=0), float(np.mean(errors**2))
    if not losses[best := losses.argmin()] < untaught:
        return Fit(np.zeros(len(axes)), untaught, 0.0)
    loss = float(losses[best])
    return Fit(axes @ solutions[:, best], loss, loss - float(np.mean(left[:, best] ** 2)))
