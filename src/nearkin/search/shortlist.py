"""The rows that a query's bounds have not ruled out, held until they must be measured.

Measuring a row costs far more than screening it, mostly to fetch it. So a search is steered by
upper bounds alone, and rows that later ones displace are never fetched.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, inline, inner
from nearkin.kernels.lanes import (
    DOUBLES,
    bits_of,
    count_bits,
    load,
    load_doubles,
    pack,
    store,
    where,
)
from nearkin.kernels.matrix import Matrix, aligned_rows
from nearkin.kernels.select import bound_on_smallest
from nearkin.metrics.gauge import Gauge, Placed, measure, reach_of, widen
from nearkin.search.ranking import Ranking, rank

MOST_ADDED = 48  # to a list, between checks on whether it is due
_HEADROOM = MOST_ADDED + DOUBLES
_CACHED_VALUES = 1 << 20  # of the rows: as many as can be trusted to stay in the cache


class Shortlists(NamedTuple):
    """One list for each query of a batch, by its slot. Lengths are between embedded vectors."""

    gauge: Gauge
    stored: Matrix
    asked: Matrix
    queries: NDArray[np.int64]  # [slot]: its number in the whole call
    k: int
    lows: NDArray[np.float64]  # [slot, room]
    highs: NDArray[np.float64]  # [slot, room]
    rows: NDArray[np.int32]  # [slot, room]
    sizes: NDArray[np.int64]  # [slot]
    due: NDArray[np.int64]  # [slot]: the size at which to thin it next
    reaches: NDArray[np.float64]  # [slot]: no row farther than this is in the answer
    placings: NDArray[np.float64]  # [slot, field of `Placed`]
    chosen: NDArray[np.int32]  # [room]: the rows being measured
    distances: NDArray[np.float64]  # [room]
    vectors: NDArray[np.float64]  # [2, column]


def list_room(k: int, columns: int) -> int:
    """Leave room for k rows and those that bounds cannot tell from them, which grow with width."""
    return (k + 8) * (3 + min(columns, 4096) // 64) + _HEADROOM


@allocating
def new_shortlists(
    gauge: Gauge, stored: Matrix, asked: Matrix, queries: NDArray[np.int64], k: int, room: int
) -> Shortlists:
    """Allocate a list for each of these queries."""
    size = len(queries)
    bounds = np.empty((2, size, room))  # One large allocation is reused; several are unmapped.
    return Shortlists(
        gauge,
        stored,
        asked,
        queries,
        k,
        bounds[0],
        bounds[1],
        np.empty((size, room), np.int32),
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty(size),
        np.empty((size, 2)),
        np.empty(room, np.int32),
        np.empty(room),
        aligned_rows(2, stored.columns, np.float64),
    )


@inline
def begin(lists: Shortlists, slot: int, placed: Placed) -> None:
    """Start a query's list."""
    lists.placings[slot, 0], lists.placings[slot, 1] = placed
    lists.reaches[slot] = np.inf
    clear(lists, slot)


@inline
def clear(lists: Shortlists, slot: int) -> None:
    """Empty a list, and leave its reach alone."""
    lists.sizes[slot], lists.due[slot] = 0, lists.k


@inline
def _placed(lists: Shortlists, slot: int) -> Placed:
    return Placed(lists.placings[slot, 0], lists.placings[slot, 1])


@inline
def _first_lanes(count: int) -> int:
    return (1 << min(count, DOUBLES)) - 1


@inner
def thin(lists: Shortlists, slot: int) -> bool:
    """Draw the reach in to the k-th upper bound, and drop what is beyond. Tell if still full."""
    lows, highs, rows = lists.lows[slot], lists.highs[slot], lists.rows[slot]
    listed, reach, size = lists.sizes[slot], lists.reaches[slot], 0
    if listed >= lists.k:
        kth = bound_on_smallest(highs, listed, lists.k)
        reach = min(reach, widen(lists.gauge, kth, _placed(lists, slot)))
    for start in range(0, listed, DOUBLES):
        kept = bits_of(load(lows, start) <= reach) & _first_lanes(listed - start)
        pack(lows, start, kept, lows, size)
        pack(highs, start, kept, highs, size)
        pack(rows, start, kept, rows, size)
        size += count_bits(kept)
    limit = len(rows) - _HEADROOM
    lists.reaches[slot], lists.sizes[slot] = reach, size
    lists.due[slot] = min(size + size // 2 + 12, limit)
    return 8 * size > 7 * limit


@inner
def settle(ranking: Ranking, lists: Shortlists, slots: NDArray[np.int64]) -> None:
    """Measure and rank thinned lists, and empty them.

    The likeliest rows go first, since their exact distances rule out many of the others. Where
    the lists share many wide rows, they advance together, so that each row is fetched once.
    """
    listed, stored = 0, lists.stored
    for slot in slots:
        listed += lists.sizes[slot]
    shared = listed > 2 * stored.rows and stored.columns >= 128
    turns = 1 + stored.rows * stored.columns // _CACHED_VALUES if shared else 1
    for keys in (lists.highs, lists.lows):
        for turn in range(turns):
            for slot in slots:
                _confirm(ranking, lists, slot, keys[slot], stored.rows * (turn + 1) / turns)
    for slot in slots:
        clear(lists, slot)


@inline
def _confirm(
    ranking: Ranking, lists: Shortlists, slot: int, keys: NDArray[np.float64], last_row: float
) -> None:
    """Measure and rank the rows, up to a number, whose keys are within reach."""
    lows, highs, rows = lists.lows[slot], lists.highs[slot], lists.rows[slot]
    listed, reach, count = lists.sizes[slot], lists.reaches[slot], 0
    for start in range(0, listed, DOUBLES):
        wanted = (load(keys, start) <= reach) & (load_doubles(rows, start) < last_row)
        taken = bits_of(wanted) & _first_lanes(listed - start)
        pack(rows, start, taken, lists.chosen, count)
        count += count_bits(taken)
        store(lows, start, where(wanted, np.nan, load(lows, start)))  # within no reach
        store(highs, start, where(wanted, np.nan, load(highs, start)))
    if count:
        query, chosen = lists.queries[slot], lists.chosen[:count]
        measure(
            lists.gauge, lists.asked, query, lists.stored, chosen, lists.vectors, lists.distances
        )
        kth = rank(ranking, query, chosen, lists.distances)
        lists.reaches[slot] = min(reach, reach_of(lists.gauge, kth, _placed(lists, slot)))


@inner
def rank_equidistant(
    ranking: Ranking, lists: Shortlists, query: int, rows: NDArray[np.int32]
) -> None:
    """Rank rows that are all equally far from the query."""
    distances = lists.distances
    measure(lists.gauge, lists.asked, query, lists.stored, rows[:1], lists.vectors, distances)
    for place in range(len(distances)):
        distances[place] = distances[0]
    for start in range(0, len(rows), len(distances)):
        if rank(ranking, query, rows[start : start + len(distances)], distances) < distances[0]:
            break
