"""Compile the kernels for cards that are not here, and read their assembly."""

import os
import re
from types import SimpleNamespace

import pytest

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
pytestmark = pytest.mark.skipif("TRITON_INTERPRET" in os.environ, reason="nothing is compiled")

# For each compute capability, the shared memory that a block may use.
SHARED_BYTES = {80: 163 * 1024, 86: 99 * 1024, 90: 227 * 1024, 100: 227 * 1024, 120: 99 * 1024}


@pytest.fixture
def compile_for(monkeypatch):
    """Make each launch compile its kernel, add it to a list, and run nothing."""
    from triton.backends.compiler import GPUTarget

    def begin(capability):
        driver = SimpleNamespace(
            get_current_device=lambda: f"absent {capability}",
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
        )
        kernels, run = [], triton.JITFunction.run
        monkeypatch.setattr(triton.runtime.driver, "_active", driver)
        monkeypatch.setattr(
            triton.JITFunction,
            "run",
            lambda *given, warmup, **named: kernels.append(run(*given, warmup=True, **named)),
        )
        return kernels

    return begin


@pytest.mark.parametrize("capability", SHARED_BYTES)
@pytest.mark.parametrize(("precision", "columns"), [("coarse", 128), ("coarse", 768), ("fine", 64)])
def test_the_screen_fits_and_sums_as_its_bound_assumes(compile_for, capability, precision, columns):
    from nearkin.search.cuda import codes, screen

    kernels, kind = compile_for(capability), getattr(codes, precision)(columns)
    coded = torch.zeros((256, kind.width), dtype=kind.codes)
    scores, rule = torch.zeros(256, dtype=kind.scores), torch.zeros(256, dtype=torch.int64)
    stored = screen.Stored(coded, scores, scores, rule.int(), rule, rule)
    asked = screen.Asked(coded, scores, scores, rule, rule, rule)
    tile = screen.tile_for(coded, SHARED_BYTES[capability])
    least = screen.least_bounds(stored, asked, tile, tile.rows)
    screen.list_rows(stored, asked, least, scores, 1, 9, 9)
    assert len(kernels) == 2
    sums = r"mma\S*\.f32\.f16\.f16|tcgen05\.mma" if precision == "coarse" else r"[fm]ma\S*\.f64"
    for kernel in kernels:
        assert kernel.metadata.shared <= SHARED_BYTES[capability]
        assert re.search(sums, kernel.asm["ptx"])


@pytest.mark.parametrize("name", ["euclidean", "cosine", "inner_product"])
def test_distances_are_rounded_at_every_step(compile_for, name):
    from nearkin.metrics import Choice
    from nearkin.search.cuda import confirm, metrics

    kernels, metric = compile_for(90), metrics.card_metric(Choice(name, {}).create(150))
    vectors, lists = (
        metric.prepare(torch.zeros((16, 150))),
        torch.zeros((16, 16), dtype=torch.int32),
    )
    confirm.best_of(metric.distance, vectors, vectors, torch.arange(16), lists, lists[0], 1)
    assembly = "".join(kernel.asm["ptx"] for kernel in kernels)
    steps = set(re.findall(r"\b(?:add|sub|mul|mad|fma|div|rcp|r?sqrt)[.\w]*\.f64", assembly))
    assert "mul.rn.f64" in steps
    assert steps <= {f"{step}.rn.f64" for step in ("add", "sub", "mul", "div", "sqrt")}
