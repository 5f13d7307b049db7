"""The rows that a query's keys have not ruled out.

Keys alone steer a search, so a row that later ones displace is never measured.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, inline
from nearkin.kernels.lanes import DOUBLES, Lanes, count_bits, pack, pack_lanes
from nearkin.kernels.select import bound_on_smallest, keep_within
from nearkin.kernels.vectors import Vector
from nearkin.metrics.gauge import Placed
from nearkin.metrics.protocol import NO_PLACE, Metric
from nearkin.search.keys import STRIP, Measurer, confirm, first_limit, limit_at, limit_beside
from nearkin.search.ranking import Ranking, eligible_bits

SIZE, DUE = range(2)
_NOTHING = -1.0  # a limit that no key is within


class Finds(NamedTuple):
    """A list for each query of a batch, by its slot."""

    keys: NDArray[np.float64]  # [slot, room]
    rows: NDArray[np.int32]  # [slot, room]
    counts: NDArray[np.int64]  # [slot, its size or the size at which to thin it]
    limits: Vector  # [slot]: no row with a greater key is in the answer
    placings: NDArray[np.float64]  # [slot, field of `Placed`]


@inline
def most_found(k: int) -> int:
    """Give the size at which a list is always thinned."""
    return 3 * k + 2 * STRIP


@allocating
def new_finds(slots: int, lists: int, room: int) -> Finds:
    """Allocate. Queries that take turns need only one list between them."""
    return Finds(
        np.empty((lists, room + DOUBLES)),
        np.empty((lists, room + DOUBLES), np.int32),
        np.empty((lists, 2), np.int64),
        np.empty(slots),
        np.empty((slots, 2)),
    )


@inline
def begin(
    shape: Metric,
    measurer: Measurer,
    ranking: Ranking,
    finds: Finds,
    slot: int,
    query: int,
    placed: Placed,
) -> None:
    """Give a slot to a query. One that has no place finds nothing by keys."""
    finds.placings[slot, 0], finds.placings[slot, 1] = placed
    finds.limits[slot] = _NOTHING
    if placed.size != NO_PLACE:
        finds.limits[slot] = first_limit(shape, measurer.gauge, ranking.rules, query, placed)
    if slot < len(finds.counts):
        finds.counts[slot, SIZE], finds.counts[slot, DUE] = 0, ranking.hits.ids.shape[1]


@inline
def placed_at(finds: Finds, slot: int) -> Placed:
    """Give what embedding told about a query."""
    return Placed(finds.placings[slot, 0], finds.placings[slot, 1])


@inline
def add_strip(
    ranking: Ranking,
    query: int,
    strip: tuple[Lanes, Lanes, Lanes, Lanes],
    bits: int,
    members: NDArray[np.int32],
    start: int,
    keys: Vector,
    rows: NDArray[np.int32],
    size: int,
) -> int:
    """List the marked and eligible rows of `members[start:]`, and give the new size."""
    bits = eligible_bits(ranking, query, bits, members, start)
    for part in range(STRIP // DOUBLES):
        own = (bits >> (part * DOUBLES)) & 0xFF
        pack_lanes(strip[part], own, keys, size)
        pack(members, start + part * DOUBLES, own, rows, size)
        size += count_bits(own)
    return size


@inline
def thin(
    shape: Metric,
    measurer: Measurer,
    ranking: Ranking,
    query: int,
    placed: Placed,
    keys: Vector,
    rows: NDArray[np.int32],
    size: int,
    limit: float,
) -> tuple[int, int, float]:
    """Drop what the k-th key rules out. Give the new size, the next to thin at, and the limit."""
    gauge, k = measurer.gauge, ranking.hits.ids.shape[1]
    limit = min(limit, limit_beside(shape, gauge, bound_on_smallest(keys, size, k), placed))
    size = keep_within(keys, rows, size, limit)
    if 4 * size > 3 * most_found(k):  # So many are tied that only their ids can part them.
        farthest = confirm(measurer, ranking, query, rows[:size])
        size, limit = 0, min(limit, limit_at(shape, gauge, farthest, placed))
    return size, min(max(size + size // 2 + 2, k), most_found(k)), limit


@inline
def offer(
    shape: Metric,
    measurer: Measurer,
    ranking: Ranking,
    finds: Finds,
    slot: int,
    query: int,
    strip: tuple[Lanes, Lanes, Lanes, Lanes],
    bits: int,
    members: NDArray[np.int32],
    start: int,
) -> None:
    """Add to a query's own list, and thin it when that is due."""
    keys, rows, counts = finds.keys[slot], finds.rows[slot], finds.counts[slot]
    counts[SIZE] = add_strip(ranking, query, strip, bits, members, start, keys, rows, counts[SIZE])
    if counts[SIZE] >= counts[DUE]:
        _thin_own(shape, measurer, ranking, finds, slot, query)


@inline
def settle(
    shape: Metric, measurer: Measurer, ranking: Ranking, finds: Finds, slot: int, query: int
) -> None:
    """Measure and rank what is left in a query's own list."""
    if finds.counts[slot, SIZE] > ranking.hits.ids.shape[1]:
        _thin_own(shape, measurer, ranking, finds, slot, query)
    confirm(measurer, ranking, query, finds.rows[slot, : finds.counts[slot, SIZE]])


@inline
def _thin_own(
    shape: Metric, measurer: Measurer, ranking: Ranking, finds: Finds, slot: int, query: int
) -> None:
    keys, rows, counts = finds.keys[slot], finds.rows[slot], finds.counts[slot]
    placed, limit = placed_at(finds, slot), finds.limits[slot]
    counts[SIZE], counts[DUE], finds.limits[slot] = thin(
        shape, measurer, ranking, query, placed, keys, rows, counts[SIZE], limit
    )
