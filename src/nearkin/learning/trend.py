"""A linear trend, by which each neighbour's target is adjusted to the query's own values."""

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.vectors import Vector
from nearkin.metrics.mixed import Terms

_MOST_NUMBERS, _MOST_LEVELS = 200, 300
_PENALTIES = 10 ** np.arange(-1, 6, 0.5)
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
        result[:, : len(self._numbers)] = np.nan_to_num(offsets * self._factors)
        codes = np.nan_to_num(values[:, self._categories], nan=-1).astype(np.int64)
        levels = np.where(codes < 0, -1, terms.starts[self._categories] + codes)
        np.put_along_axis(result, self._places[levels], 1, axis=1)
        return result[:, :-1]

    def heights(self, values: NDArray[np.float64], slopes: Vector) -> Vector:
        """Give the trend at each point, with the same bits in any company."""
        batches = np.array_split(values, len(values) // _BATCH + 1)
        return np.concatenate([np.sum(self.coordinates(each) * slopes, axis=1) for each in batches])


def fit_slopes(offsets: NDArray[np.float64], errors: Vector) -> tuple[Vector, float]:
    """Explain errors by how rows lie from their neighbours, and give the mean squared error left.

    It is ridge regression, with the penalty that does best on each row when that is left out.
    """
    squares, axes = np.linalg.eigh(offsets.T @ offsets)
    turned = offsets @ axes
    along, best = errors @ turned, (np.zeros(len(axes)), float(np.mean(errors**2)))
    for penalty in _PENALTIES:
        inverses = 1 / (np.maximum(squares, 0) + penalty)
        # A row counts twice: as a query, and as its neighbours' neighbour.
        leverages = np.minimum(2 * turned**2 @ inverses, 0.9)
        loss = float(np.mean(((errors - turned @ (along * inverses)) / (1 - leverages)) ** 2))
        best = (axes @ (along * inverses), loss) if loss < best[1] else best
    return best
