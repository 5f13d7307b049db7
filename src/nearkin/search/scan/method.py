"""The scan as a search method: build its layout, and share each search among threads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.caching import is_compiled
from nearkin.kernels.matrix import matrix_of
from nearkin.kernels.threads import StopFlag, run_batches, run_ranges, run_tasks, threads_for
from nearkin.kernels.tiling import MEMBERS, STRIP
from nearkin.metrics import Metric
from nearkin.metrics.gauge import Gauge, gauge_of
from nearkin.search.protocol import Eligibility, Hits, blank_hits
from nearkin.search.ranking import merge_hits, names_of
from nearkin.search.scan.axes import fit_axes, sample_to_rotate
from nearkin.search.scan.grid import make_grid
from nearkin.search.scan.sketch import fit_sketcher, sample_rows, sketch_rows, sketched_share
from nearkin.search.scan.tree import BLOCK, NO_BLOCK, START, STOP, grow_tree
from nearkin.search.scan.walk import Layout, find_homes, search_batch
from nearkin.search.shortlist import list_room
from nearkin.search.twins import chain_twins

_BLOCK_BYTES = 1 << 20  # the codes of the largest block; most are two thirds of that
_BLOCK_ROWS = 768, 4096
_BATCH_QUERIES = 160  # enough to repay fetching a block, and more for fetching k rows
_BATCH_BYTES = 1 << 20, 32 << 20  # one thread's working memory
_FEW_QUERIES = 24  # for each thread; with fewer, reading the codes costs more than using them


class Scan:
    """Exact search for any number of columns."""

    def __init__(self, metric: Metric, rows: NDArray[Any], ids: NDArray[np.int64]) -> None:
        self._rows = rows
        self._layout = _lay_out(gauge_of(metric, rows), rows, ids)

    @staticmethod
    def is_compiled() -> bool:
        """Tell whether a search of many queries has been run on this machine before."""
        return is_compiled(find_homes)

    def nearest(self, queries: NDArray[Any], k: int, rules: Eligibility) -> Hits:
        """Find the k nearest eligible rows for each query."""
        count, columns = queries.shape
        screening = len(self._layout.order) * (columns + 24) / 100
        cycles = (count + 4) * screening + count * (2000 + k * (columns + 200))
        threads = threads_for(cycles)
        if count < _FEW_QUERIES * threads and threads_for(4 * screening) > 1:
            return self._share_blocks(queries, k, rules, threads, cycles)
        return self._share_queries(queries, k, rules, threads, cycles)

    def _share_blocks(
        self, queries: NDArray[Any], k: int, rules: Eligibility, threads: int, cycles: float
    ) -> Hits:
        matrix, everyone = matrix_of(queries), np.arange(len(queries))
        parts, room = (
            [blank_hits(len(queries), k) for _ in range(threads)],
            list_room(k, matrix.columns),
        )

        def task(part: int, stop: StopFlag, _alive: object = queries) -> None:
            search_batch(
                self._layout, matrix, everyone, rules, parts[part], room, part, threads, stop
            )

        run_tasks(task, threads, threads, cycles)
        for others in parts[1:]:
            merge_hits(parts[0], others)
        return parts[0]

    def _share_queries(
        self, queries: NDArray[Any], k: int, rules: Eligibility, threads: int, cycles: float
    ) -> Hits:
        count, columns = queries.shape
        hits, matrix, room = blank_hits(count, k), matrix_of(queries), list_room(k, columns)
        each = 10 * columns + 20 * room
        # All threads together may use a twelfth of the rows' size in float32.
        budget = max(
            self._rows.size // (3 * threads), (_BATCH_QUERIES + 3 * k) * each, _BATCH_BYTES[0]
        )
        largest = max(min(budget, _BATCH_BYTES[1]) // each, MEMBERS)
        batches = min(-(-count // (largest * threads)) * threads, count)
        order = np.arange(count) if batches <= 1 else self._by_home(queries, k)

        def task(first: int, last: int, stop: StopFlag, _alive: object = queries) -> None:
            chosen = order[first:last]
            search_batch(self._layout, matrix, chosen, rules, hits, room, 0, 1, stop)

        run_batches(task, count, batches, threads, cycles)
        return hits

    def _by_home(self, queries: NDArray[Any], k: int) -> NDArray[np.int64]:
        """Order the queries so that each batch needs the same few blocks."""
        homes = np.empty(len(queries), np.int64)

        def task(start: int, stop: int) -> None:
            find_homes(self._layout, matrix_of(queries), k, start, homes[start:stop])

        run_ranges(task, len(queries), len(queries) * (3 * queries.shape[1] + 300))
        return np.argsort(homes)


def _lay_out(gauge: Gauge, rows: NDArray[Any], ids: NDArray[np.int64]) -> Layout:
    order, twins = chain_twins(rows, ids)
    sample = sample_rows(gauge, rows, order, min(max(len(order) // 64, 32), 768))
    sketcher = fit_sketcher(sample, gauge.width)
    larger = sample_to_rotate(len(order), gauge.width, sketched_share(sketcher, sample))
    for_axes = sample_rows(gauge, rows, order, larger) if larger else sample
    axes = fit_axes(for_axes, sketcher.centre, gauge.width, may_rotate=larger > 0)
    del for_axes
    sketches, embedded = sketch_rows(gauge, rows, order, sketcher)
    unembedded, kept = order[~embedded], np.count_nonzero(embedded)
    # Fill their places from the end, as a filtered copy would double the peak memory.
    holes, last = np.flatnonzero(~embedded[:kept]), kept + np.flatnonzero(embedded[kept:])
    order[holes], sketches[holes] = order[last], sketches[last]
    order, sketches = order[:kept], sketches[:kept]
    tree = grow_tree(sketches, order, int(np.clip(_BLOCK_BYTES // gauge.width, *_BLOCK_ROWS)))
    del sketches, embedded
    order = np.pad(order, (0, STRIP))[: len(order)]  # The last strip is read whole.
    leaves = tree.nodes[(tree.nodes[:, BLOCK] != NO_BLOCK) & (len(order) > 0)]
    grid = make_grid(gauge, rows, order, leaves[:, [START, STOP]].copy(), sample, axes)
    return Layout(
        gauge, matrix_of(rows), names_of(ids, twins), order, unembedded, sketcher, tree, grid
    )
