"""The tree as a search method: embed the rows, and share each search among threads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, kernel
from nearkin.kernels.lanes import DOUBLES
from nearkin.kernels.matrix import Matrix, matrix_of, read_row
from nearkin.kernels.threads import (
    NEVER_STOPPED,
    StopFlag,
    run_batches,
    run_ranges,
    threads_for,
)
from nearkin.metrics import Metric
from nearkin.metrics.gauge import Gauge, gauge_of, read_embedded
from nearkin.metrics.protocol import NO_PLACE
from nearkin.search.kdtree.build import grow
from nearkin.search.kdtree.probes import Layout
from nearkin.search.kdtree.walk import find_homes, search_batch
from nearkin.search.keys import STRIP
from nearkin.search.protocol import EVERY_ROW, Eligibility, Hits, blank_hits
from nearkin.search.ranking import Names, names_of
from nearkin.search.twins import chain_twins

_CACHED_VALUES = 1 << 19  # With more than this in the tree, queries are sorted to share leaves.
_HOME_ROWS = 1000


class KdTree:
    """Exact search for few columns, under a metric whose keys are monotone."""

    def __init__(self, metric: Metric, rows: NDArray[Any], ids: NDArray[np.int64]) -> None:
        self._rows, self._shape, gauge = rows, metric.shape, gauge_of(metric, rows)
        everyone = np.arange(len(rows), dtype=np.int32)
        self._layout, repeats = _lay_out(metric, gauge, rows, everyone, names_of(ids))
        if repeats > 16 * STRIP or len(self._layout.unembedded) > STRIP:
            firsts, twins = chain_twins(rows, ids)
            if len(twins):  # Looking for them first would slow every build that has none.
                self._layout = _lay_out(metric, gauge, rows, firsts, names_of(ids, twins))[0]

    def nearest(self, queries: NDArray[Any], k: int, rules: Eligibility) -> Hits:
        """Find the k nearest eligible rows for each query."""
        count, hits = len(queries), blank_hits(len(queries), k)
        layout, matrix, width = self._layout, matrix_of(queries), self._layout.gauge.width
        leaves = min(1.7 ** min(width, 40), len(self._rows) / 20)
        cycles = count * (400 + 100 * k + leaves * (100 + 10 * width))
        threads = threads_for(cycles)
        batches = min(count, 1 if threads == 1 else 8 * threads)
        worth_sorting = count > 1000 and layout.tree.points.size > _CACHED_VALUES
        order = self._by_home(queries) if worth_sorting else np.arange(count)

        def task(first: int, last: int, stop: StopFlag, _alive: object = (self, queries)) -> None:
            chosen = order[first:last]
            search_batch(self._shape, layout, matrix, chosen, rules, hits, stop)

        run_batches(task, count, batches, threads, cycles)
        return hits

    def leaves_visited(self, queries: NDArray[Any], k: int) -> float:
        """Give the mean for these queries, which is what a search's time follows."""
        hits, everyone = blank_hits(len(queries), k), np.arange(len(queries))
        arguments = matrix_of(queries), everyone, EVERY_ROW, hits, NEVER_STOPPED
        return search_batch(self._shape, self._layout, *arguments) / len(queries)

    def _by_home(self, queries: NDArray[Any]) -> NDArray[np.int64]:
        homes, layout = np.empty(len(queries), np.int32), self._layout
        levels = max(round(np.log(max(layout.placed, 1) / _HOME_ROWS) / np.log(7)), 1)

        def task(start: int, stop: int) -> None:
            find_homes(self._shape, layout, matrix_of(queries), levels, start, homes[start:stop])

        run_ranges(task, len(queries), len(queries) * 200)
        return _counting_order(homes, len(layout.tree.links))


def _lay_out(
    metric: Metric, gauge: Gauge, rows: NDArray[Any], chosen: NDArray[np.int32], names: Names
) -> tuple[Layout, int]:
    count = len(chosen)
    points, embedded = np.empty((gauge.width, count + STRIP)), np.ones(count, np.bool_)

    def task(start: int, stop: int) -> None:
        _embed(gauge, metric.is_plain, matrix_of(rows), chosen, start, stop, points, embedded)

    run_ranges(task, count, count * (20 + 5 * gauge.width))
    unembedded = chosen[:0]
    if not embedded.all():
        unembedded, chosen, count = chosen[~embedded], chosen[embedded], int(embedded.sum())
        points[:, :count] = points[:, : len(embedded)][:, embedded]
    points[:, count:] = 0
    weights = metric.shape.weights
    emphasis = weights / weights.max() if len(weights) else np.ones(gauge.width)
    order = np.concatenate([chosen, np.zeros(STRIP, np.int32)])
    tree, repeats = grow(points, order, count, emphasis)
    exact = metric.is_plain and gauge.width < DOUBLES  # Wider rows are summed in another order.
    layout = Layout(gauge, matrix_of(rows), names, tree, unembedded, count, metric.is_plain, exact)
    return layout, repeats


@kernel
def _embed(
    gauge: Gauge,
    is_plain: bool,
    rows: Matrix,
    chosen: NDArray[np.int32],
    start: int,
    stop: int,
    points: NDArray[np.float64],
    embedded: NDArray[np.bool_],
) -> None:
    point, scratch = np.zeros(gauge.width), np.zeros(gauge.width + 2 * DOUBLES)
    for place in range(start, stop):
        row = as_int(chosen[place])
        if is_plain:
            read_row(rows, row, point)
        else:
            embedded[place] = (
                read_embedded(gauge, rows, row, False, point, scratch).size != NO_PLACE
            )
        for column in range(len(point)):
            points[column, place] = point[column]


@kernel
def _counting_order(homes: NDArray[np.int32], nodes: int) -> NDArray[np.int64]:
    starts, order = np.zeros(nodes + 1, np.int64), np.empty(len(homes), np.int64)
    for home in homes:
        starts[home + 1] += 1
    for node in range(nodes):
        starts[node + 1] += starts[node]
    for query, home in enumerate(homes):
        order[starts[home]] = query
        starts[home] += 1
    return order
