"""What one add or removal costs among many rows, and a search after half have been replaced."""

import argparse
import functools
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import nearkin

_CHANGES, _QUERIES, _BATCHES = 400, 2000, 100


def _seconds(job: Callable[[], object], rounds: int = 1) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def _report(
    name: str, rows: Any, build: Any, ask: Any, count: int, path: Path | None = None
) -> None:
    """Two searches follow each change. What the first takes beyond the second is counted."""
    stored, spare, queries = rows[:count], rows[count:-_QUERIES], rows[-_QUERIES:]
    warm = build(stored[:100_000])  # so that nothing is left to compile
    for size in 1, 300:
        warm.remove(warm.add(spare[:size])[:5])
        warm.add(spare[:1])
        ask(warm, queries[:1])
    ask(warm, queries)
    made = []
    rebuild = _seconds(lambda: made.append(build(stored)) or ask(made[0], queries[:1]))
    subject = _opened(made.pop(), path) if path else made.pop()
    ask(subject, queries)
    fresh = _seconds(lambda: ask(subject, queries), 5)
    order = np.random.default_rng(0).permutation(count)

    def cost(change: Callable[[int], object]) -> float:
        total = 0.0
        for turn in range(_CHANGES):
            start = time.perf_counter()
            change(turn)
            ask(subject, queries[turn : turn + 1])
            middle = time.perf_counter()
            ask(subject, queries[-turn - 2 : -turn - 1])
            total += (middle - start) - (time.perf_counter() - middle)
        return total / _CHANGES

    add = cost(lambda turn: subject.add(spare[turn : turn + 1]))
    removal = cost(lambda turn: subject.remove([order[turn]]))
    for part in np.array_split(np.arange(_CHANGES, count // 2), _BATCHES):
        subject.remove(order[part])
        subject.add(spare[part[0] : part[-1] + 1])
    later = _seconds(lambda: ask(subject, queries), 9)
    costs = (f"{1000 * each:.2f} ms, 1/{rebuild / each:,.0f}" for each in (add, removal))
    print(f"| {name} | {rebuild:.2f} s | {' | '.join(costs)} | {later / fresh:.2f}x |", flush=True)


def _opened(model: nearkin.Model, path: Path) -> nearkin.Model:
    model.save(path)
    return nearkin.open(path)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.living", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["index", "model"])
    options = parser.parse_args()
    warnings.simplefilter("ignore", nearkin.NearkinWarning)
    random, count = np.random.default_rng(0), options.rows * 3 // 2 + _QUERIES
    print("| Stored | Rebuild | Add | Removal | Search after replacing half |")
    for width in (3, 32, 128) if options.only != "model" else ():
        centres = random.standard_normal((1000, width), np.float32)
        rows = (
            centres[random.integers(1000, size=count)]
            + random.standard_normal((count, width), np.float32) / 2
        )
        _report(f"Index, {width} columns", rows, nearkin.Index, nearkin.Index.search, options.rows)
    if options.only != "index":
        table = pl.DataFrame(random.lognormal(0, 0.5, (count, 8)).round(3), list("abcdefgh"))
        table = table.with_columns(kind="k" + pl.Series(random.integers(12, size=count)).cast(str))
        table = table.with_columns(y=pl.col("a") * pl.col("b") + pl.col("c") + random.random(count))
        fit = functools.partial(nearkin.fit, target="y")
        with tempfile.TemporaryDirectory() as folder:
            for name, path in ("in memory", None), ("live", Path(folder) / "model"):
                _report(f"Model, {name}", table, fit, nearkin.Model.predict, options.rows, path)


if __name__ == "__main__":
    main()
