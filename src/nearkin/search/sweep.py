"""Exact search under any metric, with nothing built: pass every row by every query.

A block of rows is turned column by column once for a whole batch of queries, so that one vector
instruction serves eight rows. Only the rows with a query's least keys are measured.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, inline, kernel
from nearkin.kernels.lanes import DOUBLES
from nearkin.kernels.matrix import Matrix, aligned_rows, matrix_of
from nearkin.kernels.threads import StopFlag, run_tasks, stopped, threads_for
from nearkin.metrics import Metric, protocol
from nearkin.metrics.gauge import Gauge, gauge_of, read_embedded
from nearkin.metrics.protocol import NO_PLACE
from nearkin.search.finds import Finds, begin, most_found, new_finds, offer, placed_at, settle
from nearkin.search.keys import STRIP, Measurer, bits_within, confirm, new_measurer, strip_keys
from nearkin.search.protocol import Eligibility, Hits, blank_hits
from nearkin.search.ranking import Names, Ranking, any_eligible, merge_hits, names_of, new_ranking

_BLOCK_VALUES, _MOST_BLOCK_ROWS = 4096, 512  # A block should fit in the first cache.
_BATCH_VALUES, _BATCH_QUERIES = 1 << 16, (128, 2048)  # and a batch in the second
_BATCH_FINDS = 1 << 16  # queries times k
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
        self._metric, self._rows, self._names = metric, rows, names_of(ids)
        self._gauge = gauge_of(metric, rows)
        self._has_keys = metric.has_keys and rows.shape[1] <= _MOST_TURNED_COLUMNS

    def nearest(self, queries: NDArray[Any], k: int, rules: Eligibility) -> Hits:
        """Find the k nearest eligible rows for each query."""
        (count, columns), rows = queries.shape, self._rows
        cycles = self._cycles(count)
        threads = threads_for(cycles)
        largest = int(np.clip(_BATCH_VALUES // columns, *_BATCH_QUERIES))
        largest = min(largest, max(_BATCH_FINDS // k, 2 * _FEW_QUERIES))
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
    room, most = room if by_keys else _MOST_BLOCK_ROWS, most_found(hits.ids.shape[1]) + STRIP
    ranking, finds = new_ranking(names, rules, hits), new_finds(count, count, most)
    measurer = new_measurer(gauge, rows, queries, max(room, most))
    members, chosen = np.empty(room, np.int32), np.empty(room, np.int32)
    strips = aligned_rows(room // STRIP * width * by_keys, STRIP, np.float64)
    points, prepared = np.empty((count, width)), np.empty(count)
    scratch = np.empty(width + 2 * DOUBLES)
    for slot in range(count):
        placed = read_embedded(gauge, queries, first + slot, True, points[slot], scratch)
        begin(shape, measurer, ranking, finds, slot, first + slot, placed)
        prepared[slot] = protocol.prepare(shape, points[slot])

    while row < end and not stopped(stop):
        size = 0
        while row < end and size < room:
            members[size] = row
            size += len(rules.allowed) == 0 or rules.allowed[row]
            row += 1
        keyed = _turn(measurer, members[:size], chosen, strips, scratch) if by_keys else 0
        for slot in range(last - first):
            done = keyed if keyed and placed_at(finds, slot).size != NO_PLACE else 0
            if done:
                block, point = members[:keyed], points[slot]
                query, number = first + slot, prepared[slot]
                _offer_block(
                    shape, measurer, ranking, finds, slot, query, point, number, block, strips
                )
            if done < size:
                confirm_eligible(measurer, ranking, first + slot, members[done:size], chosen)
    for slot in range(count):
        settle(shape, measurer, ranking, finds, slot, first + slot)


@inline
def _turn(
    measurer: Measurer,
    block: NDArray[np.int32],
    others: NDArray[np.int32],
    strips: NDArray[np.float64],
    scratch: NDArray[np.float64],
) -> int:
    """Count the rows that have a place, and put them first."""
    gauge, point, keyed = measurer.gauge, measurer.vectors[0], 0
    for place in range(len(block)):
        row = as_int(block[place])
        if read_embedded(gauge, measurer.stored, row, False, point, scratch).size == NO_PLACE:
            others[place - keyed] = row
            continue
        strip, lane = strips[keyed // STRIP * gauge.width :], keyed % STRIP
        for column in range(gauge.width):
            strip[column, lane] = point[column]
        block[keyed], keyed = row, keyed + 1
    for place in range(keyed, len(block)):
        block[place] = others[place - keyed]
    return keyed


@inline
def _offer_block(
    shape: Metric,
    measurer: Measurer,
    ranking: Ranking,
    finds: Finds,
    slot: int,
    query: int,
    point: NDArray[np.float64],
    prepared: float,
    block: NDArray[np.int32],
    strips: NDArray[np.float64],
) -> None:
    for start in range(0, len(block), STRIP):
        top = start // STRIP * len(point)
        keys = strip_keys(shape, point, prepared, strips[top : top + len(point)], 0)
        bits = bits_within(keys, finds.limits[slot]) & ((1 << min(len(block) - start, STRIP)) - 1)
        if bits:
            offer(shape, measurer, ranking, finds, slot, query, keys, bits, block, start)


@inline
def confirm_eligible(
    measurer: Measurer,
    ranking: Ranking,
    query: int,
    rows: NDArray[np.int32],
    chosen: NDArray[np.int32],
) -> None:
    """Like `confirm`, for those of the rows that are eligible. They may lie in `chosen`."""
    count = 0
    for row in rows:
        chosen[count] = row
        count += any_eligible(ranking, query, as_int(row))
    confirm(measurer, ranking, query, chosen[:count])
