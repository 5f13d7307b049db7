"""Reach a recall by the cheapest way: the cells with a calibrated effort, or exact search."""

import bisect
import copy
import functools
import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.metrics import Metric
from nearkin.metrics.gauge import gauge_of
from nearkin.search.cells.building import Partition, find_partition
from nearkin.search.cells.calibration import Calibration, Priced
from nearkin.search.cells.method import Cells
from nearkin.search.cells.trials import DEPTHS, Trials, draw_rows, find_trials, known_trials
from nearkin.search.pieces import nearest_by_pieces
from nearkin.search.planner import Planned, scan_cycles
from nearkin.search.protocol import EVERY_ROW, Eligibility, Hits, Plan
from nearkin.search.ranking import names_of
from nearkin.search.spooling import is_mapped

# The values of k that are calibrated. Any other takes the effort of the next.
_RUNGS = [1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 200, 256]
_RUNGS += [400, 640, 1024, 2048, 4096]
_WORTHWHILE = 0.5  # of the exact scan's cost
_NARROW_COST = 3  # Exact search pays this many times over for each row that a filter allows.
_RETRIES = 1  # under a filter, before exact search
_ROWS_A_RANK = 16  # With fewer, a search so deep would cover most of the rows.


class Approximate:
    """A method whose answers hold, on average, at least a given share of the true neighbours."""

    def __init__(
        self,
        metric: Metric,
        rows: NDArray[Any],
        ids: NDArray[np.int64],
        twins: tuple[NDArray[np.int32], NDArray[np.int32]],
        recall: float,
        given: NDArray[Any] | None,
        is_forced: bool,
        known: tuple[Partition, NDArray[np.int32]] | None,
    ) -> None:
        """`given` are queries to calibrate on, and `known` is another's `findings`."""
        self._metric, self._rows, self._ids = metric, rows, ids
        self._recall, self._given, self._is_forced = recall, given, is_forced
        self._is_mapped, gauge, distinct = is_mapped(rows), gauge_of(metric, rows), twins[0]
        self._size, self._drawn, self._twins = len(distinct), draw_rows(distinct), twins[1]
        if known:
            partition, trials = known[0], known_trials(rows, self._drawn, given, known[1])
        else:  # The trials come first, so that their scans and the codes never share memory.
            trials = self._trials(DEPTHS[0])
            partition = find_partition(gauge, rows, distinct, self._drawn, trials)
        self._cells = Cells(gauge, rows, names_of(ids, twins[1]), distinct, partition)
        self._begin(trials)

    def _begin(self, trials: Trials) -> None:
        self._truth = trials.truth
        self._calibrations = {DEPTHS[0]: Calibration(self._cells, trials)}
        self._efforts: dict[int, Priced | None] = {}
        self._counted = EVERY_ROW.allowed, 0
        self.plan = self._plan()

    @property
    def findings(self) -> tuple[Partition, NDArray[np.int32]]:
        """What it takes long to find, and gives the same answers again."""
        return self._cells.partition, self._truth

    def calibrated(self, queries: NDArray[Any]) -> Self:
        """Give the same cells, with the efforts that these queries need."""
        other = copy.copy(self)
        other._given = queries
        other._begin(other._trials(DEPTHS[0]))
        return other

    def nearest(self, queries: NDArray[Any], k: int, rules: Eligibility) -> Hits:
        """Find k near eligible rows for each query, or all that there are."""
        if rules is EVERY_ROW:
            return self._from_depth(queries, k, rules, k, math.inf, 0)
        if len(rules.radii):
            return self._exactly(queries, k, rules)
        allowed = self._count(rules.allowed) if len(rules.allowed) else len(self._rows)
        share = max(allowed, 1) / len(self._rows)
        # Twice the mean rank of the k nearest eligible rows, but for one query in a hundred.
        depth = (k + 1 + 5 * math.sqrt(k * (1 - share) / 3)) / share - 1
        depth += 2 * (len(rules.left_out) + len(rules.starts) > 0)
        exact = _NARROW_COST * scan_cycles(allowed, self._rows.shape[1])
        exact = math.inf if self._is_forced else exact
        return self._from_depth(queries, k, rules, depth, exact, _RETRIES)

    def _from_depth(
        self,
        queries: NDArray[Any],
        k: int,
        rules: Eligibility,
        depth: float,
        exact: float,
        retries: int,
    ) -> Hits:
        """Search as for `depth` rows, and again more deeply for each query left unsettled."""
        is_spent = retries < 0 and not self._is_mapped  # Exact search would read the whole file.
        if is_spent or not (priced := self._priced(depth, exact)):
            return self._exactly(queries, k, rules)
        effort = priced.effort
        if k < depth and (shallow := self._priced(k, exact)):
            # Under a filter, a few more than k are measured, however long the list.
            effort = effort._replace(measured=min(shallow.effort.listed + 2, effort.listed))
        hits = self._cells.nearest(queries, k, rules, effort, priced.cycles)
        if np.count_nonzero(hits.counts) < len(queries):
            left = np.flatnonzero(hits.counts == 0)
            found = self._from_depth(
                queries[left], k, rules.of_queries(left), 4 * effort.depth, exact, retries - 1
            )
            for whole, part in zip(hits, found, strict=True):
                whole[left] = part
        return hits

    def _priced(self, depth: float, exact: float) -> Priced | None:
        """Give the effort for this many neighbours, unless exact search is about as cheap."""
        if depth > _RUNGS[-1]:
            return None
        rung = _RUNGS[bisect.bisect_left(_RUNGS, depth)]
        if rung not in self._efforts:
            if rung * _ROWS_A_RANK > self._size or self._cells.cycles(0, 16 * rung, rung) > exact:
                return None
            self._efforts[rung] = self._calibration(rung).cheapest(
                rung, self._recall, self._most_cycles(rung)
            )
        priced = self._efforts[rung]
        return priced if priced and priced.cycles < exact else None

    def _most_cycles(self, k: int) -> float:
        columns = self._rows.shape[1]
        exact = scan_cycles(self._size, columns) + k * (columns + 400)
        return math.inf if self._is_forced else exact * (1 if self._is_mapped else _WORTHWHILE)

    def _calibration(self, k: int) -> Calibration:
        depth = DEPTHS[bisect.bisect_left(DEPTHS, k)]
        if depth not in self._calibrations:
            self._calibrations[depth] = Calibration(self._cells, self._trials(depth))
        return self._calibrations[depth]

    def _trials(self, depth: int) -> Trials:
        is_distinct = np.ones(len(self._rows), np.bool_)
        is_distinct[self._twins[self._twins >= 0]] = False
        return find_trials(self._metric, self._rows, is_distinct, self._drawn, self._given, depth)

    def _count(self, allowed: NDArray[np.bool_]) -> int:
        """The mask of the rows that remain after a removal comes again with every call."""
        if (counted := self._counted)[0] is not allowed:
            counted = self._counted = allowed, int(np.count_nonzero(allowed))
        return counted[1]

    def _exactly(self, queries: NDArray[Any], k: int, rules: Eligibility) -> Hits:
        if self._is_mapped:
            return nearest_by_pieces(self._metric, self._rows, self._ids, queries, k, rules)
        return self._exact.nearest(queries, k, rules)

    @functools.cached_property
    def _exact(self) -> Planned:
        return Planned(self._metric, self._rows, self._ids, "auto")

    def _plan(self) -> Plan:
        if not (priced := self._priced(10, math.inf)):
            return Plan(
                "scan",
                f"By {len(self._truth):,} trial queries, cells cannot be sure of a recall of "
                f"{self._recall:g} at k=10 for much less than exact search costs. "
                "Each other k is judged by itself.",
            )
        saving = scan_cycles(self._size, self._rows.shape[1]) / priced.cycles
        return Plan(
            "cells",
            f"With {len(self._cells.sizes):,} cells and {self._cells.width:,} bytes a row, a "
            f"recall of {self._recall:g} at k=10 takes about 1/{saving:.1f} of a scan's work.",
        )
