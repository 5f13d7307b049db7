"""Measure and rank the rows that may be among a query's nearest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, inline, inner, kernel
from nearkin.kernels.lanes import DOUBLES
from nearkin.kernels.select import FEW, bound_on_smallest, keep_within
from nearkin.kernels.threads import StopFlag, stopped
from nearkin.kernels.vectors import Vector
from nearkin.metrics.mixed import (
    Asker,
    Terms,
    add_slot_totals,
    new_asker,
    prepare,
    raised,
    rooted,
    slot_total,
    token_total,
)
from nearkin.search.mixed.points import Lines, Points, product
from nearkin.search.protocol import Eligibility, Hits, is_eligible
from nearkin.search.ranking import Names, Ranking, new_ranking, rank
from nearkin.search.ties import TIED

_BATCH = 2048  # rows that are ranked together
_SHARERS = 256  # that are judged by one limit


class Stored(NamedTuple):
    """The rows, and the ways to find them."""

    terms: Terms
    points: Points
    postings: Lines  # [token]
    rare: Lines  # [level]


class Leads(NamedTuple):
    """Where to look, for each of some queries."""

    queries: NDArray[np.int64]  # its place among the points that are asked about
    answers: NDArray[np.int64]  # and among the hits and the rules
    spans: NDArray[np.int64]  # [lead, start or stop]: rows to measure if it was not screened
    screened: Hits
    floors: Vector  # the least sum to any other row that shares no token or rare level with it


class _Work(NamedTuple):
    asker: Asker
    shared: Vector  # [row]: its dot products with the query
    sharers: NDArray[np.int32]
    listed: NDArray[np.int32]  # the rows to measure next
    hopefuls: NDArray[np.int32]  # or these, of the sharers
    seen: NDArray[np.bool_]  # [row]
    rows: NDArray[np.int32]  # a batch to rank
    distances: Vector


@kernel
def refine(
    stored: Stored,
    asked: Points,
    leads: Leads,
    first: int,
    last: int,
    k: int,
    names: Names,
    rules: Eligibility,
    hits: Hits,
    stop: StopFlag,
) -> None:
    """Answer some of the leads. Hits are complete only to the end of the k-th's tie."""
    count, has_tokens = len(stored.points.values), asked.texts.shape[1] > 0
    work = _Work(
        new_asker(asked.values.shape[1]),
        np.zeros(count * has_tokens),
        np.empty(count * has_tokens + 1, np.int32),
        np.empty(count + 1, np.int32),
        np.empty(_SHARERS + 1, np.int32),
        np.zeros(count, np.bool_),
        np.empty(_BATCH + DOUBLES, np.int32),
        np.empty(_BATCH + FEW),
    )
    ranking = new_ranking(names, rules, hits)
    for lead in range(first, last):
        if not stopped(stop):
            _answer(stored, asked, leads, lead, k, ranking, work)


@inner
def _answer(
    stored: Stored, asked: Points, leads: Leads, lead: int, k: int, ranking: Ranking, work: _Work
) -> None:
    query, answer, terms = leads.queries[lead], leads.answers[lead], stored.terms
    prepare(terms, asked.values[query], work.asker)
    sharers, size, sure = work.sharers[: _share(stored.postings, asked, query, work)], 0, 0
    if not len(leads.floors):
        for row in range(leads.spans[lead, 0], leads.spans[lead, 1]):
            work.listed[size] = row
            size += is_eligible(ranking.rules, answer, row)
    else:
        for row in leads.screened.ids[lead, : leads.screened.counts[lead]]:
            size = _list(ranking, answer, work, as_int(row), size)
        sure = size
        for slot in range(len(terms.caps) if len(stored.rare.keys) else 0):
            code, start = asked.values[query, slot], terms.starts[slot]
            if terms.caps[slot] == 1 and 0 <= code < terms.starts[slot + 1] - start:
                ends = stored.rare.starts[start + int(code) :]
                for row in stored.rare.keys[ends[0] : ends[1]]:
                    size = _list(ranking, answer, work, as_int(row), size)
    extra = asked.extras[query]
    _measure(stored, extra, work.listed[:size], sure, k, answer, ranking, work)
    if len(leads.floors):
        # Sharing brings a row below the floor by no more than its dot products.
        for start in range(0, len(sharers), _SHARERS):
            some, kept = sharers[start : start + _SHARERS], 0
            least = leads.floors[lead] - _limit(terms, ranking.hits, answer, k)
            for row in some:
                work.hopefuls[np.uintp(kept)] = row
                kept += (work.shared[np.uint32(row)] >= least) & ~work.seen[np.uint32(row)]
            _measure(stored, extra, work.hopefuls[:kept], as_int(0), k, answer, ranking, work)
        for row in work.listed[:size]:
            work.seen[row] = False
    for row in sharers:
        work.shared[np.uint32(row)] = 0.0


@inline
def _list(ranking: Ranking, answer: int, work: _Work, row: int, size: int) -> int:
    is_new = not work.seen[row] and is_eligible(ranking.rules, answer, row)
    work.listed[size], work.seen[row] = row, work.seen[row] or is_new
    return size + is_new


@inline
def _share(postings: Lines, asked: Points, query: int, work: _Work) -> int:
    """Take the dot products with every row that has one of a query's tokens, and count those."""
    count, lines = 0, asked.tokens
    for line in asked.texts[query]:
        for entry in range(lines.starts[line], lines.starts[line + 1]):
            token, value = lines.keys[entry], lines.values[entry]
            start, stop = postings.starts[token], postings.starts[token + 1]
            rows, values = postings.keys[start:stop], postings.values[start:stop]
            for place in range(len(rows)):
                row, more = np.uint32(rows[place]), value * values[place]
                work.sharers[np.uintp(count)] = row
                count += (work.shared[row] == 0) & (more > 0)
                work.shared[row] += more
    return count


@inner
def _measure(
    stored: Stored,
    extra: float,
    rows: NDArray[np.int32],
    sure: int,
    k: int,
    answer: int,
    ranking: Ranking,
    work: _Work,
) -> None:
    """Rank the first `sure` rows, and those of the rest that are near enough to matter."""
    terms, points, totals, asker = stored.terms, stored.points, work.distances, work.asker
    width = ranking.hits.ids.shape[1]
    for start in range(0, len(rows), _BATCH):
        some = rows[start : start + _BATCH]
        # No store's place hangs on a sum, which would stall the next row's loads.
        for place in range(len(some)):
            row = work.rows[place] = np.uint32(some[place])
            shared = work.shared[row] if len(work.shared) else 0.0
            totals[place] = token_total(terms.apart, shared) + (extra + points.extras[row])
        add_slot_totals(terms, asker, points.values, some, totals)
        limit = np.inf if start < sure else _limit(terms, ranking.hits, answer, k)
        kept = len(some) if limit == np.inf else keep_within(totals, work.rows, len(some), limit)
        if kept > width + FEW:  # The margin is for sums that differ but have one root.
            bound = bound_on_smallest(totals, kept, width) * TIED
            kept = keep_within(totals, work.rows, kept, bound)
        for place in range(kept):
            totals[place] = rooted(terms, totals[place])
        rank(ranking, answer, work.rows[:kept], totals)


@inline
def _limit(terms: Terms, hits: Hits, answer: int, k: int) -> float:
    """Give a sum beyond which no row is tied with the k-th."""
    if hits.counts[answer] < k:
        return np.inf
    return raised(terms, hits.distances[answer, k - 1] * TIED * TIED)


@kernel
def terms_between(
    terms: Terms,
    weights: Vector,
    asked: Points,
    queries: NDArray[np.int64],
    points: Points,
    rows: NDArray[np.int64],
    columns: NDArray[np.int64],
    out: NDArray[np.float64],
) -> None:
    """Add each pair's terms to out[pair, column].

    `columns` has the column of each slot, each text and the extras; `weights` each text's.
    """
    slots = points.values.shape[1]
    asker = new_asker(slots)
    for pair in range(len(rows)):
        query, row = queries[pair], rows[pair]
        if pair == 0 or query != queries[pair - 1]:
            prepare(terms, asked.values[query], asker)
        slot_total(terms, asker, points.values[row])
        for slot in range(slots):
            out[pair, columns[slot]] += asker.parts[slot]
        for text in range(len(weights)):
            lines = asked.texts[query, text], points.texts[row, text]
            shared = product(asked.tokens, lines[0], points.tokens, lines[1])
            out[pair, columns[slots + text]] += token_total(weights[text], shared)
        out[pair, columns[-1]] += asked.extras[query] + points.extras[row]
