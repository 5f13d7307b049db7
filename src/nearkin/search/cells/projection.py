"""Turn embedded rows into shorter float32 points, whose distances estimate the true ones.

A point holds the leading principal components, and the length t of what they leave out. The
left-out parts of neighbours point much the same way, so they add about

    t^2 + u^2 - 2 ALIKE t u  =  ALIKE (t - u)^2  +  (1 - ALIKE) (t^2 + u^2).

The first term is one more coordinate, and the second is each point's *residual*. A random rotation
then evens out the coordinates, as a point's largest sets the step of its codes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.blas import one_blas_thread
from nearkin.kernels.compiling import allocating, as_int, inline, inner, kernel
from nearkin.kernels.lanes import SINGLES, filled, load, multiply_add, padded, store, total
from nearkin.kernels.matrix import Matrix, aligned_rows, aligned_zeros, matrix_of, prefetch_row
from nearkin.kernels.products import as_panels, multiply_by
from nearkin.kernels.threads import run_ranges
from nearkin.metrics.gauge import Gauge, read_embedded
from nearkin.metrics.protocol import NO_PLACE
from nearkin.search.scan.grid import extent_from

GROUP = 24  # points that are projected at one time
MOST_COLUMNS, MOST_WIDTH = 8192, 1024  # of a row, and of a point
UNPLACED = -1.0  # the residual of a vector that has no point
_ALIKE = 0.6
_WIDTH_STEP = 32
# In typical lengths. A farther row is drawn in to stay finite, and a farther query has no point.
_FAR_ROW, _FAR_QUERY = 1e9, 1e3
_CLIPPED = 4.0  # typical lengths, beyond which a row counts no more in choosing the axes


class Axes(NamedTuple):
    """A projection as a file holds it."""

    origin: NDArray[np.float64]  # [embedded column]
    scales: NDArray[np.float64]  # the typical length from the origin, and the mean of t in those
    matrix: NDArray[np.float32]  # [embedded column and last t, coordinate]


class Projection(NamedTuple):
    """The same, padded for the kernels."""

    origin: NDArray[np.float64]
    per_length: float
    mean_tail: float
    panels: NDArray[np.float32]
    along_tail: NDArray[np.float32]


class Points(NamedTuple):
    """Projected vectors."""

    coordinates: NDArray[np.float32]  # [point, padded coordinate]
    residuals: NDArray[np.float32]


class Projector(NamedTuple):
    """One thread's means of projecting."""

    embedded: NDArray[np.float64]
    offsets: NDArray[np.float32]
    points: Points


def projection_of(axes: Axes) -> Projection:
    """Lay out a projection for the kernels."""
    panels, (length, mean_tail) = as_panels(axes.matrix[:-1]), map(float, axes.scales)
    origin = np.pad(axes.origin, (0, -len(axes.origin) % SINGLES))
    along = np.pad(axes.matrix[-1], (0, len(panels) * panels.shape[2] - axes.matrix.shape[1]))
    return Projection(origin, 1 / length, mean_tail, panels, along)


def fit_axes(
    sample: NDArray[np.float64],
    queries: NDArray[np.float64],
    neighbours: NDArray[np.float64],
    scanned: float,
) -> Axes:
    """Fit a projection to embedded rows, as wide as is cheapest for some queries.

    `neighbours` is [query, rank, column], and a query is expected to scan `scanned` points.
    """
    origin, columns = np.median(sample[:1024], axis=0), sample.shape[1]
    spread = np.abs(sample[:1024] - origin).max(axis=1)
    unit = max(float(np.median(spread)) or float(spread.max()), 1e-140)

    def offsets(vectors: NDArray[np.float64], limit: float) -> NDArray[np.float32]:
        moved = vectors - origin
        moved /= np.maximum(np.abs(moved).max(axis=-1, keepdims=True) / limit, unit)
        return moved.astype(np.float32)

    random, typical = np.random.default_rng(0), offsets(sample, _CLIPPED)
    with one_blas_thread():
        principal = _principal_axes(typical, random)
        near = offsets(queries, _FAR_QUERY)[:, None], offsets(neighbours, _FAR_QUERY)
        width = _cheapest_width(principal, np.concatenate(near, axis=1), scanned)
        kept, mixing = principal[:, : width - (width < columns)], random.random((width, width))
        mixing = np.linalg.qr(mixing - 0.5).Q
        tails = np.linalg.norm(typical - typical @ kept @ kept.T, axis=1)
        along = mixing[-1] * math.sqrt(_ALIKE) * (width < columns)
        matrix = np.vstack([kept @ mixing[: kept.shape[1]], along]).astype(np.float32)
    return Axes(origin, np.array([unit, tails.mean()]), matrix)


def _principal_axes(offsets: NDArray[np.float32], random: np.random.Generator) -> NDArray[Any]:
    """Give up to `MOST_WIDTH` of them, the widest first."""
    if offsets.shape[1] <= MOST_WIDTH:
        return np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, ::-1].copy()
    basis = random.standard_normal((offsets.shape[1], MOST_WIDTH), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(offsets.T @ (offsets @ basis)).Q
    return basis @ _principal_axes(offsets @ basis, random)


def _cheapest_width(principal: NDArray[Any], lists: NDArray[np.float32], scanned: float) -> int:
    """Fewer coordinates scan faster, but more rows must then be measured to find the ten nearest.

    Each of `lists` is a query followed by its neighbours.
    """
    (columns, most), (_, listed, _) = principal.shape, lists.shape
    turned = (lists.reshape(-1, columns) @ principal).reshape(len(lists), listed, most)
    squares = np.einsum("ijk,ijk->ij", lists, lists)
    apart, costs = np.zeros_like(squares), dict[int, float]()
    for width in [*range(_WIDTH_STEP, most, _WIDTH_STEP), most]:
        new = turned[..., max(costs, default=0) : width]
        squares -= np.einsum("ijk,ijk->ij", new, new)
        apart += np.square(new - new[:, :1]).sum(axis=2)
        tails = np.sqrt(np.maximum(squares, 0))
        estimates = (apart + tails * (tails - 2 * _ALIKE * tails[:, :1]))[:, 1:]
        measured = np.quantile(estimates.argsort(kind="stable").argsort()[:, :10], 0.99) + 1
        # Near the end of the list, rows that are not on it would also get in the way.
        is_blind = measured > listed / 2 and width < most
        cost = width * (scanned / 100 + columns / 24) + measured * (columns + 400)
        costs[width] = math.inf if is_blind else cost
    return min(costs, key=costs.__getitem__)


@allocating
def new_projector(projection: Projection) -> Projector:
    """Allocate for a `GROUP`."""
    columns, width = len(projection.origin), len(projection.along_tail)
    points = Points(aligned_rows(GROUP, width, np.float32), np.empty(GROUP, np.float32))
    return Projector(
        aligned_rows(2, columns, np.float64), aligned_rows(GROUP, columns, np.float32), points
    )


@inline
def _squared_length(vector: NDArray[np.float32]) -> float:
    squares = filled(np.float32(0))
    for start in range(0, len(vector), SINGLES):
        squares = multiply_add(load(vector, start), load(vector, start), squares)
    return total(squares)


@inner
def project(
    gauge: Gauge,
    projection: Projection,
    matrix: Matrix,
    chosen: NDArray[np.int32],
    is_query: Any,
    work: Projector,
) -> None:
    """Leave up to a `GROUP` of vectors in `work.points`."""
    embedded, (points, residuals) = work.embedded[0], work.points
    for place in range(len(chosen)):
        if place + 2 < len(chosen):
            prefetch_row(matrix, as_int(chosen[place + 2]))
        row, offset = as_int(chosen[place]), work.offsets[place]
        placed = read_embedded(gauge, matrix, row, is_query, embedded, work.embedded[1])
        largest = extent_from(projection.origin, embedded)[0]
        factor = min(projection.per_length, _FAR_ROW / largest)
        for column in range(len(embedded)):
            offset[column] = (embedded[column] - projection.origin[column]) * factor
        is_far = is_query and (largest * factor > _FAR_QUERY or placed.slack == np.inf)
        residuals[place] = UNPLACED if is_far or placed.size == NO_PLACE else 0
    multiply_by(projection.panels, work.offsets, len(chosen), points)
    for place in range(len(chosen)):
        point = points[place]
        squared = max(_squared_length(work.offsets[place]) - _squared_length(point), 0)
        along = math.sqrt(squared) - projection.mean_tail
        for start in range(0, len(point), SINGLES):
            moved = multiply_add(load(projection.along_tail, start), along, load(point, start))
            store(point, start, moved)
        if residuals[place] != UNPLACED:
            residuals[place] = (1 - _ALIKE) * squared


def projected(
    gauge: Gauge,
    projection: Projection,
    vectors: NDArray[Any],
    chosen: NDArray[np.int32],
    is_query: bool = False,
) -> Points:
    """Project the chosen vectors."""
    count, width = len(chosen), padded(len(projection.along_tail), SINGLES)
    points = Points(aligned_zeros((count, width), np.float32), np.empty(count, np.float32))

    def task(start: int, stop: int) -> None:
        out = Points(points.coordinates[start:stop], points.residuals[start:stop])
        _project_all(gauge, projection, matrix_of(vectors), chosen[start:stop], is_query, out)

    run_ranges(task, count, count * (projection.panels.size / 24 + 2 * gauge.width + 100))
    return points


@kernel
def _project_all(
    gauge: Gauge,
    projection: Projection,
    matrix: Matrix,
    chosen: NDArray[np.int32],
    is_query: bool,
    out: Points,
) -> None:
    work = new_projector(projection)
    for first in range(0, len(chosen), GROUP):
        project(gauge, projection, matrix, chosen[first : first + GROUP], is_query, work)
        for place in range(min(GROUP, len(chosen) - first)):
            point, copy = work.points.coordinates[place], out.coordinates[first + place]
            for start in range(0, len(point), SINGLES):
                store(copy, start, load(point, start))
            out.residuals[first + place] = work.points.residuals[place]
