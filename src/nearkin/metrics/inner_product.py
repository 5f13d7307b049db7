"""Minus the dot product, so that the largest product is the nearest."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import kernel
from nearkin.kernels.matrix import Matrix, matrix_of, read_row
from nearkin.kernels.vectors import Row, Vector, dot, multiply
from nearkin.metrics.protocol import NO_PLACE, Metric

_SHORTEST = 1e-140  # of the lengths whose squares and products keep all their digits


@kernel
def _longest(rows: Matrix) -> float:
    values, squared = np.empty(rows.columns), 0.0
    for row in range(rows.rows):
        read_row(rows, row, values)
        squared = max(squared, dot(values, values))
    return math.sqrt(squared)


class InnerProduct(Metric):
    """One more coordinate lifts the rows onto a sphere, where the nearest has the largest product.

    The queries lie on its equator.
    """

    measures_from_origin = True
    can_be_negative = True
    suits_tables = False
    allows_sparse = True
    is_alike_when_apart = True
    added_columns = 1

    def fitted(self, rows: NDArray[Any]) -> Self:
        dense = isinstance(rows, np.ndarray)
        longest = _longest(matrix_of(rows)) if dense else math.sqrt((rows * rows).sum(axis=1).max())
        return self._replace(scale=max(longest, _SHORTEST))

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        return 0.0 - dot(query, row)  # Negating would give -0.

    def embed(self, vector: Vector, scratch: Vector, is_query: bool) -> float:
        vector[-1] = 0.0
        if not is_query:
            multiply(vector, 1 / self.scale, vector)
            vector[-1] = math.sqrt(max(1 - dot(vector, vector), 0.0))
            return 1.0
        length = math.sqrt(dot(vector, vector))
        if length >= _SHORTEST:
            multiply(vector, 1 / length, vector)
            return length * self.scale
        for value in vector:
            if value != 0:
                return 0.0  # Its products may underflow, so no row can be ruled out.
        return NO_PLACE

    def radius(self, distance: float, size: float) -> float:
        return math.sqrt(max(2 + 2 * distance / size, 0.0)) if size > 0 else math.inf

    def least_radius(self, size: float) -> float:
        # A short radius is the root of a difference, so it keeps only half of its digits.
        return 2.0**17 if size > 0 else math.inf
