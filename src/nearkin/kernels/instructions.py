"""The 8-bit dot product on each kind of processor, and the choice among them.

Every form does the same thing: to each 32-bit lane it adds the products of four bytes of a row
with four bytes of a query. `tile` builds its loop from whichever is chosen here.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass

from llvmlite import ir
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features

from nearkin.errors import InputError

I8, I16, I32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)

Dot = Callable[[ir.IRBuilder, ir.Value, ir.Value, ir.Value], ir.Value]


@dataclass(frozen=True)
class Instructions:
    """One form of the dot product, with the tile shape that fills its registers."""

    name: str
    features: frozenset[str]  # what LLVM's target must have
    dot: Dot  # (builder, sums, row bytes, query bytes) -> sums
    lanes: int  # rows in one vector: a strip
    strips: int  # strips in a full tile
    queries: int  # queries in a full tile
    row_offset: int = 0  # added to row codes where the instruction wants them unsigned
    levels: int = 127  # codes run from -levels to levels


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call one of LLVM's intrinsic functions."""
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def splat(builder: ir.IRBuilder, value: ir.Value, count: int) -> ir.Value:
    """Repeat a scalar in every lane."""
    blank = ir.Constant(ir.VectorType(value.type, count), None)
    first = builder.insert_element(blank, value, I32(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(I32, count), None))


def pick(builder: ir.IRBuilder, vector: ir.Value, lanes: range) -> ir.Value:
    """Make a shorter vector of the given lanes."""
    places = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, places)


def _single(name: str) -> Dot:
    def dot(builder: ir.IRBuilder, sums: ir.Value, rows: ir.Value, query: ir.Value) -> ir.Value:
        return call(builder, name, sums.type, sums, rows, query)

    return dot


def _paired(multiply_bytes: str, multiply_words: str) -> Dot:
    def dot(builder: ir.IRBuilder, sums: ir.Value, rows: ir.Value, query: ir.Value) -> ir.Value:
        words = ir.VectorType(I16, 2 * sums.type.count)
        pairs = call(builder, multiply_bytes, words, rows, query)
        ones = splat(builder, I16(1), words.count)
        return builder.add(sums, call(builder, multiply_words, sums.type, pairs, ones))

    return dot


def _portable(builder: ir.IRBuilder, sums: ir.Value, rows: ir.Value, query: ir.Value) -> ir.Value:
    """Multiply in 16-bit lanes, which every vector unit has. Two products fit in one."""
    words = ir.VectorType(I16, 2 * sums.type.count)

    def halves(vector: ir.Value, bits: int) -> tuple[ir.Value, ir.Value]:
        shift = splat(builder, vector.type.element(bits), vector.type.count)
        return builder.ashr(builder.shl(vector, shift), shift), builder.ashr(vector, shift)

    row_low, row_high = halves(builder.bitcast(rows, words), 8)
    query_low, query_high = halves(builder.bitcast(query, words), 8)
    pairs = builder.add(builder.mul(row_low, query_low), builder.mul(row_high, query_high))
    return builder.add(sums, builder.add(*halves(builder.bitcast(pairs, sums.type), 16)))


# `vpmaddubsw` saturates unless two products fit in 16 bits: 2 * (90 + 90) * 90 < 2**15.
_UNSATURATED = 90

# The fastest first.
FORMS = (
    Instructions(
        "avx512vnni",
        frozenset({"avx512vnni", "avx512bw"}),
        _single("llvm.x86.avx512.vpdpbusd.512"),
        lanes=16,
        strips=4,
        queries=6,
        row_offset=128,
    ),
    Instructions(
        "avx512",
        frozenset({"avx512bw"}),
        _paired("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
        lanes=16,
        strips=4,
        queries=5,
        row_offset=_UNSATURATED,
        levels=_UNSATURATED,
    ),
    Instructions(
        "avxvnni",
        frozenset({"avxvnni"}),
        _single("llvm.x86.avx512.vpdpbusd.256"),
        lanes=8,
        strips=2,
        queries=6,
        row_offset=128,
    ),
    Instructions(
        "avx2",
        frozenset({"avx2"}),
        _paired("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
        lanes=8,
        strips=2,
        queries=4,
        row_offset=_UNSATURATED,
        levels=_UNSATURATED,
    ),
    Instructions(
        "dotprod",
        frozenset({"dotprod"}),
        _single("llvm.aarch64.neon.sdot.v4i32.v16i8"),
        lanes=4,
        strips=4,
        queries=5,
    ),
    Instructions("portable", frozenset(), _portable, lanes=4, strips=2, queries=4),
)


def runnable() -> list[Instructions]:
    """List the forms that Numba's target can run, the fastest first."""
    flags = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    present = {flag[1:] for flag in flags.split(",") if flag.startswith("+")}
    return [form for form in FORMS if form.features <= present]


def _choose() -> Instructions:
    forms = {form.name: form for form in runnable()}
    name = os.environ.get("NEARKIN_INSTRUCTIONS") or next(iter(forms))
    if name not in forms:
        raise InputError(
            f"NEARKIN_INSTRUCTIONS is {name!r}, but this processor runs only {', '.join(forms)}."
        )
    return forms[name]


CHOSEN = _choose()
