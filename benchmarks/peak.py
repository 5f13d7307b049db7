"""The most 8-bit products that this processor can sum in a second: the tile alone, in cache."""

import functools
import time

import numpy as np
from numba import njit

from nearkin.kernels.instructions import CHOSEN
from nearkin.kernels.matrix import aligned_zeros
from nearkin.kernels.threads import thread_count
from nearkin.kernels.tile import PLACES, QUAD, TileQueries, TileRows, full_tile

_COLUMNS, _REPEATS = 2048, 5000


@njit
def _spin(rows: TileRows, queries: TileQueries, repeats: int) -> None:
    for repeat in range(repeats):
        queries.codes[0, 0] = repeat  # or the compiler would do the work once
        full_tile(rows, queries, 0, 0, 0, 0)


@functools.cache
def peak_products_per_second() -> float:
    """Measure one thread, and multiply by the threads."""
    count, members = CHOSEN.strips * CHOSEN.lanes, CHOSEN.queries
    rows = TileRows(
        aligned_zeros((CHOSEN.strips, _COLUMNS // QUAD, CHOSEN.lanes, QUAD), np.int8),
        np.zeros(count, np.float32),
        np.zeros((1, count), np.float32),
        np.array([_COLUMNS // QUAD]),
    )
    queries = TileQueries(
        np.zeros((members, _COLUMNS), np.int8),
        *np.zeros((2, members, 1), np.float32),
        np.zeros(members, np.float32),
        np.zeros((members, PLACES, CHOSEN.lanes), np.int32),
        np.zeros((members, PLACES), np.uint16),
        np.zeros(1, np.uint64),
    )
    times = []
    for _ in range(10):
        start = time.perf_counter()
        _spin(rows, queries, _REPEATS)
        times.append(time.perf_counter() - start)
    return thread_count() * _REPEATS * count * members * _COLUMNS / min(times)
