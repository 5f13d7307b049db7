"""Hold rows that are to be searched at a recall, and keep on disk any that came from one."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.matrix import READABLE
from nearkin.metrics import Metric
from nearkin.search import checks
from nearkin.search.cells import findings
from nearkin.search.cells.approximate import Approximate
from nearkin.search.cells.projection import MOST_COLUMNS
from nearkin.search.cells.trials import DEPTHS
from nearkin.search.holders import Array, Arrays, Holder, Piece
from nearkin.search.planner import Planned, plan_for, scan_cycles
from nearkin.search.protocol import Plan, PlannedMethod
from nearkin.search.spooling import in_runs, is_mapped, spooled
from nearkin.search.twins import chain_twins

FEWEST_ROWS = 4 * DEPTHS[0]
_WORTH_CELLS = 35_000  # cycles for an exact query


@dataclasses.dataclass(frozen=True, eq=False)
class CellsHolder(Holder):
    """Dense rows, with the recall that is asked for and any queries that it is calibrated on."""

    recall: float = 1.0
    queries: NDArray[Any] | None = None
    build_cost = 8

    def as_numbers(self, values: Any, name: str) -> Array:
        is_large = name == "rows" and is_mapped(values) and values.ndim == 2 and values.size
        if is_large and values.dtype not in READABLE:
            return spooled(checks.as_numbers(run, name) for run in in_runs(values))
        return checks.as_numbers(values, name)

    def keep(self, rows: Array, copy: bool) -> Array:
        return spooled(in_runs(rows)) if copy and is_mapped(rows) else super().keep(rows, copy)

    def gather(self, pieces: list[Piece]) -> Array:
        is_whole = len(pieces) == 1 and pieces[0][1] is None
        if is_whole or not any(is_mapped(rows) for rows, _ in pieces):
            return super().gather(pieces)
        kind = np.result_type(*(rows for rows, _ in pieces))
        return spooled(run.astype(kind, copy=False) for each in pieces for run in in_runs(*each))

    def method(
        self,
        metric: Metric,
        rows: Array,
        ids: NDArray[np.int64],
        wanted: str,
        found: Arrays | None = None,
    ) -> PlannedMethod:
        if wanted not in ("auto", "cells"):
            return Planned(metric, rows, ids, wanted)
        if rows.shape[1] > MOST_COLUMNS:
            return _exact(metric, rows, ids, f"Cells take at most {MOST_COLUMNS:,} columns.")
        is_free = wanted == "auto" and not found
        if is_free and scan_cycles(*rows.shape) < _WORTH_CELLS:
            return _exact(metric, rows, ids, "For so few rows, exact search is as fast.")
        if is_free and not is_mapped(rows) and plan_for(metric, rows, "auto").method == "tree":
            return _exact(metric, rows, ids, "For these rows, exact search is as fast.")
        twins = chain_twins(rows, ids)
        distinct = len(twins[0]), rows.shape[1]
        if distinct[0] < FEWEST_ROWS or (is_free and scan_cycles(*distinct) < _WORTH_CELLS):
            return _exact(metric, rows, ids, "For so few distinct rows, exact search is as fast.")
        known = findings.from_arrays(found, metric, rows, twins[0], self.queries) if found else None
        return Approximate(
            metric, rows, ids, twins, self.recall, self.queries, wanted == "cells", known
        )


def _exact(metric: Metric, rows: Array, ids: NDArray[np.int64], reason: str) -> Planned:
    method = Planned(metric, rows, ids, "auto")
    method.plan = Plan(method.plan.method, f"{reason} {method.plan.reason}")
    return method
