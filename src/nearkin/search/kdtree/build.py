"""Grow the tree, by moving the points themselves until each leaf's lie together.

Cuts are near medians and boxes are measured afterwards. So no order of the rows, and no number of
equal values, can make the tree deep or wrong.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, as_int, inline, inner, kernel
from nearkin.kernels.lanes import (
    DOUBLES,
    bits_of,
    count_bits,
    filled,
    highest,
    load,
    lowest,
    maximum,
    minimum,
    pack,
    where,
)
from nearkin.kernels.matrix import aligned_zeros
from nearkin.kernels.select import kth_smallest
from nearkin.kernels.threads import run_tasks, threads_for
from nearkin.kernels.vectors import Vector
from nearkin.search.keys import STRIP

CHILDREN = DOUBLES
MOST_DEPTH = 80  # No child has over three quarters of its parent's points.
# A link is 0 for no child. Its low bits hold a leaf's size, and the rest where its points start.
# With a size of 0, the rest says how many nodes further on the child is.
SIZE_BITS = 6
SIZE_MASK = (1 << SIZE_BITS) - 1
LOWS, HIGHS = range(2)
_LEAST_LEAF = STRIP // 4
_SAMPLE = 15, 63  # points to choose a cut by, in small parts and in large
_USUAL_FAN = 6  # parts that fit in a node, with room for cuts that are off centre
_PLACES = np.arange(STRIP, dtype=np.float64)


class Tree(NamedTuple):
    """The root is node 0."""

    points: NDArray[np.float64]  # [column, position], with a strip's room after the last
    order: NDArray[np.int32]  # [position]: its row, with the same room
    links: NDArray[np.int64]  # [node, child]
    boxes: NDArray[np.float64]  # [node, column, low or high, child]


class _Work(NamedTuple):
    """One thread's means of cutting."""

    points: NDArray[np.float64]
    order: NDArray[np.int32]
    emphasis: Vector  # [column]: what a unit of spread counts for
    sample: Vector
    sides: NDArray[np.uint8]  # a bit for each point: whether it goes first
    spare_values: Vector
    spare_rows: NDArray[np.int32]
    repeats: NDArray[np.int64]  # [1]: the points in parts whose samples were all one point


def grow(
    points: NDArray[np.float64], order: NDArray[np.int32], count: int, emphasis: Vector
) -> tuple[Tree, int]:
    """Arrange the first `count` points. Also give a rough count of those with many copies."""
    cycles = count * (len(points) + 1) * 2 * count.bit_length()
    threads, cuts = threads_for(cycles / 4), np.zeros(CHILDREN + 1, np.int64)
    cuts[1], parts = count, 1
    if threads > 1 and count > STRIP * CHILDREN**2:
        parts = _divide_top(points, order, emphasis, count, cuts)
    grown: list[tuple[NDArray[np.int64], int]] = [(cuts, 0)] * parts

    def grow_part(part: int, _: object) -> None:
        grown[part] = _grow(points, order, emphasis, cuts[part], cuts[part + 1])

    run_tasks(grow_part, parts, threads, cycles)
    top = int(parts > 1)
    starts = np.cumsum([top, *(len(links) for links, _ in grown)])
    links = aligned_zeros((starts[-1], CHILDREN), np.int64)
    links[0, :parts] = starts[:-1] << SIZE_BITS
    np.concatenate([each for each, _ in grown], out=links[top:])
    tree = Tree(
        points, order, links, aligned_zeros((len(links), len(points), 2, CHILDREN), np.float64)
    )
    run_tasks(lambda part, _: _box(tree, starts[part], starts[part + 1]), parts, threads, cycles)
    _box(tree, 0, top)
    return tree, sum(repeats for _, repeats in grown)


@kernel
def _divide_top(
    points: NDArray[np.float64],
    order: NDArray[np.int32],
    emphasis: Vector,
    count: int,
    cuts: NDArray[np.int64],
) -> int:
    return _divide(_new_work(points, order, emphasis, count), cuts, 0, count, 0)


@kernel
def _grow(
    points: NDArray[np.float64], order: NDArray[np.int32], emphasis: Vector, start: int, stop: int
) -> tuple[NDArray[np.int64], int]:
    """Give the links of a tree over some of the points, with each node before its children."""
    work, cuts = _new_work(points, order, emphasis, stop - start), np.empty(CHILDREN + 1, np.int64)
    links = np.empty(((stop - start) // _LEAST_LEAF + 1, CHILDREN), np.int64)
    waiting = np.empty((MOST_DEPTH * CHILDREN, 4), np.int64)
    waiting[0, 0], waiting[0, 1], waiting[0, 2], waiting[0, 3] = start, stop, 0, 0
    top, nodes = 1, 0
    while top:
        top -= 1
        node, parent, nodes = nodes, waiting[top, 2], nodes + 1
        links[parent, waiting[top, 3]] = (node - parent) << SIZE_BITS
        # Parts are cut to a size that will fill the nodes below them.
        start, stop, largest = waiting[top, 0], waiting[top, 1], STRIP
        while largest * _USUAL_FAN < stop - start:
            largest *= _USUAL_FAN
        parts = _divide(work, cuts, start, stop, largest)
        for child in range(CHILDREN - 1, -1, -1):
            size = cuts[child + 1] - cuts[child] if child < parts else 0
            links[node, child] = (cuts[child] << SIZE_BITS) + size if size else 0
            if size > STRIP:
                waiting[top, 0], waiting[top, 1] = cuts[child], cuts[child + 1]
                waiting[top, 2], waiting[top, 3] = node, child
                top += 1
    return links[:nodes], work.repeats[0]


@allocating
def _new_work(
    points: NDArray[np.float64], order: NDArray[np.int32], emphasis: Vector, count: int
) -> _Work:
    room = count + 2 * DOUBLES
    return _Work(
        points,
        order,
        emphasis,
        np.empty(_SAMPLE[1] + 2 * DOUBLES),
        np.empty(room // DOUBLES, np.uint8),
        np.empty(room),
        np.empty(room, np.int32),
        np.zeros(1, np.int64),
    )


@inner
def _divide(work: _Work, cuts: NDArray[np.int64], start: int, stop: int, largest: int) -> int:
    """Halve the largest part, until none is too large or the node is full. Count the parts."""
    cuts[0], cuts[1], parts = start, stop, 1
    while parts < CHILDREN:
        widest = 0
        for part in range(1, parts):
            widest = (
                part if cuts[part + 1] - cuts[part] > cuts[widest + 1] - cuts[widest] else widest
            )
        if cuts[widest + 1] - cuts[widest] <= largest:
            break
        for part in range(parts, widest, -1):
            cuts[part + 1] = cuts[part]
        cuts[widest + 1], parts = _halve(work, cuts[widest], cuts[widest + 1]), parts + 1
    return parts


@inner
def _halve(work: _Work, start: int, stop: int) -> int:
    """Order points across their widest column about some place in their middle half."""
    column, spread = 0, 0.0
    for other in range(len(work.points)):
        size = _take_sample(work, other, start, stop)
        least = most = load(work.sample, 0)
        for place in range(DOUBLES, size, DOUBLES):
            least, most = (
                minimum(least, load(work.sample, place)),
                maximum(most, load(work.sample, place)),
            )
        wide = (highest(most) - lowest(least)) * work.emphasis[other]
        column, spread = other if wide > spread else column, max(wide, spread)
    work.repeats[0] += (stop - start) * (spread == 0)

    middle, margin = (start + stop) // 2, (stop - start) // 4 - 1
    while True:
        size = _take_sample(work, column, start, stop)
        # The pivot's rank in the sample is the middle's among the points that are left.
        pivot = kth_smallest(work.sample, size, (middle - start) * size // (stop - start) + 1)
        below = _partition(work, column, start, stop, pivot, False)
        if abs(below - middle) <= margin:
            return below
        if below > middle:
            stop = below
            continue
        start = _partition(work, column, below, stop, pivot, True)
        if start >= middle - margin:
            return min(start, middle)


@inline
def _take_sample(work: _Work, column: int, start: int, stop: int) -> int:
    """Take evenly spaced values, with the last repeated to a whole vector."""
    size, values = _SAMPLE[1] if stop - start > 1024 else _SAMPLE[0], work.points[column]
    step = ((stop - start) << 16) // size
    for place in range(size):
        work.sample[place] = values[np.uintp(start + ((place * step + step // 2) >> 16))]
    work.sample[size] = work.sample[size - 1]
    return size


@inner
def _partition(work: _Work, column: int, start: int, stop: int, pivot: float, ties: bool) -> int:
    """Move to the front the points below the pivot, and perhaps those at it. Give their end."""
    values, firsts = work.points[column], 0
    for place in range(start, stop, DOUBLES):
        lanes = load(values, place)
        bits = bits_of(lanes <= pivot) if ties else bits_of(lanes < pivot)
        bits &= (1 << min(stop - place, DOUBLES)) - 1
        work.sides[np.uintp(place - start) // np.uintp(DOUBLES)] = bits
        firsts += count_bits(bits)
    for each in range(len(work.points)):
        _move(work.points[each, start:stop], work.sides, work.spare_values)
    _move(work.order[start:stop], work.sides, work.spare_rows)
    return start + firsts


@inline
def _move(values: NDArray[np.number], sides: NDArray[np.uint8], spare: NDArray[np.number]) -> None:
    """Nothing past the values is written, as another thread may own it."""
    whole, firsts, lasts = len(values) // DOUBLES, 0, 0
    for vector in range(whole):
        bits = as_int(sides[vector])
        pack(values, vector * DOUBLES, bits ^ 0xFF, spare, lasts)
        pack(values, vector * DOUBLES, bits, values, firsts)
        firsts, lasts = firsts + count_bits(bits), lasts + DOUBLES - count_bits(bits)
    bits = as_int(sides[whole])
    for place in range(whole * DOUBLES, len(values)):
        values[np.uintp(firsts)] = spare[np.uintp(lasts)] = values[np.uintp(place)]
        firsts, lasts, bits = firsts + (bits & 1), lasts + 1 - (bits & 1), bits >> 1
    rest = values[firsts:]
    for place in range(len(rest)):
        rest[place] = spare[place]


@kernel
def _box(tree: Tree, first: int, last: int) -> None:
    """Measure the boxes of some nodes' children, from the leaves up."""
    for node in range(last - 1, first - 1, -1):
        for child in range(CHILDREN):
            link = tree.links[node, child]
            place, size = link >> SIZE_BITS, link & SIZE_MASK
            for column in range(len(tree.points) if link else 0):
                least, most = filled(np.inf), filled(-np.inf)
                for start in range(0, size, DOUBLES):
                    values, own = (
                        load(tree.points[column], place + start),
                        load(_PLACES, start) < size,
                    )
                    least = minimum(least, where(own, values, np.inf))
                    most = maximum(most, where(own, values, -np.inf))
                if not size:
                    box, own = (
                        tree.boxes[node + place, column],
                        load(tree.links[node + place], 0) != 0,
                    )
                    least = where(own, load(box[LOWS], 0), np.inf)
                    most = where(own, load(box[HIGHS], 0), -np.inf)
                tree.boxes[node, column, LOWS, child] = lowest(least)
                tree.boxes[node, column, HIGHS, child] = highest(most)
