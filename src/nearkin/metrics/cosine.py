"""One minus the cosine of the angle between two vectors."""

import math
import sys

from nearkin.kernels.compiling import inline, inner
from nearkin.kernels.vectors import Row, Vector, dot, multiply
from nearkin.metrics.euclidean import squared_distance
from nearkin.metrics.protocol import NO_PLACE, Metric

TINY = 2.0**-400
NEAR = 2.0**-6  # below this, 1 - cosine has lost too many digits


@inner
def _squared_length(vector: Vector) -> float:
    """Where the squares would over- or underflow, first rescale exactly, by a power of two."""
    for _ in range(4):
        squared = dot(vector, vector)
        if TINY <= squared <= 1 / TINY:
            break
        multiply(vector, TINY if squared > 1 else 1 / TINY, vector)
    return squared


@inline
def _from_lengths(
    query: Vector, prepared: float, row: Row, squared: float, scratch: Vector
) -> float:
    if prepared == 0 or squared == 0:
        return 1.0
    # On counts the dot product is exact, so rows at equal angles stay tied.
    distance = 1 - dot(query, row) / math.sqrt(prepared * squared)
    if distance >= NEAR:
        return min(distance, 2.0)
    multiply(row, math.sqrt(prepared / squared), scratch)
    return squared_distance(query, scratch) / (2 * prepared)


class Cosine(Metric):
    """From 0 to 2, whatever the vectors' lengths. A zero vector is at 1 from everything."""

    largest_value = sys.float_info.max
    measures_from_origin = True

    def prepare(self, query: Vector) -> float:
        return _squared_length(query)

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        squared = dot(row, row)
        if TINY <= squared <= 1 / TINY:
            return _from_lengths(query, prepared, row, squared, scratch)
        multiply(row, 1.0, scratch)
        return _from_lengths(query, prepared, scratch, _squared_length(scratch), scratch)

    def embed(self, vector: Vector, scratch: Vector, is_query: bool) -> float:
        squared = _squared_length(vector)
        if squared == 0:
            return NO_PLACE
        multiply(vector, 1 / math.sqrt(squared), vector)
        return 1.0

    def radius(self, distance: float, size: float) -> float:
        return math.sqrt(2 * distance)

    def least_radius(self, size: float) -> float:
        return 1.0
