"""Exact ranking: measure the rows that a method proposes, and keep the best k for one query."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import inline, inner
from nearkin.kernels.matrix import Matrix, read_row
from nearkin.kernels.select import Pairs, precedes, sort_pairs
from nearkin.metrics.protocol import Metric, distance, prepare
from nearkin.search.protocol import Eligibility, Hits, is_eligible
from nearkin.search.twins import NO_TWIN

_ANY_ID = np.iinfo(np.int64).max


class Stored(NamedTuple):
    """The rows as the caller gave them."""

    rows: Matrix
    ids: NDArray[np.int64]
    twins: NDArray[np.int32]  # see `chain_twins`


class Ranking(NamedTuple):
    """One thread's means of ranking, used for one query after another."""

    stored: Stored
    queries: Matrix
    rules: Eligibility
    hits: Hits
    pairs: Pairs  # with `pair_room(k)`
    vectors: NDArray[np.float64]  # [2, column]: the query and a row


class Tally(NamedTuple):
    """Where the ranking of one query stands. Nothing past the cutoff can be in the answer."""

    query: int
    prepared: float
    size: int
    cutoff: float
    cutoff_id: int


@inline
def pair_room(k: int) -> int:
    """Leave enough room that sorting to make more is rare."""
    return 2 * k + 16


@inline
def next_twin(stored: Stored, row: int) -> int:
    """Give the identical row with the next higher id, or `NO_TWIN`."""
    return np.intp(stored.twins[row]) if len(stored.twins) else NO_TWIN  # type: ignore[return-value]


@inline
def any_eligible(ranking: Ranking, query: int, row: int) -> bool:
    """Tell whether a query may be given a row or one of its later twins."""
    while row != NO_TWIN and not is_eligible(ranking.rules, query, row):
        row = next_twin(ranking.stored, row)
    return row != NO_TWIN


@inline
def resume(metric: Metric, ranking: Ranking, query: int) -> Tally:
    """Take up a query, with the hits that it has so far."""
    read_row(ranking.queries, query, ranking.vectors[0])
    size = ranking.hits.counts[query]
    for place in range(size):
        ranking.pairs.distances[0, place] = ranking.hits.distances[query, place]
        ranking.pairs.ids[0, place] = ranking.hits.ids[query, place]
    tally = Tally(query, prepare(metric, ranking.vectors[0]), size, np.inf, _ANY_ID)
    return _cut(ranking.pairs, tally, ranking.hits.ids.shape[1])


@inline
def measure(metric: Metric, ranking: Ranking, tally: Tally, row: int) -> float:
    """Give the exact distance from the query to a row."""
    read_row(ranking.stored.rows, row, ranking.vectors[1])
    return distance(metric, ranking.vectors[0], tally.prepared, ranking.vectors[1])


@inline
def offer(ranking: Ranking, tally: Tally, row: int, away: float) -> Tally:
    """Rank a row at a known distance, and its later twins."""
    pairs, k = ranking.pairs, ranking.hits.ids.shape[1]
    wanted = k
    while row != NO_TWIN and wanted:
        id_ = ranking.stored.ids[row]
        if not precedes(away, id_, tally.cutoff, tally.cutoff_id):
            break
        if is_eligible(ranking.rules, tally.query, row):
            pairs.distances[0, tally.size], pairs.ids[0, tally.size] = away, id_
            tally = Tally(
                tally.query, tally.prepared, tally.size + 1, tally.cutoff, tally.cutoff_id
            )
            wanted -= 1
            if tally.size == pairs.ids.shape[1]:
                sort_pairs(pairs, tally.size)
                tally = _cut(pairs, tally, k)
        row = next_twin(ranking.stored, row)
    return tally


@inline
def record(ranking: Ranking, tally: Tally) -> float:
    """Write the best so far to the hits. Give the k-th distance, infinite if there is none."""
    pairs, hits, k = ranking.pairs, ranking.hits, ranking.hits.ids.shape[1]
    sort_pairs(pairs, tally.size)
    hits.counts[tally.query] = min(tally.size, k)
    for place in range(k):
        filled = place < tally.size
        hits.distances[tally.query, place] = pairs.distances[0, place] if filled else np.inf
        hits.ids[tally.query, place] = pairs.ids[0, place] if filled else -1
    return hits.distances[tally.query, k - 1]  # type: ignore[no-any-return]


@inline
def _cut(pairs: Pairs, tally: Tally, k: int) -> Tally:
    """Drop all but the first k of sorted pairs."""
    if tally.size < k:
        return tally
    return Tally(tally.query, tally.prepared, k, pairs.distances[0, k - 1], pairs.ids[0, k - 1])


@inner
def rank_equidistant(
    metric: Metric, ranking: Ranking, query: int, rows: NDArray[np.int32]
) -> float:
    """Rank rows that are all equally far from the query, and give the k-th distance so far."""
    tally = resume(metric, ranking, query)
    if len(rows):
        away = measure(metric, ranking, tally, np.intp(rows[0]))
        for row in rows:
            tally = offer(ranking, tally, np.intp(row), away)
    return record(ranking, tally)
