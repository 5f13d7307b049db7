"""Round points to 8-bit codes, each with a step of its own, and lay them out for the tile.

For a query t Q and a row s X, with their residuals in the norms, the estimate of a squared
distance is  norm(q) + norm(x) - 2 s t Q.X.  The norms are those of the rounded points, so the
error shrinks with the distance between the two.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, as_int, inline, inner, kernel
from nearkin.kernels.instructions import CHOSEN
from nearkin.kernels.lanes import (
    LINE_BYTES,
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
from nearkin.kernels.matrix import aligned_rows, aligned_zeros
from nearkin.kernels.threads import run_ranges
from nearkin.kernels.tile import QUAD, TileQueries, TileRows
from nearkin.kernels.tiling import ROW_OFFSET, STRIP, TILE_ROWS
from nearkin.search.cells.projection import Points

STEP, NORM, OFFSET, RESIDUAL = range(4)  # The offset is what `ROW_OFFSET` adds to each sum.
_LEVELS = CHOSEN.levels
_FINEST_STEP = 1e-12


class Rounded(NamedTuple):
    """Some rounded points, each by itself."""

    codes: NDArray[np.int8]  # [slot, padded coordinate]
    terms: NDArray[np.float64]  # [slot, STEP..RESIDUAL]


@allocating
def new_rounded(count: int, width: int) -> Rounded:
    """Allocate for this many points."""
    return Rounded(aligned_rows(count, width, np.int8), np.empty((count, RESIDUAL + 1)))


@inner
def round_point(points: Points, number: int, out: Rounded, slot: int) -> None:
    """Round one of the points into a slot."""
    point, residual = points.coordinates[number], max(points.residuals[number], 0)
    largest = sums = squares = filled(np.float32(0))
    for start in range(0, len(point), SINGLES):
        largest = maximum(largest, abs(load(point, start)))
    step = max(highest(largest) / _LEVELS, _FINEST_STEP)
    for start in range(0, len(point), SINGLES):
        codes = nearest_whole(load(point, start) * (1 / step))
        store(out.codes[slot], start, codes)
        sums, squares = sums + codes, multiply_add(codes, codes, squares)
    terms = out.terms[slot]
    terms[STEP], terms[NORM] = step, total(squares) * step * step + residual
    terms[OFFSET], terms[RESIDUAL] = ROW_OFFSET * total(sums), residual


@inline
def seat(rounded: Rounded, slot: int, tile: TileQueries, member: int) -> None:
    """Make a rounded point a member of the tile."""
    codes, copy = rounded.codes[slot], tile.codes[member]
    for start in range(0, len(codes), LINE_BYTES):
        store(copy, start, load(codes, start))


def blank_tiles(positions: int, width: int) -> TileRows:
    """Allocate positions that no query passes until they are written."""
    quads, room = padded(width, QUAD) // QUAD, padded(positions, SINGLES) + TILE_ROWS + SINGLES
    tiles = TileRows(
        aligned_zeros((room // STRIP, quads, STRIP, QUAD), np.int8),
        aligned_zeros((room,), np.float32),
        aligned_zeros((1, room), np.float32),
        np.array([quads], np.int64),
    )
    tiles.inverses[:], tiles.norms[:] = 1, np.inf
    return tiles


def write_points(points: Points, positions: NDArray[np.int32], tiles: TileRows) -> None:
    """Round each point into its position."""
    words = tiles.codes.view(np.int32)[..., 0]

    def task(start: int, stop: int) -> None:
        _write(points, positions, start, stop, tiles, words)

    run_ranges(task, len(positions), 8 * points.coordinates.size)


@kernel
def _write(
    points: Points,
    positions: NDArray[np.int32],
    start: int,
    stop: int,
    tiles: TileRows,
    words: NDArray[np.int32],
) -> None:
    rounded = new_rounded(as_int(1), points.coordinates.shape[1])
    codes, terms = rounded.codes[0], rounded.terms[0]
    quads = codes.view(np.int32)
    for number in range(start, stop):
        round_point(points, number, rounded, as_int(0))
        for column in range(len(codes)):
            codes[column] += ROW_OFFSET
        position = positions[number]
        tiles.inverses[position] = 1 / terms[STEP]
        tiles.norms[0, position] = terms[NORM] / terms[STEP]
        for quad in range(words.shape[1]):
            words[position // STRIP, quad, position % STRIP] = quads[quad]
