"""One minus the cosine of the angle between two vectors."""

import math
import sys
from typing import NamedTuple

from nearkin.kernels.compiling import inner
from nearkin.kernels.vectors import Vector, dot, multiply
from nearkin.metrics.euclidean import squared_distance

_NEAR = 2.0**-6  # below this, 1 - cosine has lost too many digits


@inner
def _squared_length(vector: Vector) -> float:
    """Where the squares would over- or underflow, first rescale exactly, by a power of two."""
    for _ in range(4):
        squared = dot(vector, vector)
        if 2.0**-400 < squared < 2.0**400:
            break
        multiply(vector, 2.0**-400 if squared > 1 else 2.0**400)
    return squared


class Cosine(NamedTuple):
    """From 0 to 2, whatever the vectors' lengths. A zero vector is at 1 from everything."""

    @property
    def largest_value(self) -> float:
        return sys.float_info.max

    def prepare(self, query: Vector) -> float:
        return _squared_length(query)

    def distance(self, query: Vector, prepared: float, row: Vector) -> float:
        squared = _squared_length(row)
        if prepared == 0 or squared == 0:
            return 1.0
        # On counts the dot product is exact, so rows at equal angles stay tied.
        distance = 1 - dot(query, row) / math.sqrt(prepared * squared)
        if distance >= _NEAR:
            return min(distance, 2.0)
        multiply(row, math.sqrt(prepared / squared))
        return squared_distance(query, row) / (2 * prepared)

    def embed(self, vector: Vector) -> bool:
        squared = _squared_length(vector)
        if squared > 0:
            multiply(vector, 1 / math.sqrt(squared))
        return squared > 0

    def radius(self, distance: float) -> float:
        return math.sqrt(2 * distance)

    def least_radius(self) -> float:
        return 1.0
