"""Exact search under any metric, with nothing built: pass every row by every query.

A block of rows is turned column by column once for a whole batch of queries, so that one vector
instruction serves eight rows. Only the rows whose keys are within a query's limit are measured.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, inline, kernel
from nearkin.kernels.lanes import DOUBLES, lowest_bit
from nearkin.kernels.matrix import Matrix, aligned_rows, matrix_of
from nearkin.kernels.threads import StopFlag, run_tasks, stopped, threads_for
from nearkin.metrics import Metric, protocol
from nearkin.metrics.gauge import Gauge, Placed, gauge_of, read_embedded
from nearkin.metrics.protocol import NO_PLACE
from nearkin.search.keys import (
    NO_LIMIT,
    STRIP,
    Measurer,
    bits_within,
    confirm,
    first_limit,
    limit_at,
    new_measurer,
    strip_keys,
)
from nearkin.search.protocol import Eligibility, Hits, blank_hits
from nearkin.search.ranking import Names, Ranking, any_eligible, merge_hits, new_ranking
from nearkin.search.twins import NO_TWINS

_BLOCK_VALUES, _MOST_BLOCK_ROWS = 4096, 512  # A block should fit in the first cache.
_BATCH_VALUES, _BATCH_QUERIES = 1 << 16, (128, 2048)  # and a batch in the second
_FEW_QUERIES = 8  # With fewer, turning the rows costs more than measuring them all.
_MOST_TURNED_COLUMNS = 50_000


class Share(NamedTuple):
    """One task's rows and queries."""

    rows: Matrix
    start: int  # a multiple of `STRIP`
    stop: int
    queries: Matrix
    first: int
    last: int


class Sweep:
    """Exact search for any metric and any number of columns."""

    def __init__(self, metric: Metric, rows: NDArray[Any], ids: NDArray[np.int64]) -> None:
        self._metric, self._rows, self._names = metric, rows, Names(ids, NO_TWINS)
        self._gauge = gauge_of(metric, rows)
        self._has_keys = metric.has_keys and rows.shape[1] <= _MOST_TURNED_COLUMNS

    def nearest(self, queries: NDArray[Any], k: int, rules: Eligibility) -> Hits:
        """Find the k nearest eligible rows for each query."""
        (count, columns), rows = queries.shape, self._rows
        cycles = self._cycles(count)
        threads = threads_for(cycles)
        largest = int(np.clip(_BATCH_VALUES // columns, *_BATCH_QUERIES))
        # Few queries share out the rows, so that each row is read and turned once.
        parts = threads if count < _BATCH_QUERIES[0] * threads else 1
        batches = -(-count // largest) if parts > 1 else -(-count // (largest * threads)) * threads
        found = [blank_hits(count, k) for _ in range(parts)]
        cuts = [part * len(rows) // parts // STRIP * STRIP for part in range(parts)] + [len(rows)]

        def task(number: int, stop: StopFlag) -> None:
            batch, part = divmod(number, parts)
            asked = matrix_of(queries), batch * count // batches, (batch + 1) * count // batches
            self._pass(
                Share(matrix_of(rows), cuts[part], cuts[part + 1], *asked), rules, found[part], stop
            )

        run_tasks(task, batches * parts, threads, cycles)
        for others in found[1:]:
            merge_hits(found[0], others)
        return found[0]

    def _cycles(self, queries: int) -> float:
        return (
            (queries + 6)
            * len(self._rows)
            * (self._rows.shape[1] + 2)
            / (6 if self._has_keys else 0.3)
        )

    def _pass(self, share: Share, rules: Eligibility, hits: Hits, stop: StopFlag) -> None:
        by_keys = self._has_keys and share.last - share.first >= _FEW_QUERIES
        shape = self._metric.shape if by_keys else Metric()
        _sweep(shape, by_keys, self._gauge, self._names, share, rules, hits, stop)


@kernel
def _sweep(
    shape: Metric,
    by_keys: bool,
    gauge: Gauge,
    names: Names,
    share: Share,
    rules: Eligibility,
    hits: Hits,
    stop: StopFlag,
) -> None:
    rows, row, end, queries, first, last = share
    width, count = gauge.width, (last - first) * by_keys
    room = max(min(_BLOCK_VALUES // width, _MOST_BLOCK_ROWS) // STRIP, 1) * STRIP
    room = room if by_keys else _MOST_BLOCK_ROWS
    ranking, measurer = new_ranking(names, rules, hits), new_measurer(gauge, rows, queries, room)
    members, chosen = np.empty(room, np.int32), np.empty(room, np.int32)
    strips = aligned_rows(room // STRIP * width * by_keys, STRIP, np.float64)
    points, scratch = np.empty((count, width)), np.empty(width + 2 * DOUBLES)
    placings, prepared, limits = np.empty((count, 2)), np.empty(count), np.empty(count)
    for slot in range(count):
        placed = read_embedded(gauge, queries, first + slot, True, points[slot], scratch)
        placings[slot, 0], placings[slot, 1] = placed
        prepared[slot], limits[slot] = protocol.prepare(shape, points[slot]), NO_LIMIT
        if placed.size != NO_PLACE:
            limits[slot] = first_limit(shape, gauge, rules, first + slot, placed)

    while row < end and not stopped(stop):
        size = 0
        while row < end and size < room:
            members[size] = row
            size += len(rules.allowed) == 0 or rules.allowed[row]
            row += 1
        block = members[:size]
        if not by_keys:
            for query in range(first, last):
                confirm_eligible(measurer, ranking, query, block, chosen)
            continue
        _turn(measurer, block, strips, scratch)
        for slot in range(count):
            passed = _passing(
                shape, points[slot], prepared[slot], limits[slot], block, strips, chosen
            )
            if passed:
                farthest = confirm_eligible(
                    measurer, ranking, first + slot, chosen[:passed], chosen
                )
                placed = Placed(placings[slot, 0], placings[slot, 1])
                if placed.size != NO_PLACE:
                    limits[slot] = limit_at(shape, gauge, farthest, placed)


@inline
def _turn(
    measurer: Measurer,
    block: NDArray[np.int32],
    strips: NDArray[np.float64],
    scratch: NDArray[np.float64],
) -> None:
    gauge, point = measurer.gauge, measurer.vectors[0]
    for place in range(len(block)):
        read_embedded(gauge, measurer.stored, as_int(block[place]), False, point, scratch)
        strip, lane = strips[place // STRIP * gauge.width :], place % STRIP
        for column in range(gauge.width):
            strip[column, lane] = point[column]


@inline
def _passing(
    shape: Metric,
    point: NDArray[np.float64],
    prepared: float,
    limit: float,
    block: NDArray[np.int32],
    strips: NDArray[np.float64],
    chosen: NDArray[np.int32],
) -> int:
    """Choose the block's rows whose keys are within the limit, and count them."""
    count, width = 0, len(point)
    for start in range(0, len(block), STRIP):
        top = start // STRIP * width
        bits = bits_within(strip_keys(shape, point, prepared, strips[top : top + width], 0), limit)
        count = add_marked(bits & ((1 << min(len(block) - start, STRIP)) - 1), start, chosen, count)
    for place in range(count):
        chosen[place] = block[chosen[place]]
    return count


@inline
def add_marked(bits: int, start: int, chosen: NDArray[np.int32], count: int) -> int:
    """List the places of the bits that are set, counting from `start`, and give the new count."""
    while bits:
        chosen[count] = start + lowest_bit(bits)
        count, bits = count + 1, bits & (bits - 1)
    return count


@inline
def confirm_eligible(
    measurer: Measurer,
    ranking: Ranking,
    query: int,
    rows: NDArray[np.int32],
    chosen: NDArray[np.int32],
) -> float:
    """Like `confirm`, for those of the rows that are eligible. They may lie in `chosen`."""
    count = 0
    for row in rows:
        chosen[count] = row
        count += any_eligible(ranking, query, as_int(row))
    return confirm(measurer, ranking, query, chosen[:count])
