"""Take a batch of queries through the tree, and through each block that they cannot skip.

A block stays in the cache while every query visits it. Each query sees the blocks around it
first, so that it meets the rest with a short reach.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, inline, kernel, steady_kernel
from nearkin.kernels.lanes import SINGLES, load
from nearkin.kernels.matrix import Matrix
from nearkin.kernels.threads import StopFlag, stopped
from nearkin.metrics.gauge import Gauge, Placed, read_embedded
from nearkin.metrics.protocol import NO_PLACE
from nearkin.search.protocol import Eligibility, Hits
from nearkin.search.ranking import Names, Ranking, cutoff, new_ranking
from nearkin.search.scan.axes import AT_ONCE, turn, vectors_to_turn
from nearkin.search.scan.grid import Grid
from nearkin.search.scan.screen import Screen, new_screen
from nearkin.search.scan.sketch import Sketcher, sketch, squared_sketch_reach
from nearkin.search.scan.tree import (
    AFTER,
    BLOCK,
    DEPTH,
    NO_BLOCK,
    START,
    STOP,
    Tree,
    home_of,
    squared_gap,
)
from nearkin.search.scan.visit import Site, visit
from nearkin.search.shortlist import (
    Shortlists,
    begin,
    clear,
    new_shortlists,
    rank_equidistant,
    settle,
    thin,
)

_HOME, _NEAR, _REST = range(3)  # the laps of a search
_NEAR_GAP = 0.05  # squared, as a share of the squared reach after the first lap


class Layout(NamedTuple):
    """Everything that a scan has built."""

    gauge: Gauge
    rows: Matrix
    names: Names
    order: NDArray[np.int32]  # [position]: the first of each set of identical rows
    unembedded: NDArray[np.int32]  # the rows that have no position
    sketcher: Sketcher
    tree: Tree
    grid: Grid


class _Batch(NamedTuple):
    """One thread's queries, by slot."""

    points: NDArray[np.float64]  # embedded and turned
    copies: NDArray[np.float64]
    sketches: NDArray[np.float32]
    from_centre: NDArray[np.float64]
    near: NDArray[np.float64]  # the largest squared gap to a box of the second lap
    homes: NDArray[np.int64]
    visitors: NDArray[np.int64]  # [depth, ...]: the slots that enter the node at that depth
    visitor_counts: NDArray[np.int64]
    scratch: NDArray[np.float64]


@inline
def _home_rows(k: int) -> int:
    return k + k // 2 + 8


@kernel
def find_homes(
    layout: Layout, queries: Matrix, k: int, start: int, homes: NDArray[np.int64]
) -> None:
    """Give each query from `start` on the node where its search will begin."""
    width = len(layout.sketcher.centre)
    point, scratch = np.zeros(width), np.zeros(width + SINGLES)
    lanes = np.empty(SINGLES, np.float32)
    for place in range(len(homes)):
        read_embedded(layout.gauge, queries, start + place, True, point, scratch)
        sketch(layout.sketcher, point, scratch, lanes)
        homes[place] = home_of(layout.tree, lanes, _home_rows(k))


@steady_kernel
def search_batch(
    layout: Layout,
    queries: Matrix,
    chosen: NDArray[np.int64],
    rules: Eligibility,
    hits: Hits,
    room: int,
    part: int,
    parts: int,
    stop: StopFlag,
) -> None:
    """Answer the chosen queries from one of `parts` equal shares of the blocks."""
    size, width, depths = len(chosen), len(layout.sketcher.centre), layout.tree.height + 1
    batch = _Batch(
        vectors_to_turn(layout.grid.axes, size),
        vectors_to_turn(layout.grid.axes, min(size, AT_ONCE)),
        np.empty((size, SINGLES), np.float32),
        np.empty(size),
        np.empty(size),
        np.empty(size, np.int64),
        np.empty((depths, size), np.int64),
        np.empty(depths, np.int64),
        np.zeros(width + SINGLES),
    )
    ranking = new_ranking(layout.names, rules, hits)
    lists = new_shortlists(layout.gauge, layout.rows, queries, chosen, hits.ids.shape[1], room)
    _search(layout, ranking, batch, lists, new_screen(layout.grid, size), part, parts, stop)


@inline
def _search(
    layout: Layout,
    ranking: Ranking,
    batch: _Batch,
    lists: Shortlists,
    screen: Screen,
    part: int,
    parts: int,
    stop: StopFlag,
) -> None:
    scratch, axes, count = batch.scratch, layout.grid.axes, 0
    for slot in range(len(lists.queries)):
        query, point = lists.queries[slot], batch.points[slot, : len(layout.sketcher.centre)]
        placed = read_embedded(layout.gauge, lists.asked, query, True, point, scratch)
        if placed.size != NO_PLACE:
            batch.from_centre[slot] = sketch(layout.sketcher, point, scratch, batch.sketches[slot])
            batch.homes[slot] = home_of(layout.tree, batch.sketches[slot], _home_rows(lists.k))
            # A rotation's rounding errors grow with the distance from its origin.
            turned = batch.from_centre[slot] * layout.gauge.doubt * (len(axes.panels) > 0)
            begin(
                lists, slot, Placed(placed.size, placed.slack + turned), cutoff(ranking, query)[0]
            )
            batch.visitors[0, count] = slot
            count += 1
        elif part == 0 and not stopped(stop):
            rank_equidistant(ranking, lists, query, layout.order)
    turn(axes, batch.points, len(lists.queries), batch.copies)
    batch.visitor_counts[0], walking = count, batch.visitors[0, :count]

    for lap in (_HOME, _NEAR, _REST):
        if len(layout.order):
            _walk(layout, ranking, batch, lists, screen, lap, part, parts, stop)
        for slot in walking:
            thin(lists, slot)
            if lap == _HOME:
                batch.near[slot] = _NEAR_GAP * _squared_reach(layout, batch, lists, slot)
            if lap == _HOME and part > 0:  # Every part learns a reach at home, but part 0 owns it.
                clear(lists, slot)
                ranking.hits.counts[lists.queries[slot]] = 0
    if not stopped(stop):
        settle(ranking, lists, walking)

    if part == 0 and len(layout.unembedded):
        for query in lists.queries:
            rank_equidistant(ranking, lists, query, layout.unembedded)


@inline
def _walk(
    layout: Layout,
    ranking: Ranking,
    batch: _Batch,
    lists: Shortlists,
    screen: Screen,
    lap: int,
    part: int,
    parts: int,
    stop: StopFlag,
) -> None:
    """Visit, for each query, the blocks that belong to this lap."""
    tree, nodes, node = layout.tree, layout.tree.nodes, as_int(0)
    while node < len(nodes) and not stopped(stop):
        depth, block, count = nodes[node, DEPTH], nodes[node, BLOCK], 0
        entering, is_branch = batch.visitors[depth + 1], block == NO_BLOCK
        if lap == _HOME or is_branch or block % parts == part:
            for slot in batch.visitors[depth, : batch.visitor_counts[depth]]:
                home = batch.homes[slot]
                if lap == _HOME:
                    enters = (node < nodes[home, AFTER]) & (home < nodes[node, AFTER])
                else:
                    gap = squared_gap(tree, node, load(batch.sketches[slot], 0))
                    is_near = gap <= batch.near[slot]
                    enters = is_near if lap == _NEAR else is_branch | (not is_near)
                    enters &= (node != home) & (gap <= _squared_reach(layout, batch, lists, slot))
                entering[count] = slot
                count += enters
        batch.visitor_counts[depth + 1] = count
        if count and not is_branch:
            start, end, slots = nodes[node, START], nodes[node, STOP], entering[:count]
            grid, order = layout.grid, layout.order
            site = Site(grid, order, block, start, end)
            visit(site, ranking, lists, screen, batch.points, slots)
        node = node + 1 if count else nodes[node, AFTER]


@inline
def _squared_reach(layout: Layout, batch: _Batch, lists: Shortlists, slot: int) -> float:
    return squared_sketch_reach(layout.sketcher, lists.reaches[slot], batch.from_centre[slot])
