"""Short vectors as values in compiled code, so that a vector kernel reads like its formula.

`load` gives 64 bytes of an array as lanes. They take `+`, `-`, `*` and `abs`, with each other or
with a number. LLVM splits them to fit the processor, and the order of every sum is fixed here,
so a result has the same bits on every machine (`multiply_add` apart).

Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from nearkin.kernels.instructions import I8, I32, call, pick, splat

Lanes: TypeAlias = Any  # These values exist only in compiled code.
Lowering: TypeAlias = tuple[Any, Callable[..., Any]]  # what an intrinsic gives Numba

LINE_BYTES = 64
DOUBLES = LINE_BYTES // 8
SINGLES = LINE_BYTES // 4


def padded(count: int, multiple: int = DOUBLES) -> int:
    """Round a length up to whole vectors."""
    return -(-count // multiple) * multiple


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: types.Float) -> None:
        self.dtype, self.count = dtype, 8 * LINE_BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _as_lanes(context: Any, builder: Any, signature: Any, values: Any) -> list[ir.Value]:
    """Repeat each number among the arguments in the lanes of the result's type."""
    lanes = signature.return_type
    return [
        value
        if kind == lanes
        else splat(builder, context.cast(builder, value, kind, lanes.dtype), lanes.count)
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _math(builder: ir.IRBuilder, name: str, *vectors: ir.Value) -> ir.Value:
    kind = vectors[0].type
    return call(builder, f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *vectors)


def _larger(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _smaller(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _register_operator(symbols: tuple[Any, ...], emit: Callable[..., ir.Value]) -> None:
    def typer(left: Any, right: Any) -> Any:
        return next((kind for kind in (left, right) if isinstance(kind, _LanesType)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        return emit(builder, *_as_lanes(context, builder, signature, values))

    for symbol in symbols:
        type_callable(symbol)(lambda _: typer)
        lower_builtin(symbol, _LanesType, _LanesType)(lower)
        lower_builtin(symbol, _LanesType, types.Number)(lower)
        lower_builtin(symbol, types.Number, _LanesType)(lower)


_register_operator((operator.add, operator.iadd), ir.IRBuilder.fadd)
_register_operator((operator.sub, operator.isub), ir.IRBuilder.fsub)
_register_operator((operator.mul, operator.imul), ir.IRBuilder.fmul)
type_callable(abs)(lambda _: lambda kind: kind if isinstance(kind, _LanesType) else None)
lower_builtin(abs, _LanesType)(lambda _, builder, __, values: _math(builder, "fabs", *values))


def _lanewise(lanes: Any, others: tuple[Any, ...], emit: Callable[..., ir.Value]) -> Lowering:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        return emit(builder, *_as_lanes(context, builder, signature, values))

    return lanes(lanes, *others), lower


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Lowering:
    """Take the larger of each pair of lanes."""
    return _lanewise(left, (right,), _larger)


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Lowering:
    """Take the smaller of each pair of lanes."""
    return _lanewise(left, (right,), _smaller)


@intrinsic
def nearest_whole(_: Any, lanes: Any) -> Lowering:
    """Round each lane to the nearest whole number."""
    return _lanewise(lanes, (), lambda builder, vector: _math(builder, "rint", vector))


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Lowering:
    """Give left * right + addend, fused where the processor can: for bounds, not for answers."""
    return _lanewise(left, (right, addend), lambda builder, *all: _math(builder, "fmuladd", *all))


@intrinsic
def filled(_: Any, value: Any) -> Lowering:
    """Repeat a float32 or float64 in every lane."""
    return _LanesType(value)(value), lambda *arguments: _as_lanes(*arguments)[0]


def _reduction(lanes: Any, emit: Callable[..., ir.Value], *, neighbours: bool) -> Lowering:
    def lower(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        vector = values[0]
        while (count := vector.type.count) > 1:
            alternate = range(0, count, 2), range(1, count, 2)
            halves = range(count // 2), range(count // 2, count)
            parts = alternate if neighbours else halves
            vector = emit(builder, *(pick(builder, vector, part) for part in parts))
        return builder.extract_element(vector, I32(0))

    return lanes.dtype(lanes), lower


@intrinsic
def total(_: Any, lanes: Any) -> Lowering:
    """Add up the lanes."""
    return _reduction(lanes, ir.IRBuilder.fadd, neighbours=False)


@intrinsic
def pairwise_total(_: Any, lanes: Any) -> Lowering:
    """Add up the lanes in NumPy's order, which costs a few more shuffles than `total`."""
    return _reduction(lanes, ir.IRBuilder.fadd, neighbours=True)


@intrinsic
def highest(_: Any, lanes: Any) -> Lowering:
    """Give the largest lane."""
    return _reduction(lanes, _larger, neighbours=False)


@intrinsic
def lowest(_: Any, lanes: Any) -> Lowering:
    """Give the smallest lane."""
    return _reduction(lanes, _smaller, neighbours=False)


@intrinsic
def count_at_most(_: Any, lanes: Any, limit: Any) -> Lowering:
    """Count the lanes that do not exceed a limit."""

    def lower(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        passed = builder.fcmp_ordered("<=", values[0], splat(builder, values[1], lanes.count))
        bits = builder.bitcast(passed, ir.IntType(lanes.count))
        return builder.ctpop(builder.zext(bits, cgutils.intp_t))

    return types.intp(lanes, lanes.dtype), lower


def _element(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
    """Point at array[start], given as the first two arguments."""
    kind = signature.args[0]
    if kind.ndim != 1 or kind.layout != "C":
        raise TypingError("Lanes come from and go to contiguous one-dimensional arrays.")
    return builder.gep(context.make_array(kind)(context, builder, values[0]).data, [values[1]])


@intrinsic
def load(_: Any, array: Any, start: Any) -> Lowering:
    """Read array[start:] into lanes."""
    lanes = _LanesType(array.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        pointer = _element(context, builder, signature, values)
        vector_pointer = builder.bitcast(pointer, context.get_value_type(lanes).as_pointer())
        return builder.load(vector_pointer, align=1)

    return lanes(array, types.intp), lower


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Lowering:
    """Write lanes to array[start:]. An integer array takes whole numbers that fit it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = values[2]
        stored = ir.VectorType(context.get_value_type(array.dtype), lanes.count)
        if isinstance(array.dtype, types.Integer):
            vector = builder.trunc(builder.fptosi(vector, ir.VectorType(I32, lanes.count)), stored)
        pointer = _element(context, builder, signature, values)
        builder.store(vector, builder.bitcast(pointer, stored.as_pointer()), align=1)

    return types.none(array, types.intp, lanes), lower


@intrinsic
def prefetch(_: Any, address: Any) -> Lowering:
    """Start fetching a cache line. Any address is safe."""

    def lower(_: Any, builder: Any, __: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], I8.as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))

    return types.none(types.intp), lower
