"""Summarise each column of a matrix whose missing values are NaN."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import kernel
from nearkin.kernels.vectors import Vector


class Moments(NamedTuple):
    """Of the values that are present. All are 0 for a column that has none."""

    counts: Vector
    spans: Vector
    means: Vector
    deviations: Vector


def moments_of(values: NDArray[np.float64]) -> Moments:
    """Work in units of the span: no square underflows, and a constant's deviation is just 0."""
    lows = np.nan_to_num(np.fmin.reduce(values, axis=0))
    spans = np.nan_to_num(np.fmax.reduce(values, axis=0)) - lows
    units = np.where(spans > 0, spans, 1)
    counts, sums, _ = _sums(values, lows, units)
    means = lows + sums / np.maximum(counts, 1) * units
    squares = _sums(values, means, units)[2]
    return Moments(counts, spans, means, np.sqrt(squares / np.maximum(counts, 1)) * units)


@kernel
def _sums(
    values: NDArray[np.float64], origins: Vector, units: Vector
) -> tuple[Vector, Vector, Vector]:
    counts, sums, squares = np.zeros(len(units)), np.zeros(len(units)), np.zeros(len(units))
    for row in range(len(values)):
        for column in range(len(units)):
            offset = (values[row, column] - origins[column]) / units[column]
            is_present = offset == offset
            counts[column] += 1.0 if is_present else 0.0
            sums[column] += offset if is_present else 0.0
            squares[column] += offset * offset if is_present else 0.0
    return counts, sums, squares
