"""Emit code that moves a vector's chosen lanes to its front, and stores it."""

from llvmlite import ir
from numba.core import cgutils

from nearkin.kernels.instructions import CHOSEN, I8, I32, call, pick

_WORDS = 8  # of 32 bits, in an AVX2 register


def emit_pack(builder: ir.IRBuilder, vector: ir.Value, bits: ir.Value, target: ir.Value) -> None:
    """Write the lanes whose bit is set to `target`, and then rubbish up to the vector's length."""
    if CHOSEN.lanes == _WORDS:  # AVX2 has no instruction for it, and LLVM would go lane by lane.
        _by_table(builder, vector, bits, target)
        return
    count = vector.type.count
    truths = ir.VectorType(ir.IntType(1), count)
    mask = builder.bitcast(builder.trunc(bits, ir.IntType(count)), truths)
    name = f"llvm.experimental.vector.compress.v{count}{vector.type.element.intrinsic_name}"
    packed = call(builder, name, vector.type, vector, mask, vector.type(ir.Undefined))
    builder.store(packed, builder.bitcast(target, vector.type.as_pointer()), align=1)


def _by_table(builder: ir.IRBuilder, vector: ir.Value, bits: ir.Value, target: ir.Value) -> None:
    """Shuffle a register at a time, in an order that is looked up by its bits."""
    words_each = 2 if vector.type.element in (ir.DoubleType(), ir.IntType(64)) else 1
    lanes, words = _WORDS // words_each, ir.VectorType(I32, _WORDS)
    orders = bytearray()
    for chosen in range(1 << lanes):
        orders += bytes(sorted(range(_WORDS), key=lambda word: ~chosen >> word // words_each & 1))
    name = f"nearkin_pack_orders_{lanes}"
    table = builder.module.globals.get(name) or cgutils.global_constant(
        builder, name, cgutils.make_bytearray(orders)
    )
    rows = builder.bitcast(table, ir.VectorType(I8, _WORDS).as_pointer())
    for first in range(0, vector.type.count, lanes):
        own = builder.and_(builder.lshr(bits, bits.type(first)), bits.type((1 << lanes) - 1))
        order = builder.zext(builder.load(builder.gep(rows, [own]), align=1), words)
        part = builder.bitcast(pick(builder, vector, range(first, first + lanes)), words)
        packed = call(builder, "llvm.x86.avx2.permd", words, part, order)
        builder.store(packed, builder.bitcast(target, words.as_pointer()), align=1)
        target = builder.gep(target, [builder.ctpop(own)])
