"""Take a batch of queries through the tree, and through each block that they cannot skip.

A block stays in the cache while every query visits it. Each query sees the blocks around it
first, so that it meets the rest with a short reach.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from nearkin.kernels.compiling import inline, inner, kernel
from nearkin.kernels.instructions import CHOSEN
from nearkin.kernels.lanes import SINGLES, load
from nearkin.kernels.matrix import Matrix
from nearkin.kernels.select import Pairs
from nearkin.kernels.threads import StopFlag, stopped
from nearkin.kernels.tile import TileQueries, full_tile, lone_tile, narrow_tile
from nearkin.metrics.protocol import Metric
from nearkin.search.protocol import Eligibility, Hits, is_restricted
from nearkin.search.ranking import Ranking, Stored, any_eligible, pair_room, rank_equidistant
from nearkin.search.scan.grid import STRIP, TILE_ROWS, Grid, reorder
from nearkin.search.scan.screen import SPREAD, Screen, admit, aim, bounds, first_hopeful_stage
from nearkin.search.scan.shortlist import Shortlists, clear, list_room, settle, thin
from nearkin.search.scan.sketch import Sketcher, read_embedded, sketch, squared_sketch_reach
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

MEMBERS = CHOSEN.queries
_TILE_STRIPS = CHOSEN.strips


class Layout(NamedTuple):
    """Everything that a scan has built."""

    stored: Stored
    order: NDArray[np.int32]  # [position]: the first of each set of identical rows
    unembedded: NDArray[np.int32]  # the rows that have no position
    sketcher: Sketcher
    tree: Tree
    grid: Grid


class _Batch(NamedTuple):
    """One thread's queries, by slot."""

    queries: NDArray[np.int64]  # their numbers in the whole call
    points: NDArray[np.float64]  # embedded, with the columns in the grid's order
    sketches: NDArray[np.float32]
    from_centre: NDArray[np.float64]
    homes: NDArray[np.int64]
    visitors: NDArray[np.int64]  # [depth, ...]: the slots that enter the node at that depth
    visitor_counts: NDArray[np.int64]
    members: NDArray[np.int64]  # the slots in the screen


@inline
def _home_rows(k: int) -> int:
    return k + k // 2 + 8


@kernel
def find_homes(
    metric: Metric, layout: Layout, queries: Matrix, k: int, start: int, homes: NDArray[np.int64]
) -> None:
    """Give each query from `start` on the node where its search will begin."""
    width = len(layout.sketcher.centre)
    point, scratch, lanes = (
        np.zeros(width),
        np.zeros(width + SINGLES),
        np.empty(SINGLES, np.float32),
    )
    for place in range(len(homes)):
        read_embedded(metric, queries, start + place, point)
        sketch(layout.sketcher, point, scratch, lanes)
        homes[place] = home_of(layout.tree, lanes, _home_rows(k))


@kernel
def search_batch(
    metric: Metric,
    layout: Layout,
    queries: Matrix,
    chosen: NDArray[np.int64],
    rules: Eligibility,
    hits: Hits,
    part: int,
    parts: int,
    stop: StopFlag,
) -> None:
    """Answer the chosen queries from one of `parts` equal shares of the blocks."""
    size, k, width = len(chosen), hits.ids.shape[1], len(layout.sketcher.centre)
    stages, room = len(layout.grid.tiles.stage_ends), list_room(k)
    batch = _Batch(
        chosen,
        np.zeros((size, width)),
        np.empty((size, SINGLES), np.float32),
        np.empty(size),
        np.empty(size, np.int64),
        np.empty((layout.tree.height + 1, size), np.int64),
        np.empty(layout.tree.height + 1, np.int64),
        np.empty(MEMBERS, np.int64),
    )
    lists = Shortlists(
        np.empty((size, room)),
        np.empty((size, room)),
        np.empty((size, room), np.int32),
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty(size),
    )
    tile = TileQueries(
        np.empty((MEMBERS, width), np.int8),
        np.empty((MEMBERS, stages), np.int32),
        np.empty((MEMBERS, stages), np.float32),
        np.empty(MEMBERS, np.float32),
        np.empty(MEMBERS, np.uint64),
        np.empty((MEMBERS, TILE_ROWS), np.int32),
    )
    screen = Screen(
        tile,
        np.empty((MEMBERS, SPREAD + 1)),
        np.empty((MEMBERS, stages)),
        np.empty((MEMBERS, stages)),
    )
    pairs = Pairs(np.empty((2, pair_room(k))), np.empty((2, pair_room(k)), np.int64))
    ranking = Ranking(layout.stored, queries, rules, hits, pairs, np.empty((2, queries.columns)))
    _search(
        metric,
        layout,
        ranking,
        batch,
        lists,
        screen,
        np.zeros((2, width + SINGLES)),
        part,
        parts,
        stop,
    )


@inline
def _search(
    metric: Metric,
    layout: Layout,
    ranking: Ranking,
    batch: _Batch,
    lists: Shortlists,
    screen: Screen,
    scratch: NDArray[np.float64],
    part: int,
    parts: int,
    stop: StopFlag,
) -> None:
    k, columns, hits = ranking.hits.ids.shape[1], ranking.queries.columns, ranking.hits
    point, walking = scratch[0, : batch.points.shape[1]], batch.visitors[0]
    count = 0
    for slot in range(len(batch.queries)):
        query = batch.queries[slot]
        hits.counts[query] = 0
        if read_embedded(metric, ranking.queries, query, point):
            reorder(layout.grid, point, batch.points[slot])
            batch.from_centre[slot] = sketch(
                layout.sketcher, point, scratch[1], batch.sketches[slot]
            )
            batch.homes[slot] = home_of(layout.tree, batch.sketches[slot], _home_rows(k))
            lists.reaches[slot] = np.inf
            clear(lists, slot, k)
            walking[count] = slot
            count += 1
        elif part == 0 and not stopped(stop):
            rank_equidistant(metric, ranking, query, layout.order)
    batch.visitor_counts[0] = count

    for at_home in (True, False):
        if len(layout.order):
            _walk(metric, layout, ranking, batch, lists, screen, at_home, part, parts, stop)
        for place in range(count):
            slot = walking[place]
            if stopped(stop):
                return
            thin(metric, lists, slot, k, columns)
            if not at_home:
                settle(metric, ranking, lists, slot, batch.queries[slot])
            elif part > 0:  # Every part learns a reach at home, but the rows there are part 0's.
                clear(lists, slot, k)
                hits.counts[batch.queries[slot]] = 0

    if part == 0 and len(layout.unembedded):
        for query in batch.queries:
            rank_equidistant(metric, ranking, query, layout.unembedded)


@inline
def _walk(
    metric: Metric,
    layout: Layout,
    ranking: Ranking,
    batch: _Batch,
    lists: Shortlists,
    screen: Screen,
    at_home: bool,
    part: int,
    parts: int,
    stop: StopFlag,
) -> None:
    """Visit, for each query, either the branch that is its home or all the others."""
    tree, nodes, node = layout.tree, layout.tree.nodes, 0
    while node < len(nodes) and not stopped(stop):
        depth, block, count = nodes[node, DEPTH], nodes[node, BLOCK], 0
        entering = batch.visitors[depth + 1]
        if at_home or block == NO_BLOCK or block % parts == part:
            for place in range(batch.visitor_counts[depth]):
                slot = batch.visitors[depth, place]
                home = batch.homes[slot]
                if at_home:
                    enters = (node < nodes[home, AFTER]) & (home < nodes[node, AFTER])
                else:
                    reach = squared_sketch_reach(
                        layout.sketcher, lists.reaches[slot], batch.from_centre[slot]
                    )
                    enters = (node != home) & (
                        squared_gap(tree, node, load(batch.sketches[slot], 0)) <= reach
                    )
                entering[count] = slot
                count += enters
        batch.visitor_counts[depth + 1] = count
        if count and block != NO_BLOCK:
            _visit(metric, layout, ranking, batch, lists, screen, node, entering[:count])
        node = node + 1 if count else nodes[node, AFTER]


@inner
def _visit(
    metric: Metric,
    layout: Layout,
    ranking: Ranking,
    batch: _Batch,
    lists: Shortlists,
    screen: Screen,
    node: int,
    slots: NDArray[np.int64],
) -> None:
    """Screen a block for its visitors, a tile's worth of them at a time."""
    grid, block = layout.grid, layout.tree.nodes[node, BLOCK]
    start, stop = layout.tree.nodes[node, START], layout.tree.nodes[node, STOP]
    place = 0
    while place < len(slots):
        members = stage = 0
        while members < MEMBERS and place < len(slots):
            slot = slots[place]
            place += 1
            if admit(grid, block, screen, members, batch.points[slot], lists.reaches[slot]):
                stage = max(
                    stage, first_hopeful_stage(grid, block, screen, members, lists.reaches[slot])
                )
                batch.members[members] = slot
                members += 1
        for spare in range(members, MEMBERS):
            screen.tile.weights[spare] = np.nan  # which no row passes
        # A lone tile runs at half the speed of a full one.
        width = 1 if 2 * members < MEMBERS else MEMBERS
        for first in range(0, members, width):
            row = start - start % STRIP
            while row < stop:
                strip, height = row // STRIP, TILE_ROWS
                if width == 1:
                    passed = lone_tile(grid.tiles, strip, screen.tile, first, stage)
                elif stop - row > TILE_ROWS // 2:
                    passed = full_tile(grid.tiles, strip, screen.tile, 0, stage)
                else:
                    passed, height = narrow_tile(grid.tiles, strip, screen.tile, 0, stage), STRIP
                if passed:
                    # Strips run across blocks, so the first and last hold some rows of others.
                    own = _low_bits(stop - row) & ~_low_bits(start - row)
                    for member in range(first, first + width):
                        if screen.tile.passed[member] & own:
                            _shortlist(
                                metric,
                                layout,
                                ranking,
                                batch,
                                lists,
                                screen,
                                block,
                                member,
                                row,
                                own,
                            )
                row += height


@inline
def _low_bits(count: int) -> np.uint64:
    return (
        ~np.uint64(0) if count >= 64 else (np.uint64(1) << np.uint64(max(count, 0))) - np.uint64(1)
    )


@inline
def _shortlist(
    metric: Metric,
    layout: Layout,
    ranking: Ranking,
    batch: _Batch,
    lists: Shortlists,
    screen: Screen,
    block: int,
    member: int,
    first_position: int,
    own: np.uint64,
) -> None:
    """List the rows that passed a tile for one member."""
    slot, passed = batch.members[member], screen.tile.passed[member] & own
    query, size, restricted = batch.queries[slot], lists.sizes[slot], is_restricted(ranking.rules)
    while passed:
        lane = np.intp(trailing_zeros(passed))
        passed &= passed - np.uint64(1)
        row = layout.order[first_position + lane]
        low, high = bounds(layout.grid, block, screen, member, first_position + lane, lane)
        lists.lows[slot, size], lists.highs[slot, size], lists.rows[slot, size] = low, high, row
        size += not restricted or any_eligible(ranking, query, np.intp(row))
    lists.sizes[slot] = size
    if size >= lists.due[slot]:
        if thin(metric, lists, slot, ranking.hits.ids.shape[1], ranking.queries.columns):
            settle(metric, ranking, lists, slot, query)
        aim(layout.grid, block, screen, member, lists.reaches[slot])
