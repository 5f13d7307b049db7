"""Measure a saved model on this machine, with its own rows as the queries."""

import functools
import gc
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil

from nearkin.errors import noted
from nearkin.model import store
from nearkin.model.core import Core
from nearkin.model.keeping import FileKeeper, Keeper
from nearkin.model.model import Model
from nearkin.progress import working

_MOST_CALLS, _FEWEST_CALLS, _PATIENCE = 500, 20, 3.0  # seconds
_BATCH, _CHECKED, _CHANGES, _LISTED = 5000, 20, 20, 10


def measurements(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Changes are timed on a copy on the same disk, unless its folder is read-only."""
    with working("Measuring", None):  # Any notes would be about our own trials.
        return noted(lambda: _measure(store.located(path)))[0]


def _measure(path: Path) -> dict[str, Any]:
    start = time.perf_counter()
    held = store.load(path, None)
    load, model, core = time.perf_counter() - start, Model(Keeper(held)), held.whole()
    rows = core.stock.frame[np.random.default_rng(0).permutation(len(held))[:_BATCH]]
    ask: Any = model.predict if model.target else functools.partial(model.similar, k=_LISTED)
    first = _seconds(ask, rows[:1])
    ask(rows)  # This builds whatever a batch needs.
    batch, latencies = _seconds(ask, rows), list[float]()
    while len(latencies) < _FEWEST_CALLS or (
        len(latencies) < _MOST_CALLS and sum(latencies) < _PATIENCE
    ):
        latencies.append(_seconds(ask, rows[len(latencies) % len(rows)]))
    gc.collect()
    figures = {
        "rows": len(held),
        "file_bytes": path.stat().st_size,
        "memory_bytes": psutil.Process().memory_info().rss,
        "load_seconds": load,
        "first_answer_seconds": first,
        "latency_median_ms": 1000 * float(np.median(latencies)),
        "latency_p99_ms": 1000 * float(np.quantile(latencies, 0.99)),
        "throughput_rows_per_second": len(rows) / batch,
        "recall": _recall(core, rows[:_CHECKED]),
    }
    beside = path.parent if os.access(path.parent, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix=".nearkin-", dir=beside) as folder:
        store.save(copy := Path(folder) / "copy", held)
        return figures | _changes(Model(FileKeeper(copy, None)), rows[:_CHANGES], held.recipe.id)


def _recall(core: Core, rows: pl.DataFrame) -> float:
    """Set the search beside a measurement of every row, which asking for all of them forces."""
    asked, count, found, wanted = core.encode(rows), len(core.cases.bounds) - 1, 0, 0
    k = min(_LISTED, count)
    for place in range(asked.size):
        (own,), (every,) = (
            core.cases.around(asked.take([place]), each, core.cases.whole) for each in (k, count)
        )
        if size := min(k, int(every.hits.counts[0])):
            given = own.hits.distances[0, : min(size, own.hits.counts[0])]
            found, wanted = (
                found + int(np.sum(given <= every.hits.distances[0, size - 1])),
                wanted + size,
            )
    return found / wanted if wanted else 1.0


def _changes(live: Model, rows: pl.DataFrame, id: str | None) -> dict[str, float | None]:
    """Each is one durable transaction."""
    if len(live) < 2:
        return {"add_ms": None, "remove_ms": None}
    adds, removals = [], []
    for row in rows.iter_slices(1):
        if id:
            removals.append(_seconds(live.remove, row[id]))
        start = time.perf_counter()
        ids = live.add(row)
        adds.append(time.perf_counter() - start)
        if not id:
            removals.append(_seconds(live.remove, ids))
    return {"add_ms": 1000 * float(np.median(adds)), "remove_ms": 1000 * float(np.median(removals))}


def _seconds(call: Callable[[Any], object], argument: Any) -> float:
    start = time.perf_counter()
    call(argument)
    return time.perf_counter() - start
