"""Put columns on a common scale, so that none counts for more because of its units."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.lanes import padded
from nearkin.kernels.moments import Moments, moments_of
from nearkin.kernels.vectors import Vector
from nearkin.tables.ledger import Ledger

Matrix = NDArray[np.float64]
_CLIP = 4  # standard deviations

# For each scale, the difference between two levels of a category. Two rows of a standardised
# column differ by the root of 2 on average, and two of the others by at most 1.
SCALES = {
    "standard": math.sqrt(2),
    "minmax": 1.0,
    "robust": math.sqrt(2),
    "rank": 1.0,
    "blend": math.sqrt(2),
    "none": 1.0,
}


def centres_and_spreads(values: Matrix, moments: Moments, scale: str) -> tuple[Vector, Vector]:
    """Give what to subtract from each slot, and what to divide it by: 0 if it is constant."""
    if scale == "none":
        return np.zeros(values.shape[1]), np.ones(values.shape[1])
    if scale in ("standard", "blend"):
        return moments.means, moments.deviations
    if scale != "robust":
        return np.nan_to_num(np.fmin.reduce(values, axis=0)), moments.spans
    lower, median, upper = np.transpose(
        [np.quantile(present(slot), [0.25, 0.5, 0.75]) for slot in values.T]
    )
    return median, np.where(upper > lower, upper - lower, moments.deviations)


def present(slot: Vector) -> Vector:
    """Give a slot's values that are not missing, or one 0 if all are."""
    values = slot[~np.isnan(slot)]
    return values if len(values) else np.zeros(1)


class Ranks:
    """Replaces a value by the share of the stored ones below it, with equal ones counting half."""

    def __init__(self, values: Matrix, slots: Sequence[int], ledger: Ledger) -> None:
        self._steps = {
            slot: ledger(f"ranks {slot}", functools.partial(_steps, values[:, slot]))
            for slot in slots
        }

    def apply(self, values: Matrix) -> Matrix:
        """Give a ranked copy."""
        ranked = values.copy() if self._steps else values
        for slot, steps in self._steps.items():
            ranked[:, slot] = _ranked(values[:, slot], *steps)
        return ranked


class Blend(Ranks):
    """Clips numbers, and adds slots for their ranks: either size or order may be what counts."""

    def __init__(self, values: Matrix, slots: Sequence[int], ledger: Ledger) -> None:
        super().__init__(values, slots, ledger)
        self._steps = {slot: steps for slot, steps in self._steps.items() if len(steps[0]) > 2}
        self.slots = list(self._steps)
        means, deviations = ledger("clip", lambda: moments_of(values)[2:])
        reach = _CLIP * deviations[self.slots]
        self._range = means[self.slots] - reach, means[self.slots] + reach

    def apply(self, values: Matrix) -> Matrix:
        start, own = values.shape[1], values[:, self.slots]
        blended = np.zeros((len(values), padded(start + len(self.slots))))
        blended[:, :start], blended[:, self.slots] = values, np.clip(own, *self._range)
        for place, steps in enumerate(self._steps.values()):
            blended[:, start + place] = _ranked(own[:, place], *steps)
        return blended


def _steps(slot: Vector) -> tuple[Vector, Vector]:
    levels, counts = np.unique(present(slot), return_counts=True)
    return levels, (np.cumsum(counts) - counts / 2) / counts.sum()


def _ranked(values: Vector, levels: Vector, shares: Vector) -> Vector:
    return np.interp(values, levels, shares) + 0 * values  # With one level, NaN would be lost.
