"""Search for the k nearest rows and all that are tied with the k-th, on any method."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.search.index import Index
from nearkin.search.protocol import EVERY_ROW, Eligibility, Hits

# Distances or votes within this factor of each other differ only by rounding.
TIED = 1 + 1e-9
_MOST_HITS = 1 << 20  # held at one time


def nearest_with_ties(
    index: Index, queries: NDArray[Any], k: int, rules: Eligibility = EVERY_ROW
) -> Iterator[tuple[NDArray[np.intp], Hits]]:
    """Yield the numbers of some queries with their hits, until each query has had its turn.

    The hits run at least to the end of the k-th's tie. Most ties are short, so a few spare
    places settle most queries, and only the rest are searched again.
    """
    waiting, width = np.arange(len(queries)), k + k // 8 + 2
    while len(waiting):
        width, unsettled = min(width, len(index)), []
        step = max(_MOST_HITS // width, 1)
        for start in range(0, len(waiting), step):
            chosen = waiting[start : start + step]
            hits = index.search_eligible(queries[chosen], width, rules.of_queries(chosen))
            settled = (hits.counts < width) | (width == len(index))
            settled |= hits.distances[:, -1] > hits.distances[:, min(k, width) - 1] * TIED
            unsettled.append(chosen[~settled])
            if settled.any():
                yield chosen[settled], hits.of_queries(settled)
        waiting, width = np.concatenate(unsettled), 3 * width
