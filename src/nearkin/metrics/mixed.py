"""The distance between rows of a table: the p-th root of a sum of terms, where p is 1 or 2.

A row has a *slot* for each number and each category, and three for a place. A slot's term is
(difference x factor)^p, where a category's difference is capped at 1. A missing value, which is
NaN, gives the term that is expected against the stored values.

Texts and tags are unit vectors of tokens. Their terms add up to `apart`, less the dot products.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, inline, inner
from nearkin.kernels.lanes import DOUBLES, filled, load, minimum, pairwise_total, store, where
from nearkin.kernels.vectors import Vector
from nearkin.metrics.haversine import EARTH_KILOMETRES

PLACE_SLOTS = 3  # kilometres from the Earth's centre
_ROUNDING = 1e-12  # of `apart`: what a dot product of identical unit vectors can fall short by


class Terms(NamedTuple):
    """The slots fill whole vectors. One that has no term has a factor of 0."""

    power: int
    factors: Vector  # [slot]
    caps: Vector  # [slot]: 1 for a category, and otherwise infinite
    means: Vector  # [slot]
    both_missing: Vector  # [slot]: the term that is expected between two stored values
    # A slot's part of the next two: for each level of a category, and where p is 1, for some of a
    # number's stored values.
    starts: NDArray[np.int64]  # [slot + 1]
    knots: Vector
    expected: Vector
    places: NDArray[np.int64]  # the first slot of each
    apart: float


class Asker(NamedTuple):
    """A query, made ready for many rows."""

    values: Vector  # 0 where it has none
    factors: Vector  # likewise
    if_missing: Vector  # [slot]: the term where a row has no value
    can_lack: NDArray[np.bool_]  # [slot]: whether any row to be measured may have none
    gaps: NDArray[np.int64]  # how many slots it lacks, and then those
    parts: Vector  # [slot]: the terms to the row that was measured last


def place_shrinkage(power: int) -> float:
    """Give what keeps the terms of a place's slots from adding up to more than its arc's."""
    return math.sqrt(PLACE_SLOTS) if power == 1 else 1.0


_place_shrinkage = inline(place_shrinkage)


@allocating
def new_asker(slots: int) -> Asker:
    """Allocate one thread's."""
    can_lack, gaps = np.ones(slots, np.bool_), np.empty(slots + 1, np.int64)
    return Asker(np.empty(slots), np.empty(slots), np.empty(slots), can_lack, gaps, np.empty(slots))


@inline
def raised(terms: Terms, length: Any) -> Any:
    """Give the p-th power."""
    return length * length if terms.power == 2 else length


@inline
def rooted(terms: Terms, total: float) -> float:
    """Give the p-th root."""
    return math.sqrt(total) if terms.power == 2 else total


@inline
def expected_term(terms: Terms, slot: int, value: float) -> float:
    """Give the mean of the terms between a value and the slot's stored ones."""
    low, high, factor = terms.starts[slot], terms.starts[slot + 1] - 1, terms.factors[slot]
    if value != value or factor == 0:
        return terms.both_missing[slot]
    if terms.caps[slot] == 1:
        is_known = 0 <= value <= high - low
        return terms.expected[low + int(value)] if is_known else raised(terms, factor)
    from_mean = abs(value - terms.means[slot]) * factor
    if terms.power == 2:
        return from_mean * from_mean + terms.both_missing[slot] / 2
    if high <= low or not terms.knots[low] < value < terms.knots[high]:
        return from_mean
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if terms.knots[middle] <= value else (low, middle)
    along = (value - terms.knots[low]) / (terms.knots[high] - terms.knots[low])
    return terms.expected[low] + along * (terms.expected[high] - terms.expected[low])


@inner
def prepare(terms: Terms, values: Vector, asker: Asker) -> None:
    """Make a query ready."""
    asker.gaps[0] = 0
    for slot in range(len(values)):
        is_present = values[slot] == values[slot]
        asker.values[slot] = values[slot] if is_present else 0.0
        asker.factors[slot] = terms.factors[slot] if is_present else 0.0
        is_needed = is_present and asker.can_lack[slot]
        asker.if_missing[slot] = expected_term(terms, slot, values[slot]) if is_needed else 0.0
        if not is_present and terms.factors[slot] > 0:
            asker.gaps[0] += 1
            asker.gaps[asker.gaps[0]] = slot


@inner
def add_slot_totals(
    terms: Terms, asker: Asker, values: NDArray[np.float64], rows: NDArray[Any], totals: Vector
) -> None:
    """Add each row's `slot_total` to its place in `totals`."""
    if asker.gaps[0] + len(terms.places):
        for place in range(len(rows)):
            totals[place] += slot_total(terms, asker, values[np.uint32(rows[place])])
    else:
        for place in range(len(rows)):
            totals[place] += _straight_total(terms, asker, values[np.uint32(rows[place])])


@inline
def _straight_total(terms: Terms, asker: Asker, row: Vector) -> float:
    """Add up the terms of the slots that the query has, with no place's curve."""
    totals, parts = filled(0.0), asker.parts
    for start in range(0, len(row), DOUBLES):
        values = load(row, start)
        difference = minimum(abs(values - load(asker.values, start)), load(terms.caps, start))
        present = raised(terms, difference * load(asker.factors, start))
        lanes = where(values == values, present, load(asker.if_missing, start))
        store(parts, start, lanes)
        totals += lanes
    total: float = pairwise_total(totals)
    return total


@inline
def slot_total(terms: Terms, asker: Asker, row: Vector) -> float:
    """Add up the slots' terms, and leave each in `asker.parts`."""
    total, parts = _straight_total(terms, asker, row), asker.parts
    for gap in range(asker.gaps[0]):
        slot = asker.gaps[gap + 1]
        parts[slot] = expected_term(terms, slot, row[slot])
        total += parts[slot]
    for slot in terms.places:
        if asker.factors[slot] > 0 and row[slot] == row[slot]:
            squared, straight = 0.0, 0.0
            for axis in range(slot, slot + PLACE_SLOTS):
                squared += (row[axis] - asker.values[axis]) ** 2
                straight += parts[axis]
            diameter = 2 * EARTH_KILOMETRES
            arc = diameter * math.asin(min(math.sqrt(squared) / diameter, 1.0))
            term = raised(terms, arc * asker.factors[slot] * _place_shrinkage(terms.power))
            parts[slot], total = parts[slot] + (term - straight), total + (term - straight)
    return total


@inline
def token_total(apart: float, shared: float) -> float:
    """Give the terms of texts and tags, which are just 0 between identical ones."""
    return apart - shared if apart - shared > apart * _ROUNDING else 0.0
