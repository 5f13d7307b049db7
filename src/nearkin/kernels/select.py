"""Keep the k smallest, without a heap.

A heap pays a mispredicted branch at each level for each entry. Here entries are appended, and
thinned or sorted in bulk by vector comparisons.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, inline, inner
from nearkin.kernels.lanes import (
    DOUBLES,
    Lanes,
    bits_of,
    count_bits,
    filled,
    highest,
    load,
    lowest,
    maximum,
    minimum,
    pack,
    store,
    where,
)

_MOST_HALVINGS, _ENOUGH_HALVINGS = 24, 80  # The second parts any two numbers.
FEW = 4 * DOUBLES  # up to this many values, comparing all pairs beats halving
_PLACES = np.arange(FEW, dtype=np.float64)
_WORTH_BINS, _FULLEST_BIN = 48, 12
_RUN = 128  # up to this length, comparing all pairs beats merging


@inline
def _count_below(values: NDArray[np.float64], count: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """For each of up to `FEW` values, count those that are smaller. It has no branch on them."""
    first, second = load(values, 0), load(values, DOUBLES)
    third, fourth = load(values, 2 * DOUBLES), load(values, 3 * DOUBLES)
    firsts = seconds = thirds = fourths = filled(0.0)
    for other in values[:count]:
        firsts = where(other < first, firsts + 1.0, firsts)
        seconds = where(other < second, seconds + 1.0, seconds)
        thirds = where(other < third, thirds + 1.0, thirds)
        fourths = where(other < fourth, fourths + 1.0, fourths)
    return firsts, seconds, thirds, fourths


@inline
def kth_of_few(values: NDArray[np.float64], count: int, k: int) -> float:
    """Like `kth_smallest`, for at most `FEW` values in an array at least that long."""
    counts, most = _count_below(values, count), filled(-np.inf)
    for part in range(FEW // DOUBLES):
        is_early = (counts[part] < k) & (load(_PLACES, part * DOUBLES) < count)
        most = maximum(most, where(is_early, load(values, part * DOUBLES), -np.inf))
    return highest(most)


@inline
def order_of_few(values: NDArray[np.float64], count: int, order: NDArray[np.int32]) -> bool:
    """List the places of at most `FEW` values, smallest first. Tell whether they all differ."""
    counts, seen = _count_below(values, count), 0
    for part in range(FEW // DOUBLES):
        store(order, FEW + part * DOUBLES, counts[part])
    for place in range(count):
        order[np.uint32(order[FEW + place])] = place
        seen += order[FEW + place]
    return seen == count * (count - 1) // 2


@inline
def kth_smallest(values: NDArray[np.float64], count: int, k: int) -> float:
    """Find it with no branch on the values, by comparing all pairs. A vector's room follows."""
    store(values, count, filled(np.inf))
    least, others = filled(np.inf), values[:count]
    for start in range(0, count, 2 * DOUBLES):
        first, second = load(values, start), load(values, min(start + DOUBLES, count))
        first_ranks = second_ranks = filled(as_int(0))
        for other in others:
            first_ranks = where(other <= first, first_ranks + 1, first_ranks)
            second_ranks = where(other <= second, second_ranks + 1, second_ranks)
        least = minimum(least, where(first_ranks > k - 1, first, np.inf))
        least = minimum(least, where(second_ranks > k - 1, second, np.inf))
    return lowest(least)


@inline
def bound_on_smallest(values: NDArray[np.float64], count: int, k: int) -> float:
    """Give a number that at least k of `values[:count]` do not exceed, and seldom many more.

    The values are finite and not negative, k <= count, and a vector's room follows them.
    """
    return _bound(values, count, k, k + (k >> 4), as_int(_MOST_HALVINGS))


@inline
def keep_smallest(values: NDArray[np.float64], count: int, k: int, most: int) -> tuple[int, float]:
    """Close up from k to `most` of the smallest values. Give their count, and a bound on them.

    The values are as for `bound_on_smallest`, and also distinct and above 0.
    """
    bound, kept = _bound(values, count, k, most, as_int(_ENOUGH_HALVINGS)), 0
    for start in range(0, count, DOUBLES):
        bits = bits_of(load(values, start) <= bound)  # Infinities now follow them.
        pack(values, start, bits, values, kept)
        kept += count_bits(bits)
    return kept, bound


@inner
def _bound(values: NDArray[np.float64], count: int, k: int, room: int, halvings: int) -> float:
    if count <= FEW:
        return kth_smallest(values, count, k)
    store(values, count, filled(values[0]))
    least = most = load(values, 0)
    for start in range(DOUBLES, count, DOUBLES):
        least, most = minimum(least, load(values, start)), maximum(most, load(values, start))
    store(values, count, filled(np.inf))
    low, high, within = lowest(least), highest(most), count
    for _ in range(halvings):
        if within <= room or low >= high:
            break
        # Halve the exponent while the range is vast, so that one outlier costs few steps.
        middle = np.sqrt(low) * np.sqrt(high) if 0 < 16 * low < high else (low + high) / 2
        below = 0
        for start in range(0, count, DOUBLES):
            below += count_bits(bits_of(load(values, start) <= middle))
        enough = below >= k
        low = low if enough else middle
        high = middle if enough else high
        within = below if enough else within
    return high


@inline
def keep_within(keys: NDArray[np.float64], rows: NDArray[np.int32], size: int, limit: float) -> int:
    """Close up the keys that are within a limit, and their rows with them. Count those."""
    kept = 0
    for start in range(0, size, DOUBLES):
        bits = bits_of(load(keys, start) <= limit) & ((1 << min(size - start, DOUBLES)) - 1)
        pack(keys, start, bits, keys, kept)
        pack(rows, start, bits, rows, kept)
        kept += count_bits(bits)
    return kept


class Pairs(NamedTuple):
    """Distances with their ids."""

    distances: NDArray[np.float64]
    ids: NDArray[np.int64]


@inline
def precedes(distance: Any, id_: Any, other_distance: Any, other_id: Any) -> Any:
    """The order of every answer: by distance, then by id."""
    return (distance < other_distance) | ((distance == other_distance) & (id_ < other_id))


@inline
def move_pair(source: Pairs, taken: int, target: Pairs, place: int) -> None:
    """Copy one pair."""
    target.distances[place], target.ids[place] = source.distances[taken], source.ids[taken]


@inner
def sort_pairs(pairs: Pairs, spare: Pairs, bins: NDArray[np.int32], count: int) -> Pairs:
    """Sort the first `count` pairs, whose ids all differ, into one of the two, and give that.

    Both need a vector's room after them, and `bins` is as long.
    """
    if count > _WORTH_BINS and _sort_by_bins(pairs, spare, bins[: count + 1]):
        return spare
    for start in range(0, count, _RUN):
        _sort_run(pairs, spare, start, min(start + _RUN, count))
    run = _RUN
    while run < count:
        for start in range(0, count, 2 * run):
            _merge_runs(spare, pairs, start, min(start + run, count), min(start + 2 * run, count))
        pairs, spare, run = spare, pairs, 2 * run
    return spare


@inline
def _sort_by_bins(source: Pairs, target: Pairs, bins: NDArray[np.int32]) -> bool:
    """Deal the pairs to as many bins, and mend the order in each. Give up if one is crowded."""
    count, low, high = len(bins) - 1, np.inf, -np.inf
    for place in range(count):
        low, high = min(low, source.distances[place]), max(high, source.distances[place])
        bins[place] = 0
    if not 1e-300 < high - low < np.inf:
        return False
    scale, fullest, start = 1 / (high - low), 0, 0
    for place in range(count):
        bins[_bin_of(source.distances[place], low, scale, count)] += 1
    for place in range(count):
        fullest, start, bins[place] = max(fullest, bins[place]), start + bins[place], start
    if fullest > _FULLEST_BIN:
        return False
    for place in range(count):
        own = _bin_of(source.distances[place], low, scale, count)
        move_pair(source, place, target, as_int(np.uint32(bins[own])))
        bins[own] += 1
    for place in range(1, count):
        distance, id_, hole = target.distances[place], target.ids[place], place
        while hole and precedes(distance, id_, target.distances[hole - 1], target.ids[hole - 1]):
            move_pair(target, hole - 1, target, hole)
            hole -= 1
        target.distances[hole], target.ids[hole] = distance, id_
    return True


@inline
def _bin_of(distance: float, low: float, scale: float, count: int) -> Any:
    """Neighbours crowd towards the far end, so the bins there are narrower."""
    along = (distance - low) * scale
    return np.uint32(along * along * (count - 1))


@inline
def _sort_run(source: Pairs, target: Pairs, start: int, stop: int) -> None:
    """Put each pair where the count of those before it says."""
    size = stop - start
    # Distances alone nearly always settle it. If not, the places add up to too little.
    if _place(source, target, start, stop, False) < size * (size - 1) // 2:
        _place(source, target, start, stop, True)


@inline
def _place(source: Pairs, target: Pairs, start: int, stop: int, by_id_too: bool) -> int:
    others, other_ids, all_places = source.distances[start:stop], source.ids[start:stop], 0
    for first in range(start, stop, DOUBLES):
        distances, ids = load(source.distances, first), load(source.ids, first)
        places = filled(as_int(0))
        for other in range(len(others)):
            if by_id_too:
                earlier = precedes(others[other], other_ids[other], distances, ids)
            else:
                earlier = others[other] < distances
            places = where(earlier, places + 1, places)
        for lane in range(min(DOUBLES, stop - first)):
            move_pair(source, first + lane, target, start + places[lane])
            all_places += places[lane]
    return all_places


@inline
def _merge_runs(source: Pairs, target: Pairs, start: int, middle: int, stop: int) -> None:
    distances, ids, left, right = source.distances, source.ids, start, middle
    for place in range(start, stop):
        ahead = precedes(distances[left], ids[left], distances[right], ids[right])
        from_left = (right == stop) | ((left < middle) & ahead)
        move_pair(source, left if from_left else right, target, place)
        left += from_left
        right += not from_left
