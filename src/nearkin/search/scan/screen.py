"""The error bound: from a tile's integer sums to bounds on true distances.

About a block's centre, a row x has the grid point s X, within `ERROR` * s of it, and a query q has
the grid point t Q, within e of it. The tile sums Q.X. By the triangle inequality,

    |t Q - s X|^2 = t^2 |Q|^2 + s^2 |X|^2 - 2 s t Q.X,    and |q - x| is within e + ERROR s of it.

That is tight when q and x are nearer to each other than to the centre. Otherwise it is better to
keep the true lengths, and bound only the product, by Cauchy-Schwarz:

    |q - x|^2 = |q|^2 + s^2 |X|^2 - 2 s t Q.X +- (2 ERROR |q| + 2 e LENGTH + DRIFT) s.

Both read  (|q - x| +- margin)^2 = base + s^2 |X|^2 - 2 s t Q.X +- spread s,  and both hold for
any prefix of the columns, whose distance is at most the whole. docs/search.md has more.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, as_int, inline, inner
from nearkin.kernels.lanes import LINE_BYTES, SINGLES, Lanes, load, maximum, root, store
from nearkin.kernels.tile import TileQueries
from nearkin.kernels.tiling import MEMBERS, ROW_OFFSET, new_tile
from nearkin.kernels.vectors import Vector
from nearkin.search.scan.grid import (
    DRIFT,
    ERROR,
    FINEST_STEP,
    LENGTH,
    RADIUS,
    SINGLE_ROUNDING,
    SQUARES,
    SUM,
    TRUE_SQUARES,
    TYPICAL,
    UNIT,
    Grid,
    Rounded,
    extent_from,
    round_to_grid,
)
from nearkin.search.shortlist import MOST_ADDED

_LARGEST_FLOOR = 1e25  # its product with any inverse step is finite in float32

# The columns of `Screen.terms`: t, e and |q|.
_STEP, _ERROR, _FROM_CENTRE = range(3)


class Screen(NamedTuple):
    """The few queries that are being screened together against one block: its members.

    There is a rounding for each member, then one for each slot about the shared centre.
    """

    tile: TileQueries  # its codes are by rounding
    terms: NDArray[np.float64]  # [rounding, _STEP.._FROM_CENTRE]
    totals: NDArray[np.float64]  # [rounding, SUM..TRUE_SQUARES, stage], in steps
    roundings: NDArray[np.int64]  # [member]: the one in use
    slots: NDArray[np.int64]  # [member]
    pace: NDArray[np.int64]  # see `visit`
    found: NDArray[np.float32]  # [inverse or norm, row]: of the rows about to be listed
    found_sums: NDArray[np.int32]


class _Bound(NamedTuple):
    """One of the two bounds, for one member and block."""

    squares: int  # which of the totals gives the base
    margin: float
    margin_per_step: float
    spread: float


class Scales(NamedTuple):
    """What turns one member's sums into bounds, for one block. Steps are shares of the unit."""

    base: float
    per_norm: float
    per_product: float
    code_offset: float
    doubt: float
    doubt_per_step: float
    lowered: float  # per squared step: the most by which a stored norm was lowered
    margin: float
    margin_per_step: float


@allocating
def new_screen(grid: Grid, slots: int) -> Screen:
    """Allocate a screen for a batch of this many queries."""
    stages, roundings = len(grid.tiles.stage_ends), MEMBERS + slots
    tile = new_tile(roundings, grid.centres.shape[1], stages)
    return Screen(
        tile,
        np.zeros((roundings, _FROM_CENTRE + 1)),
        np.empty((roundings, TRUE_SQUARES + 1, stages)),
        np.empty(MEMBERS, np.int64),
        np.empty(MEMBERS, np.int64),
        np.zeros(2, np.int64),
        np.ones((2, MOST_ADDED + SINGLES), np.float32),
        np.empty(MOST_ADDED + SINGLES, np.int32),
    )


@inline
def _double_rounding(grid: Grid) -> float:
    return (grid.centres.shape[1] + 64) * 2.0**-50


@inner
def _round(
    grid: Grid, block: int, screen: Screen, rounding: int, query: Vector, farthest: float
) -> None:
    """Round a query about a block's centre, unless it is farther from it than `farthest`."""
    centre, extent, terms = grid.centres[block], grid.extents[block], screen.terms[rounding]
    largest, squared = extent_from(centre, query)
    terms[_FROM_CENTRE] = math.sqrt(squared)
    if terms[_FROM_CENTRE] > farthest:
        return
    step = max(largest / grid.levels, extent[UNIT] * FINEST_STEP)
    rounded = Rounded(screen.tile.codes[rounding], screen.totals[rounding])
    terms[_STEP] = step
    terms[_ERROR] = step * math.sqrt(round_to_grid(grid, centre, query, step, rounded))


@inline
def admit(
    grid: Grid, block: int, screen: Screen, member: int, slot: int, query: Vector, reach: float
) -> bool:
    """Make a query a member, unless the whole block is out of its reach."""
    farthest = (grid.extents[block, RADIUS] + reach) * (1 + _double_rounding(grid))
    rounding = MEMBERS + slot if grid.shares[block] else member
    if not grid.shares[block]:
        _round(grid, block, screen, rounding, query, farthest)
    elif screen.terms[rounding, _STEP] == 0:
        _round(grid, len(grid.shares), screen, rounding, query, np.inf)
    if screen.terms[rounding, _FROM_CENTRE] > farthest:
        return False
    if rounding != member:
        codes = screen.tile.codes
        for start in range(0, codes.shape[1], LINE_BYTES):
            store(codes[member], start, load(codes[rounding], start))
    screen.roundings[member], screen.slots[member] = rounding, slot
    aim(grid, block, screen, member, reach)
    return True


@inline
def _tighter_bound(extent: Vector, terms: Vector, reach: float) -> _Bound:
    """Compare the two bounds' doubt about a typical row at the edge of the reach."""
    error, typical = terms[_ERROR], math.sqrt(extent[TYPICAL])
    spread = 2 * (extent[ERROR] * terms[_FROM_CENTRE] + error * extent[LENGTH]) + extent[DRIFT]
    edge = min(reach, max(terms[_FROM_CENTRE], typical) * (1 if reach == np.inf else 2))
    if 2 * edge * (error * extent[LENGTH] + extent[ERROR] * typical) > spread * typical:
        return _Bound(as_int(TRUE_SQUARES), 0.0, 0.0, spread * (1 + SINGLE_ROUNDING))
    return _Bound(as_int(SQUARES), error, extent[ERROR], 0.0)


@inline
def aim(grid: Grid, block: int, screen: Screen, member: int, reach: float) -> None:
    """Set the tile's test so that it passes every row within reach of a member."""
    rounding, tile, doubt = screen.roundings[member], screen.tile, _double_rounding(grid)
    extent, terms = grid.extents[block], screen.terms[rounding]
    bound, step, per_step = _tighter_bound(extent, terms, reach), terms[_STEP], 1 / terms[_STEP]
    outer = reach + bound.margin
    # What grows with a row's step joins the integer sum, with a margin for its float32 form.
    slack = (
        outer * bound.margin_per_step if bound.margin_per_step else bound.spread / 2
    ) * per_step
    slack += (slack + 256.0 * grid.levels * len(grid.axes.columns)) * SINGLE_ROUNDING
    scale, outer_squared = per_step * (0.5 / extent[UNIT]), outer * outer * (1 + doubt)
    squares, sums = screen.totals[rounding, bound.squares], screen.totals[rounding, SUM]
    floors, limits = tile.floors[member], tile.limits[member]
    for stage in range(len(squares)):
        floor = (squares[stage] * step * step * (1 - doubt) - outer_squared) * scale
        floor = min(max(floor, -_LARGEST_FLOOR), _LARGEST_FLOOR)
        floors[stage] = floor - abs(floor) * SINGLE_ROUNDING
        limits[stage] = ROW_OFFSET * sums[stage] - slack
    tile.weights[member] = extent[UNIT] * per_step / 2


@inline
def scales_for(grid: Grid, block: int, screen: Screen, member: int, reach: float) -> Scales:
    """Gather what `bounds` needs."""
    rounding, extent = screen.roundings[member], grid.extents[block]
    terms, totals = screen.terms[rounding], screen.totals[rounding]
    bound, step, unit = _tighter_bound(extent, terms, reach), terms[_STEP], extent[UNIT]
    base, squared_error = totals[bound.squares, -1] * step * step, extent[ERROR] ** 2
    return Scales(
        base,
        unit * unit,
        2 * unit * step,
        ROW_OFFSET * totals[SUM, -1],
        base * _double_rounding(grid),
        bound.spread * unit,
        squared_error + 4 * SINGLE_ROUNDING * (squared_error + extent[LENGTH] ** 2),
        bound.margin,
        bound.margin_per_step * unit,
    )


@inline
def bounds(scales: Scales, inverses: Lanes, norms: Lanes, sums: Lanes) -> tuple[Lanes, Lanes]:
    """Bound the distances from a member to rows that passed the tile, below and above."""
    steps = 1 / inverses
    products = (sums - scales.code_offset) * steps * scales.per_product
    squared = scales.base + norms * steps * scales.per_norm - products
    doubt = scales.doubt + scales.doubt_per_step * steps
    lowered = scales.lowered * steps * steps * scales.per_norm
    margin = scales.margin + scales.margin_per_step * steps
    return (
        root(maximum(squared - doubt, 0.0)) - margin,
        root(maximum(squared + doubt + lowered, 0.0)) + margin,
    )
