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


def first_width(k: int) -> int:
    """Most ties are short, so a few spare places settle most queries."""
    return k + k // 8 + 2


def passes_tie(hits: Hits, k: int) -> NDArray[np.bool_]:
    """Tell which queries' hits run past the k-th's tie, of those that fill all their places."""
    with np.errstate(all="ignore"):  # The others' hold anything.
        return hits.distances[:, -1] > hits.distances[:, k - 1] * TIED


def nearest_with_ties(
    index: Index, queries: NDArray[Any], k: int, rules: Eligibility = EVERY_ROW
) -> Iterator[tuple[NDArray[np.intp], Hits]]:
    """Yield the numbers of some queries with their hits, until each query has had its turn.

    The hits run at least to the end of the k-th's tie.
    """

    def search(chosen: NDArray[np.intp], width: int) -> Hits:
        return index.search_eligible(queries[chosen], width, rules.of_queries(chosen))

    k, everyone = min(k, len(index)), np.arange(len(queries))
    return widening(
        search, everyone, first_width(k), len(index), lambda _, hits: passes_tie(hits, k)
    )
