"""Sixteen coordinates for each vector, in which no distance is longer than the true one.

Fifteen are along orthonormal directions of high variance, and the last is the length of what
those leave out. How good the directions are affects speed only.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, inline, inner, kernel
from nearkin.kernels.lanes import DOUBLES, SINGLES, filled, load, multiply_add, store, total
from nearkin.kernels.matrix import Matrix, aligned_zeros, matrix_of
from nearkin.kernels.threads import run_ranges
from nearkin.kernels.vectors import Vector, dot, multiply
from nearkin.metrics.gauge import Gauge, embedded_rows, read_embedded
from nearkin.metrics.protocol import NO_PLACE

_DIRECTIONS = SINGLES - 1
_LARGEST = 1e18  # sixteen squared differences of these fit in float32
_ROUNDS = 4


class Sketcher(NamedTuple):
    """The map from embedded vectors to sketches."""

    centre: NDArray[np.float64]  # [padded column]
    directions: NDArray[np.float64]  # [padded column, 16]; each is of length 1 or 0
    scale: float  # brings a typical row to about 1, for float32's sake


def fit_sketcher(sample: NDArray[np.float64], columns: int) -> Sketcher:
    """Find directions of high variance in a sample of embedded rows."""
    centre = sample[0] + (sample - sample[0]).mean(axis=0)
    offsets = sample - centre
    typical = max(float(np.abs(offsets).max(axis=1).mean()), 1e-140)
    directions = aligned_zeros((len(centre), SINGLES), np.float64)
    count = min(_DIRECTIONS, columns)
    directions[:columns, :count] = np.random.default_rng(0).standard_normal((columns, count))
    _turn_towards_variance(offsets / typical, directions)
    return Sketcher(centre, directions, 1 / typical)


def sketched_share(sketcher: Sketcher, sample: NDArray[np.float64]) -> float:
    """Give the share of a sample's variance that lies along the sketch's directions."""
    offsets = (sample[:64] - sketcher.centre) * sketcher.scale
    along = np.einsum("ij,jk", offsets, sketcher.directions)
    return float(np.sum(along**2) / (np.sum(offsets**2) or 1))


def sample_rows(
    gauge: Gauge, rows: NDArray[Any], among: NDArray[np.int32], count: int
) -> NDArray[np.float64]:
    """Embed a random few of the rows, the same few each time, and drop any outliers."""
    chosen = np.random.default_rng(0).choice(among, min(count, len(among)), replace=False)
    sample = embedded_rows(gauge, rows, chosen, is_query=False)
    few = sample[:63]
    offsets = sample - np.partition(few, len(few) // 2, axis=0)[len(few) // 2]
    sizes = np.abs(offsets, out=offsets).max(axis=1)
    del offsets
    return sample[sizes <= 4 * (np.sort(sizes)[3 * len(sizes) // 4] or np.inf)]


def sketch_rows(
    gauge: Gauge, rows: NDArray[Any], chosen: NDArray[np.int32], sketcher: Sketcher
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Sketch the chosen rows, and say which of them the metric could embed."""
    sketches = aligned_zeros((len(chosen), SINGLES), np.float32)
    embedded = np.empty(len(chosen), np.bool_)

    def task(start: int, stop: int) -> None:
        part = slice(start, stop)
        _sketch_rows(gauge, matrix_of(rows), chosen[part], sketcher, sketches[part], embedded[part])

    run_ranges(task, len(chosen), len(chosen) * (3 * rows.shape[1] + 60))
    return sketches, embedded


@inner
def sketch(sketcher: Sketcher, point: Vector, scratch: Vector, out: NDArray[np.float32]) -> float:
    """Sketch an embedded vector, and give its distance from the centre.

    `scratch` is as long as the vector, and at least 16.
    """
    squares = filled(0.0)
    for start in range(0, len(point), DOUBLES):
        offset = load(point, start) - load(sketcher.centre, start)
        squares = multiply_add(offset, offset, squares)
        store(scratch, start, offset)
    low, high = _project(sketcher.directions, scratch)
    squared = total(squares)
    store(scratch, 0, low)
    store(scratch, DOUBLES, high)
    scratch[_DIRECTIONS] = math.sqrt(max(squared - total(low * low + high * high), 0.0))
    for lane in range(SINGLES):
        out[lane] = min(max(scratch[lane] * sketcher.scale, -_LARGEST), _LARGEST)
    return math.sqrt(squared)


@inline
def squared_sketch_reach(sketcher: Sketcher, reach: float, from_centre: float) -> float:
    """Bound the squared distance between the sketches of a query and any row within its reach.

    The last coordinate is the root of a difference, so it keeps only half of float64's digits.
    Its error, as a share of the distance from the centre, covers every other rounding.
    """
    error = math.sqrt(len(sketcher.centre) + 16) * 2.0**-22
    scaled = (reach + error * (2 * from_centre + 2 * reach)) * sketcher.scale + 1e-15
    return scaled * scaled


@inline
def _project(directions: NDArray[np.float64], vector: Vector) -> tuple[Any, Any]:
    low = high = filled(0.0)
    for start in range(0, len(directions), DOUBLES):
        # Sums of eight are independent of each other, so their latencies overlap.
        low_part = high_part = filled(0.0)
        for step in range(DOUBLES):
            weights, value = directions[start + step], vector[start + step]
            low_part = multiply_add(load(weights, 0), value, low_part)
            high_part = multiply_add(load(weights, DOUBLES), value, high_part)
        low, high = low + low_part, high + high_part
    return low, high


@kernel
def _sketch_rows(
    gauge: Gauge,
    rows: Matrix,
    chosen: NDArray[np.int32],
    sketcher: Sketcher,
    sketches: NDArray[np.float32],
    embedded: NDArray[np.bool_],
) -> None:
    point, scratch = np.zeros(len(sketcher.centre)), np.zeros(len(sketcher.centre) + SINGLES)
    for place in range(len(chosen)):
        placed = read_embedded(gauge, rows, as_int(chosen[place]), False, point, scratch)
        embedded[place] = placed.size != NO_PLACE
        sketch(sketcher, point, scratch, sketches[place])


@kernel
def _turn_towards_variance(sample: NDArray[np.float64], directions: NDArray[np.float64]) -> None:
    """Subspace iteration. BLAS would do it on threads of its own, which ignore our limit."""
    turned = np.empty((SINGLES, len(directions)))
    sums = np.empty(directions.shape)
    for _ in range(_ROUNDS):
        for column in range(len(sums)):
            store(sums[column], 0, filled(0.0))
            store(sums[column], DOUBLES, filled(0.0))
        for row in range(len(sample)):
            low, high = _project(directions, sample[row])
            for column in range(len(sums)):
                value, weights = sample[row, column], sums[column]
                store(weights, 0, multiply_add(low, value, load(weights, 0)))
                store(weights, DOUBLES, multiply_add(high, value, load(weights, DOUBLES)))
        for direction in range(_DIRECTIONS):
            for column in range(len(sums)):
                turned[direction, column] = sums[column, direction]
            _orthonormalise(turned, direction)
            for column in range(len(sums)):
                directions[column, direction] = turned[direction, column]


@inner
def _orthonormalise(vectors: NDArray[np.float64], last: int) -> None:
    """Gram-Schmidt, twice. A vector that the second pass still halves was noise: make it zero."""
    vector = vectors[last]
    for least_length in (1e-140, 0.5):
        for earlier in range(last):
            other = vectors[earlier]
            share = dot(vector, other)
            for column in range(len(vector)):
                vector[column] -= share * other[column]
        length = math.sqrt(dot(vector, vector))
        multiply(vector, 1 / length if length > least_length else 0.0, vector)
