"""Read vectors of any type and strides as float64, and sum over them as the processor does."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

from nearkin.kernels import lanes, vectors

_LANES, _NUMPY_BLOCK = tl.constexpr(lanes.DOUBLES), tl.constexpr(vectors.NUMPY_BLOCK)


class Vectors(NamedTuple):
    """Rows or queries, as a kernel takes them."""

    data: torch.Tensor
    row_stride: int
    column_stride: int
    # Under cosine, [vector]: a power of two whose square brings it into range, and then its
    # squared length.
    boosts: torch.Tensor | None = None
    squares: torch.Tensor | None = None


def vectors_of(values: torch.Tensor) -> Vectors:
    """Describe a matrix."""
    return Vectors(values, *values.stride())


@triton.jit
def reader_of(matrix: tl.tuple, chosen: tl.tensor, boosts: tl.tensor) -> tl.tuple:
    """Pick some vectors to `read`."""
    starts = matrix.data + chosen.to(tl.int64) * matrix.row_stride
    return starts, matrix.column_stride, boosts, tl.full(chosen.shape, 1, tl.float64)


@triton.jit
def stored_reader(matrix: tl.tuple, chosen: tl.tensor) -> tl.tuple:
    """Like `reader_of`, with the vectors' own boosts."""
    if matrix.boosts is None:
        boosts = tl.full(chosen.shape, 1, tl.float64)
    else:
        boosts = tl.load(matrix.boosts + chosen)
    return reader_of(matrix, chosen, boosts)


@triton.jit
def stretched(reader: tl.tuple, factors: tl.tensor) -> tl.tuple:
    """Give a reader that also multiplies each vector by a factor."""
    return reader[0], reader[1], reader[2], factors


@triton.jit
def read(reader: tl.tuple, columns: tl.tensor) -> tl.tensor:
    """Give [vector, column]. The compiler drops each product with a constant 1."""
    values = tl.load(reader[0][:, None] + columns.to(tl.int64)[None, :] * reader[1])
    return values.to(tl.float64) * reader[2][:, None] * reader[2][:, None] * reader[3][:, None]


@triton.jit
def product(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    """The term of a dot product."""
    return left * right


@triton.jit
def squared_difference(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    """The term of a squared distance."""
    return (left - right) * (left - right)


@triton.jit
def sum_of(term: tl.constexpr, left: tl.tuple, right: tl.tuple, width: tl.tensor) -> tl.tensor:
    """Sum a term for each pair of vectors, in the very order of `kernels.vectors.sum_of`."""
    pairs: tl.constexpr = left[0].shape[0]
    whole = width & -_LANES
    paired = (width & (-2 * _LANES)) * (width > _NUMPY_BLOCK)
    lane = tl.arange(0, _LANES)
    sums = tl.zeros((pairs, _LANES), tl.float64)
    others = tl.zeros((pairs, _LANES), tl.float64)
    for start in tl.range(0, paired, 2 * _LANES, loop_unroll_factor=4):
        sums += term(read(left, start + lane), read(right, start + lane))
        others += term(read(left, start + lane + _LANES), read(right, start + lane + _LANES))
    for start in tl.range(paired, whole, _LANES, loop_unroll_factor=4):
        sums += term(read(left, start + lane), read(right, start + lane))
    fours = tl.sum(tl.reshape(sums + others, (pairs, 4, 2)), 2)
    total = tl.sum(tl.sum(tl.reshape(fours, (pairs, 2, 2)), 2), 1)
    for start in range(whole, width):
        last = start + tl.arange(0, 1)
        total += tl.sum(term(read(left, last), read(right, last)), 1)
    return total
