"""Read rows of any NumPy number type, in any memory order, as float64.

The type is looked at when a row is read, not when a kernel is compiled. So each kernel compiles
once, a caller's array is never converted whole, and all arithmetic is float64.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, inline, inner, kernel
from nearkin.kernels.lanes import DOUBLES, LINE_BYTES, Lowering, prefetch

_TYPES = ("f4", "f8", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8")
READABLE = {np.dtype(name): kind for kind, name in enumerate(_TYPES)}
SINGLE, DOUBLE = READABLE[np.dtype(np.float32)], READABLE[np.dtype(np.float64)]
_PREFETCH_BYTES = 2048  # about as much as can be on its way at once


class Matrix(NamedTuple):
    """Where an array's numbers lie. Whoever holds this must keep the array alive."""

    address: int
    rows: int
    columns: int
    row_stride: int
    column_stride: int
    kind: int


def matrix_of(array: NDArray[Any]) -> Matrix:
    """Describe a two-dimensional array whose type is in `READABLE`."""
    (rows, columns), (down, across) = array.shape, array.strides
    return Matrix(array.ctypes.data, rows, columns, down, across, READABLE[array.dtype])


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.generic]) -> NDArray[Any]:
    """Allocate on a cache line's edge: a vector that straddles two lines costs two loads."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + LINE_BYTES, np.uint8)
    return buffer[-buffer.ctypes.data % LINE_BYTES :][:size].view(dtype).reshape(shape)


@allocating
def aligned_rows(rows: int, columns: int, dtype: type[np.generic]) -> NDArray[Any]:
    """Like `aligned_zeros`, for kernels. Each row is lengthened to whole cache lines."""
    size = np.empty(0, dtype).itemsize
    width = -(-columns * size // LINE_BYTES) * LINE_BYTES // size
    buffer = np.zeros(rows * width + LINE_BYTES, dtype)
    skipped = -np.intp(buffer.ctypes.data) % LINE_BYTES // size
    return buffer[skipped : skipped + rows * width].reshape(rows, width)


@intrinsic
def _widen(_: Any, kind: Any, address: Any, stride: Any, count: Any, out: Any) -> Lowering:
    """Emit a switch with a converting loop for each readable type."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind, array = values[0], values[-1]
        target = context.make_array(out)(context, builder, array).data
        done = builder.append_basic_block()
        switch = builder.switch(kind, done)
        for dtype, number in READABLE.items():
            switch.add_case(kind.type(number), block := builder.append_basic_block())
            builder.position_at_end(block)
            _emit_loops(context, builder, getattr(types, dtype.name), values, target)
            builder.branch(done)
        builder.position_at_end(done)

    return types.none(*[types.intp] * 4, out), lower


def _emit_loops(context: Any, builder: Any, dtype: Any, values: Any, target: Any) -> None:
    """Convert whole vectors where the row is contiguous, and what is left one by one."""
    _, address, stride, count, _ = values
    number, intp = context.get_value_type(dtype), cgutils.intp_t
    double = context.get_value_type(types.float64)
    if isinstance(dtype, types.Float):
        convert = builder.fpext
    else:
        convert = builder.sitofp if dtype.signed else builder.uitofp
    contiguous = builder.icmp_signed("==", stride, intp(dtype.bitwidth // 8))
    whole = builder.select(contiguous, builder.and_(count, intp(-DOUBLES)), intp(0))
    vectors = ir.VectorType(number, DOUBLES), ir.VectorType(double, DOUBLES)
    for start, stop, step, (given, wanted) in (
        (intp(0), whole, DOUBLES, vectors),
        (whole, count, 1, (number, double)),
    ):
        with cgutils.for_range_slice(builder, start, stop, intp(step)) as (column, _):
            place = builder.add(address, builder.mul(column, stride))
            value = builder.load(builder.inttoptr(place, given.as_pointer()), align=1)
            pointer = builder.bitcast(builder.gep(target, [column]), wanted.as_pointer())
            builder.store(convert(value, wanted), pointer, align=1)


@inner
def read_row(matrix: Matrix, row: int, out: NDArray[np.float64]) -> None:
    """Write a row to the start of `out`, and leave the rest of `out` alone."""
    start = matrix.address + row * matrix.row_stride
    _widen(matrix.kind, start, matrix.column_stride, matrix.columns, out)


@intrinsic
def numbers_at(_: Any, address: Any, count: Any, dtype: Any) -> Lowering:
    """View memory as a vector. `numba.carray` would need reference counting."""
    kind = types.Array(dtype.instance_type, 1, "C")

    def lower(context: Any, builder: Any, _: Any, values: Any) -> ir.Value:
        array, size = context.make_array(kind)(context, builder), kind.dtype.bitwidth // 8
        data, step = builder.inttoptr(values[0], array.data.type), cgutils.intp_t(size)
        context.populate_array(
            array, data=data, shape=[values[1]], strides=[step], itemsize=step, meminfo=None
        )
        return array._getvalue()

    return kind(types.intp, types.intp, dtype), lower


@inline
def is_packed(matrix: Matrix, kind: int) -> bool:
    """Tell whether each row is a contiguous run of `SINGLE` or `DOUBLE` numbers, as asked."""
    return matrix.kind == kind and matrix.column_stride == (4 if kind == SINGLE else 8)


@inline
def rows_ahead(matrix: Matrix) -> int:
    """Say how many scattered rows before its turn a row should be asked for."""
    return max(_PREFETCH_BYTES // (abs(matrix.columns * matrix.column_stride) + 256), 1)


@inline
def prefetch_row(matrix: Matrix, row: int) -> None:
    """Start fetching a row that will soon be read."""
    start = matrix.address + row * matrix.row_stride
    length = min(matrix.columns * matrix.column_stride, 2 * _PREFETCH_BYTES)
    for line in range(start & -LINE_BYTES, start + length, LINE_BYTES):
        prefetch(line)


@kernel
def first_row_beyond(matrix: Matrix, limit: float, allows_nan: bool) -> int:
    """Find the first row with a value that is not within `limit` in size; -1 if there is none."""
    values = np.empty(matrix.columns)
    for row in range(matrix.rows):
        read_row(matrix, row, values)
        within = True
        for column in range(matrix.columns):
            within &= (abs(values[column]) <= limit) | (allows_nan & np.isnan(values[column]))
        if not within:
            return row
    return -1
