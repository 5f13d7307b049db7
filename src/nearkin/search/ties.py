"""Search for the k nearest rows and all that are tied with the k-th, on any method."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.search.index import Index
from nearkin.search.protocol import EVERY_ROW, Eligibility, Hits
from nearkin.search.widening import widening

# Distances or votes within this factor of each other differ only by rounding.
TIED = 1 + 1e-9


def nearest_with_ties(
    index: Index, queries: NDArray[Any], k: int, rules: Eligibility = EVERY_ROW
) -> Iterator[tuple[NDArray[np.intp], Hits]]:
    """Yield the numbers of some queries with their hits, until each query has had its turn.

    The hits run at least to the end of the k-th's tie. Most ties are short, so a few spare
    places settle most queries, and only the rest are searched again.
    """

    def search(chosen: NDArray[np.intp], width: int) -> Hits:
        return index.search_eligible(queries[chosen], width, rules.of_queries(chosen))

    def passes_tie(_: object, hits: Hits) -> NDArray[np.bool_]:
        return hits.distances[:, -1] > hits.distances[:, min(k, len(index)) - 1] * TIED

    return widening(search, np.arange(len(queries)), k + k // 8 + 2, len(index), passes_tie)
