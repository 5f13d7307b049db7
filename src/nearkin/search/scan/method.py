"""The scan as a search method: build its layout, and share each search among threads."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.matrix import matrix_of
from nearkin.kernels.select import merge_parts
from nearkin.kernels.threads import StopFlag, run_ranges, run_tasks, threads_for
from nearkin.metrics import Metric
from nearkin.search.protocol import Eligibility, Hits
from nearkin.search.ranking import Stored
from nearkin.search.scan.grid import make_grid
from nearkin.search.scan.sketch import fit_sketcher, sample_rows, sketch_rows
from nearkin.search.scan.tree import BLOCK, NO_BLOCK, START, STOP, grow_tree
from nearkin.search.scan.walk import Layout, find_homes, search_batch
from nearkin.search.twins import chain_twins

_BLOCK_BYTES = (
    int(os.environ.get("BB", 1024)) << 10
)  # the codes of the largest block; most are two thirds of that
_BLOCK_ROWS = 768, int(os.environ.get("BR", 2048))
_BATCH_BYTES = int(os.environ.get("BATCH", 4)) << 20  # one thread's working memory
_FEW_QUERIES = 24  # for each thread; with fewer, reading the codes costs more than using them


class Scan:
    """Exact search for any number of columns."""

    def __init__(self, metric: Metric, rows: NDArray[Any], ids: NDArray[np.int64]) -> None:
        self._metric, self._rows = metric, rows
        self._layout = _lay_out(metric, rows, ids)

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
        ids, distances, counts = _blank_hits((threads, len(queries)), k)
        counts.fill(0)

        def task(part: int, stop: StopFlag, _alive: object = queries) -> None:
            hits = Hits(ids[part], distances[part], counts[part])
            search_batch(
                self._metric, self._layout, matrix, everyone, rules, hits, part, threads, stop
            )

        run_tasks(task, threads, threads, cycles)
        merge_parts(ids, distances, counts)
        return Hits(ids[0].copy(), distances[0].copy(), counts[0].copy())

    def _share_queries(
        self, queries: NDArray[Any], k: int, rules: Eligibility, threads: int, cycles: float
    ) -> Hits:
        count, columns = queries.shape
        hits, matrix = _blank_hits((count,), k), matrix_of(queries)
        largest = max(_BATCH_BYTES // (8 * columns + 80 * k + 2000), 6)
        batches = min(-(-count // (largest * threads)) * threads, count)
        order = np.arange(count) if batches <= 1 else self._by_home(queries, k)

        def task(batch: int, stop: StopFlag, _alive: object = queries) -> None:
            chosen = order[batch * count // batches : (batch + 1) * count // batches]
            search_batch(self._metric, self._layout, matrix, chosen, rules, hits, 0, 1, stop)

        run_tasks(task, batches, threads, cycles)
        return hits

    def _by_home(self, queries: NDArray[Any], k: int) -> NDArray[np.int64]:
        """Order the queries so that each batch needs the same few blocks."""
        homes = np.empty(len(queries), np.int64)

        def task(start: int, stop: int) -> None:
            find_homes(self._metric, self._layout, matrix_of(queries), k, start, homes[start:stop])

        run_ranges(task, len(queries), len(queries) * (3 * queries.shape[1] + 300))
        return np.argsort(homes)


def _blank_hits(shape: tuple[int, ...], k: int) -> Hits:
    return Hits(np.empty((*shape, k), np.int64), np.empty((*shape, k)), np.empty(shape, np.int64))


def _lay_out(metric: Metric, rows: NDArray[Any], ids: NDArray[np.int64]) -> Layout:
    columns = rows.shape[1]
    order, twins = chain_twins(rows, ids)
    sample = sample_rows(metric, rows, order)
    sketcher = fit_sketcher(sample, columns)
    spreads = np.einsum("ij,ij->j", sample, sample)[:columns]
    sketches, embedded = sketch_rows(metric, rows, order, sketcher)
    unembedded, kept = order[~embedded], np.count_nonzero(embedded)
    # Fill their places from the end, as a filtered copy would double the peak memory.
    holes, last = np.flatnonzero(~embedded[:kept]), kept + np.flatnonzero(embedded[kept:])
    order[holes], sketches[holes] = order[last], sketches[last]
    order, sketches = order[:kept], sketches[:kept]
    tree = grow_tree(sketches, order, int(np.clip(_BLOCK_BYTES // columns, *_BLOCK_ROWS)))
    del sample, sketches, embedded
    leaves = tree.nodes[(tree.nodes[:, BLOCK] != NO_BLOCK) & (len(order) > 0)]
    grid = make_grid(metric, rows, order, leaves[:, [START, STOP]].copy(), spreads)
    return Layout(Stored(matrix_of(rows), ids, twins), order, unembedded, sketcher, tree, grid)
