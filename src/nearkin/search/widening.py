"""Find however many rows each query needs, on any method, by asking again for more."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from nearkin.search.protocol import Hits

type Search = Callable[[NDArray[np.intp], int], Hits]  # for some queries' numbers, and k
_MOST_HITS = 1 << 20  # held at one time


def widening(
    search: Search,
    waiting: NDArray[np.intp],
    width: int,
    rows: int,
    is_enough: Callable[[NDArray[np.intp], Hits], NDArray[np.bool_]],
) -> Iterator[tuple[NDArray[np.intp], Hits]]:
    """Yield the numbers of some queries with their hits, until each has enough or no more."""
    while len(waiting):
        width, unsettled = min(width, rows), []
        step = max(_MOST_HITS // max(width, 1), 1)
        for start in range(0, len(waiting), step):
            chosen = waiting[start : start + step]
            hits = search(chosen, width)
            settled = (hits.counts < width) | (width == rows) | is_enough(chosen, hits)
            if (count := np.count_nonzero(settled)) == len(chosen):
                yield chosen, hits
                continue
            unsettled.append(chosen[~settled])
            if count:
                yield chosen[settled], hits.of_queries(settled)
        waiting, width = np.concatenate(unsettled) if unsettled else waiting[:0], 3 * width
