"""Say which cells a query visits, from its distances to their centres alone.

With D the squared distance to a centre, N the least of those, and G the gap from N to a typical
one of the nearest few dozen, a cell's *level* is

    (D - N) / sqrt((N + G / 32) G),

and a query visits every cell up to some level. One that lies deep within a cell then visits few,
and one that is far from all the rows, or about as near to many cells, visits more.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, as_int, inline, inner, kernel
from nearkin.kernels.lanes import (
    SINGLES,
    bits_of,
    filled,
    load,
    load_singles,
    lowest,
    lowest_bit,
    minimum,
    multiply_add,
    padded,
    store,
    total,
)
from nearkin.kernels.matrix import numbers_at
from nearkin.kernels.threads import run_ranges
from nearkin.kernels.tile import PLACES, TileQueries, TileRows
from nearkin.kernels.tiling import MEMBERS, STRIP, new_tile, run_tiles
from nearkin.search.cells.codes import (
    NORM,
    OFFSET,
    STEP,
    Rounded,
    blank_tiles,
    new_rounded,
    round_point,
    seat,
    write_points,
)
from nearkin.search.cells.projection import Points

_RUN = PLACES * STRIP
_WORD = 64  # cells whose verdicts are taken together


class Centres(NamedTuple):
    """The rounded centres. Any sixteenth of them, taken at even steps, is like any other."""

    tiles: TileRows
    steps: NDArray[np.float32]  # [padded cell]
    norms: NDArray[np.float32]  # infinite past the last cell
    cells: int


def centres_of(coordinates: NDArray[np.float32], width: int) -> Centres:
    """Round centres whose coordinates are padded."""
    count, tiles = len(coordinates), blank_tiles(padded(len(coordinates), _WORD), width)
    points = Points(coordinates, np.zeros(count, np.float32))
    write_points(points, np.arange(count, dtype=np.int32), tiles)
    steps = np.reciprocal(tiles.inverses[: padded(count, _WORD)])
    return Centres(tiles, steps, tiles.norms[0, : len(steps)] * steps, count)


@allocating
def new_distances(centres: Centres, queries: int) -> NDArray[np.float32]:
    """Allocate for `measure_centres`."""
    return np.empty((min(queries, MEMBERS), len(centres.steps)), np.float32)


@inner
def measure_centres(
    centres: Centres,
    rounded: Rounded,
    first: int,
    members: int,
    tile: TileQueries,
    distances: NDArray[np.float32],
) -> None:
    """Estimate the squared distances to every centre, from the slots that begin at `first`."""
    for member in range(members):
        seat(rounded, first + member, tile, member)
    for start in range(0, len(centres.steps), _RUN):
        size = min(len(centres.steps) - start, _RUN)
        run_tiles(centres.tiles, tile, members, start // STRIP, size // STRIP, as_int(0))
        for member in range(members):
            terms, out = rounded.terms[first + member], distances[member]
            norm, offset, factor = terms[NORM], terms[OFFSET], -2 * terms[STEP]
            sums = numbers_at(as_int(tile.sums[member].ctypes.data), _RUN, np.int32)
            for cell in range(start, start + size, SINGLES):
                products = (load_singles(sums, cell - start) - offset) * load(centres.steps, cell)
                store(out, cell, multiply_add(products, factor, load(centres.norms, cell) + norm))


@inline
def nearest_and_unit(distances: NDArray[np.float32]) -> tuple[float, float]:
    """Give the least distance, and what one level adds to it."""
    least = filled(np.float32(np.inf))
    for start in range(0, len(distances), SINGLES):
        least = minimum(least, load(distances, start))
    nearest = np.float64(lowest(least))
    gap = total(least - nearest) / SINGLES
    return nearest, max(math.sqrt((max(nearest, 0.0) + gap / 32) * gap), 1e-30)


@inline
def list_cells(
    distances: NDArray[np.float32], bound: float, cells: NDArray[np.int32], size: int
) -> int:
    """Append the cells that are within a bound, and give the list's new size."""
    for start in range(0, len(distances), _WORD):
        bits = 0
        for shift in range(0, _WORD, SINGLES):
            bits |= bits_of(load(distances, start + shift) <= bound) << shift
        while bits:
            cells[np.uintp(size)] = start + lowest_bit(bits)
            size, bits = size + 1, bits & (bits - 1)
    return size


def homes_of(centres: Centres, points: Points) -> NDArray[np.int32]:
    """Give each point's nearest centre."""
    return _compared(centres, points, np.empty((len(points.residuals), 0), np.int32))[0]


def levels_of(centres: Centres, points: Points, cells: NDArray[np.int32]) -> NDArray[np.float32]:
    """Give the levels of some cells for each point, [point, cell]."""
    return _compared(centres, points, np.ascontiguousarray(cells, np.int32))[1]


def _compared(
    centres: Centres, points: Points, cells: NDArray[np.int32]
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    count, width = points.coordinates.shape
    homes, levels = np.empty(count, np.int32), np.empty(cells.shape, np.float32)

    def task(start: int, stop: int) -> None:
        _compare(centres, points, start, stop, cells, homes, levels)

    run_ranges(task, count, count * centres.cells * (width + 48) / 100)
    return homes, levels


@kernel
def _compare(
    centres: Centres,
    points: Points,
    start: int,
    stop: int,
    cells: NDArray[np.int32],
    homes: NDArray[np.int32],
    levels: NDArray[np.float32],
) -> None:
    width, members = points.coordinates.shape[1], as_int(MEMBERS)
    rounded, tile = new_rounded(members, width), new_tile(members, width, as_int(1))
    distances, tied = new_distances(centres, members), np.empty(centres.cells, np.int32)
    for first in range(start, stop, MEMBERS):
        members = min(stop - first, MEMBERS)
        for member in range(members):
            round_point(points, first + member, rounded, member)
        measure_centres(centres, rounded, as_int(0), members, tile, distances)
        for member in range(members):
            own, point = distances[member], first + member
            nearest, unit = nearest_and_unit(own)
            list_cells(own, nearest, tied, as_int(0))
            homes[point] = tied[0]
            for place in range(cells.shape[1]):
                levels[point, place] = (own[cells[point, place]] - nearest) / unit
