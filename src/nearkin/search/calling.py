"""Search under a function that only Python can call."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.metrics import Function
from nearkin.metrics.function import NOT_A_DISTANCE
from nearkin.search.protocol import Eligibility, Hits, blank_hits
from nearkin.search.ranking import Names, rank_given
from nearkin.search.twins import NO_TWINS


class Calling:
    """Measures every allowed row, on the caller's thread."""

    def __init__(self, metric: Function, rows: NDArray[Any], ids: NDArray[np.int64]) -> None:
        self._function, self._rows, self._names = metric.function, rows, Names(ids, NO_TWINS)

    def nearest(self, queries: NDArray[Any], k: int, rules: Eligibility) -> Hits:
        """Find the k nearest eligible rows for each query."""
        hits, numbers = blank_hits(len(queries), k), np.arange(len(self._rows), dtype=np.int32)
        numbers = numbers[rules.allowed] if len(rules.allowed) else numbers
        rows = self._rows[numbers].astype(np.float64, copy=False)
        for number, given in enumerate(queries):
            query = given.astype(np.float64)
            rows.flags.writeable = query.flags.writeable = False
            distances = np.array([self._function(query, row) for row in rows], np.float64)
            if distances.ndim != 1 or not np.isfinite(distances).all():
                raise InputError(NOT_A_DISTANCE)
            rank_given(self._names, rules, hits, number, numbers, distances)
        return hits
