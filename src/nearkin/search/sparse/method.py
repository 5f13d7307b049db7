"""An inverted index: a query touches only the rows that share a column with it.

A total is what the query's values would give against zeros, plus the same for the row, plus a
correction in each column that both have. That cancels, so it only bounds a key. A row within the
bound is measured by the metric's own `distance`, on the columns where either vector is not zero.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, as_int, inline, inner, kernel
from nearkin.kernels.lanes import DOUBLES, bits_of, filled, load, lowest_bit, maximum, padded, store
from nearkin.kernels.matrix import DOUBLE, Matrix
from nearkin.kernels.threads import StopFlag, run_batches, stopped, threads_for
from nearkin.kernels.vectors import Vector
from nearkin.metrics import Metric, protocol
from nearkin.metrics.gauge import Gauge, Placed, gauge_of, measure, read_embedded
from nearkin.metrics.protocol import NO_PLACE, Parameters
from nearkin.search.keys import NO_LIMIT, first_limit, limit_at
from nearkin.search.protocol import Eligibility, Hits, Plan, blank_hits
from nearkin.search.ranking import Names, Ranking, any_eligible, new_ranking, rank
from nearkin.search.twins import NO_TWINS

_AT_ONCE = 16  # rows that are measured before a limit is drawn in
_UNTOUCHED = -0.0  # Adding any correction to it, even zero, gives something else.


class Lines(NamedTuple):
    """A sparse matrix's rows or columns, end to end."""

    starts: NDArray[np.int64]
    places: NDArray[np.int32]
    values: Vector


class _Layout(NamedTuple):
    gauge: Gauge
    names: Names
    rows: Lines
    longest: int  # of the rows, in values
    used: NDArray[np.int32]  # the columns that any row has, in order
    postings: Lines  # for each of those: its rows, with their embedded values
    alone: NDArray[np.float64]  # [total or other, padded row]: its sums against zeros
    has_other: bool
    alike_when_apart: bool


class _Bench(NamedTuple):
    """Short dense vectors for the metric, whose `weights` are those of the same columns."""

    gauge: Gauge
    weights: Vector  # for all columns; empty if the metric has none
    pair: NDArray[np.float64]  # [query or row, place]
    scratch: NDArray[np.float64]
    first: NDArray[np.int32]  # [1]: zero


class Inverted:
    """Exact search over sparse rows."""

    plan = Plan("sparse", "The rows are sparse.")

    def __init__(self, metric: Metric, rows: Any, ids: NDArray[np.int64]) -> None:
        self._shape, gauge, lines = metric.shape, gauge_of(metric, rows), _lines_of(rows)
        longest, embedded = int(np.diff(lines.starts).max()), np.empty(rows.nnz)
        alone = np.zeros((2, padded(len(ids))))
        _embed_rows(self._shape, gauge, lines, longest, embedded, alone)
        # Hashed features leave most of a vast width unused.
        used, narrowed = np.unique(lines.places, return_inverse=True)
        shape = len(ids), len(used)
        postings = _lines_of(
            scipy.sparse.csr_array((embedded, narrowed, lines.starts), shape).tocsc()
        )
        self._layout = _Layout(
            gauge, Names(ids, NO_TWINS), lines, longest, used, postings, alone,
            not metric.is_monotone, metric.is_alike_when_apart,
        )  # fmt: skip

    def nearest(self, queries: Any, k: int, rules: Eligibility) -> Hits:
        """Find the k nearest eligible rows for each query."""
        queries = scipy.sparse.csr_array(queries)  # An empty list is still dense.
        count, lines, layout = queries.shape[0], _lines_of(queries), self._layout
        hits, longest = blank_hits(count, k), int(np.diff(lines.starts).max(initial=0))
        cycles = count * (5 * len(layout.names.ids) + 200 * k * (layout.longest + 50))
        threads = threads_for(cycles)
        batches = min(count, 1 if threads == 1 else 8 * threads)

        def task(first: int, last: int, stop: StopFlag) -> None:
            _search(self._shape, layout, lines, longest, first, last, rules, hits, stop)

        run_batches(task, count, batches, threads, cycles)
        return hits


def _lines_of(matrix: Any) -> Lines:
    places = matrix.indices.astype(np.int32, copy=False)
    return Lines(matrix.indptr.astype(np.int64), places, matrix.data)


@allocating
def _new_bench(gauge: Gauge, longest: int) -> _Bench:
    room, given = longest + 3 * DOUBLES, gauge.parameters
    own = Parameters(
        given.power, given.scale, given.address, np.ones(room), np.zeros(room), given.matrix
    )
    short = Gauge(
        own, gauge.measure, gauge.embed, gauge.radius, gauge.added, gauge.width, gauge.doubt
    )
    return _Bench(
        short, given.weights, np.zeros((2, room)), np.zeros((2, room)), np.zeros(1, np.int32)
    )


@inline
def _put(bench: _Bench, place: int, column: int, asked: float, stored: float) -> None:
    bench.pair[0, place], bench.pair[1, place] = asked, stored
    bench.gauge.parameters.weights[place] = bench.weights[column] if len(bench.weights) else 1.0


@inline
def _short(bench: _Bench, side: int, size: int) -> Matrix:
    return Matrix(as_int(bench.pair[side].ctypes.data), 1, size, 0, 8, DOUBLE)


@inner
def _embed(
    bench: _Bench, lines: Lines, line: int, is_query: bool, out: Vector
) -> tuple[Placed, int]:
    """Embed a vector's values that are not zero. Also count them, with any that that adds."""
    start, size, gauge = (
        lines.starts[line],
        lines.starts[line + 1] - lines.starts[line],
        bench.gauge,
    )
    for place in range(size):
        _put(bench, place, lines.places[start + place], lines.values[start + place], 0.0)
    width = size + gauge.added
    sized = Gauge(
        gauge.parameters, gauge.measure, gauge.embed, gauge.radius, gauge.added, width, gauge.doubt
    )
    return read_embedded(sized, _short(bench, 0, size), 0, is_query, out, bench.scratch[0]), width


@inline
def _sums(shape: Metric, asked: float, stored: float, weight: float) -> tuple[float, float]:
    return protocol.term(shape, asked, stored, weight), protocol.other_term(
        shape, asked, stored, weight
    )


@kernel
def _embed_rows(
    shape: Metric,
    gauge: Gauge,
    rows: Lines,
    longest: int,
    embedded: Vector,
    alone: NDArray[np.float64],
) -> None:
    bench, point = _new_bench(gauge, longest), np.zeros(longest + DOUBLES)
    for row in range(len(rows.starts) - 1):
        for place in range(_embed(bench, rows, row, False, point)[1]):
            total, other = _sums(shape, 0.0, point[place], bench.gauge.parameters.weights[place])
            alone[0, row] += total
            alone[1, row] += other
        for place in range(rows.starts[row], rows.starts[row + 1]):
            embedded[place] = point[place - rows.starts[row]]


@inner
def _measure(bench: _Bench, queries: Lines, query: int, rows: Lines, row: int, out: Vector) -> None:
    left, left_end = queries.starts[query], queries.starts[query + 1]
    right, right_end, size = rows.starts[row], rows.starts[row + 1], 0
    while left < left_end or right < right_end:
        mine = as_int(queries.places[left]) if left < left_end else 1 << 32
        theirs = as_int(rows.places[right]) if right < right_end else 1 << 32
        asked = queries.values[left] if mine <= theirs else 0.0
        _put(bench, size, min(mine, theirs), asked, rows.values[right] if theirs <= mine else 0.0)
        left, right, size = left + (mine <= theirs), right + (theirs <= mine), size + 1
    measure(
        bench.gauge,
        _short(bench, 0, size),
        0,
        _short(bench, 1, size),
        bench.first,
        bench.scratch,
        out,
    )


class _Tally(NamedTuple):
    """One query's sums."""

    corrections: NDArray[np.float64]  # [total or other, padded row]
    chosen: NDArray[np.int32]
    distances: Vector


@kernel
def _search(
    shape: Metric,
    layout: _Layout,
    queries: Lines,
    longest: int,
    first: int,
    last: int,
    rules: Eligibility,
    hits: Hits,
    stop: StopFlag,
) -> None:
    bench, point = _new_bench(layout.gauge, longest + layout.longest), np.zeros(longest + DOUBLES)
    ranking, room = new_ranking(layout.names, rules, hits), hits.ids.shape[1] + _AT_ONCE + DOUBLES
    tally = _Tally(
        np.full(layout.alone.shape, _UNTOUCHED), np.empty(room, np.int32), np.empty(room)
    )
    for query in range(first, last):
        if stopped(stop):
            break
        placed, total, other = _embed(bench, queries, query, True, point)[0], 0.0, 0.0
        for place in range(queries.starts[query + 1] - queries.starts[query]):
            column, weight = (
                queries.places[queries.starts[query] + place],
                bench.gauge.parameters.weights[place],
            )
            own = _sums(shape, point[place], 0.0, weight)
            total, other = total + own[0], other + own[1]
            _correct(shape, layout, tally, column, point[place], weight)
        _choose(shape, layout, bench, ranking, tally, queries, query, placed, total, other)


@inline
def _correct(
    shape: Metric,
    layout: _Layout,
    tally: _Tally,
    column: int,
    asked: float,
    weight: float,
) -> None:
    low, high, postings = 0, len(layout.used), layout.postings
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if layout.used[middle] < column else (low, middle)
    if low == len(layout.used) or layout.used[low] != column:
        return
    own, totals, others = (
        _sums(shape, asked, 0.0, weight),
        tally.corrections[0],
        tally.corrections[1],
    )
    rows = postings.places[postings.starts[low] : postings.starts[low + 1]]
    values = postings.values[postings.starts[low] :]
    for place in range(len(rows)):
        row, stored = np.uint32(rows[place]), values[place]
        both, alone = _sums(shape, asked, stored, weight), _sums(shape, 0.0, stored, weight)
        totals[row] += both[0] - own[0] - alone[0]
        if layout.has_other:
            others[row] += both[1] - own[1] - alone[1]


@inline
def _choose(
    shape: Metric,
    layout: _Layout,
    bench: _Bench,
    ranking: Ranking,
    tally: _Tally,
    queries: Lines,
    query: int,
    placed: Placed,
    total: float,
    other: float,
) -> None:
    """Rank the rows whose least keys are within the limit, and clear the tally."""
    gauge, count, size, apart = layout.gauge, len(layout.names.ids), 0, np.nan
    is_placed = placed.size != NO_PLACE
    limit = first_limit(shape, gauge, ranking.rules, query, placed) if is_placed else NO_LIMIT
    alike = layout.alike_when_apart and (total > 0 or not is_placed)
    due = len(tally.chosen) - DOUBLES
    for start in range(0, count, DOUBLES):
        alone, correction = load(layout.alone[0], start) + total, load(tally.corrections[0], start)
        least = maximum(alone + correction - (alone + abs(correction)) * gauge.doubt, 0.0)
        most = filled(0.0)
        if layout.has_other:  # No key grows with its second sum.
            alone, correction = (
                load(layout.alone[1], start) + other,
                load(tally.corrections[1], start),
            )
            most = alone + correction + (alone + abs(correction)) * gauge.doubt
            store(tally.corrections[1], start, filled(0.0))
        bits = bits_of(protocol.key(shape, least, most, 0.0) <= limit)
        while bits:
            row, bits = start + lowest_bit(bits), bits & (bits - 1)
            if row >= count or not any_eligible(ranking, query, row):
                continue
            own = tally.corrections[0, row]
            is_apart = alike and own == 0 and math.copysign(1, own) < 0
            tally.distances[size] = apart
            if not (is_apart and apart == apart):
                _measure(bench, queries, query, layout.rows, row, tally.distances[size:])
                apart = tally.distances[size] if is_apart else apart
            tally.chosen[size], size = row, size + 1
        store(tally.corrections[0], start, filled(_UNTOUCHED))
        if size >= due or start + DOUBLES >= count:
            farthest = rank(ranking, query, tally.chosen[:size], tally.distances)
            size, due = 0, max(_AT_ONCE, ranking.hits.ids.shape[1] // 4)
            limit = limit_at(shape, gauge, farthest, placed) if is_placed else limit
