"""Search a batch: find each query's cells, scan each cell once for all its visitors, and measure.

A query lists the rows with the least estimates. A listed *key* is the estimate with the row's
position in its lowest bits, so no two are equal, and a list does not depend on the batch.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, as_int, inline, steady_kernel
from nearkin.kernels.lanes import (
    DOUBLES,
    LINE_BYTES,
    bits_of,
    count_bits,
    load_doubles,
    maximum,
    numbered,
    pack_lanes,
    prefetch,
)
from nearkin.kernels.matrix import Matrix, prefetch_row
from nearkin.kernels.select import keep_smallest
from nearkin.kernels.threads import StopFlag, stopped
from nearkin.kernels.tile import PLACES, TileQueries, TileRows
from nearkin.kernels.tiling import (
    MEMBERS,
    STRIP,
    TILE_STRIPS,
    find_survivors,
    member_and_place,
    new_tile,
    run_tiles,
)
from nearkin.metrics.gauge import Gauge, measure_before
from nearkin.search.cells.codes import (
    NORM,
    OFFSET,
    RESIDUAL,
    STEP,
    Rounded,
    new_rounded,
    round_point,
    seat,
)
from nearkin.search.cells.probing import (
    Centres,
    list_cells,
    measure_centres,
    nearest_and_unit,
    new_distances,
)
from nearkin.search.cells.projection import GROUP, UNPLACED, Projection, new_projector, project
from nearkin.search.keys import Measurer, new_measurer
from nearkin.search.protocol import Eligibility, Hits, is_restricted
from nearkin.search.ranking import Names, Ranking, any_eligible, new_ranking, rank

POSITION_BITS = (1 << 32) - 1
_LEAST_KEY = 1e-30
_MARGIN = 1e-5  # for the tile's float32 test, and the bits that a key gives up


class Layout(NamedTuple):
    """All that a search reads."""

    gauge: Gauge
    rows: Matrix
    names: Names
    projection: Projection
    centres: Centres
    sizes: NDArray[np.int64]  # [cell]
    starts: NDArray[np.int64]  # [cell]: its first strip, and last the end
    tiles: TileRows
    order: NDArray[np.int32]  # [position]: its row
    unplaced: NDArray[np.int32]  # the rows in no cell, which every query measures


class Effort(NamedTuple):
    """How hard to search."""

    level: float  # up to which cells are visited
    listed: int  # rows, eligible or not
    measured: int  # eligible rows
    depth: int  # the k for which that keeps the recall, when all rows are eligible


class _Batch(NamedTuple):
    rounded: Rounded
    keys: NDArray[np.float64]  # [slot, entry]
    sizes: NDArray[np.int64]
    limits: NDArray[np.float64]  # [slot]: no greater key is wanted
    listed: int
    needed: int  # rows in a query's cells
    due: int  # the size at which a list is thinned
    tile: TileQueries


def list_room(listed: int) -> int:
    """Give the length of the array that holds a list."""
    return 2 * listed + 16 + STRIP + DOUBLES


@steady_kernel
def search_batch(
    layout: Layout,
    queries: Matrix,
    chosen: NDArray[np.int32],
    effort: Effort,
    rules: Eligibility,
    keys: NDArray[np.float64],
    hits: Hits,
    stop: StopFlag,
) -> None:
    """Answer the chosen queries, or leave with no hits any that this effort does not settle.

    With no hits wanted, it only lists: the least `effort.listed` keys lead each row of `keys`.
    """
    count, width, k = len(chosen), len(layout.projection.along_tail), hits.ids.shape[1]
    batch = _Batch(
        new_rounded(count, width),
        keys,
        np.zeros(count, np.int64),
        np.full(count, np.inf),
        effort.listed,
        effort.depth,
        keys.shape[1] - STRIP - DOUBLES,
        new_tile(as_int(MEMBERS), width, as_int(1)),
    )
    cells, slots = _visits(layout, queries, chosen, effort.level, batch)
    first = 0
    while first < len(cells) and not stopped(stop):
        end = first + 1
        while end < len(cells) and cells[end] == cells[first]:
            end += 1
        following = as_int(cells[min(end, len(cells) - 1)])
        _visit(layout, batch, as_int(cells[first]), following, slots[first:], end - first)
        first = end

    ranking, others = new_ranking(layout.names, rules, hits), np.empty(effort.listed)
    room = (effort.measured if is_restricted(rules) else effort.listed) + len(layout.unplaced)
    rows = np.empty((count if k else 0, room), np.int32)
    for slot in range(count):
        size, own = batch.sizes[slot], keys[slot]
        if size > effort.listed:
            size = keep_smallest(own, size, effort.listed, effort.listed)[0]
        if not k:
            own[size:] = np.inf
            continue
        if is_restricted(rules):
            size = _keep_eligible(layout, effort, ranking, as_int(chosen[slot]), own, size, others)
        batch.sizes[slot] = _to_measure(layout, batch, slot, size, rows[slot]) if size >= k else 0
    measurer = new_measurer(layout.gauge, layout.rows, queries, room)
    for slot in range(len(rows)):
        if batch.sizes[slot] and not stopped(stop):
            _settle(measurer, ranking, batch, chosen, slot, rows)


@allocating
def _visits(
    layout: Layout, queries: Matrix, chosen: NDArray[np.int32], level: float, batch: _Batch
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Round the queries, and give every visit's cell and slot, in order of cell."""
    centres, count, size = layout.centres, len(chosen), as_int(0)
    work, distances = new_projector(layout.projection), new_distances(centres, count)
    cells, ends = np.empty(centres.cells + 32 * count, np.int32), np.empty(count, np.int64)
    for group in range(0, count, GROUP):
        end = min(group + GROUP, count)
        project(layout.gauge, layout.projection, queries, chosen[group:end], np.bool_(True), work)
        for slot in range(group, end):
            round_point(work.points, slot - group, batch.rounded, slot)
        for first in range(group, end, MEMBERS):
            members = min(end - first, MEMBERS)
            measure_centres(centres, batch.rounded, first, members, batch.tile, distances)
            for slot in range(first, first + members):
                if size + centres.cells > len(cells):
                    cells = _doubled(cells)
                if work.points.residuals[slot - group] != UNPLACED:
                    size = _enough_cells(layout, batch, distances[slot - first], level, cells, size)
                ends[slot] = size
    if count == 1:
        return cells[:size], np.zeros(size, np.int32)
    return _by_cell(cells[:size], ends, centres.cells)


@inline
def _enough_cells(
    layout: Layout,
    batch: _Batch,
    distances: NDArray[np.float32],
    level: float,
    cells: NDArray[np.int32],
    size: int,
) -> int:
    """Append the cells up to a level, or beyond it if they could not fill the query's list."""
    nearest, unit = nearest_and_unit(distances)
    while True:
        bound, rows = min(nearest + level * unit, 1e38), 0
        end = list_cells(distances, bound, cells, size)
        for cell in cells[size : min(end, size + batch.needed)]:
            rows += layout.sizes[np.uint32(cell)]
        if rows >= batch.needed or end - size >= batch.needed or not bound < 1e38:
            return end
        level = 1.25 * level + 0.05


@allocating
def _doubled(values: NDArray[np.int32]) -> NDArray[np.int32]:
    longer = np.empty(2 * len(values), np.int32)
    for place in range(len(values)):
        longer[place] = values[place]
    return longer


@allocating
def _by_cell(
    cells: NDArray[np.int32], ends: NDArray[np.int64], count: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    places, both, start = np.zeros(count, np.int64), np.empty((2, len(cells)), np.int32), 0
    for cell in cells:
        places[np.uint32(cell)] += 1
    for cell in range(count):
        places[cell], start = start, start + places[cell]
    start = 0
    for slot in range(len(ends)):
        for cell in cells[start : ends[slot]]:
            place = np.uintp(places[np.uint32(cell)])
            both[0, place], both[1, place] = cell, slot
            places[np.uint32(cell)] += 1
        start = ends[slot]
    return both[0], both[1]


@inline
def _visit(
    layout: Layout, batch: _Batch, cell: int, following: int, slots: NDArray[np.int32], count: int
) -> None:
    """Scan a cell for a tile's worth of visitors at a time, and meanwhile fetch the next.

    Its visitors are the first `count` of the slots.
    """
    tiles, tile, end = layout.tiles, batch.tile, layout.starts[cell + 1]
    coming = tiles.codes[layout.starts[following] : layout.starts[following + 1]]
    share = coming.size // LINE_BYTES // -(-count // MEMBERS) * LINE_BYTES + LINE_BYTES
    for first in range(0, count, MEMBERS):
        visitors, strip = slots[first : min(first + MEMBERS, count)], layout.starts[cell]
        fetched = first // MEMBERS * share
        for line in range(fetched, min(fetched + share, coming.size), LINE_BYTES):
            prefetch(coming.ctypes.data + line)
        for later in slots[first + len(visitors) :][:MEMBERS]:
            _prefetch_slot(batch, as_int(np.uint32(later)))
        for member in range(len(visitors)):
            slot = as_int(np.uint32(visitors[member]))
            seat(batch.rounded, slot, tile, member)
            tile.weights[member] = 0.5 / batch.rounded.terms[slot, STEP]
            tile.limits[member, 0] = batch.rounded.terms[slot, OFFSET]
        while strip < end:
            places = min(end - strip, PLACES)
            for member in range(len(visitors)):
                slot = as_int(np.uint32(visitors[member]))
                norm, limit = batch.rounded.terms[slot, NORM], batch.limits[slot]
                floor = norm * (1 - _MARGIN) - limit * (1 + _MARGIN)
                tile.floors[member, 0] = floor * tile.weights[member]
                if limit == np.inf:  # Every row passes, so the run is short.
                    places = min(places, TILE_STRIPS)
            run_tiles(tiles, tile, len(visitors), strip, places, as_int(0))
            for entry in range(find_survivors(tile, len(visitors), places)):
                member, place = member_and_place(tile, entry)
                slot = as_int(np.uint32(visitors[member]))
                _list_rows(tiles, batch, slot, member, place, (strip + place) * STRIP)
            strip += places


@inline
def _prefetch_slot(batch: _Batch, slot: int) -> None:
    codes = batch.rounded.codes[slot]
    for line in range(0, len(codes), LINE_BYTES):
        prefetch(codes.ctypes.data + line)
    prefetch(batch.rounded.terms[slot].ctypes.data)
    end = as_int(batch.keys[slot].ctypes.data) + 8 * batch.sizes[slot]
    prefetch(end)
    prefetch(end + LINE_BYTES)


@inline
def _list_rows(
    tiles: TileRows, batch: _Batch, slot: int, member: int, place: int, first: int
) -> None:
    terms, keys, size = batch.rounded.terms[slot], batch.keys[slot], batch.sizes[slot]
    passed, limit = as_int(batch.tile.passed[member, place]), batch.limits[slot]
    for lane in range(0, STRIP, DOUBLES):
        sums = load_doubles(batch.tile.sums[member, place], lane) - terms[OFFSET]
        over = load_doubles(tiles.norms[0], first + lane) - sums * (2 * terms[STEP])
        estimates = over / load_doubles(tiles.inverses, first + lane) + terms[NORM]
        new = numbered(maximum(estimates, _LEAST_KEY), first + lane)
        bits = bits_of(new < limit) & (passed >> lane)
        pack_lanes(new, bits, keys, size)
        size += count_bits(bits)
    if size >= batch.due:
        most = batch.listed + (batch.listed >> 2)
        size, batch.limits[slot] = keep_smallest(keys, size, batch.listed, most)
    batch.sizes[slot] = size


@inline
def _row_of(layout: Layout, key: float) -> int:
    return as_int(layout.order[np.float64(key).view(np.int64) & POSITION_BITS])


@inline
def _to_measure(
    layout: Layout, batch: _Batch, slot: int, size: int, rows: NDArray[np.int32]
) -> int:
    """Name the rows of a finished list, and count them. Its limit becomes its greatest key."""
    keys, farthest = batch.keys[slot], 0.0
    for place in range(size):
        rows[place], farthest = _row_of(layout, keys[place]), max(farthest, keys[place])
    for place in range(len(layout.unplaced)):
        rows[size + place] = layout.unplaced[place]
    batch.limits[slot] = farthest
    return size + len(layout.unplaced)


@inline
def _settle(
    measurer: Measurer,
    ranking: Ranking,
    batch: _Batch,
    chosen: NDArray[np.int32],
    slot: int,
    rows: NDArray[np.int32],
) -> None:
    """Measure a query's rows while the next one's are fetched, and keep them if they are sure."""
    (gauge, stored, asked, vectors, distances), query = measurer, as_int(chosen[slot])
    own, later = rows[slot, : batch.sizes[slot]], min(slot + 1, len(rows) - 1)
    coming = rows[later, : batch.sizes[later] * (later - slot)]
    prefetch_row(asked, as_int(chosen[later]))
    measure_before(gauge, asked, query, stored, own, vectors, distances, coming)
    last, terms = rank(ranking, query, own, distances), batch.rounded.terms[slot]
    # Rows within a rounding error of the query are in no order, so more may lie off the list.
    blur = batch.rounded.codes.shape[1] * terms[STEP] ** 2 / 2
    if abs(batch.limits[slot] - 2 * terms[RESIDUAL]) < blur and last != 0:
        ranking.hits.counts[query] = 0


@inline
def _keep_eligible(
    layout: Layout,
    effort: Effort,
    ranking: Ranking,
    query: int,
    keys: NDArray[np.float64],
    size: int,
    others: NDArray[np.float64],
) -> int:
    """Close up the keys to measure, and count them: none if the k best lie too deep in the list.

    Misses grow ever more slowly with a neighbour's rank. So the recall holds if the k have a mean
    rank no greater than all of the first `depth` have.
    """
    k, kept, dropped = ranking.hits.ids.shape[1], 0, 0
    for place in range(size):
        keys[kept] = others[dropped] = key = keys[place]
        is_eligible = any_eligible(ranking, query, _row_of(layout, key))
        kept, dropped = kept + is_eligible, dropped + (not is_eligible)
    if kept < k:
        return 0
    if kept > effort.measured:
        kept = keep_smallest(keys, kept, effort.measured, effort.measured)[0]
    ahead = 0  # pairs of one of the k, and an ineligible row before it
    for other in others[:dropped]:
        before = 0
        for place in range(kept):
            before += keys[place] < other
        ahead += max(k - before, 0)
    return kept if 2 * ahead <= k * (effort.depth - k) else 0
