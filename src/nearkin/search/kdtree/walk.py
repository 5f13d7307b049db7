"""Take queries through the tree: by their scouted lists, or each to its nearest child first."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import inline, inner, kernel, steady_kernel
from nearkin.kernels.lanes import DOUBLES, bits_of, filled, load, lowest, lowest_bit, store, where
from nearkin.kernels.matrix import Matrix, aligned_rows, prefetch_row
from nearkin.kernels.select import FEW, bound_on_smallest, keep_within
from nearkin.kernels.threads import StopFlag, stopped
from nearkin.kernels.vectors import Vector
from nearkin.metrics import protocol
from nearkin.metrics.protocol import NO_PLACE, Metric
from nearkin.search.finds import begin, most_found, placed_at, thin
from nearkin.search.kdtree.build import CHILDREN, MOST_DEPTH, SIZE_BITS, SIZE_MASK
from nearkin.search.kdtree.probes import Found, Layout, least_keys, new_found, place, visit
from nearkin.search.kdtree.scouting import PARTY, UNLISTED, Party, descend, new_party, scout
from nearkin.search.keys import (
    STRIP,
    Measurer,
    confirm,
    limit_beside,
    new_measurer,
)
from nearkin.search.protocol import Eligibility, Hits, prefetch_hits
from nearkin.search.ranking import Ranking, new_ranking, rank, rank_first_few

_LANES = np.arange(CHILDREN, dtype=np.int64)


class _Trail(NamedTuple):
    """One query's way down."""

    bounds: NDArray[np.float64]  # [depth, child]: a least key; infinite once it is visited
    nodes: NDArray[np.int64]  # [depth]


@kernel
def find_homes(
    shape: Metric,
    layout: Layout,
    queries: Matrix,
    levels: int,
    start: int,
    homes: NDArray[np.int32],
) -> None:
    """Give each query from `start` on the node that it is nearest, a few levels down."""
    party = new_party(layout.gauge.width, PARTY)
    scratch = np.zeros(layout.gauge.width + 2 * DOUBLES)
    for first in range(0, len(homes), PARTY):
        size = min(len(homes) - first, PARTY)
        for slot in range(size):
            place(layout, queries, start + first + slot, party.points[slot], scratch)
        descend(shape, layout.tree, party, size, levels)
        for slot in range(size):
            homes[first + slot] = party.nodes[slot]


@steady_kernel
def search_batch(
    shape: Metric,
    layout: Layout,
    queries: Matrix,
    chosen: NDArray[np.int64],
    rules: Eligibility,
    hits: Hits,
    stop: StopFlag,
) -> int:
    """Answer the chosen queries, and give the number of leaves that they visited."""
    gauge, room = layout.gauge, most_found(hits.ids.shape[1])
    ranking = new_ranking(layout.names, rules, hits)
    measurer = new_measurer(gauge, layout.rows, queries, room + UNLISTED * STRIP)
    trail = _Trail(aligned_rows(MOST_DEPTH, CHILDREN, np.float64), np.empty(MOST_DEPTH, np.int64))
    found = new_found(room, UNLISTED + CHILDREN)
    party = new_party(gauge.width, min(len(chosen), PARTY))
    scratch = np.zeros(gauge.width + 2 * DOUBLES)
    return _answer(shape, layout, measurer, ranking, trail, found, party, scratch, chosen, stop)


@inner
def _answer(
    shape: Metric,
    layout: Layout,
    measurer: Measurer,
    ranking: Ranking,
    trail: _Trail,
    found: Found,
    party: Party,
    scratch: Vector,
    chosen: NDArray[np.int64],
    stop: StopFlag,
) -> int:
    queries, visits = measurer.asked, 0
    for first in range(0, len(chosen), PARTY):
        members = chosen[first : first + PARTY]
        for slot in range(len(members)):
            query = members[slot]
            prefetch_row(queries, chosen[min(first + slot + PARTY, len(chosen) - 1)])
            prefetch_hits(ranking.hits, query)
            placed = place(layout, queries, query, party.points[slot], scratch)
            begin(shape, measurer, ranking, party.finds, slot, query, placed)
        scout(shape, layout, ranking, found, party, members)
        for slot in range(len(members)):
            if stopped(stop):
                return visits
            query = members[slot]
            if placed_at(party.finds, slot).size == NO_PLACE:
                _confirm_all(measurer, ranking, query, layout.tree.order[: layout.placed])
            elif layout.placed:
                visits += _walk(shape, layout, measurer, ranking, trail, found, party, slot, query)
            if len(layout.unembedded):
                _confirm_all(measurer, ranking, query, layout.unembedded)
    return visits


@inner
def _confirm_all(measurer: Measurer, ranking: Ranking, query: int, rows: NDArray[np.int32]) -> None:
    for start in range(0, len(rows), STRIP):
        confirm(measurer, ranking, query, rows[start : start + STRIP])


@inline
def _walk(
    shape: Metric,
    layout: Layout,
    measurer: Measurer,
    ranking: Ranking,
    trail: _Trail,
    found: Found,
    party: Party,
    slot: int,
    query: int,
) -> int:
    tree, gauge, k = layout.tree, layout.gauge, ranking.hits.ids.shape[1]
    point, placed, limit = (
        party.points[slot],
        placed_at(party.finds, slot),
        party.finds.limits[slot],
    )
    leaves, visits, size = party.leaves[slot], party.counts[slot], 0
    is_listed = visits < UNLISTED
    depth, node, due, bounds = 0, 0, k, filled(np.inf)
    if is_listed:
        size = visit(shape, tree, ranking, found, query, point, leaves[:visits], limit, 0)
    else:
        visits, bounds = 0, least_keys(shape, tree, node, point)
    while not is_listed:
        least = lowest(bounds)
        if least > limit:
            if depth == 0:
                break
            depth -= 1
            node, bounds = trail.nodes[depth], load(trail.bounds[depth], 0)
            continue
        child = lowest_bit(bits_of(bounds == least))
        link, bounds = tree.links[node, child], where(load(_LANES, 0) == child, np.inf, bounds)
        if not link & SIZE_MASK:
            store(trail.bounds[depth], 0, bounds)
            trail.nodes[depth], depth, node = node, depth + 1, node + (link >> SIZE_BITS)
            bounds = least_keys(shape, tree, node, point)
            continue
        leaves[0], visits = link, visits + 1
        size = visit(shape, tree, ranking, found, query, point, leaves[:1], limit, size)
        if size >= due:
            size, due, limit = thin(
                shape, measurer, ranking, query, placed, found.keys, found.rows, size, limit
            )
    # A few more cost less to sort than to drop.
    if size > (max(k + DOUBLES, FEW) if layout.keys_are_exact else k):
        limit = limit_beside(shape, gauge, bound_on_smallest(found.keys, size, k), placed)
        size = keep_within(found.keys, found.rows, size, limit)
    if not layout.keys_are_exact:
        confirm(measurer, ranking, query, found.rows[:size])
        return visits
    for each in range(size + DOUBLES - 1 & -DOUBLES):  # Whole vectors leave no remainder.
        found.keys[each] = protocol.length(shape, found.keys[each])
    if not rank_first_few(ranking, query, found.rows[:size], found.keys):
        rank(ranking, query, found.rows[:size], found.keys)
    return visits
