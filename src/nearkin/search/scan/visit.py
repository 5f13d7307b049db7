"""Screen one block for the queries that visit it, and list the rows that pass.

Tiles run over the first stages only. The few strips that some row survives in then go on alone,
a stage at a time: a whole tile would have to wait for the nearest of its hundreds of pairs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, inline, inner
from nearkin.kernels.lanes import (
    DOUBLES,
    LINE_BYTES,
    count_bits,
    load_doubles,
    make_pack,
    prefetch,
    store,
)
from nearkin.kernels.tile import PLACES, RESUMED, resume
from nearkin.kernels.tiling import (
    MEMBERS,
    STRIP,
    TILE_STRIPS,
    find_survivors,
    member_and_place,
    run_tiles,
)
from nearkin.search.ranking import Ranking, eligible_bits
from nearkin.search.scan.grid import Grid
from nearkin.search.scan.screen import Screen, admit, aim, bounds, scales_for
from nearkin.search.shortlist import MOST_ADDED, Shortlists, settle, thin

_SPARED, _PATIENCE = range(2)  # the fields of `Screen.pace`
_FEW, _MANY = 0.08, 0.35  # shares of strips; one going on alone costs three times as much
_pack = make_pack(STRIP)


class Site(NamedTuple):
    """A block, and the run of positions that it covers."""

    grid: Grid
    order: NDArray[np.int32]
    block: int
    start: int
    stop: int


@inner
def visit(
    site: Site,
    ranking: Ranking,
    lists: Shortlists,
    screen: Screen,
    points: NDArray[np.float64],
    slots: NDArray[np.int64],
) -> None:
    """Screen a block for a tile's worth of visitors at a time, and a few strips at a time."""
    grid, block, taken = site.grid, site.block, 0
    first, end = site.start // STRIP, (site.stop + STRIP - 1) // STRIP
    last = len(grid.tiles.stage_ends) - 1
    if len(slots) > 10 * MEMBERS:  # Survivors would otherwise fetch the later stages piecemeal.
        codes = grid.tiles.codes[first:end]
        for line in range(0, codes.size, LINE_BYTES):
            prefetch(codes.ctypes.data + line)
    while taken < len(slots):
        members, blind = as_int(0), False
        while members < MEMBERS and taken < len(slots):
            slot, taken = slots[taken], taken + 1
            members += admit(grid, block, screen, members, slot, points[slot], lists.reaches[slot])
            blind |= lists.reaches[slot] == np.inf
        strip = first
        while members and strip < end:
            # With no reach yet every row passes, so the first runs are short.
            places = min(max(strip - first, TILE_STRIPS) if blind else PLACES, PLACES, end - strip)
            stage = last if blind else last - screen.pace[_SPARED]
            run_tiles(grid.tiles, screen.tile, members, strip, places, stage)
            count = find_survivors(screen.tile, members, places)
            if not blind:
                _adjust_pace(screen.pace, count / (members * places), last)
            while count and stage < last:
                stage += 1
                count = _run_survivors(grid, screen, count, strip, stage)
            if count:
                _list_rows(site, ranking, lists, screen, count, strip)
            strip += places


@inline
def _adjust_pace(pace: NDArray[np.int64], share: float, last: int) -> None:
    """Spare tiles a stage more if few strips survive, and a stage fewer if many do."""
    pace[_PATIENCE] -= 1
    if share > _MANY and pace[_SPARED] > 0:
        pace[_SPARED] -= 1
        pace[_PATIENCE] = 64 if share > 0.9 else 4  # the runs to wait before trying again
    elif share < _FEW and pace[_SPARED] < last and pace[_PATIENCE] <= 0:
        pace[_SPARED] += 1


@inline
def _run_survivors(grid: Grid, screen: Screen, count: int, strip: int, stage: int) -> int:
    kept = np.uintp(0)
    for spare in range(count, count + RESUMED):
        screen.tile.survivors[spare] = screen.tile.survivors[count - 1]
    for first in range(0, count, RESUMED):
        resume(grid.tiles, screen.tile, strip, stage, first)
    # Apart from the loop above, which would stall if its stores waited for each verdict.
    for entry in range(count):
        member, place = member_and_place(screen.tile, entry)
        screen.tile.survivors[kept] = screen.tile.survivors[entry]
        kept += np.uintp(screen.tile.passed[member, place] != 0)
    return as_int(kept)


@inline
def _list_rows(
    site: Site, ranking: Ranking, lists: Shortlists, screen: Screen, count: int, strip: int
) -> None:
    """Gather the passing rows of each member's surviving strips, and add them to its list."""
    tiles, found, entry = site.grid.tiles, screen.found, as_int(0)
    while entry < count:
        member = member_and_place(screen.tile, entry)[0]
        slot, size = screen.slots[member], 0
        while entry < count and size <= MOST_ADDED - STRIP:
            owner, place = member_and_place(screen.tile, entry)
            if owner != member:
                break
            first, entry = (strip + place) * STRIP, entry + 1
            # Strips run across blocks, so the first and last hold some rows of others.
            own = (1 << min(site.stop - first, STRIP)) - (1 << max(site.start - first, 0))
            passed = own & screen.tile.passed[member, place]
            passed = eligible_bits(ranking, lists.queries[slot], passed, site.order, first)
            _pack(tiles.inverses, first, passed, found[0], size)
            _pack(tiles.norms[-1], first, passed, found[1], size)
            _pack(screen.tile.sums[member, place], 0, passed, screen.found_sums, size)
            _pack(site.order, first, passed, lists.rows[slot], lists.sizes[slot] + size)
            size += count_bits(passed)
        _add_bounds(site, ranking, lists, screen, member, size)


@inline
def _add_bounds(
    site: Site, ranking: Ranking, lists: Shortlists, screen: Screen, member: int, count: int
) -> None:
    slot = screen.slots[member]
    scales = scales_for(site.grid, site.block, screen, member, lists.reaches[slot])
    size, found = lists.sizes[slot], screen.found
    for start in range(0, count, DOUBLES):
        inverses, norms = load_doubles(found[0], start), load_doubles(found[1], start)
        lows, highs = bounds(scales, inverses, norms, load_doubles(screen.found_sums, start))
        store(lists.lows[slot], size + start, lows)
        store(lists.highs[slot], size + start, highs)
    lists.sizes[slot] = size + count
    if size + count >= lists.due[slot]:
        if thin(lists, slot):
            settle(ranking, lists, screen.slots[member : member + 1])
        aim(site.grid, site.block, screen, member, lists.reaches[slot])
