"""Put columns on a common scale, so that none counts for more because of its units."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.metrics import Metric

Matrix = NDArray[np.float64]


class Scaling(NamedTuple):
    """For each column, what to subtract and what to divide by."""

    centres: NDArray[np.float64]
    spreads: NDArray[np.float64]

    def apply(self, features: Matrix) -> Matrix:
        """Give a scaled copy."""
        scaled = features - self.centres
        with np.errstate(over="ignore"):  # The search refuses what overflows.
            return np.divide(scaled, self.spreads, out=scaled)


def _none(features: Matrix) -> Scaling:
    return Scaling(np.zeros(features.shape[1]), np.ones(features.shape[1]))


def _minmax(features: Matrix) -> Scaling:
    lowest, span = features.min(axis=0), np.ptp(features, axis=0)
    return Scaling(lowest, np.where(span > 0, span, 1))


def _standard(features: Matrix) -> Scaling:
    # By way of the range: squares cannot underflow, and a constant column's spread is exactly 0.
    outer = _minmax(features)
    unit = outer.apply(features)
    deviation = unit.std(axis=0)
    centres = outer.centres + unit.mean(axis=0) * outer.spreads
    return Scaling(centres, np.where(deviation > 0, deviation * outer.spreads, 1))


def _robust(features: Matrix) -> Scaling:
    lower, median, upper = np.quantile(features, [0.25, 0.5, 0.75], axis=0)
    return Scaling(median, np.where(upper > lower, upper - lower, _standard(features).spreads))


SCALERS: dict[str, Callable[[Matrix], Scaling]] = {
    "standard": _standard,
    "minmax": _minmax,
    "robust": _robust,
    "none": _none,
}


def fit_scaling(features: Matrix, scale: str, metric: type[Metric]) -> Scaling:
    """Fit the scaler of this name."""
    scaling = SCALERS[scale](features)
    if metric.measures_from_origin or not scaling.centres.any():
        return scaling
    # Any centre gives the same distances, but one dragged off by outliers loses digits.
    return scaling._replace(centres=np.median(features, axis=0))
