"""Put columns on a common scale, so that none counts for more because of its units."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.lanes import padded
from nearkin.kernels.moments import Moments, moments_of
from nearkin.kernels.ranks import Steps, write_ranks
from nearkin.kernels.threads import run_ranges
from nearkin.kernels.vectors import Vector
from nearkin.tables.ledger import Entry, Ledger, require_sound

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
        self._steps = _joined(_steps_of(values, slots, ledger), slots)

    def apply(self, values: Matrix) -> Matrix:
        """Give a ranked copy."""
        return self._ranked(values, values.copy()) if len(self._steps.sources) else values

    def _ranked(self, values: Matrix, out: Matrix) -> Matrix:
        def task(start: int, stop: int) -> None:
            write_ranks(self._steps, np.ascontiguousarray(values[start:stop]), out[start:stop])

        run_ranges(task, len(values), 40 * len(values) * len(self._steps.sources))
        return out


class Blend(Ranks):
    """Clips numbers, and adds slots for their ranks: either size or order may be what counts."""

    def __init__(self, values: Matrix, slots: Sequence[int], ledger: Ledger) -> None:
        steps, start = _steps_of(values, slots, ledger), values.shape[1]
        steps = {slot: own for slot, own in steps.items() if len(own[0]) > 2}
        self.slots, self._steps = list(steps), _joined(steps, range(start, start + len(steps)))
        means, deviations = ledger("clip", lambda: moments_of(values)[2:])
        reach = np.full(start, np.inf)
        reach[self.slots] = _CLIP * deviations[self.slots]
        self._lows, self._highs = means - reach, means + reach

    def apply(self, values: Matrix) -> Matrix:
        start = values.shape[1]
        blended = np.zeros((len(values), padded(start + len(self.slots))))
        np.minimum(np.maximum(values, self._lows), self._highs, out=blended[:, :start])
        return self._ranked(values, blended)


def _steps_of(values: Matrix, slots: Sequence[int], ledger: Ledger) -> dict[int, Entry]:
    return {
        slot: ledger(f"ranks {slot}", functools.partial(_steps, values[:, slot])) for slot in slots
    }


def _joined(steps: dict[int, Entry], targets: Sequence[int]) -> Steps:
    require_sound(all(0 < len(own[0]) == len(own[1]) for own in steps.values()), "ranks")
    levels, shares = (np.concatenate([[], *(own[at] for own in steps.values())]) for at in (0, 1))
    starts = np.cumsum([0, *(len(own[0]) for own in steps.values())])
    return Steps(np.array([*steps], np.int64), np.array(targets, np.int64), starts, levels, shares)


def _steps(slot: Vector) -> tuple[Vector, Vector]:
    levels, counts = np.unique(present(slot), return_counts=True)
    return levels, (np.cumsum(counts) - counts / 2) / counts.sum()
