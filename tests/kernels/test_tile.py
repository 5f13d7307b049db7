"""Every form of the tile: run where this processor can, and otherwise assembled for its own."""

import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir
from numba import njit, typeof, types
from numba.core.registry import cpu_target
from processes import run_python

from nearkin.kernels import tile
from nearkin.kernels.instructions import CHOSEN, FORMS, runnable

ENDS = np.array([3, 10])
TARGETS = {
    "avx512vnni": ("x86_64", "icelake-server", r"vpdpbusd\s.*zmm"),
    "avx512": ("x86_64", "skylake-avx512", r"vpmaddubsw\s.*zmm"),
    "avxvnni": ("x86_64", "alderlake", r"\{vex\}\s+vpdpbusd\s.*ymm"),
    "avx2": ("x86_64", "haswell", r"vpmaddubsw\s.*ymm"),
    "dotprod": ("aarch64", "neoverse-n1", r"sdot\s"),
    "portable": ("aarch64", "cortex-a53", r"(mul|mla)\s+v\d+\.8h"),
}


def named(forms):
    return pytest.mark.parametrize("form", forms, ids=lambda form: form.name)


def operands(form, extreme):
    random, count = np.random.default_rng(0), form.strips * form.lanes
    levels = [-form.levels, form.levels] if extreme else np.arange(-form.levels, form.levels + 1)
    row_codes = random.choice(levels, (count, 40)) + form.row_offset
    strips = row_codes.reshape(form.strips, form.lanes, 10, 4).swapaxes(1, 2)

    def whole(*shape):  # so that the test's arithmetic is exact
        return random.integers(-200, 200, shape).astype(np.float32)

    rows = tile.TileRows(strips.astype(np.int8, order="C"), whole(count), whole(2, count), ENDS)
    queries = tile.TileQueries(
        random.choice(levels, (form.queries, 40)).astype(np.int8),
        whole(form.queries, 2),
        whole(form.queries, 2),
        whole(form.queries),
        np.zeros((form.queries, tile.PLACES, form.lanes), np.int32),
        np.zeros((form.queries, tile.PLACES), np.uint16),
        np.array([0, 1, tile.PLACES + 1, tile.PLACES + 1], np.uint64),
    )
    return row_codes, rows, queries


@named(runnable())
def test_sums_and_verdicts(form):
    first, resume = tile.make_tile(form, form.queries, form.strips), tile.make_resume(form)

    @njit
    def run(rows, queries):
        first(rows, queries, 0, 0, 0, 0)
        resume(rows, queries, 0, 1, 0)

    for extreme in (False, True):
        row_codes, rows, queries = operands(form, extreme)
        run(rows, queries)
        for member, place in np.ndindex(form.queries, form.strips):
            stage = int(member * tile.PLACES + place in queries.survivors)
            strip, columns = slice(place * form.lanes, (place + 1) * form.lanes), 4 * ENDS[stage]
            sums = row_codes[strip, :columns] @ queries.codes[member, :columns].astype(int)
            np.testing.assert_array_equal(queries.sums[member, place], sums)
            left = sums - queries.floors[member, stage] * rows.inverses[strip]
            left -= queries.weights[member] * rows.norms[stage, strip]
            passed = np.flatnonzero(left >= queries.limits[member, stage])
            assert queries.passed[member, place] == sum(1 << lane for lane in passed)


@named(FORMS)
def test_assembly_for_the_forms_own_processor(form):
    architecture, processor, instruction = TARGETS[form.name]
    kinds = (*map(typeof, operands(form, False)[1:]), *[types.int64] * 4)
    signature, lower = tile.make_tile(form, form.queries, form.strips)._defn(None, *kinds)
    context, module = cpu_target.target_context, ir.Module()
    arguments = [context.get_value_type(kind) for kind in kinds]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), arguments), "tile")
    builder = ir.IRBuilder(function.append_basic_block())
    lower(context, builder, signature, function.args)
    builder.ret_void()

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple = f"{architecture}-unknown-linux-gnu"
    try:
        machine = llvm.Target.from_triple(triple).create_target_machine(processor)
    except RuntimeError:
        pytest.skip(f"this LLVM was built without {architecture}")
    parsed = llvm.parse_assembly(str(module))
    parsed.triple = triple
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(parsed, passes)
    assert len(re.findall(instruction, machine.emit_assembly(parsed))) >= form.queries * form.strips


# Each compiles for most of a minute. The search sees only a form's shape and codes, and these two
# differ most from the others in both.
@named([form for form in runnable() if form is not CHOSEN and form.name in ("avx2", "portable")])
def test_a_whole_search(form):
    code = """
        from oracles import all_distances, assert_nearest
        from patterns import PATTERNS, rows_and_queries
        from nearkin import Index
        from nearkin.kernels.instructions import CHOSEN
        for pattern in PATTERNS:
            for columns, queries in ((21, 50), (210, 1), (210, 50)):
                stored, asked = rows_and_queries(pattern, 0, 5000, columns, queries)
                hits = Index(stored, method="scan").search(asked, 10)
                assert_nearest(hits, all_distances(asked, stored))
        print(CHOSEN.name)
    """
    assert run_python(code, NEARKIN_INSTRUCTIONS=form.name) == form.name
