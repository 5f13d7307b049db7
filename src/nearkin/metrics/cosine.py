"""One minus the cosine of the angle between two vectors."""

import math
import sys

import numpy as np

from nearkin.kernels.compiling import inline, inner
from nearkin.kernels.vectors import Row, Vector, dot, multiply, sum_of
from nearkin.metrics.euclidean import squared_distance
from nearkin.metrics.protocol import NO_PLACE, Metric

TINY = 2.0**-400
NEAR = 2.0**-6  # below this, 1 - cosine has lost too many digits
_sum = sum_of(lambda left, _: left)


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


@inline
def _distance(query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
    squared = dot(row, row)
    if TINY <= squared <= 1 / TINY:
        return _from_lengths(query, prepared, row, squared, scratch)
    multiply(row, 1.0, scratch)
    return _from_lengths(query, prepared, scratch, _squared_length(scratch), scratch)


@inline
def _to_unit(vector: Vector) -> float:
    squared = _squared_length(vector)
    if squared == 0:
        return NO_PLACE
    multiply(vector, 1 / math.sqrt(squared), vector)
    return 1.0


@inner
def _centred(vector: Row, out: Vector) -> Vector:
    """The mean is taken about the first value, so that a constant vector becomes exactly zero."""
    first = np.float64(vector[0])
    for column in range(len(vector)):
        out[column] = vector[column] - first
    mean = _sum(out, out) / len(out)
    for column in range(len(out)):
        out[column] -= mean
    return out


class Cosine(Metric):
    """From 0 to 2, whatever the vectors' lengths. A zero vector is at 1 from everything."""

    measures_from_origin = True
    allows_sparse = True
    is_alike_when_apart = True

    @property
    def largest_value(self) -> float:
        return sys.float_info.max

    def prepare(self, query: Vector) -> float:
        return _squared_length(query)

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        return _distance(query, prepared, row, scratch)

    def embed(self, vector: Vector, scratch: Vector, is_query: bool) -> float:
        return _to_unit(vector)

    def radius(self, distance: float, size: float) -> float:
        return math.sqrt(2 * distance)

    def least_radius(self, size: float) -> float:
        return 1.0


class Correlation(Cosine):
    """Cosine, once each vector has its own mean taken away."""

    allows_sparse = False

    @property
    def largest_value(self) -> float:
        return 1e300

    def prepare(self, query: Vector) -> float:
        return _squared_length(_centred(query, query))

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        return _distance(query, prepared, _centred(row, scratch), scratch)

    def embed(self, vector: Vector, scratch: Vector, is_query: bool) -> float:
        return _to_unit(_centred(vector, vector))
