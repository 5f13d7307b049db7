"""The two passes over the codes. Both compute lower bounds on scores, and neither stores them.

The first keeps only the least bound in each *block* of rows, for each query. The second returns to
the few blocks whose least is within a query's limit, and lists the rows that are.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

PADDING = 256  # Each array of `Stored` but the codes is a multiple of this long.
_LEAST_BLOCK = 16
_BLOCKS_FOR_EACH_HIT = 24  # so that two of a query's neighbours seldom share a block
_ENOUGH_PROGRAMS = 1024
_BAND = 16  # tiles of queries that stay in the cache together
_SLICE = 2048  # queries whose least bounds are read at once
_VISITORS = 32  # queries that return to a block together


class Stored(NamedTuple):
    """The rows in the screen's order and units. A rule that is not in force is None."""

    codes: torch.Tensor
    lengths: torch.Tensor
    halves: torch.Tensor  # infinite for a row that no query may be given
    numbers: torch.Tensor  # in the chunk
    groups: torch.Tensor | None = None  # these two as in `Eligibility`
    keys: torch.Tensor | None = None


class Asked(NamedTuple):
    """A batch of queries, in the screen's units."""

    codes: torch.Tensor
    factors: torch.Tensor  # turn a product of codes, times a row's length, into a·b
    errors: torch.Tensor  # times a row's length, the most by which that can be wrong
    left_out: torch.Tensor | None = None
    starts: torch.Tensor | None = None
    stops: torch.Tensor | None = None


class Tile(NamedTuple):
    """The shape of the first pass's work."""

    queries: int
    rows: int
    depth: int  # columns
    warps: int
    stages: int
    run: int  # tiles of rows that one program takes in turn


def tile_for(codes: torch.Tensor, shared_bytes: int) -> Tile:
    """Choose a tile for these codes that fits in a card's shared memory."""
    width = codes.shape[1]
    if codes.dtype == torch.double:
        return Tile(64, 64, 16, 4, 3, 8)
    if width <= 128:
        return Tile(128, 128, width, 8, 2, 32)
    if shared_bytes < 200_000:
        return Tile(128, 128, 64, 8, 2, 4)
    return Tile(128, 256, 64, 8, 3, 4)


def block_size(rows: int, k: int, tile: Tile) -> int:
    """Choose the largest block that leaves enough of them."""
    sizes = (size for size in (tile.rows, 64) if rows >= size * k * _BLOCKS_FOR_EACH_HIT)
    return next(sizes, _LEAST_BLOCK)


def least_bounds(stored: Stored, asked: Asked, tile: Tile, block: int) -> torch.Tensor:
    """Give the least bound for each [block, query]."""
    (count, width), padded = asked.codes.shape, len(stored.halves)
    least = stored.halves.new_empty((padded // block, count))
    across, down = triton.cdiv(count, tile.queries), padded // tile.rows
    run = min(max(across * down // _ENOUGH_PROGRAMS, 1), tile.run)
    _screen[(across * triton.cdiv(down, run),)](
        TensorDescriptor.from_tensor(stored.codes, [tile.rows, tile.depth]),
        TensorDescriptor.from_tensor(asked.codes, [tile.queries, tile.depth]),
        stored, asked, least, count, down, run, width,
        tile.queries, tile.rows, tile.depth, width == tile.depth, block, _BAND,
        num_warps=tile.warps, num_stages=tile.stages, enable_fp_fusion=True,
    )  # fmt: skip
    return least


def list_rows(
    stored: Stored,
    asked: Asked,
    least: torch.Tensor,
    limits: torch.Tensor,
    k: int,
    room: int,
    most: int,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Give for each query the rows whose bounds are within its limit, and how many there are.

    Those past `room` are not listed, and past `most` may not be counted. `least` is overwritten.
    """
    (blocks, count), (rows, width) = least.shape, stored.codes.shape
    lists, sizes = stored.numbers.new_empty((count, room)), stored.numbers.new_zeros(count)
    span = _SLICE * max(2 * _VISITORS * blocks // (k * _SLICE), 1)
    _revisit[(blocks * triton.cdiv(count, span),)](
        stored, asked, least, limits, lists, sizes, count, rows, min(span, count), room, most,
        width, len(stored.halves) // blocks, _VISITORS, _SLICE, 128 // stored.codes.itemsize,
        num_warps=4, num_stages=2, enable_fp_fusion=True,
    )  # fmt: skip
    return lists, sizes


@triton.jit
def _bounds(
    products: tl.tensor,
    stored: tl.tuple,
    rows: tl.tensor,
    asked: tl.tuple,
    queries: tl.tensor,
) -> tl.tensor:
    """Turn products of codes into lower bounds on scores: infinite for an ineligible row."""
    factors, errors = tl.load(asked.factors + queries), tl.load(asked.errors + queries)
    lengths, halves = tl.load(stored.lengths + rows), tl.load(stored.halves + rows)
    bounds = halves[None, :] - (products * factors[:, None] + errors[:, None]) * lengths[None, :]
    if stored.groups is not None:
        groups, left_out = tl.load(stored.groups + rows), tl.load(asked.left_out + queries)
        bounds = tl.where(groups[None, :] != left_out[:, None], bounds, float("inf"))
    if stored.keys is not None:
        keys = tl.load(stored.keys + rows)[None, :]
        starts, stops = tl.load(asked.starts + queries), tl.load(asked.stops + queries)
        bounds = tl.where((starts[:, None] <= keys) & (keys < stops[:, None]), bounds, float("inf"))
    return bounds


@triton.jit(do_not_specialize=["count", "tiles", "run"])
def _screen(
    row_codes: tl.tensor_descriptor,
    query_codes: tl.tensor_descriptor,
    stored: tl.tuple,
    asked: tl.tuple,
    least: tl.tensor,
    count: tl.tensor,
    tiles: tl.tensor,
    run: tl.tensor,
    width: tl.tensor,
    QUERIES: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
    NARROW: tl.constexpr,
    BLOCK: tl.constexpr,
    BAND: tl.constexpr,
) -> None:
    across, down = tl.cdiv(count, QUERIES), tl.cdiv(tiles, run)
    program = tl.program_id(0)
    query_tile, row_run = tl.swizzle2d(program // down, program % down, across, down, BAND)
    slots = query_tile * QUERIES + tl.arange(0, QUERIES)
    queries = tl.minimum(slots, count - 1)
    if NARROW:
        whole = query_codes.load([query_tile * QUERIES, 0])
    last = tl.minimum((row_run + 1) * run, tiles)
    for tile in range(row_run * run, last):
        rows = tile * ROWS + tl.arange(0, ROWS)
        if NARROW:
            products = tl.dot(
                whole, row_codes.load([tile * ROWS, 0]).T, out_dtype=least.dtype.element_ty
            )
        else:
            products = tl.zeros((QUERIES, ROWS), least.dtype.element_ty)
            for start in range(0, width, DEPTH):
                part = query_codes.load([query_tile * QUERIES, start])
                products = tl.dot(
                    part, row_codes.load([tile * ROWS, start]).T, products, out_dtype=products.dtype
                )
        bounds = _bounds(products, stored, rows, asked, queries)
        if BLOCK == ROWS:
            tl.store(
                least + tl.cast(tile, tl.int64) * count + slots, tl.min(bounds, 1), slots < count
            )
        else:
            blocks = tl.cast(tile, tl.int64) * (ROWS // BLOCK) + tl.arange(0, ROWS // BLOCK)
            tl.store(
                least + blocks[None, :] * count + slots[:, None],
                tl.min(tl.reshape(bounds, (QUERIES, ROWS // BLOCK, BLOCK)), 2),
                slots[:, None] < count,
            )


@triton.jit(do_not_specialize=["count", "stored_count", "span", "room", "most"])
def _revisit(
    stored: tl.tuple,
    asked: tl.tuple,
    least: tl.tensor,
    limits: tl.tensor,
    lists: tl.tensor,
    sizes: tl.tensor,
    count: tl.tensor,
    stored_count: tl.tensor,
    span: tl.tensor,
    room: tl.tensor,
    most: tl.tensor,
    width: tl.tensor,
    BLOCK: tl.constexpr,
    VISITORS: tl.constexpr,
    SLICE: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Take one block, and a span of the queries."""
    spans = tl.cdiv(count, span)
    block, first = tl.program_id(0) // spans, tl.program_id(0) % spans * span
    own, stop = least + block.to(tl.int64) * count, tl.minimum(first + span, count)

    # The visitors' numbers go over the bounds that have been read.
    visitors, visits = (own + first).to(tl.pointer_type(tl.int32)), 0
    for start in range(first, stop, SLICE):
        slots = start + tl.arange(0, SLICE)
        comes = tl.load(own + slots, slots < stop, 1.0) <= tl.load(
            limits + slots, slots < stop, 0.0
        )
        comes &= tl.load(sizes + slots, comes, 0) <= most
        turns = visits + tl.cumsum(comes.to(tl.int32), 0)
        tl.debug_barrier()
        tl.store(visitors + turns - 1, slots, comes)
        visits += tl.sum(comes.to(tl.int32))
    tl.debug_barrier()

    rows, depth = block * BLOCK + tl.arange(0, BLOCK), tl.arange(0, DEPTH)
    row_codes = stored.codes + tl.minimum(rows, stored_count - 1).to(tl.int64) * width
    for start in range(0, visits, VISITORS):
        turn = start + tl.arange(0, VISITORS)
        queries = tl.load(visitors + tl.minimum(turn, visits - 1))
        query_codes = asked.codes + queries.to(tl.int64) * width
        products = tl.zeros((VISITORS, BLOCK), least.dtype.element_ty)
        for column in range(0, width, DEPTH):
            part = tl.load(query_codes[:, None] + column + depth[None, :])
            products = tl.dot(
                part,
                tl.load(row_codes[None, :] + column + depth[:, None]),
                products,
                out_dtype=products.dtype,
            )
        bounds = _bounds(products, stored, rows, asked, queries)
        within = bounds <= tl.load(limits + queries, turn < visits, float("-inf"))[:, None]
        _append(within, stored.numbers + block * BLOCK, queries, lists, sizes, room)


@triton.jit
def _append(
    within: tl.tensor,
    numbers: tl.tensor,
    queries: tl.tensor,
    lists: tl.tensor,
    sizes: tl.tensor,
    room: tl.tensor,
) -> None:
    """List the rows marked in [query, row]. Few are, so the marks are first packed into words."""
    words: tl.constexpr = within.shape[1] // 16
    # The low half of a word has a bit for each of 16 rows, and the high half counts them.
    marks = tl.where(within, (1 << 16) + (1 << (tl.arange(0, within.shape[1]) % 16))[None, :], 0)
    packed = tl.sum(tl.reshape(marks, (within.shape[0], words, 16)), 2)
    owners, bits = tl.broadcast_to(queries[:, None], packed.shape), packed & 0xFFFF
    places = tl.atomic_add(sizes + owners, packed >> 16, bits != 0, "relaxed")
    for step in range(tl.max(packed) >> 16):
        lowest = bits & -bits
        exponent = (lowest.to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 127
        fits = (bits != 0) & (places + step < room)
        row = tl.load(numbers + 16 * tl.arange(0, words)[None, :] + exponent, fits)
        tl.store(lists + owners.to(tl.int64) * room + places + step, row, fits)
        bits -= lowest
