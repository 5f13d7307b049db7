"""The rows that a query's bounds have not ruled out, held until they must be measured.

Measuring a row costs a hundred times more than screening it, mostly to fetch it. So the search
is steered by upper bounds alone, and rows that later ones displace are never fetched.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import inline, inner
from nearkin.kernels.instructions import CHOSEN
from nearkin.kernels.lanes import DOUBLES
from nearkin.kernels.matrix import prefetch_row
from nearkin.kernels.select import bound_on_smallest
from nearkin.metrics.protocol import Metric, radius, widen
from nearkin.search.ranking import Ranking, measure, offer, record, resume

_ONE_TILE = CHOSEN.lanes * CHOSEN.strips + DOUBLES  # the most added between checks, and a vector
_AHEAD = 4  # rows fetched before they are measured


class Shortlists(NamedTuple):
    """One list for each query of a batch, by its slot. Lengths are between embedded vectors."""

    lows: NDArray[np.float64]  # [slot, room]
    highs: NDArray[np.float64]  # [slot, room]
    rows: NDArray[np.int32]  # [slot, room]
    sizes: NDArray[np.int64]  # [slot]
    due: NDArray[np.int64]  # [slot]: the size at which to thin it next
    reaches: NDArray[np.float64]  # [slot]: no row farther than this is in the answer


@inline
def list_room(k: int) -> int:
    """Leave room for k rows and the several times k that bounds often cannot tell from them."""
    return 4 * k + 256 + _ONE_TILE


@inline
def clear(lists: Shortlists, slot: int, k: int) -> None:
    """Empty a list, and leave its reach alone."""
    lists.sizes[slot], lists.due[slot] = 0, k


@inner
def thin(metric: Metric, lists: Shortlists, slot: int, k: int, columns: int) -> bool:
    """Draw in the reach to the k-th upper bound and drop what is beyond. Tell if it is still full."""
    lows, highs, rows, size = (
        lists.lows[slot],
        lists.highs[slot],
        lists.rows[slot],
        lists.sizes[slot],
    )
    reach, kept = lists.reaches[slot], 0
    if size >= k:
        reach = min(reach, widen(metric, bound_on_smallest(highs, size, k), columns))
    for place in range(size):
        low = lows[place]
        lows[kept], highs[kept], rows[kept] = low, highs[place], rows[place]
        kept += low <= reach
    limit = len(rows) - _ONE_TILE
    lists.reaches[slot], lists.sizes[slot] = reach, kept
    lists.due[slot] = min(kept + kept // 2 + 12, limit)
    return 8 * kept > 7 * limit


@inner
def settle(metric: Metric, ranking: Ranking, lists: Shortlists, slot: int, query: int) -> None:
    """Measure and rank a thinned list, and empty it.

    The likeliest rows go first, since their exact distances rule out many of the others.
    """
    lows, highs, rows, size = (
        lists.lows[slot],
        lists.highs[slot],
        lists.rows[slot],
        lists.sizes[slot],
    )
    matrix, k, reach = ranking.stored.rows, ranking.hits.ids.shape[1], lists.reaches[slot]
    tally, start = resume(metric, ranking, query), 0
    for keys in (highs, lows):
        stop = start
        for place in range(start, size):
            likely = keys[place] <= reach
            lows[place], lows[stop] = lows[stop], lows[place]
            rows[place], rows[stop] = rows[stop], rows[place]
            stop += likely
        farthest = 0.0
        for place in range(start - _AHEAD, stop):
            if place + _AHEAD < stop:
                prefetch_row(matrix, np.intp(rows[place + _AHEAD]))
            if place >= start:
                away = measure(metric, ranking, tally, np.intp(rows[place]))
                tally, farthest = (
                    offer(ranking, tally, np.intp(rows[place]), away),
                    max(farthest, away),
                )
        if stop - start >= k:
            reach = min(reach, reach_of(metric, ranking, farthest))
        start = stop
    lists.reaches[slot] = min(reach, reach_of(metric, ranking, record(ranking, tally)))
    clear(lists, slot, k)


@inline
def reach_of(metric: Metric, ranking: Ranking, distance: float) -> float:
    """Give a length that takes in every row measured at no more than this distance."""
    return widen(metric, radius(metric, distance), ranking.queries.columns)
