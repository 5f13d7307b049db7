"""Code vectors as lengths and directions, and bound what that does to their products."""

import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl

from nearkin.metrics.gauge import doubt_of
from nearkin.search.cuda.vectors import Vectors, read, stored_reader, stretched

CODE_LENGTH = 2.0**14  # so that few coordinates are subnormal, and none overflows
SHORTEST = 2.0**-460  # A shorter vector counts as this long, since its squares underflow.
_MOST_SPLIT_COLUMNS = 42
_CODE_LENGTH, _SHORTEST = tl.constexpr(CODE_LENGTH), tl.constexpr(SHORTEST)
_ROWS, _COLUMNS = 8, 64  # of a tile


class Precision(NamedTuple):
    """How a screen holds its numbers, and what that can cost. docs/gpu.md derives the figures."""

    codes: torch.dtype
    scores: torch.dtype
    width: int  # of a code, with its padding
    is_split: bool  # whether a coordinate is coded as a high and a low part
    product_error: float  # in a·b, as a share of |a||b|
    rounding: float  # in |b|²/2, as a share of it
    underflow: float  # in a score; this and the next are in the screen's units
    longest_query: float  # whose scores cannot overflow


class Coded(NamedTuple):
    """Embedded vectors, about a centre."""

    codes: torch.Tensor  # [vector, width]
    lengths: torch.Tensor  # [vector] float64


def coarse(columns: int) -> Precision:
    """Give the fast precision. Few columns put neighbours very near, but leave room to split."""
    split = columns <= _MOST_SPLIT_COLUMNS
    terms = 3 * columns if split else columns
    error = 2.0 ** (-20 if split else -10) + math.sqrt(columns) * 2.0**-26 + (terms + 8) * 2.0**-22
    width = triton.cdiv(terms, _COLUMNS) * _COLUMNS
    return Precision(torch.half, torch.float, width, split, error, 2.0**-21, 2.0**-56, 2.0**60)


def fine(columns: int) -> Precision:
    """Give the precision for rows that float16 cannot tell apart."""
    width, doubt = triton.cdiv(columns, 16) * 16, doubt_of(columns)
    return Precision(torch.double, torch.double, width, False, doubt, doubt, 2.0**-600, 2.0**400)


def embedded(vectors: Vectors, chosen: torch.Tensor) -> torch.Tensor:
    """Give roughly where a few vectors lie."""
    values = vectors.data[chosen].double()
    if vectors.boosts is None or vectors.squares is None:
        return values
    boosts, squares = vectors.boosts[chosen, None], vectors.squares[chosen, None]
    return values * boosts * boosts / squares.sqrt().clamp(min=SHORTEST)


def encode(
    precision: Precision, vectors: Vectors, centre: torch.Tensor, order: torch.Tensor | None = None
) -> Coded:
    """Code queries or, given an order for them, rows. The lengths stay in their first order."""
    (count, columns), new = vectors.data.shape, centre.new_empty
    coded = Coded(new((count, precision.width), dtype=precision.codes), new(count))
    _encode[(triton.cdiv(count, _ROWS),)](
        vectors, centre, order, coded, count, columns, precision.width, precision.is_split,
        _ROWS, _COLUMNS, enable_fp_fusion=True,
    )  # fmt: skip
    return coded


@triton.jit
def _offsets(
    reader: tl.tuple, centre: tl.tensor, columns: tl.tensor, width: tl.tensor
) -> tl.tensor:
    within = tl.minimum(columns, width - 1)
    return tl.where(columns < width, read(reader, within) - tl.load(centre + within), 0.0)


@triton.jit(do_not_specialize=["count"])
def _encode(
    vectors: tl.tuple,
    centre: tl.tensor,
    order: tl.tensor,
    coded: tl.tuple,
    count: tl.tensor,
    width: tl.tensor,
    code_width: tl.tensor,
    SPLIT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    places = tl.minimum(tl.program_id(0) * ROWS + tl.arange(0, ROWS), count - 1)
    chosen = places if order is None else tl.load(order + places)
    reader = stored_reader(vectors, chosen)
    if vectors.squares is not None:
        own = tl.load(vectors.squares + chosen)
        reader = stretched(reader, 1 / tl.sqrt(tl.where(own > 0, own, 1.0)))
    squares = tl.zeros((ROWS, COLUMNS), tl.float64)
    for start in range(0, width, COLUMNS):
        offsets = _offsets(reader, centre, start + tl.arange(0, COLUMNS), width)
        squares += offsets * offsets
    lengths = tl.maximum(tl.sqrt(tl.sum(squares, 1)), _SHORTEST)
    tl.store(coded.lengths + chosen, lengths)

    factors, starts = 1 / lengths * _CODE_LENGTH, coded.codes + places.to(tl.int64) * code_width
    for start in range(0, code_width, COLUMNS):
        slots = start + tl.arange(0, COLUMNS)
        values = _offsets(reader, centre, slots // 3 if SPLIT else slots, width) * factors[:, None]
        codes = values.to(coded.codes.dtype.element_ty)
        if SPLIT:  # A column's three slots meet as high x high, low x high and high x low.
            lows = (values - codes.to(tl.float64)).to(tl.float16)
            codes = tl.where(slots % 3 == (1 if order is None else 2), lows, codes)
        tl.store(starts[:, None] + slots, codes, slots < code_width)
