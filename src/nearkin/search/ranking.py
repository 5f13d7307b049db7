"""Exact ranking: take measured rows in any order, and keep each query's best k."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, as_int, inline, inner, kernel
from nearkin.kernels.lanes import DOUBLES, lowest_bit
from nearkin.kernels.select import FEW, Pairs, move_pair, order_of_few, precedes, sort_pairs
from nearkin.search.protocol import Eligibility, Hits, blank_hits, is_eligible, is_restricted
from nearkin.search.twins import NO_TWIN, NO_TWINS

_ANY_ID = np.iinfo(np.int64).max


class Names(NamedTuple):
    """What each row stands for in an answer."""

    ids: NDArray[np.int64]  # or the first alone, if they count up from it
    twins: NDArray[np.int32]  # see `chain_twins`


def names_of(ids: NDArray[np.int64], twins: NDArray[np.int32] = NO_TWINS) -> Names:
    """Name rows. Most ids are row numbers, which need no wait for memory to look them up."""
    counts_up = len(ids) and ids[-1] - ids[0] == len(ids) - 1 and (ids[1:] > ids[:-1]).all()
    return Names(ids[:1] if counts_up else ids, twins)


@inline
def id_of(names: Names, row: int) -> int:
    """Give a row's id."""
    return as_int(names.ids[0] + row if len(names.ids) == 1 else names.ids[np.uint32(row)])


class Ranking(NamedTuple):
    """One thread's means of ranking. The hits hold each query's best so far, in order."""

    names: Names
    rules: Eligibility
    hits: Hits
    waiting: Pairs
    spare: Pairs
    order: NDArray[np.int32]  # for sorting


@inline
def next_twin(names: Names, row: int) -> int:
    """Give the identical row with the next higher id, or `NO_TWIN`."""
    return as_int(names.twins[row]) if len(names.twins) else NO_TWIN


@allocating
def new_ranking(names: Names, rules: Eligibility, hits: Hits) -> Ranking:
    """Allocate enough room that sorting to make more is rare."""
    room = hits.ids.shape[1] * 3 // 2 + 16 + DOUBLES
    distances, ids = np.empty((2, room)), np.empty((2, room), np.int64)
    waiting, spare = Pairs(distances[0], ids[0]), Pairs(distances[1], ids[1])
    return Ranking(names, rules, hits, waiting, spare, np.empty(2 * FEW + room, np.int32))


@inline
def any_eligible(ranking: Ranking, query: int, row: int) -> bool:
    """Tell whether a query may be given a row or one of its later twins."""
    while row != NO_TWIN and not is_eligible(ranking.rules, query, row):
        row = next_twin(ranking.names, row)
    return row != NO_TWIN


@inline
def eligible_bits(
    ranking: Ranking, query: int, bits: int, rows: NDArray[np.int32], start: int
) -> int:
    """Of the bits that mark some of `rows[start:]`, keep those that `any_eligible` allows."""
    unchecked = bits if is_restricted(ranking.rules) else 0
    while unchecked:
        lane, unchecked = lowest_bit(unchecked), unchecked & (unchecked - 1)
        bits -= (not any_eligible(ranking, query, as_int(rows[start + lane]))) << lane
    return bits


@inline
def cutoff(ranking: Ranking, query: int) -> tuple[float, int]:
    """Give the distance and id that a row must precede to enter a query's answer."""
    hits, radii = ranking.hits, ranking.rules.radii
    last = hits.ids.shape[1] - 1
    if hits.counts[query] <= last:
        return radii[query] if len(radii) else np.inf, _ANY_ID
    return hits.distances[query, last], hits.ids[query, last]


@inner
def rank(
    ranking: Ranking, query: int, rows: NDArray[np.int32], distances: NDArray[np.float64]
) -> float:
    """Rank rows that are new to a query, and their later twins. Give the k-th distance so far."""
    waiting, hits, size = ranking.waiting, ranking.hits, 0
    farthest, last_id = cutoff(ranking, query)
    is_simple = len(rows) + DOUBLES < len(waiting.ids) and not is_restricted(ranking.rules)
    if is_simple and len(ranking.names.twins):
        for each in rows:
            is_simple &= ranking.names.twins[np.uint32(each)] == NO_TWIN
    if is_simple:  # No branch then follows the data.
        for place in range(len(rows)):
            waiting.distances[np.uintp(size)] = distances[place]
            waiting.ids[np.uintp(size)] = id_of(ranking.names, as_int(rows[place]))
            size += distances[place] <= farthest
        rows = rows[:0]
    for place in range(len(rows)):
        row, distance, wanted = as_int(rows[place]), distances[place], hits.ids.shape[1]
        while distance <= farthest and row != NO_TWIN and wanted:
            id_ = id_of(ranking.names, row)
            if not precedes(distance, id_, farthest, last_id):
                break
            if is_eligible(ranking.rules, query, row):
                waiting.distances[size], waiting.ids[size] = distance, id_
                size, wanted = size + 1, wanted - 1
                if size + DOUBLES == len(waiting.ids):
                    _admit(
                        hits, query, sort_pairs(waiting, ranking.spare, ranking.order, size), size
                    )
                    size, (farthest, last_id) = 0, cutoff(ranking, query)
            row = next_twin(ranking.names, row)
    if size:
        _admit(hits, query, sort_pairs(waiting, ranking.spare, ranking.order, size), size)
    return cutoff(ranking, query)[0]


@inline
def rank_first_few(
    ranking: Ranking, query: int, rows: NDArray[np.int32], distances: NDArray[np.float64]
) -> bool:
    """Do as `rank` does, in the case of a query's first few eligible rows with no tie, or say no.

    `distances` has room for `FEW`.
    """
    hits, order = ranking.hits, ranking.order
    is_first = hits.counts[query] + len(ranking.names.twins) + len(ranking.rules.radii) == 0
    if not (is_first and len(rows) <= FEW and order_of_few(distances, len(rows), order)):
        return False
    hits.counts[query] = count = min(len(rows), hits.ids.shape[1])
    best = Pairs(hits.distances[query], hits.ids[query])
    for place in range(count):
        taken = np.uint32(order[place])
        best.distances[place] = distances[taken]
        best.ids[place] = id_of(ranking.names, as_int(rows[taken]))
    return True


@inner
def _admit(hits: Hits, query: int, new: Pairs, size: int) -> None:
    """Merge sorted pairs into a query's hits, from the far end, so that it is done in place."""
    best, k = Pairs(hits.distances[query], hits.ids[query]), hits.ids.shape[1]
    old, fresh = hits.counts[query] - 1, min(size, k) - 1
    hits.counts[query] = min(old + fresh + 2, k)
    while old >= 0 and fresh >= 0:
        distance, id_ = best.distances[old], best.ids[old]
        stays = precedes(distance, id_, new.distances[fresh], new.ids[fresh])
        place = old + fresh + 1
        if place < k:
            best.distances[place] = new.distances[fresh] if stays else distance
            best.ids[place] = new.ids[fresh] if stays else id_
        fresh, old = fresh - stays, old - (not stays)
    for place in range(fresh + 1):
        move_pair(new, place, best, place)


@kernel
def rank_given(
    names: Names,
    rules: Eligibility,
    hits: Hits,
    query: int,
    rows: NDArray[np.int32],
    distances: NDArray[np.float64],
) -> None:
    """Rank rows whose distances Python has."""
    rank(new_ranking(names, rules, hits), query, rows, distances)


def merged(parts: Iterable[Hits], queries: int, k: int) -> Hits:
    """Give each query's best k among its hits from disjoint sets of rows."""
    hits = blank_hits(queries, k)
    for part in parts:
        merge_hits(hits, part)
    return hits


@kernel
def merge_hits(hits: Hits, others: Hits) -> None:
    """Add to each query's hits those from a disjoint set of rows."""
    for query in range(len(hits.counts)):
        _admit(hits, query, Pairs(others.distances[query], others.ids[query]), others.counts[query])
