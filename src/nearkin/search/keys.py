"""Take the keys of many embedded rows at once, from rows that are stored column by column."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, inline, inner
from nearkin.kernels.lanes import DOUBLES, Lanes, bits_of, filled, load
from nearkin.kernels.matrix import Matrix, aligned_rows
from nearkin.kernels.vectors import Vector
from nearkin.metrics import protocol
from nearkin.metrics.gauge import Gauge, Placed, measure, reach_of, widen
from nearkin.metrics.protocol import Metric
from nearkin.search.protocol import Eligibility
from nearkin.search.ranking import Ranking, rank

STRIP = 4 * DOUBLES  # rows whose keys are taken together
NO_LIMIT = float(np.finfo(np.float64).max)  # above every key, and below infinity


class Measurer(NamedTuple):
    """One thread's means of measuring rows and ranking them."""

    gauge: Gauge
    stored: Matrix
    asked: Matrix
    vectors: NDArray[np.float64]  # [2, column]
    distances: Vector


@allocating
def new_measurer(gauge: Gauge, stored: Matrix, asked: Matrix, room: int) -> Measurer:
    """Allocate for this many rows at a time."""
    vectors = aligned_rows(2, gauge.width, np.float64)
    return Measurer(gauge, stored, asked, vectors, np.empty(room + DOUBLES))


@inner
def confirm(measurer: Measurer, ranking: Ranking, query: int, rows: NDArray[np.int32]) -> float:
    """Measure and rank rows that are new to a query. Give the distance that others must beat."""
    gauge, stored, asked, vectors, distances = measurer
    measure(gauge, asked, query, stored, rows, vectors, distances)
    return rank(ranking, query, rows, distances)


@inline
def limit_at(shape: Metric, gauge: Gauge, distance: float, query: Placed) -> float:
    """Give a key that no row measured at this distance or less exceeds."""
    return _limit(shape, gauge, reach_of(gauge, distance, query))


@inline
def first_limit(
    shape: Metric, gauge: Gauge, rules: Eligibility, number: int, query: Placed
) -> float:
    """Give the limit of a query that has found nothing yet."""
    return limit_at(shape, gauge, rules.radii[number], query) if len(rules.radii) else NO_LIMIT


@inline
def limit_beside(shape: Metric, gauge: Gauge, key: float, query: Placed) -> float:
    """Give a key that no row exceeds if it is measured as near as a row with this key."""
    return _limit(shape, gauge, widen(gauge, protocol.length(shape, key), query))


@inline
def _limit(shape: Metric, gauge: Gauge, reach: float) -> float:
    return min(protocol.key_at(shape, reach) * (1 + gauge.doubt), NO_LIMIT)


@inline
def weight_of(shape: Metric, column: int) -> Lanes:
    """Give a column's weight. The Euclidean shape has none, and never reads it."""
    return filled(shape.weights[column] if len(shape.weights) else 1.0)


@inline
def _take(shape: Metric, sums: Any, left: Lanes, right: Lanes, weight: Lanes) -> Any:
    total = protocol.combine(shape, sums[0], protocol.term(shape, left, right, weight))
    return total, sums[1] + protocol.other_term(shape, left, right, weight)


@inline
def strip_keys(
    shape: Metric, point: Vector, prepared: float, columns: NDArray[np.float64], start: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Give the keys from a point to `STRIP` rows of `columns`, [column, row], from `start` on."""
    first = second = third = fourth = filled(0.0), filled(0.0)
    for column in range(len(columns)):
        values, asked, weight = columns[column], filled(point[column]), weight_of(shape, column)
        first = _take(shape, first, asked, load(values, start), weight)
        second = _take(shape, second, asked, load(values, start + DOUBLES), weight)
        third = _take(shape, third, asked, load(values, start + 2 * DOUBLES), weight)
        fourth = _take(shape, fourth, asked, load(values, start + 3 * DOUBLES), weight)
    return (
        protocol.key(shape, first[0], first[1], prepared),
        protocol.key(shape, second[0], second[1], prepared),
        protocol.key(shape, third[0], third[1], prepared),
        protocol.key(shape, fourth[0], fourth[1], prepared),
    )


@inline
def bits_within(keys: tuple[Lanes, Lanes, Lanes, Lanes], limit: float) -> int:
    """Give a bit for each of a strip's keys that is within the limit."""
    low = bits_of(keys[0] <= limit) | bits_of(keys[1] <= limit) << DOUBLES
    return low | (bits_of(keys[2] <= limit) | bits_of(keys[3] <= limit) << DOUBLES) << 2 * DOUBLES
