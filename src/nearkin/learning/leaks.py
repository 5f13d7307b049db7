"""Find a column that gives the target away."""

from collections.abc import Sequence

import numpy as np

from nearkin.errors import listed
from nearkin.kernels.vectors import Vector
from nearkin.learning.examples import Examples
from nearkin.tables.features import Part

_FEWEST_ROWS, _MOST_ROWS = 40, 3000
_FEWEST_MISSES = 8  # by chance; with fewer, luck could explain a perfect column
_LEFT = 0.03  # of the error by chance


def leaking(examples: Examples, parts: Sequence[Part]) -> list[str]:
    """Name the columns in which, alone, a row's nearest neighbour all but always has its target.

    Where most columns do that, the task is merely easy.
    """
    rows = examples.distinct_among(_MOST_ROWS)
    if len(rows) < _FEWEST_ROWS:
        return []
    rows = np.random.default_rng(0).permutation(rows)  # Equal values must not lie by outcome.
    outcomes, units = examples.outcomes[rows], examples.units[rows]
    if not examples.classes:  # Ranks see through a logarithm, and ignore the tails.
        outcomes = np.searchsorted(np.sort(outcomes), outcomes) * 1.0

    def errors(others: Vector) -> Vector:
        return (outcomes != others) * 1.0 if examples.classes else (outcomes - others) ** 2

    if np.count_nonzero(by_chance := errors(np.roll(outcomes, 1))) < _FEWEST_MISSES:
        return []
    names = []
    for part in (part for part in parts if part.slots.stop - part.slots.start == 1):
        nearest = _nearest(examples.asked.encoded.values[rows, part.slots.start])
        is_fair = units != units[nearest]  # A group's own rows may well agree on anything.
        if (
            is_fair.mean() > 0.5
            and errors(outcomes[nearest])[is_fair].mean() <= _LEFT * by_chance.mean()
        ):
            names.append(part.column.name)
    return names if 3 * len(names) <= 2 * len(parts) else []


def leak_warning(columns: list[str], target: str) -> str:
    """Say that these columns give the target away."""
    subject = listed(columns) if len(columns) == 1 else f"Each of {listed(columns)}"
    return (
        f"{subject} alone all but gives {target!r} away. If it will not be known when predicting, "
        "or is made from the target, set ignore to leave it out. If the rows follow one another "
        "in time, set time."
    )


def _nearest(values: Vector) -> np.ndarray:
    """Give the place of each value's nearest other. Missing ones are nearest each other."""
    order = np.argsort(values := np.fmin(values, 1e300), kind="stable")
    ordered, gaps = values[order], np.full(len(values) + 1, np.inf)
    gaps[1:-1] = ordered[1:] - ordered[:-1]
    nearest = np.empty_like(order)
    nearest[order] = order[np.arange(len(order)) + np.where(gaps[:-1] <= gaps[1:], -1, 1)]
    return nearest
