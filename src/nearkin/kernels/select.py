"""Keep the k smallest, without a heap.

A heap pays a mispredicted branch at each level for each entry. Here entries are appended, and
thinned or sorted in bulk by vector comparisons.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import inline, inner, kernel
from nearkin.kernels.lanes import DOUBLES, count_at_most, highest, load, lowest, maximum, minimum

_MOST_HALVINGS = 24
_RUN = 128  # up to this length, comparing all pairs beats merging


@inner
def bound_on_smallest(values: NDArray[np.float64], count: int, k: int) -> float:
    """Give a number that at least k of `values[:count]` do not exceed, and seldom many more.

    The values are finite and not negative, k <= count, and a vector's room follows them.
    """
    for spare in range(count, count + DOUBLES):
        values[spare] = values[0]
    least = most = load(values, 0)
    for start in range(DOUBLES, count, DOUBLES):
        least, most = minimum(least, load(values, start)), maximum(most, load(values, start))
    for spare in range(count, count + DOUBLES):
        values[spare] = np.inf
    low, high, within = lowest(least), highest(most), count
    for _ in range(_MOST_HALVINGS):
        if within <= k + (k >> 3) or low >= high:
            break
        # Halve the exponent while the range is vast, so that one outlier costs few steps.
        middle = np.sqrt(low) * np.sqrt(high) if 0 < 16 * low < high else (low + high) / 2
        below = 0
        for start in range(0, count, DOUBLES):
            below += count_at_most(load(values, start), middle)
        enough = below >= k
        low = low if enough else middle
        high = middle if enough else high
        within = below if enough else within
    return high


class Pairs(NamedTuple):
    """Room to sort distances with their ids. Row 0 holds the pairs and row 1 is scratch."""

    distances: NDArray[np.float64]  # [2, room]
    ids: NDArray[np.int64]  # [2, room]


@inline
def precedes(distance: float, id_: int, other_distance: float, other_id: int) -> bool:
    """The order of every answer: by distance, then by id."""
    return (distance < other_distance) | ((distance == other_distance) & (id_ < other_id))


@inline
def _sort_run(pairs: Pairs, source: int, start: int, stop: int) -> None:
    """Put each pair where the count of those before it says, in the other row."""
    distances, ids = pairs.distances[source, start:stop], pairs.ids[source, start:stop]
    for entry in range(len(ids)):
        distance, id_, place = distances[entry], ids[entry], start
        for other in range(len(ids)):
            place += precedes(distances[other], ids[other], distance, id_)
        pairs.distances[1 - source, place], pairs.ids[1 - source, place] = distance, id_


@inline
def _merge_runs(pairs: Pairs, source: int, start: int, middle: int, stop: int) -> None:
    distances, ids = pairs.distances[source], pairs.ids[source]
    left, right = start, middle
    for place in range(start, stop):
        from_left = right == stop or (
            left < middle and precedes(distances[left], ids[left], distances[right], ids[right])
        )
        taken = left if from_left else right
        pairs.distances[1 - source, place], pairs.ids[1 - source, place] = (
            distances[taken],
            ids[taken],
        )
        left += from_left
        right += not from_left


@inner
def sort_pairs(pairs: Pairs, count: int) -> None:
    """Sort the first `count` pairs, whose ids all differ."""
    for start in range(0, count, _RUN):
        _sort_run(pairs, np.intp(0), start, min(start + _RUN, count))
    source, run = np.intp(1), _RUN
    while run < count:
        for start in range(0, count, 2 * run):
            _merge_runs(pairs, source, start, min(start + run, count), min(start + 2 * run, count))
        source, run = 1 - source, 2 * run
    for place in range(count if source else 0):
        pairs.distances[0, place], pairs.ids[0, place] = (
            pairs.distances[1, place],
            pairs.ids[1, place],
        )


@kernel
def merge_parts(
    ids: NDArray[np.int64], distances: NDArray[np.float64], counts: NDArray[np.int64]
) -> None:
    """Merge answers [part, query, k] from disjoint sets of rows into part 0."""
    parts, queries, k = ids.shape
    pairs = Pairs(np.empty((2, parts * k)), np.empty((2, parts * k), np.int64))
    for query in range(queries):
        count = 0
        for part in range(parts):
            for place in range(counts[part, query]):
                pairs.distances[0, count] = distances[part, query, place]
                pairs.ids[0, count] = ids[part, query, place]
                count += 1
        sort_pairs(pairs, count)
        counts[0, query] = min(count, k)
        for place in range(counts[0, query]):
            distances[0, query, place], ids[0, query, place] = (
                pairs.distances[0, place],
                pairs.ids[0, place],
            )
