"""Round each block's rows to 8-bit codes about a centre.

A row x becomes centre + step * X, with whole numbers X and a step of its own, chosen so that its
largest code is at the limit. A far row is then coarse without making its neighbours so.

A block has a centre of its own only if that makes its steps much finer. The others share one,
so that a query is rounded once for them all.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, inline, inner, kernel
from nearkin.kernels.instructions import CHOSEN
from nearkin.kernels.lanes import (
    DOUBLES,
    SINGLES,
    filled,
    highest,
    load,
    maximum,
    multiply_add,
    nearest_whole,
    padded,
    store,
    total,
)
from nearkin.kernels.matrix import Matrix, aligned_zeros, matrix_of, prefetch_row
from nearkin.kernels.threads import run_ranges
from nearkin.kernels.tile import QUAD, TileRows
from nearkin.kernels.tiling import ROW_OFFSET, STRIP, TILE_ROWS
from nearkin.kernels.vectors import Vector
from nearkin.metrics.gauge import Gauge, read_embedded
from nearkin.search.scan.axes import AT_ONCE, Axes, turn, vectors_to_turn

FINEST_STEP = 2.0**-40  # as a share of the block's unit, so that squares fit in float32
SINGLE_ROUNDING = 2.0**-20  # well above float32's relative error, 2**-24
_SMALLEST_UNIT = 1e-140
_UNIT_RANGE = 2.0**10  # how far a block's rows may differ from its unit, for float32's sake
_STAGE_COLUMNS = 48  # a test costs about as much as eight columns
_MOST_STAGES = 16
_OWN_CENTRE_GAIN = 1.5

# The columns of `Grid.extents`, which has a last row for the shared centre.
UNIT = 0  # the length that the block's float32 steps and norms are measured in
ERROR = 1  # no row is farther than this many of its steps from its grid point
LENGTH = 2  # no row's codes are longer than this
RADIUS = 3  # no row is farther than this from the centre
DRIFT = 4  # rounding moves no squared length, of any stage, by more than this times the step
TYPICAL = 5  # the mean squared distance from the centre

# The rows of `Rounded.totals`: of the codes, their squares, and the squares before rounding.
SUM, SQUARES, TRUE_SQUARES = range(3)


class Grid(NamedTuple):
    """The rounded rows, in the tree's order."""

    tiles: TileRows
    centres: NDArray[np.float64]  # [block, padded column], and last the shared centre
    extents: NDArray[np.float64]  # [block, UNIT..TYPICAL]
    shares: NDArray[np.bool_]  # [block]: whether it uses the shared centre
    axes: Axes
    levels: int  # the largest code


class Rounded(NamedTuple):
    """What rounding one vector gives, in steps. Each sum is over the columns up to a stage."""

    codes: NDArray[np.int8]  # [padded column]
    totals: NDArray[np.float64]  # [SUM..TRUE_SQUARES, stage]


class _Work(NamedTuple):
    turned: NDArray[np.float64]  # [AT_ONCE, padded column]
    spare: NDArray[np.float64]
    rounded: Rounded
    rounded_words: NDArray[np.int32]  # the same codes, a quad at a time
    words: NDArray[np.int32]  # [strip, quad, row in strip]: the grid's codes, likewise


def make_grid(
    gauge: Gauge,
    rows: NDArray[Any],
    order: NDArray[np.int32],
    blocks: NDArray[np.int64],
    sample: NDArray[np.float64],
    axes: Axes,
) -> Grid:
    """Round the rows. `blocks` holds runs of `order`, and `sample` some typical embedded rows."""
    width = gauge.width
    quads, positions = padded(width, QUAD) // QUAD, padded(len(order), STRIP) + TILE_ROWS
    stages = min(max(width // _STAGE_COLUMNS, 1), _MOST_STAGES)
    ends = [min(padded(width * (stage + 1) // stages) // QUAD, quads) for stage in range(stages)]
    tiles = TileRows(
        aligned_zeros((positions // STRIP, quads, STRIP, QUAD), np.int8),
        aligned_zeros((positions,), np.float32),
        aligned_zeros((stages, positions), np.float32),
        np.array(ends, np.int64),
    )
    grid = Grid(
        tiles,
        aligned_zeros((len(blocks) + 1, padded(width, SINGLES)), np.float64),
        np.zeros((len(blocks) + 1, TYPICAL + 1)),
        np.empty(len(blocks), np.bool_),
        axes,
        min(CHOSEN.levels, (2**31 - 1) // (256 * width)),  # so that no sum can overflow
    )
    offsets = sample - axes.origin
    if not len(axes.panels):  # A rotation takes the origin to zero.
        grid.centres[-1, :width] = axes.origin[axes.columns]
    grid.extents[-1, UNIT] = max(np.abs(offsets).max(axis=1).mean(), _SMALLEST_UNIT)
    words = tiles.codes.view(np.int32)[..., 0]

    def task(start: int, stop: int) -> None:
        _round_blocks(gauge, matrix_of(rows), order, blocks, start, stop, grid, words)

    run_ranges(task, len(blocks), len(order) * (4 * width + 150 + axes.panels.size / 12))
    return grid


@inline
def extent_from(centre: Vector, point: Vector) -> tuple[float, float]:
    """Give a point's largest coordinate difference from a centre, and its squared distance."""
    largest = squares = filled(0.0)
    for start in range(0, len(point), DOUBLES):
        offset = load(point, start) - load(centre, start)
        largest, squares = maximum(largest, abs(offset)), multiply_add(offset, offset, squares)
    return highest(largest), total(squares)


@inline
def round_to_grid(grid: Grid, centre: Vector, point: Vector, step: float, out: Rounded) -> float:
    """Round a point, and bound its squared distance from the grid point, in steps."""
    per_step, ends, start = 1 / step, grid.tiles.stage_ends, 0
    sums = squares = true_squares = errors = filled(0.0)
    for stage in range(len(ends)):
        while start < QUAD * ends[stage]:
            exact = (load(point, start) - load(centre, start)) * per_step
            codes = nearest_whole(exact)
            store(out.codes, start, codes)
            sums += codes
            squares = multiply_add(codes, codes, squares)
            true_squares = multiply_add(exact, exact, true_squares)
            errors = multiply_add(exact - codes, exact - codes, errors)
            start += DOUBLES
        out.totals[SUM, stage], out.totals[SQUARES, stage] = total(sums), total(squares)
        out.totals[TRUE_SQUARES, stage] = total(true_squares)
    # The margin covers float64's own rounding of `exact`.
    return total(errors) * (1 + SINGLE_ROUNDING) + len(point) * 2.0**-40


@kernel
def _round_blocks(
    gauge: Gauge,
    rows: Matrix,
    order: NDArray[np.int32],
    blocks: NDArray[np.int64],
    first: int,
    stop: int,
    grid: Grid,
    words: NDArray[np.int32],
) -> None:
    width, stages = grid.centres.shape[1], len(grid.tiles.stage_ends)
    rounded = Rounded(np.empty(width, np.int8), np.empty((TRUE_SQUARES + 1, stages)))
    turned, spare = vectors_to_turn(grid.axes, AT_ONCE), vectors_to_turn(grid.axes, AT_ONCE)
    work = _Work(turned, spare, rounded, rounded.codes.view(np.int32), words)
    for block in range(first, stop):
        start, end = blocks[block, 0], blocks[block, 1]
        _find_centre(gauge, rows, order[start:end], grid, block, work)
        while True:
            largest = _round_block(gauge, rows, order[:end], start, grid, block, work)
            if largest <= _UNIT_RANGE * grid.extents[block, UNIT]:
                break
            grid.extents[block, UNIT], grid.shares[block] = largest, False


@inline
def _round_block(
    gauge: Gauge,
    rows: Matrix,
    order: NDArray[np.int32],
    start: int,
    grid: Grid,
    block: int,
    work: _Work,
) -> float:
    """Round the rows from `start` on, and give their largest difference from the centre."""
    largest, extent = 0.0, grid.extents[block]
    extent[ERROR] = extent[LENGTH] = extent[RADIUS] = extent[DRIFT] = extent[TYPICAL] = 0.0
    for run in range(start, len(order), AT_ONCE):
        count = min(len(order) - run, AT_ONCE)
        _read_turned(gauge, rows, order[run:], count, as_int(1), grid.axes, work)
        for position in range(run, run + count):
            point = work.turned[position - run]
            largest = max(largest, _round_row(grid, block, position, point, work.rounded))
            strip, lane = position // STRIP, position % STRIP
            for quad in range(work.words.shape[1]):
                work.words[strip, quad, lane] = work.rounded_words[quad]
    extent[TYPICAL] /= len(order) - start
    return largest


@inner
def _read_turned(
    gauge: Gauge,
    rows: Matrix,
    order: NDArray[np.int32],
    count: int,
    step: int,
    axes: Axes,
    work: _Work,
) -> None:
    for place in range(count):
        if place + 2 < count:
            prefetch_row(rows, as_int(order[(place + 2) * step]))
        row = as_int(order[place * step])
        read_embedded(gauge, rows, row, False, work.turned[place], work.spare[0])
    turn(axes, work.turned, count, work.spare)


@inline
def _find_centre(
    gauge: Gauge, rows: Matrix, members: NDArray[np.int32], grid: Grid, block: int, work: _Work
) -> None:
    """Set the centre and the unit, judging by a few rows spread through the block."""
    count, centre, shared = min(len(members), AT_ONCE), grid.centres[block], grid.centres[-1]
    _read_turned(gauge, rows, members, count, len(members) // count, grid.axes, work)
    for start in range(0, len(centre), DOUBLES):
        # Sums are taken from one row, lest a large offset blur them.
        origin, sums = load(work.turned[0], start), filled(0.0)
        for place in range(count):
            sums += load(work.turned[place], start) - origin
        store(centre, start, origin + sums * (1 / count))
    from_own = from_shared = 0.0
    for place in range(count):
        from_own += extent_from(centre, work.turned[place])[0] / count
        from_shared += extent_from(shared, work.turned[place])[0] / count
    unit = grid.extents[-1, UNIT]
    grid.shares[block] = unit / 4 < from_shared < _OWN_CENTRE_GAIN * from_own
    grid.extents[block, UNIT] = unit if grid.shares[block] else max(from_own, _SMALLEST_UNIT)
    for start in range(0, len(centre) if grid.shares[block] else 0, DOUBLES):
        store(centre, start, load(shared, start))


@inner
def _round_row(grid: Grid, block: int, position: int, point: Vector, rounded: Rounded) -> float:
    centre, extent, tiles = grid.centres[block], grid.extents[block], grid.tiles
    largest, squared = extent_from(centre, point)
    tiles.inverses[position] = 1 / max(largest / grid.levels / extent[UNIT], FINEST_STEP)
    share = 1 / np.float64(tiles.inverses[position])
    step = share * extent[UNIT]
    error = round_to_grid(grid, centre, point, step, rounded)
    for column in range(len(point)):
        rounded.codes[column] += ROW_OFFSET
    squares = drift = 0.0
    for stage in range(len(tiles.stage_ends)):
        squares = rounded.totals[SQUARES, stage]
        drift = max(drift, abs(rounded.totals[TRUE_SQUARES, stage] - squares))
        # Rounded down, and less the squared error, which the screen would otherwise subtract.
        lowered = squares * (1 - SINGLE_ROUNDING) - error * (1 + SINGLE_ROUNDING)
        tiles.norms[stage, position] = lowered * share
    extent[TYPICAL] += squared
    extent[ERROR] = max(extent[ERROR], math.sqrt(error))
    extent[LENGTH] = max(extent[LENGTH], math.sqrt(squares))
    extent[RADIUS] = max(extent[RADIUS], math.sqrt(squared))
    extent[DRIFT] = max(extent[DRIFT], (drift + squares * SINGLE_ROUNDING) * step)
    return largest
