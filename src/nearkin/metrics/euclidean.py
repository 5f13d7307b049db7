"""Straight-line distance."""

import math

from nearkin.kernels.vectors import Row, Vector, sum_of
from nearkin.metrics.protocol import Metric

squared_distance = sum_of(lambda left, right: (left - right) * (left - right))


class Euclidean(Metric):
    """The root of the summed squares of coordinate differences."""

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        return math.sqrt(squared_distance(query, row))
