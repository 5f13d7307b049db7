"""Cover a run of strips with tiles, and list the strips that some row passed in."""

import numpy as np

from nearkin.kernels.compiling import allocating, as_int, inline
from nearkin.kernels.instructions import CHOSEN
from nearkin.kernels.lanes import bits_of, load, lowest_bit
from nearkin.kernels.matrix import aligned_rows
from nearkin.kernels.tile import (
    PLACES,
    RESUMED,
    TileQueries,
    TileRows,
    full_tile,
    lone_tile,
    narrow_tile,
)

MEMBERS = CHOSEN.queries  # of a tile
ROW_OFFSET = CHOSEN.row_offset
STRIP, TILE_STRIPS, TILE_ROWS = CHOSEN.lanes, CHOSEN.strips, CHOSEN.lanes * CHOSEN.strips


@allocating
def new_tile(vectors: int, columns: int, stages: int) -> TileQueries:
    """Allocate the asking side, with room for the codes of this many vectors."""
    return TileQueries(
        aligned_rows(vectors, columns, np.int8),
        np.zeros((MEMBERS, stages), np.float32),
        np.zeros((MEMBERS, stages), np.float32),
        np.zeros(MEMBERS, np.float32),
        aligned_rows(MEMBERS, PLACES * STRIP, np.int32).reshape(MEMBERS, PLACES, STRIP),
        np.zeros((MEMBERS, PLACES), np.uint16),
        np.empty(MEMBERS * PLACES + RESUMED, np.uint64),
    )


@inline
def run_tiles(
    rows: TileRows, tile: TileQueries, members: int, strip: int, places: int, stage: int
) -> None:
    """Sum and test up to `PLACES` strips for the first members."""
    if 2 * members < MEMBERS:  # A lone tile runs at half the speed of a full one.
        for member in range(members):
            for place in range(0, places, TILE_STRIPS):
                lone_tile(rows, tile, strip, stage, member, place)
        return
    place = 0
    while places - place > TILE_STRIPS // 2:
        full_tile(rows, tile, strip, stage, 0, place)
        place += TILE_STRIPS
    for rest in range(place, places):
        narrow_tile(rows, tile, strip, stage, 0, rest)


@inline
def find_survivors(tile: TileQueries, members: int, places: int) -> int:
    """Fill `tile.survivors`, in order of member, and count them."""
    count = np.uintp(0)
    for member in range(members):
        alive = bits_of(load(tile.passed[member], 0) != 0) & ((1 << places) - 1)
        while alive:
            tile.survivors[count] = member * PLACES + lowest_bit(alive)
            count, alive = count + np.uintp(1), alive & (alive - 1)
    return as_int(count)


@inline
def member_and_place(tile: TileQueries, entry: int) -> tuple[int, int]:
    """Read one of the survivors."""
    both = tile.survivors[np.uintp(entry)]
    return as_int(both // np.uint64(PLACES)), as_int(both % np.uint64(PLACES))
