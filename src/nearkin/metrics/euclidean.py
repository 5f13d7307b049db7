"""Straight-line distance: as it is, squared, with weighted columns, and with gaps."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.kernels.lanes import Lanes, where
from nearkin.kernels.vectors import Row, Vector, dot, sum_of
from nearkin.metrics.parameters import as_parameter, check_spread
from nearkin.metrics.protocol import Metric
from nearkin.metrics.termwise import Termwise, key_between

squared_distance = sum_of(lambda left, right: (left - right) * (left - right))


def middle_of(rows: NDArray[Any]) -> Vector:
    """Give a point among the rows. Scaling about it keeps the digits that an offset would take."""
    return np.median(rows[:: len(rows) // 32 + 1].astype(np.float64), axis=0)


class Euclidean(Metric):
    """The root of the summed squares of coordinate differences."""

    allows_sparse = True
    is_plain = True

    @classmethod
    def create(cls, columns: int, w: Any = None) -> Metric:
        return cls() if w is None else Weighted.create(columns, w)

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        return math.sqrt(squared_distance(query, row))


class Weighted(Termwise):
    """Each square has a weight. It is embedded by their roots, and measured from differences."""

    is_euclidean = True
    is_plain = False

    def fitted(self, rows: NDArray[Any]) -> Self:
        return self._replace(centre=middle_of(rows)) if isinstance(rows, np.ndarray) else self

    def term(self, left: Lanes, right: Lanes, weight: Lanes) -> Lanes:
        return (left - right) * (left - right) * weight

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        return math.sqrt(key_between(self, query, prepared, row))

    def embed(self, vector: Vector, scratch: Vector, is_query: bool) -> float:
        for column in range(len(vector)):
            vector[column] = (vector[column] - self.centre[column]) * math.sqrt(
                self.weights[column]
            )
        return math.sqrt(dot(vector, vector))

    def least_radius(self, size: float) -> float:
        return size + 1e-138 * math.sqrt(max(self.scale, 1.0))


class Squared(Weighted):
    """With no root taken."""

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        return key_between(self, query, prepared, row)

    def radius(self, distance: float, size: float) -> float:
        return math.sqrt(distance)


class Standardised(Weighted):
    """Each square is divided by its column's variance, V."""

    is_estimated = True
    allows_sparse = False

    @classmethod
    def create(cls, columns: int, V: Any) -> Metric:  # type: ignore[override]
        variances = as_parameter(V, "V", (columns,))
        if not (variances > 0).all():
            raise InputError("The metric's variances V must all be above 0.")
        return Weighted.create(columns, 1 / variances)

    @classmethod
    def estimate(cls, rows: NDArray[Any], given: dict[str, Any]) -> dict[str, Any]:
        if "V" in given:
            return given
        offsets = rows - middle_of(rows)  # A constant column is then exactly zero.
        check_spread(offsets)
        variances = offsets.var(axis=0, ddof=len(rows) > 1)
        return {**given, "V": np.where(variances > 0, variances, 1)}


class WithGaps(Termwise):
    """From the columns that both vectors have, scaled up to stand for all of them."""

    allows_missing = True
    allows_sparse = False
    is_monotone = False

    def term(self, left: Lanes, right: Lanes, weight: Lanes) -> Lanes:
        square = (left - right) * (left - right)
        return where(square == square, square, 0.0) * weight

    def other_term(self, left: Lanes, right: Lanes, weight: Lanes) -> Lanes:
        return where(left - right == left - right, weight, 0.0)

    def key(self, total: Lanes, other: Lanes, prepared: float) -> Lanes:
        return total / other * self.scale

    def length(self, key: float) -> float:
        return math.sqrt(key)

    def key_at(self, length: float) -> float:
        return length * length
