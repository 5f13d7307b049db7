"""The innermost loop of the scan: a few queries against a few strips of rows, in registers.

A tile sums the products of 8-bit codes and tests each sum where it lies. Row r passes for
query q at stage s when

    steps[r] * (sum + offsets[q, s]) - floors[q, s]  >=  norms[s, r] * weights[q]

A stage is a prefix of the columns. The tile stops at the first stage that no pair passes, and
writes to memory only if some pair passes the last. What the terms mean is the caller's business.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from nearkin.kernels.instructions import CHOSEN, I8, I32, Instructions, call, splat
from nearkin.kernels.lanes import Lowering

I64, F32 = ir.IntType(64), ir.FloatType()
QUAD = 4  # columns that one instruction takes from a row


class TileRows(NamedTuple):
    """The stored side. Each array runs a full tile past the last row."""

    codes: NDArray[np.int8]  # [strip, quad, row in strip, column in quad]
    steps: NDArray[np.float32]  # [row]
    norms: NDArray[np.float32]  # [stage, row]
    stage_ends: NDArray[np.int64]  # [stage], in quads


class TileQueries(NamedTuple):
    """The asking side, and where the tile leaves its results."""

    codes: NDArray[np.int8]  # [query, column]
    offsets: NDArray[np.int32]  # [query, stage]
    floors: NDArray[np.float32]  # [query, stage]
    weights: NDArray[np.float32]  # [query]
    passed: NDArray[np.uint64]  # [query]: a bit for each row of the tile
    sums: NDArray[np.int32]  # [query, row of the tile]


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
    """Emits one tile. Its sums are stack slots, which LLVM turns into registers."""

    def __init__(
        self,
        form: Instructions,
        builder: ir.IRBuilder,
        sides: tuple[Any, Any],
        strips: list[ir.Value],
        members: list[ir.Value],
    ) -> None:
        self.form, self.builder, self.strips, self.members = form, builder, strips, members
        self.rows, self.queries = sides
        self.integers = ir.VectorType(I32, form.lanes)
        self.floats = ir.VectorType(F32, form.lanes)
        self.bytes = ir.VectorType(I8, QUAD * form.lanes)
        self.rows.codes.strides[1] = I64(self.bytes.count)
        zeros = ir.Constant(self.integers, None)
        self.sums = [[cgutils.alloca_once_value(builder, zeros) for _ in strips] for _ in members]

    def emit(self, first_stage: ir.Value) -> ir.Value:
        b = self.builder
        stage_slot = cgutils.alloca_once_value(b, first_stage)
        quad_slot = cgutils.alloca_once_value(b, I64(0))
        top, going_on, keep, done = (b.append_basic_block() for _ in range(4))
        b.branch(top)
        with b.goto_block(top):
            stage = b.load(stage_slot)
            end = self.rows.stage_ends.load(I64, stage)
            with cgutils.for_range(b, end, start=b.load(quad_slot)) as quads:
                self._accumulate(quads.index)
            passed = self._test(stage)
            anything = b.icmp_unsigned("!=", functools.reduce(b.or_, passed), I64(0))
            b.cbranch(anything, going_on, done)
        with b.goto_block(going_on):
            following = b.add(stage, I64(1))
            b.store(following, stage_slot)
            b.store(end, quad_slot)
            b.cbranch(b.icmp_signed("<", following, self.rows.stage_ends.shape[0]), top, keep)
        with b.goto_block(keep):
            self._keep(passed)
            b.branch(done)
        b.position_at_end(done)
        return anything

    def _repeated(self, array: _Array, kind: ir.Type, *indices: ir.Value) -> ir.Value:
        return splat(self.builder, array.load(kind, *indices), self.form.lanes)

    def _accumulate(self, quad: ir.Value) -> None:
        b = self.builder
        rows = [self.rows.codes.load(self.bytes, strip, quad) for strip in self.strips]
        for member, sums in zip(self.members, self.sums, strict=True):
            query = self._repeated(self.queries.codes, I32, member, b.mul(quad, I64(QUAD)))
            for slot, row in zip(sums, rows, strict=True):
                b.store(self.form.dot(b, b.load(slot), row, b.bitcast(query, self.bytes)), slot)

    def _test(self, stage: ir.Value) -> list[ir.Value]:
        b, lanes, passed = self.builder, self.form.lanes, []
        for member, sums in zip(self.members, self.sums, strict=True):
            offset = self._repeated(self.queries.offsets, I32, member, stage)
            floor = b.fneg(self._repeated(self.queries.floors, F32, member, stage))
            weight = self._repeated(self.queries.weights, F32, member)
            verdicts = []
            for slot, strip in zip(sums, self.strips, strict=True):
                row = b.mul(strip, I64(lanes))
                lifted = b.sitofp(b.add(b.load(slot), offset), self.floats)
                steps = self.rows.steps.load(self.floats, row)
                left = call(b, f"llvm.fmuladd.v{lanes}f32", self.floats, lifted, steps, floor)
                right = b.fmul(self.rows.norms.load(self.floats, stage, row), weight)
                verdicts.append(b.fcmp_ordered(">=", left, right))
            passed.append(self._bits(verdicts))
        return passed

    def _bits(self, verdicts: list[ir.Value]) -> ir.Value:
        """Join vectors of truth values into one integer."""
        b = self.builder
        while len(verdicts) > 1:
            count = 2 * verdicts[0].type.count
            both = ir.Constant(ir.VectorType(I32, count), list(range(count)))
            pairs = zip(verdicts[::2], verdicts[1::2], strict=True)
            verdicts = [b.shuffle_vector(low, high, both) for low, high in pairs]
        return b.zext(b.bitcast(verdicts[0], ir.IntType(verdicts[0].type.count)), I64)

    def _keep(self, passed: list[ir.Value]) -> None:
        for member, sums, bits in zip(self.members, self.sums, passed, strict=True):
            self.queries.passed.store(bits, member)
            for place, slot in enumerate(sums):
                self.queries.sums.store(
                    self.builder.load(slot), member, I64(place * self.form.lanes)
                )


def make_tile(form: Instructions, queries: int, strips: int) -> Any:
    """Make `tile(rows, first_strip, queries, first_query, first_stage) -> whether any passed`."""

    @intrinsic
    def tile(_: Any, rows: Any, strip: Any, asked: Any, member: Any, stage: Any) -> Lowering:
        def lower(context: Any, builder: Any, _: Any, values: Any) -> ir.Value:
            def side(kind: Any, value: ir.Value) -> Any:
                arrays = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
                return kind.instance_class(*(_Array(context, builder, *each) for each in arrays))

            def run(first: ir.Value, count: int) -> list[ir.Value]:
                return [builder.add(first, I64(step)) for step in range(count)]

            sides = side(rows, values[0]), side(asked, values[2])
            emitter = _Tile(form, builder, sides, run(values[1], strips), run(values[3], queries))
            return emitter.emit(values[4])

        return types.boolean(rows, types.int64, asked, types.int64, types.int64), lower

    return tile


full_tile = make_tile(CHOSEN, CHOSEN.queries, CHOSEN.strips)
narrow_tile = make_tile(CHOSEN, CHOSEN.queries, 1)  # for the last rows of a block
lone_tile = make_tile(CHOSEN, 1, CHOSEN.strips)  # for queries too few to fill a tile
