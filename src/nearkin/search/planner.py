"""Pick the method from the data, and a way round a filter that leaves few rows.

The choice affects speed alone. It rests on counts, never on timings, so it is the same each time.
Costs are in processor cycles for one query at k=10.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError, choices
from nearkin.metrics import Function, Metric
from nearkin.metrics.matching import Hamming, Jaccard
from nearkin.metrics.minkowski import Manhattan
from nearkin.search.bitscan import BitScan, fits_bits
from nearkin.search.bytescan import ByteScan, is_fine_enough
from nearkin.search.calling import Calling
from nearkin.search.kdtree import KdTree
from nearkin.search.protocol import EVERY_ROW, Eligibility, Hits, Method, Plan
from nearkin.search.scan import Scan
from nearkin.search.sweep import Sweep

METHODS: dict[str, Any] = {"tree": KdTree, "scan": Scan, "sweep": Sweep}
_ALWAYS_TREE, _NEVER_TREE = 5, 64  # columns
_CACHED_ROWS = 30_000  # A tree of these bears one more column.
_FEW_BITS = 10  # So few leave few distinct rows, which a tree holds once each.
_MOST_DIRECTIONS = 5  # in which a tree can beat the Euclidean scan
_PROBE_ROWS, _PROBE_QUERIES = 16_384, 48


def suitable(metric: Metric) -> list[str]:
    """Name the methods that can search under a metric."""
    has_scan = (
        metric.is_euclidean or type(metric) is Manhattan or isinstance(metric, Hamming | Jaccard)
    )
    able = {"tree": metric.is_monotone, "scan": has_scan, "sweep": True}
    return [name for name in METHODS if able[name]]


def plan_for(metric: Metric, rows: NDArray[Any], wanted: str) -> Plan:
    """Say which method to use, and why."""
    able, (count, columns) = suitable(metric), rows.shape
    if wanted not in ("auto", *able):
        raise InputError(f"This metric has no method {wanted!r}. {choices(wanted, able)}")
    if "scan" in able and _counts_bits(metric) and not fits_bits(metric, rows):
        able.remove("scan")
        if wanted == "scan":  # Refusing would stop an index from taking or loading such rows.
            return Plan("sweep", "A scan needs unweighted columns that each fit in one bit.")
    if wanted != "auto":
        return Plan(wanted, "It was asked for.")
    if isinstance(metric, Function):
        how = (
            "Numba compiled it" if metric.address else "Numba cannot compile it, so Python calls it"
        )
        return Plan("sweep", f"Nothing bounds a function, so every row is measured. {how}.")
    if "scan" in able and _counts_bits(metric) and (columns > _FEW_BITS or "tree" not in able):
        return Plan("scan", "Each column fits in one bit.")
    if "tree" not in able:
        return Plan("sweep", "No box can bound this metric.")
    few = _FEW_BITS if "scan" in able and _counts_bits(metric) else _ALWAYS_TREE
    if columns <= few + (count <= _CACHED_ROWS):
        return Plan("tree", f"With {columns} column(s), a tree passes over nearly every row.")
    scans = "scan" in able and (metric.is_euclidean or is_fine_enough(metric, rows))
    other = "scan" if scans else "sweep"
    if columns > _NEVER_TREE:
        return Plan(other, f"With {columns:,} columns, a tree's boxes cost more than they save.")
    # This spares most tables the sample trees, and so the wait for those to compile.
    if metric.is_euclidean and (directions := _directions(rows)) > _MOST_DIRECTIONS:
        return Plan(
            "scan", f"The rows vary in about {directions:.0f} directions, too many for a tree."
        )
    leaves = _leaves_visited(metric, rows)
    chosen = min("tree", other, key=lambda name: _cost(metric, name, count, columns, leaves))
    share = min(leaves * 23 / count, 1)
    return Plan(chosen, f"By a sample, a tree would visit about {share:.2%} of the rows.")


def _counts_bits(metric: Metric) -> bool:
    return not metric.is_euclidean and type(metric) is not Manhattan


def _directions(rows: NDArray[Any]) -> float:
    """Count the directions of a sample's variance, each by its share: the participation ratio."""
    sample = rows[:: len(rows) // 256 + 1].astype(np.float64)
    sample /= np.abs(sample).max() or 1
    sample -= sample.mean(axis=0)
    sample /= np.abs(sample).max() or 1
    covariance = np.einsum("ij,ik", sample, sample)
    return float(np.trace(covariance) ** 2 / (np.sum(covariance**2) or 1))


def _leaves_visited(metric: Metric, rows: NDArray[Any]) -> float:
    """Grow trees on two samples, and follow the trend between them to all the rows."""
    size = min(_PROBE_ROWS, len(rows))
    sample = rows[np.random.default_rng(0).choice(len(rows), size, replace=False)]
    queries = sample[-_PROBE_QUERIES:]

    def visited(count: int) -> float:
        tree = KdTree(metric, sample[:count], np.arange(count))
        return max(tree.leaves_visited(queries, min(11, count)), 1)

    leaves = visited(size)
    if size == len(rows):
        return leaves
    growth = np.clip(np.log(leaves / visited(size // 4)) / np.log(4), 0, 1)
    # The trend flattens as the rows grow.
    return float(leaves * (len(rows) / size) ** (growth**1.4))


def _cost(metric: Metric, method: str, rows: int, columns: int, leaves: float) -> float:
    """The constants are fitted to `benchmarks/planner.py`, with 1,000 queries."""
    if method == "tree":
        uncached = min(max((rows * columns / 200_000) ** 0.4, 0.5), 3)
        return 5000 + leaves * (130 + 25 * columns) * uncached
    if method == "sweep":
        return 3000 * rows**0.3 + rows * (columns + 2) / 6
    if metric.is_euclidean:  # It skips blocks where a tree would skip leaves.
        return 2500 * rows**0.2 + min(rows, 100 * leaves) * (columns + 24) / 100
    if _counts_bits(metric):
        return 2500 * rows**0.1 + rows * (columns + 256) / 400
    return 2500 * rows**0.25 + rows * (columns + 40) / 80


def scan_cycles(rows: int, columns: int) -> float:
    """Give what the Euclidean scan spends on a query if it can skip no rows."""
    return _cost(Metric(), "scan", rows, columns, rows)


def build(metric: Metric, rows: NDArray[Any], ids: NDArray[np.int64], name: str) -> Method:
    """Build the method of this name."""
    if isinstance(metric, Function) and not metric.address:
        return Calling(metric, rows, ids)
    if name == "scan" and not metric.is_euclidean:
        return (BitScan if _counts_bits(metric) else ByteScan)(metric, rows, ids)
    return METHODS[name](metric, rows, ids)


class Planned:
    """The planned method, which a narrow filter's search may go without."""

    def __init__(
        self, metric: Metric, rows: NDArray[Any], ids: NDArray[np.int64], wanted: str
    ) -> None:
        self._metric, self._rows, self._ids = metric, rows, ids
        self.plan = plan_for(metric, rows, wanted)
        self._method = build(metric, rows, ids, self.plan.method)
        self._is_free = wanted == "auto" and self.plan.method != "sweep"

    def nearest(self, queries: NDArray[Any], k: int, rules: Eligibility) -> Hits:
        """Find the k nearest eligible rows for each query."""
        if not (len(rules.allowed) and self._is_free):
            return self._method.nearest(queries, k, rules)
        (rows, columns), count = self._rows.shape, len(queries)
        allowed, name = max(int(np.count_nonzero(rules.allowed)), 1), self.plan.method

        def cost(method: str, size: int, share: float) -> float:
            leaves = min(1.8 ** min(columns, 20) / share, size / 23)
            return _cost(self._metric, method, size, columns, leaves) + 300 / share

        masked = count * cost(name, rows, allowed / rows)
        swept = (count + 6) * cost("sweep", allowed, 1) + 2 * rows
        rebuilt = 2e6 + allowed * (30 * columns + 500) + count * cost(name, allowed, 1)
        if masked <= min(swept, 2 * rebuilt):  # A scan often skips more than its cost assumes.
            return self._method.nearest(queries, k, rules)
        if swept <= rebuilt or allowed < 2:
            return self._sweep.nearest(queries, k, rules)
        chosen = np.flatnonzero(rules.allowed)
        subset = build(self._metric, self._rows[chosen], self._ids[chosen], name)
        return subset.nearest(queries, k, rules._replace(allowed=EVERY_ROW.allowed).of_rows(chosen))

    @functools.cached_property
    def _sweep(self) -> Sweep:
        return Sweep(self._metric, self._rows, self._ids)
