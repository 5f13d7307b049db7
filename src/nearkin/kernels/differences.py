"""Sum the absolute differences of bytes, eight columns of eight rows at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nearkin.kernels.instructions import CHOSEN, I8, call, pick, splat
from nearkin.kernels.lanes import DOUBLES, Lowering

_WORD = ir.IntType(64)
_INSTRUCTIONS = {16: "llvm.x86.avx512.psad.bw.512", 8: "llvm.x86.avx2.psad.bw"}  # by CHOSEN.lanes


@intrinsic
def byte_differences(_: Any, words: Any, word: Any) -> Lowering:
    """For each 64-bit lane, sum the differences between its unsigned bytes and the word's."""

    def lower(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        if CHOSEN.lanes not in _INSTRUCTIONS:
            return _portable(builder, values[0], splat(builder, values[1], DOUBLES))
        count, sums = CHOSEN.lanes // 2, []
        as_bytes = ir.VectorType(I8, 8 * count)
        right = builder.bitcast(splat(builder, values[1], count), as_bytes)
        for first in range(0, DOUBLES, count):
            left = builder.bitcast(pick(builder, values[0], range(first, first + count)), as_bytes)
            sums.append(
                call(builder, _INSTRUCTIONS[CHOSEN.lanes], ir.VectorType(_WORD, count), left, right)
            )
        places = ir.Constant(ir.VectorType(ir.IntType(32), DOUBLES), list(range(DOUBLES)))
        return builder.shuffle_vector(sums[0], sums[-1], places)

    return words(words, types.int64), lower


def _portable(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    left, right = (builder.bitcast(each, ir.VectorType(I8, 8 * DOUBLES)) for each in (left, right))
    above = builder.icmp_unsigned(">", left, right)
    sums = builder.select(above, builder.sub(left, right), builder.sub(right, left))
    for bits in 8, 16, 32:  # Add neighbours, in lanes twice as wide.
        wide, count = ir.IntType(2 * bits), 32 * DOUBLES // bits
        pairs = builder.bitcast(sums, ir.VectorType(wide, count))
        low = builder.and_(pairs, splat(builder, wide((1 << bits) - 1), count))
        sums = builder.add(low, builder.lshr(pairs, splat(builder, wide(bits), count)))
    return sums
