"""A metric as the large kernels see it: three addresses, so that they compile once for all."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, inline, kernel, plug_in
from nearkin.kernels.lanes import padded
from nearkin.kernels.linking import Socket
from nearkin.kernels.matrix import (
    DOUBLE,
    SINGLE,
    Matrix,
    is_packed,
    matrix_of,
    numbers_at,
    prefetch_row,
    read_row,
    rows_ahead,
)
from nearkin.kernels.vectors import Vector
from nearkin.metrics import protocol
from nearkin.metrics.protocol import Metric, Parameters


class Gauge(NamedTuple):
    """A compiled metric."""

    parameters: Parameters
    measure: int
    embed: int
    radius: int
    added: int  # columns, by embedding
    width: int  # of an embedded vector
    doubt: float  # well above the relative error that rounding can leave in a radius


class Placed(NamedTuple):
    """What embedding a query tells about it."""

    size: float  # NO_PLACE, or for `reach_of`
    slack: float  # well above the absolute error that rounding can leave in a radius


def doubt_of(columns: int) -> float:
    """Give `Gauge.doubt` for rows of this width."""
    return (columns + 64) * 2.0**-44


_last: list[tuple[Any, tuple[int, int, int]]] = [(None, (0, 0, 0))]


def gauge_of(metric: Metric, rows: NDArray[Any]) -> Gauge:
    """Fit a metric to the rows, and compile it or load it from the cache."""
    if (last := _last[0])[0] is not metric:  # Finding its type takes longer than adding a row.
        last = _last[0] = metric, _addresses(typeof(metric))
    addresses, width = last[1], rows.shape[1] + metric.added_columns
    return Gauge(
        Parameters(*metric.fitted(rows)), *addresses, metric.added_columns, width, doubt_of(width)
    )


@inline
def measure(
    gauge: Gauge,
    queries: Matrix,
    query: int,
    rows: Matrix,
    chosen: NDArray[np.int32],
    scratch: NDArray[np.float64],
    out: Vector,
) -> None:
    """Write the exact distances from a query to the chosen rows. `scratch` holds two vectors."""
    measure_before(gauge, queries, query, rows, chosen, scratch, out, chosen[:0])


@inline
def measure_before(
    gauge: Gauge,
    queries: Matrix,
    query: int,
    rows: Matrix,
    chosen: NDArray[np.int32],
    scratch: NDArray[np.float64],
    out: Vector,
    coming: NDArray[np.int32],
) -> None:
    """Like `measure`. Any `coming` rows are fetched meanwhile, as the chosen then have been."""
    arguments = gauge.parameters, queries, query, rows, chosen, scratch, out, coming
    _call_measure(gauge.measure, arguments)


@inline
def read_embedded(
    gauge: Gauge, matrix: Matrix, row: int, is_query: bool, out: Vector, scratch: Vector
) -> Placed:
    """Read a row into a zero-padded vector and embed it."""
    read_row(matrix, row, out)
    size, least = _call_embed(
        gauge.embed, (gauge.parameters, out[: gauge.width], scratch, is_query)
    )
    return Placed(size, least * gauge.doubt)


def embedded_rows(
    gauge: Gauge, rows: NDArray[Any], chosen: NDArray[np.int32], is_query: bool
) -> NDArray[np.float64]:
    """Give the chosen rows, embedded and padded with zeros."""
    out = np.zeros((len(chosen), padded(gauge.width)))
    _embed_rows(gauge, matrix_of(rows), chosen, is_query, out)
    return out


@kernel
def _embed_rows(
    gauge: Gauge, rows: Matrix, chosen: NDArray[np.int32], is_query: bool, out: NDArray[np.float64]
) -> None:
    scratch = np.empty(out.shape[1])
    for place in range(len(chosen)):
        read_embedded(gauge, rows, as_int(chosen[place]), is_query, out[place], scratch)


@inline
def widen(gauge: Gauge, length: float, query: Placed) -> float:
    """Enlarge a radius past anything that rounding can have done to it."""
    return length + length * gauge.doubt + query.slack


@inline
def reach_of(gauge: Gauge, distance: float, query: Placed) -> float:
    """Give a radius that takes in every row measured at no more than this distance."""
    if distance == np.inf:
        return distance
    return widen(gauge, _call_radius(gauge.radius, (gauge.parameters, distance, query.size)), query)


@plug_in
def _measure(
    metric: Metric,
    queries: Matrix,
    query: int,
    rows: Matrix,
    chosen: NDArray[np.int32],
    scratch: NDArray[np.float64],
    out: Vector,
    coming: NDArray[np.int32],
) -> None:
    asked, stored = scratch[0, : rows.columns], scratch[1, : rows.columns]
    if not len(coming):
        coming = chosen[rows_ahead(rows) :]
        for row in chosen[: rows_ahead(rows)]:
            prefetch_row(rows, as_int(row))
    read_row(queries, query, asked)
    prepared = protocol.prepare(metric, asked)
    for place in range(len(chosen)):
        if place < len(coming):
            prefetch_row(rows, as_int(coming[place]))
        row = as_int(chosen[place])
        address = rows.address + row * rows.row_stride
        if is_packed(rows, SINGLE):
            singles = numbers_at(address, rows.columns, np.float32)
            out[place] = protocol.distance(metric, asked, prepared, singles, stored)
            continue
        doubles = numbers_at(address, rows.columns, np.float64)
        if not is_packed(rows, DOUBLE):
            read_row(rows, row, stored)
            doubles = stored
        out[place] = protocol.distance(metric, asked, prepared, doubles, stored)


@plug_in
def _embed(metric: Metric, vector: Vector, scratch: Vector, is_query: bool) -> tuple[float, float]:
    size = protocol.embed(metric, vector, scratch, is_query)
    return size, protocol.least_radius(metric, size)


@plug_in
def _radius(metric: Metric, distance: float, size: float) -> float:
    return protocol.radius(metric, distance, size)


_ANY, _MATRIX = typeof(Parameters()), typeof(Matrix(0, 0, 0, 0, 0, 0))
_NUMBER, _VECTOR, _ROWS = types.float64, types.float64[::1], types.int32[::1]
_MEASURE = Socket(
    types.none, _ANY, _MATRIX, types.intp, _MATRIX, _ROWS, _NUMBER[:, ::1], _VECTOR, _ROWS
)
_EMBED = Socket(types.UniTuple(_NUMBER, 2), _ANY, _VECTOR, _VECTOR, types.boolean)
_RADIUS = Socket(_NUMBER, _ANY, _NUMBER, _NUMBER)
_call_measure, _call_embed, _call_radius = _MEASURE.call, _EMBED.call, _RADIUS.call


@functools.cache
def _addresses(kind: Any) -> tuple[int, int, int]:
    return (
        _MEASURE.address_of(_measure, kind),
        _EMBED.address_of(_embed, kind),
        _RADIUS.address_of(_radius, kind),
    )
