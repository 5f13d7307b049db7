"""The innermost loop of the scan: a few queries against a few strips of rows, in registers.

A tile sums the products of 8-bit codes and tests each sum where it lies. Row r passes for
query q at stage s when

    sum - floors[q, s] * inverses[r] - weights[q] * norms[s, r]  >=  limits[q, s]

A stage is a prefix of the columns. The tile leaves its sums and verdicts in memory, and has no
branch to mispredict; `resume` takes single strips on through a further stage. What
the terms mean is the caller's business.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from nearkin.kernels.instructions import CHOSEN, I8, I16, I32, Instructions, call, splat
from nearkin.kernels.lanes import Lowering

I64, F32 = ir.IntType(64), ir.FloatType()
type _Pair = tuple[ir.Value, ir.Value]  # a query, and the place of a strip

RESUMED = 4
PLACES = 32  # strips whose results are held at one time
QUAD = 4  # columns that one instruction takes from a row


class TileRows(NamedTuple):
    """The stored side. Each array runs a full tile past the last row."""

    codes: NDArray[np.int8]  # [strip, quad, row in strip, column in quad]
    inverses: NDArray[np.float32]  # [row]
    norms: NDArray[np.float32]  # [stage, row]
    stage_ends: NDArray[np.int64]  # [stage], in quads


class TileQueries(NamedTuple):
    """The asking side, and where the tile leaves its results: a place for each strip."""

    codes: NDArray[np.int8]  # [query, column]
    floors: NDArray[np.float32]  # [query, stage]
    limits: NDArray[np.float32]  # [query, stage]
    weights: NDArray[np.float32]  # [query]
    sums: NDArray[np.int32]  # [query, place, row in strip]
    passed: NDArray[np.uint16]  # [query, place]: a bit for each row of the strip
    survivors: NDArray[np.uint64]  # query * PLACES + place, for those that go on


class _Array:
    """Reads and writes vectors in a C-ordered array, by its leading indices."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data = builder, builder.bitcast(array.data, I8.as_pointer())
        self.shape = cgutils.unpack_tuple(builder, array.shape)
        self.strides = cgutils.unpack_tuple(builder, array.strides)
        self.strides[-1] = I64(kind.dtype.bitwidth // 8)

    def _pointer(self, kind: ir.Type, indices: tuple[ir.Value, ...]) -> ir.Value:
        b, pointer = self.builder, self.data
        for index, stride in zip(indices, self.strides, strict=False):
            pointer = b.gep(pointer, [b.mul(index, stride)])
        return b.bitcast(pointer, kind.as_pointer())

    def load(self, kind: ir.Type, *indices: ir.Value) -> ir.Value:
        return self.builder.load(self._pointer(kind, indices), align=1)

    def store(self, value: ir.Value, *indices: ir.Value) -> None:
        self.builder.store(value, self._pointer(value.type, indices), align=1)


class _Tile:
    """Emits the code of one tile. Its sums are stack slots, which LLVM turns into registers."""

    def __init__(self, form: Instructions, builder: ir.IRBuilder, rows: Any, queries: Any) -> None:
        self.form, self.builder, self.rows, self.queries = form, builder, rows, queries
        self.integers = ir.VectorType(I32, form.lanes)
        self.floats = ir.VectorType(F32, form.lanes)
        self.bytes = ir.VectorType(I8, QUAD * form.lanes)
        # Constant strides become part of an address, and so need no register.
        rows.codes.strides[1] = queries.sums.strides[1] = I64(self.bytes.count)
        queries.sums.strides[0] = I64(PLACES * self.bytes.count)
        queries.passed.strides[0] = I64(PLACES * I16.width // 8)

    def emit(self, pairs: list[_Pair], origin: ir.Value, stage: ir.Value, resumes: bool) -> None:
        """Sum and test these pairs. `origin` is the strip at place 0."""
        b, ends, zeros = self.builder, self.rows.stage_ends, ir.Constant(self.integers, None)
        sums = [
            cgutils.alloca_once_value(
                b, self.queries.sums.load(self.integers, *pair) if resumes else zeros
            )
            for pair in pairs
        ]
        start = ends.load(I64, b.sub(stage, I64(1))) if resumes else I64(0)
        with cgutils.for_range(b, ends.load(I64, stage), start=start) as quads:
            # LLVM merges the loads that pairs have in common.
            for (member, place), slot in zip(pairs, sums, strict=True):
                rows = self.rows.codes.load(self.bytes, b.add(origin, place), quads.index)
                query = self._repeated(
                    self.queries.codes, I32, member, b.mul(quads.index, I64(QUAD))
                )
                b.store(self.form.dot(b, b.load(slot), rows, b.bitcast(query, self.bytes)), slot)
        asked: dict[int, tuple[ir.Value, ...]] = {}
        for (member, place), each in zip(pairs, map(b.load, sums), strict=True):
            terms = asked.setdefault(id(member), self._terms_of(member, stage))
            self.queries.sums.store(each, member, place)
            self.queries.passed.store(
                self._test(each, b.add(origin, place), stage, *terms), member, place
            )

    def _repeated(self, array: _Array, kind: ir.Type, *indices: ir.Value) -> ir.Value:
        return splat(self.builder, array.load(kind, *indices), self.form.lanes)

    def _terms_of(self, member: ir.Value, stage: ir.Value) -> tuple[ir.Value, ...]:
        return (
            self._repeated(self.queries.floors, F32, member, stage),
            self._repeated(self.queries.weights, F32, member),
            self._repeated(self.queries.limits, F32, member, stage),
        )

    def _test(self, sums: ir.Value, strip: ir.Value, stage: ir.Value, *asked: ir.Value) -> ir.Value:
        b, lanes, (floor, weight, limit) = self.builder, self.form.lanes, asked
        row, side = b.mul(strip, I64(lanes)), b.sitofp(sums, self.floats)
        for factor, terms in (
            (floor, self.rows.inverses.load(self.floats, row)),
            (weight, self.rows.norms.load(self.floats, stage, row)),
        ):
            side = call(b, f"llvm.fmuladd.v{lanes}f32", self.floats, b.fneg(factor), terms, side)
        return b.zext(b.bitcast(b.fcmp_ordered(">=", side, limit), ir.IntType(lanes)), I16)


def _emitter(form: Instructions, context: Any, builder: Any, signature: Any, values: Any) -> _Tile:
    def side(kind: Any, value: ir.Value) -> Any:
        arrays = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        return kind.instance_class(*(_Array(context, builder, *each) for each in arrays))

    return _Tile(form, builder, *map(side, signature.args[:2], values[:2], strict=True))


def make_tile(form: Instructions, queries: int, strips: int) -> Any:
    """Make `tile(rows, queries, strip at place 0, stage, first query, first place)`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        origin, stage, member, place = values[2:]
        members = [builder.add(member, I64(step)) for step in range(queries)]
        places = [builder.add(place, I64(step)) for step in range(strips)]
        emitter = _emitter(form, context, builder, signature, values)
        emitter.emit(list(itertools.product(members, places)), origin, stage, resumes=False)

    @intrinsic
    def tile(
        _: Any, rows: Any, asked: Any, origin: Any, stage: Any, member: Any, place: Any
    ) -> Lowering:
        return types.none(rows, asked, *[types.int64] * 4), lower

    return tile


def make_resume(form: Instructions) -> Any:
    """Make `resume(rows, queries, strip at place 0, stage, first entry)`.

    It takes `RESUMED` entries of `queries.survivors` through one more stage, side by side, as
    each is a chain of instructions that must wait for one another. An entry may be repeated.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        origin, stage, first = values[2:]
        emitter, pairs = _emitter(form, context, builder, signature, values), []
        for step in range(RESUMED):
            entry = emitter.queries.survivors.load(I64, builder.add(first, I64(step)))
            pairs.append((builder.udiv(entry, I64(PLACES)), builder.urem(entry, I64(PLACES))))
        emitter.emit(pairs, origin, stage, resumes=True)

    @intrinsic
    def resume(_: Any, rows: Any, asked: Any, origin: Any, stage: Any, first: Any) -> Lowering:
        return types.none(rows, asked, *[types.int64] * 3), lower

    return resume


full_tile = make_tile(CHOSEN, CHOSEN.queries, CHOSEN.strips)
narrow_tile = make_tile(CHOSEN, CHOSEN.queries, 1)  # for the last rows of a block
lone_tile = make_tile(CHOSEN, 1, CHOSEN.strips)  # for queries too few to fill a tile
resume = make_resume(CHOSEN)
