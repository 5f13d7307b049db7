"""Short vectors as values in compiled code, so that a vector kernel reads like its formula.

`load` gives 64 bytes of an array as lanes. They take arithmetic and comparisons, with each other
or with a number, and the functions here serve single numbers too. LLVM splits lanes to fit the
processor, and the order of every sum is fixed here, so a result has the same bits on every
machine (`multiply_add` apart).

Nothing here checks bounds.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from nearkin.kernels.instructions import I8, I32, call, pick, splat
from nearkin.kernels.packing import emit_pack

type Lanes = Any  # These values exist only in compiled code.
type Lowering = tuple[Any, Callable[..., Any]]  # what an intrinsic gives Numba
type _Emit = Callable[..., ir.Value]  # (builder, *operands) -> result

LINE_BYTES = 64
DOUBLES = LINE_BYTES // 8
SINGLES = LINE_BYTES // 4
_I64 = ir.IntType(64)
_TWO_TO_52 = 0x433 << 52  # A whole number added to this float64 appears in its low bits.


def padded(count: int, multiple: int = DOUBLES) -> int:
    """Round a length up to whole vectors."""
    return -(-count // multiple) * multiple


class _LanesType(types.Type):
    def __init__(self, dtype: Any, count: int = 0) -> None:
        self.dtype, self.count = dtype, count or 8 * LINE_BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype}, {self.count})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _common(*kinds: Any) -> Any:
    """Give the type that operands meet in: that of any lanes among them, or else float64."""
    return next((kind for kind in kinds if isinstance(kind, _LanesType)), types.float64)


def _convert(context: Any, builder: Any, value: ir.Value, kind: Any, wanted: Any) -> ir.Value:
    if isinstance(kind, _LanesType):
        if kind != wanted:
            raise TypingError(f"Cannot mix {kind} with {wanted}.")
        return value
    if isinstance(wanted, _LanesType):
        return splat(builder, context.cast(builder, value, kind, wanted.dtype), wanted.count)
    return context.cast(builder, value, kind, wanted)


def _lowering(emit: _Emit) -> Callable[..., ir.Value]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        wanted, operands = _common(*signature.args), zip(values, signature.args, strict=True)
        return emit(builder, *(_convert(context, builder, *each, wanted) for each in operands))

    return lower


def _lanewise(emit: _Emit, *kinds: Any) -> Lowering:
    return _common(*kinds)(*kinds), _lowering(emit)


def _math(name: str, builder: ir.IRBuilder, *operands: ir.Value) -> ir.Value:
    kind = operands[0].type
    is_vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
    return call(builder, f"llvm.{name}.{suffix}", kind, *operands)


def _is_whole(value: ir.Value) -> bool:
    return isinstance(getattr(value.type, "element", value.type), ir.IntType)


def _add(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.add(left, right) if _is_whole(left) else builder.fadd(left, right)


def _compare(symbol: str, builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    if _is_whole(left):
        return builder.icmp_signed(symbol, left, right)
    return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, left, right)


def _larger(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.select(_compare(">", builder, left, right), left, right)


def _smaller(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.select(_compare("<", builder, left, right), left, right)


def _register_operator(names: str, emit: _Emit, gives_truth: bool = False) -> None:
    def typer(left: Any, right: Any) -> Any:
        lanes = _common(left, right)
        if not isinstance(lanes, _LanesType):
            return None
        return _LanesType(types.boolean, lanes.count) if gives_truth else lanes

    for name in names.split():
        symbol = getattr(operator, name)
        type_callable(symbol)(lambda _: typer)
        for left, right in [(_LanesType, types.Any), (types.Number, _LanesType)]:
            lower_builtin(symbol, left, right)(_lowering(emit))


_register_operator("add iadd", _add)
_register_operator("sub isub", ir.IRBuilder.fsub)
_register_operator("mul imul", ir.IRBuilder.fmul)
_register_operator("truediv", ir.IRBuilder.fdiv)
_register_operator("and_", ir.IRBuilder.and_)
_register_operator("or_", ir.IRBuilder.or_)
_register_operator("xor", ir.IRBuilder.xor)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "eq": "==", "ne": "!="}.items():
    _register_operator(_name, functools.partial(_compare, _symbol), gives_truth=True)
type_callable(abs)(lambda _: lambda kind: kind if isinstance(kind, _LanesType) else None)
lower_builtin(abs, _LanesType)(_lowering(functools.partial(_math, "fabs")))
type_callable(operator.getitem)(
    lambda _: lambda kind, lane: kind.dtype if isinstance(kind, _LanesType) else None
)
lower_builtin(operator.getitem, _LanesType, types.Integer)(
    lambda _, builder, __, values: builder.extract_element(*values)
)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Lowering:
    """Take the larger of each pair of lanes; the right one if either is NaN."""
    return _lanewise(_larger, left, right)


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Lowering:
    """Take the smaller of each pair of lanes; the right one if either is NaN."""
    return _lanewise(_smaller, left, right)


@intrinsic
def nearest_whole(_: Any, lanes: Any) -> Lowering:
    """Round each lane to the nearest whole number."""
    return _lanewise(functools.partial(_math, "rint"), lanes)


@intrinsic
def root(_: Any, lanes: Any) -> Lowering:
    """Take the square root of each lane."""
    return _lanewise(functools.partial(_math, "sqrt"), lanes)


def _as_bits(builder: ir.IRBuilder, value: ir.Value) -> tuple[ir.Value, Callable[[int], ir.Value]]:
    """Give float64's bits, and a maker of constants of their type."""
    count = getattr(value.type, "count", 0)
    kind = ir.VectorType(_I64, count) if count else _I64
    return builder.bitcast(value, kind), lambda number: kind([number] * count if count else number)


def _small_to_double(builder: ir.IRBuilder, whole: ir.Value) -> ir.Value:
    """AVX2 has no instruction for it."""
    kind, constant = ir.VectorType(ir.DoubleType(), DOUBLES), whole.type([_TWO_TO_52] * DOUBLES)
    shifted = builder.bitcast(builder.or_(whole, constant), kind)
    return builder.fsub(shifted, builder.bitcast(constant, kind))


@intrinsic
def as_doubles(_: Any, counts: Any) -> Lowering:
    """Convert 64-bit lanes from 0 to 2**52."""
    return _LanesType(types.float64)(counts), lambda _, b, __, given: _small_to_double(b, given[0])


@intrinsic
def exponent_of(_: Any, lanes: Any) -> Lowering:
    """Give the whole part of the base-2 logarithm of normal, positive float64 numbers."""

    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        bits, constant = _as_bits(builder, value)
        shifted = builder.or_(builder.lshr(bits, constant(52)), constant(_TWO_TO_52))
        offset = builder.bitcast(constant(_TWO_TO_52 + 1023), value.type)
        return builder.fsub(builder.bitcast(shifted, value.type), offset)

    return _lanewise(emit, lanes)


@intrinsic
def power_of_two(_: Any, lanes: Any) -> Lowering:
    """Give 2 to the power of whole float64 numbers from -1022 to 1023."""

    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        constant = _as_bits(builder, value)[1]
        offset = builder.bitcast(constant(_TWO_TO_52 + 1023), value.type)
        bits = _as_bits(builder, builder.fadd(value, offset))[0]
        return builder.bitcast(builder.shl(bits, constant(52)), value.type)

    return _lanewise(emit, lanes)


@intrinsic
def numbered(_: Any, lanes: Any, first: Any) -> Lowering:
    """Replace the low 32 bits of float64 lanes by `first`, `first + 1` and so on."""

    def lower(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        bits, constant = _as_bits(builder, values[0])
        numbers = builder.add(splat(builder, values[1], DOUBLES), bits.type([*range(DOUBLES)]))
        marked = builder.or_(builder.and_(bits, constant(-1 << 32)), numbers)
        return builder.bitcast(marked, values[0].type)

    return lanes(lanes, types.intp), lower


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Lowering:
    """Give left * right + addend, fused where the processor can: for bounds, not for answers."""
    return _lanewise(functools.partial(_math, "fmuladd"), left, right, addend)


@intrinsic
def where(_: Any, truths: Any, if_true: Any, if_false: Any) -> Lowering:
    """Choose lane by lane."""
    wanted = _common(if_true, if_false)
    if isinstance(truths, _LanesType) and not isinstance(wanted, _LanesType):
        wanted = _LanesType(types.float64 if truths.count == DOUBLES else types.float32)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        sides = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(values[0], *(_convert(context, builder, *s, wanted) for s in sides))

    return wanted(truths, if_true, if_false), lower


@intrinsic
def filled(_: Any, value: Any) -> Lowering:
    """Repeat a number in every lane."""
    lanes = _LanesType(value)
    return lanes(value), lambda context, b, _, values: splat(b, values[0], lanes.count)


def _reduction(lanes: Any, emit: _Emit, *, neighbours: bool) -> Lowering:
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
def bits_of(_: Any, truths: Any) -> Lowering:
    """Give a bit for each lane, the first lane lowest."""

    def lower(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        return builder.zext(builder.bitcast(values[0], ir.IntType(truths.count)), cgutils.intp_t)

    return types.intp(truths), lower


@intrinsic
def count_bits(_: Any, bits: Any) -> Lowering:
    """Count the bits that are set, in a number or in each 64-bit lane."""
    if isinstance(bits, _LanesType):
        return _lanewise(lambda b, lanes: call(b, "llvm.ctpop.v8i64", lanes.type, lanes), bits)
    return types.intp(types.intp), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Lowering:
    """Give the place of the lowest bit that is set. There must be one."""
    return types.intp(types.intp), lambda _, b, __, values: b.cttz(values[0], cgutils.true_bit)


def _element(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
    """Point at array[start], given as the first two arguments."""
    kind = signature.args[0]
    if kind.ndim != 1 or kind.layout != "C":
        raise TypingError("Lanes come from and go to contiguous one-dimensional arrays.")
    return builder.gep(context.make_array(kind)(context, builder, values[0]).data, [values[1]])


def _read(context: Any, builder: Any, signature: Any, values: Any, count: int) -> ir.Value:
    kind = ir.VectorType(context.get_value_type(signature.args[0].dtype), count)
    pointer = _element(context, builder, signature, values)
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)


@intrinsic
def load(_: Any, array: Any, start: Any) -> Lowering:
    """Read array[start:] into lanes."""
    lanes = _LanesType(array.dtype)
    return lanes(array, types.intp), functools.partial(_read, count=lanes.count)


@intrinsic
def load_doubles(_: Any, array: Any, start: Any) -> Lowering:
    """Read array[start:], of floats or signed integers, into lanes of float64."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        convert = builder.fpext if isinstance(array.dtype, types.Float) else builder.sitofp
        vector = _read(context, builder, signature, values, DOUBLES)
        return convert(vector, context.get_value_type(signature.return_type))

    return _LanesType(types.float64)(array, types.intp), lower


@intrinsic
def load_singles(_: Any, array: Any, start: Any) -> Lowering:
    """Read array[start:], of signed integers, into lanes of float32."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        vector = _read(context, builder, signature, values, SINGLES)
        return builder.sitofp(vector, context.get_value_type(signature.return_type))

    return _LanesType(types.float32)(array, types.intp), lower


def make_pack(count: int) -> Any:
    """Make `pack(source, start, bits, target, place)`.

    Of `count` values from source[start], it writes those whose bit is set to target[place:],
    and then rubbish up to `count`.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _read(context, builder, signature, values, count)
        target = context.make_array(signature.args[3])(context, builder, values[3]).data
        emit_pack(builder, vector, values[2], builder.gep(target, [values[4]]))

    @intrinsic
    def pack(_: Any, source: Any, start: Any, bits: Any, target: Any, place: Any) -> Lowering:
        if source.dtype != target.dtype:
            raise TypingError("Values are packed into an array of their own type.")
        return types.none(source, types.intp, types.intp, target, types.intp), lower

    return pack


pack = make_pack(DOUBLES)


@intrinsic
def pack_lanes(_: Any, lanes: Any, bits: Any, target: Any, place: Any) -> Lowering:
    """Like `pack`, from lanes of the target's type."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        data = context.make_array(target)(context, builder, values[2]).data
        emit_pack(builder, values[0], values[1], builder.gep(data, [values[3]]))

    return types.none(lanes, types.intp, target, types.intp), lower


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Lowering:
    """Write lanes to array[start:]. An integer array takes whole numbers that fit it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = values[2]
        stored = ir.VectorType(context.get_value_type(array.dtype), lanes.count)
        if isinstance(array.dtype, types.Integer) and isinstance(lanes.dtype, types.Float):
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
