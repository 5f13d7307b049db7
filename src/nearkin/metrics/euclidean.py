"""Straight-line distance."""

import math
from typing import NamedTuple

from nearkin.kernels.vectors import Vector, sum_of

squared_distance = sum_of(lambda left, right: (left - right) * (left - right))


class Euclidean(NamedTuple):
    """The root of the summed squares of coordinate differences."""

    @property
    def largest_value(self) -> float:
        return 1e150

    def prepare(self, query: Vector) -> float:
        return 0.0

    def distance(self, query: Vector, prepared: float, row: Vector) -> float:
        return math.sqrt(squared_distance(query, row))

    def embed(self, vector: Vector) -> bool:
        return True

    def radius(self, distance: float) -> float:
        return distance

    def least_radius(self) -> float:
        return 1e-138  # Squares underflow from 1e-154.
