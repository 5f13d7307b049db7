"""The rows that a query's bounds have not ruled out, held until they must be measured.

Measuring a row costs far more than screening it, mostly to fetch it. So a search is steered by
upper bounds alone, and rows that later ones displace are never fetched.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, inline, inner
from nearkin.kernels.lanes import DOUBLES, bits_of, count_bits, load, pack
from nearkin.kernels.matrix import Matrix, aligned_rows
from nearkin.kernels.select import bound_on_smallest
from nearkin.kernels.vectors import Vector
from nearkin.metrics.gauge import Gauge, Placed, measure, reach_of, widen
from nearkin.search.ranking import Ranking, rank

MOST_ADDED = 48  # to a list, between checks on whether it is due
_HEADROOM = MOST_ADDED + DOUBLES
_MOST_TURNS = 256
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
    turn_starts: NDArray[np.int32]  # [slot, turn]: see `_confirm_together`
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
        np.empty((size, _MOST_TURNS + 1), np.int32),
        np.empty(room, np.int32),
        np.empty(room),
        aligned_rows(2, stored.columns, np.float64),
    )


@inline
def begin(lists: Shortlists, slot: int, placed: Placed, farthest: float) -> None:
    """Start the list of a query that wants no row farther than this."""
    lists.placings[slot, 0], lists.placings[slot, 1] = placed
    lists.reaches[slot] = reach_of(lists.gauge, farthest, placed)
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


@inline
def _keep(lists: Shortlists, slot: int, start: int, bits: int, size: int) -> int:
    """Move some of the entries from `start` on down to `size`, and give the new size."""
    pack(lists.lows[slot], start, bits, lists.lows[slot], size)
    pack(lists.highs[slot], start, bits, lists.highs[slot], size)
    pack(lists.rows[slot], start, bits, lists.rows[slot], size)
    return size + count_bits(bits)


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
        size = _keep(lists, slot, start, kept, size)
    limit = len(rows) - _HEADROOM
    lists.reaches[slot], lists.sizes[slot] = reach, size
    lists.due[slot] = min(size + size // 2 + 12, limit)
    return 8 * size > 7 * limit


@inner
def settle(ranking: Ranking, lists: Shortlists, slots: NDArray[np.int64]) -> None:
    """Measure and rank thinned lists, and empty them.

    A true distance is near the middle of its bounds. So the rows whose middles are within reach
    go first, and their distances rule out nearly all the others.
    """
    listed, stored = 0, lists.stored
    for slot in slots:
        listed += lists.sizes[slot]
    shared = listed > 2 * stored.rows and stored.columns >= 128
    if shared:
        _confirm_together(ranking, lists, slots)
    for slot in slots:
        for towards_high in (0.5, 0.0):
            chosen = lists.chosen[: _take(lists, slot, towards_high)]
            if len(chosen):
                _measure(lists, slot, chosen, lists.distances)
                _rank(ranking, lists, slot, chosen, lists.distances)
        clear(lists, slot)


@inner
def _take(lists: Shortlists, slot: int, towards_high: float) -> int:
    """Move to `chosen` the rows that are within reach, judged by a point between their bounds."""
    lows, highs, rows = lists.lows[slot], lists.highs[slot], lists.rows[slot]
    listed, reach, count, size = lists.sizes[slot], lists.reaches[slot], 0, 0
    for start in range(0, listed, DOUBLES):
        low, high = load(lows, start), load(highs, start)
        alive = bits_of(low <= reach) & _first_lanes(listed - start)
        taken = bits_of(low + (high - low) * towards_high <= reach) & alive
        pack(rows, start, taken, lists.chosen, count)
        count, size = count + count_bits(taken), _keep(lists, slot, start, alive - taken, size)
    lists.sizes[slot] = size
    return count


@inline
def _measure(lists: Shortlists, slot: int, rows: NDArray[np.int32], out: Vector) -> None:
    measure(lists.gauge, lists.asked, lists.queries[slot], lists.stored, rows, lists.vectors, out)


@inline
def _rank(
    ranking: Ranking, lists: Shortlists, slot: int, rows: NDArray[np.int32], distances: Vector
) -> None:
    kth = rank(ranking, lists.queries[slot], rows, distances)
    lists.reaches[slot] = min(lists.reaches[slot], reach_of(lists.gauge, kth, _placed(lists, slot)))


@inner
def _confirm_together(ranking: Ranking, lists: Shortlists, slots: NDArray[np.int64]) -> None:
    """Where the lists share many wide rows, take the rows in turns, so each is fetched once.

    The rows being measured and their distances lie in the part of a list that they vacated.
    """
    stored, starts = lists.stored, lists.turn_starts
    shift = 0
    while (2 << shift) * stored.columns <= _CACHED_VALUES or stored.rows >> shift >= _MOST_TURNS:
        shift += 1
    turns = (stored.rows >> shift) + 1
    for slot in slots:
        taken, places = lists.chosen[: _take(lists, slot, 0.5)], starts[slot]
        for turn in range(turns + 1):
            places[turn] = 0
        for row in taken:
            places[row >> shift] += 1
        places[0] += lists.sizes[slot]
        for turn in range(turns):
            places[turn + 1] += places[turn]
        for row in taken:
            places[row >> shift] -= 1
            lists.rows[slot, places[row >> shift]] = row
    for turn in range(turns):
        for slot in slots:
            start, stop = starts[slot, turn], starts[slot, turn + 1]
            if start < stop:
                _measure(lists, slot, lists.rows[slot, start:stop], lists.highs[slot, start:])
    for slot in slots:
        start, stop = starts[slot, 0], starts[slot, turns]
        _rank(ranking, lists, slot, lists.rows[slot, start:stop], lists.highs[slot, start:])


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
