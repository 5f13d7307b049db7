"""Round each block's rows to 8-bit codes about the block's centre.

A row x becomes centre + step * X, with whole numbers X and a step of its own, chosen so that its
largest code is at the limit. A far row is then coarse without making its neighbours so.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import inline, inner, kernel
from nearkin.kernels.instructions import CHOSEN
from nearkin.kernels.lanes import (
    DOUBLES,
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
from nearkin.kernels.matrix import Matrix, aligned_zeros, matrix_of
from nearkin.kernels.threads import run_ranges
from nearkin.kernels.tile import QUAD, TileRows
from nearkin.kernels.vectors import Vector
from nearkin.metrics.protocol import Metric
from nearkin.search.scan.sketch import read_embedded

STRIP, TILE_ROWS, ROW_OFFSET = CHOSEN.lanes, CHOSEN.lanes * CHOSEN.strips, CHOSEN.row_offset
FINEST_STEP = 2.0**-40  # as a share of the block's unit, so that squares fit in float32
SINGLE_ROUNDING = 2.0**-20  # well above float32's relative error, 2**-24
_SMALLEST_UNIT = 1e-140
import os

_STAGE_COLUMNS = int(os.environ.get("STAGEC", 64))  # a test costs about as much as ten columns
_MOST_STAGES = int(os.environ.get("STAGES", 6))

# The columns of `Grid.extents`.
UNIT = 0  # the length that the block's float32 steps and norms are measured in
ERROR = 1  # no row is farther than this many of its steps from its grid point
LENGTH = 2  # no row's codes are longer than this
RADIUS = 3  # no row is farther than this from the centre
TYPICAL = 4  # from here on, for each stage: the mean squared distance from the centre


class Grid(NamedTuple):
    """The rounded rows, in the tree's order."""

    tiles: TileRows
    centres: NDArray[np.float64]  # [block, padded column]
    extents: NDArray[np.float64]  # [block, UNIT..]
    columns: NDArray[np.int32]  # the order of the columns: the widest first
    levels: int  # the largest code


class Rounded(NamedTuple):
    """What rounding one vector gives, in steps. Each sum is over the columns up to a stage."""

    codes: NDArray[np.int8]  # [padded column]
    sums: NDArray[np.float64]  # [stage]: of the codes
    squares: NDArray[np.float64]  # [stage]


def make_grid(
    metric: Metric,
    rows: NDArray[Any],
    order: NDArray[np.int32],
    blocks: NDArray[np.int64],
    spreads: NDArray[np.float64],
) -> Grid:
    """Round the rows. `blocks` holds runs of `order`, and `spreads` ranks the columns."""
    width = rows.shape[1]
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
        aligned_zeros((len(blocks), padded(width)), np.float64),
        np.zeros((len(blocks), TYPICAL + stages)),
        np.argsort(-spreads, kind="stable").astype(np.int32),
        min(CHOSEN.levels, math.isqrt(2**29 // width)),  # so that no sum can overflow
    )
    words = tiles.codes.view(np.int32)[..., 0]

    def task(start: int, stop: int) -> None:
        _round_blocks(metric, matrix_of(rows), order, blocks, start, stop, grid, words)

    run_ranges(task, len(blocks), len(order) * (4 * width + 150))
    return grid


@inline
def reorder(grid: Grid, vector: Vector, out: Vector) -> None:
    """Put a vector's columns in the grid's order."""
    for place in range(len(grid.columns)):
        out[place] = vector[np.uint32(grid.columns[place])]


@inline
def extent_from(centre: Vector, point: Vector) -> tuple[float, float]:
    """Give a point's largest coordinate difference from a centre, and its squared distance."""
    largest = squares = filled(0.0)
    for start in range(0, len(point), DOUBLES):
        offset = load(point, start) - load(centre, start)
        largest, squares = maximum(largest, abs(offset)), multiply_add(offset, offset, squares)
    return highest(largest), total(squares)


@inline
def round_to_grid(
    grid: Grid, centre: Vector, point: Vector, step: float, out: Rounded, square_unrounded: bool
) -> float:
    """Round a point, and bound its squared distance from the grid point, in steps."""
    per_step, ends, start = 1 / step, grid.tiles.stage_ends, 0
    sums = squares = errors = filled(0.0)
    for stage in range(len(ends)):
        while start < QUAD * ends[stage]:
            exact = (load(point, start) - load(centre, start)) * per_step
            codes = nearest_whole(exact)
            store(out.codes, start, codes)
            squared, error = exact if square_unrounded else codes, exact - codes
            sums += codes
            squares = multiply_add(squared, squared, squares)
            errors = multiply_add(error, error, errors)
            start += DOUBLES
        out.sums[stage], out.squares[stage] = total(sums), total(squares)
    # The margin covers float64's own rounding of `exact`.
    return total(errors) * (1 + SINGLE_ROUNDING) + len(point) * 2.0**-40  # type: ignore[no-any-return]


@kernel
def _round_blocks(
    metric: Metric,
    rows: Matrix,
    order: NDArray[np.int32],
    blocks: NDArray[np.int64],
    first: int,
    stop: int,
    grid: Grid,
    words: NDArray[np.int32],
) -> None:
    width, stages = grid.centres.shape[1], len(grid.tiles.stage_ends)
    vectors = np.zeros((3, width))
    rounded = Rounded(np.empty(width, np.int8), np.empty(stages), np.empty(stages))
    rounded_words = rounded.codes.view(np.int32)
    for block in range(first, stop):
        start, end = blocks[block, 0], blocks[block, 1]
        _find_centre(metric, rows, order[start:end], grid, block, vectors)
        for position in range(start, end):
            read_embedded(metric, rows, np.intp(order[position]), vectors[0])
            reorder(grid, vectors[0], vectors[1])
            _round_row(grid, block, position, vectors[1], rounded)
            strip, lane = position // STRIP, position % STRIP
            for quad in range(words.shape[1]):
                words[strip, quad, lane] = rounded_words[quad]
        for stage in range(stages):
            grid.extents[block, TYPICAL + stage] /= end - start


@inline
def _find_centre(
    metric: Metric,
    rows: Matrix,
    members: NDArray[np.int32],
    grid: Grid,
    block: int,
    vectors: NDArray[np.float64],
) -> None:
    """Set the centre and the unit. Sums are taken from one row, lest a large offset blur them."""
    point, origin, sums, largest = vectors[0], vectors[1], vectors[2], filled(0.0)
    read_embedded(metric, rows, np.intp(members[0]), origin)
    for start in range(0, len(point), DOUBLES):
        store(sums, start, filled(0.0))
    for row in members:
        read_embedded(metric, rows, np.intp(row), point)
        for start in range(0, len(point), DOUBLES):
            offset = load(point, start) - load(origin, start)
            store(sums, start, load(sums, start) + offset)
            largest = maximum(largest, abs(offset))
    for start in range(0, len(point), DOUBLES):
        store(point, start, load(origin, start) + load(sums, start) * (1 / len(members)))
    reorder(grid, point, grid.centres[block])
    grid.extents[block, UNIT] = max(highest(largest), _SMALLEST_UNIT)


@inner
def _round_row(grid: Grid, block: int, position: int, point: Vector, rounded: Rounded) -> None:
    centre, extent, tiles = grid.centres[block], grid.extents[block], grid.tiles
    largest, squared = extent_from(centre, point)
    tiles.steps[position] = max(largest / grid.levels / extent[UNIT], FINEST_STEP)
    share = np.float64(tiles.steps[position])
    step = share * extent[UNIT]
    error = round_to_grid(grid, centre, point, step, rounded, False)
    for column in range(len(point)):
        rounded.codes[column] += ROW_OFFSET
    for stage in range(len(tiles.stage_ends)):
        squares = rounded.squares[stage]
        # Rounded down, and less the squared error, which the screen would otherwise subtract.
        lowered = squares * (1 - SINGLE_ROUNDING) - error * (1 + SINGLE_ROUNDING)
        tiles.norms[stage, position] = lowered * share * share
        extent[TYPICAL + stage] += squares * step * step
    extent[ERROR] = max(extent[ERROR], math.sqrt(error))
    extent[LENGTH] = max(extent[LENGTH], math.sqrt(squares))
    extent[RADIUS] = max(extent[RADIUS], math.sqrt(squared))
