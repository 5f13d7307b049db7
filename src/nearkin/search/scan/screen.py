"""The error bound: from a tile's integer sums to bounds on true distances.

About a block's centre, a row x has the grid point s X, within `ERROR` * s of it, and a query q has
the grid point t Q, within e of it. The tile sums Q.X. For a query among the block's rows,

    |t Q - s X|^2 = t^2 |Q|^2 + s^2 |X|^2 - 2 s t Q.X,    and |q - x| is within e + ERROR s of it.

A far query is coarse, and e would swamp the differences between rows. It keeps its true length:

    |q - s X|^2 = |q|^2 + s^2 |X|^2 - 2 s t Q.X +- 2 e LENGTH s,    and |q - x| is within ERROR s.

Both read  (|q - x| -+ margin -+ ERROR s)^2 = base + s^2 |X|^2 - 2 s t Q.X +- spread s,  and both
hold for any prefix of the columns, whose distance is at most the whole. docs/search.md has more.
"""

import math
import os
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import inline
from nearkin.kernels.tile import TileQueries
from nearkin.kernels.vectors import Vector
from nearkin.search.scan.grid import (
    ERROR,
    FINEST_STEP,
    LENGTH,
    RADIUS,
    ROW_OFFSET,
    SINGLE_ROUNDING,
    TYPICAL,
    UNIT,
    Grid,
    Rounded,
    extent_from,
    round_to_grid,
)

_FAR = 2.0**2  # a squared distance from the centre, in units of a typical row's
_HOPEFUL = float(
    os.environ.get("HOPE", 0.7)
)  # a tile's nearest pair is often at this share of the mean squared distance
_LARGEST_SLACK = 2.0**30  # more would overflow the tile's sums

# The columns of `Screen.terms`.
STEP, MARGIN, SPREAD = range(3)


class Screen(NamedTuple):
    """The few queries that are being screened together against one block: its members."""

    tile: TileQueries
    terms: NDArray[np.float64]  # [member, STEP..SPREAD]
    sums: NDArray[np.float64]  # [member, stage]: of the codes
    bases: NDArray[np.float64]  # [member, stage]


@inline
def _double_rounding(grid: Grid) -> float:
    return (grid.centres.shape[1] + 64) * 2.0**-50


@inline
def admit(grid: Grid, block: int, screen: Screen, member: int, query: Vector, reach: float) -> bool:
    """Round a query to the block's grid, unless the whole block is out of its reach."""
    centre, extent, last = grid.centres[block], grid.extents[block], len(grid.tiles.stage_ends) - 1
    largest, squared = extent_from(centre, query)
    if math.sqrt(squared) > (extent[RADIUS] + reach) * (1 + _double_rounding(grid)):
        return False
    step = max(largest / grid.levels, extent[UNIT] * FINEST_STEP)
    far = squared > _FAR * extent[TYPICAL + last]
    rounded = Rounded(screen.tile.codes[member], screen.sums[member], screen.bases[member])
    error = step * math.sqrt(round_to_grid(grid, centre, query, step, rounded, far))
    for stage in range(last + 1):
        screen.bases[member, stage] *= step * step
    terms = screen.terms[member]
    terms[STEP] = step
    terms[MARGIN] = 0.0 if far else error
    terms[SPREAD] = 2 * error * extent[LENGTH] if far else 0.0
    screen.tile.weights[member] = extent[UNIT] / (2 * step)
    aim(grid, block, screen, member, reach)
    return True


@inline
def aim(grid: Grid, block: int, screen: Screen, member: int, reach: float) -> None:
    """Set the tile's test so that it passes every row within reach of a member."""
    extent, terms, tile = grid.extents[block], screen.terms[member], screen.tile
    per_step, outer = 1 / terms[STEP], reach + terms[MARGIN]
    # What grows with a row's step joins the integer sum, with a margin for its float32 form.
    slack = (outer * extent[ERROR] + terms[SPREAD] / 2) * per_step
    largest_sum = extent[LENGTH] * grid.levels * math.sqrt(len(grid.columns))
    slack += (slack + largest_sum) * SINGLE_ROUNDING + 2
    usable, rounding = slack < _LARGEST_SLACK, _double_rounding(grid)
    per_unit = 0.5 / extent[UNIT]
    for stage in range(len(grid.tiles.stage_ends)):
        base = screen.bases[member, stage] * (1 - rounding)
        floor = (base - outer * outer * (1 + rounding)) * per_step * per_unit
        floor *= 1 - math.copysign(SINGLE_ROUNDING, floor)
        tile.floors[member, stage] = floor if usable else -np.inf
        # The tile's sums wrap, so the offset of unsigned codes comes out even if they overflow.
        offset = np.int64(slack if usable else 0.0) - ROW_OFFSET * np.int64(
            screen.sums[member, stage]
        )
        tile.offsets[member, stage] = offset


@inline
def first_hopeful_stage(grid: Grid, block: int, screen: Screen, member: int, reach: float) -> int:
    """Guess the first stage at which whole tiles may be out of reach, to spare earlier tests."""
    last = len(grid.tiles.stage_ends) - 1
    for stage in range(last):
        mean = screen.bases[member, stage] + grid.extents[block, TYPICAL + stage]
        if _HOPEFUL * mean > reach * reach:
            return stage
    return last


@inline
def bounds(
    grid: Grid, block: int, screen: Screen, member: int, position: int, lane: int
) -> tuple[float, float]:
    """Bound the distance from a member to a row that passed the tile, below and above."""
    extent, terms, last = grid.extents[block], screen.terms[member], len(grid.tiles.stage_ends) - 1
    unit, base = extent[UNIT], screen.bases[member, last]
    step = grid.tiles.steps[position] * unit
    product = np.int32(
        screen.tile.sums[member, lane] - ROW_OFFSET * np.int64(screen.sums[member, last])
    )
    squared = (
        base + grid.tiles.norms[last, position] * unit * unit - 2 * step * terms[STEP] * product
    )
    doubt = terms[SPREAD] * step + base * _double_rounding(grid)
    # The stored norm was lowered by at most this many squared steps.
    lowered = extent[ERROR] ** 2 + 4 * SINGLE_ROUNDING * (extent[ERROR] ** 2 + extent[LENGTH] ** 2)
    margin = terms[MARGIN] + extent[ERROR] * step
    return (
        math.sqrt(max(squared - doubt, 0.0)) - margin,
        math.sqrt(max(squared + doubt + lowered * step * step, 0.0)) + margin,
    )
