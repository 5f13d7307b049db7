"""Divide the rows, by their sketches, into blocks of nearby rows under a tree of boxes.

A block gets a grid of its own, which is what keeps 8 bits enough for tight clusters and unscaled
columns. The boxes let a search skip whole branches. How rows are divided affects speed only.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, inline, inner, kernel
from nearkin.kernels.lanes import (
    DOUBLES,
    SINGLES,
    Lanes,
    filled,
    load,
    maximum,
    minimum,
    store,
    total,
)
from nearkin.kernels.matrix import aligned_zeros
from nearkin.kernels.select import bound_on_smallest

SMALL_BLOCK = 256  # rows that are never worth splitting
_WORTHWHILE_GAIN = 0.15  # the share of a block's variance that a split must remove
_SAMPLE = 64
_STRAY, _FRINGE = 16.0**2, 6.0**2  # squared distances, in units of the core's
_DEEPEST_CHOSEN_SPLIT = 48  # below this depth rows are just halved, which bounds the work

# The columns of `Tree.nodes`. A node's first child follows it, and its second follows that
# child's branch.
START, STOP, DEPTH, AFTER, BLOCK = range(5)
NO_BLOCK = -1


class Tree(NamedTuple):
    """Nodes in depth-first order. Each covers a run of positions; each leaf is a block."""

    nodes: NDArray[np.int64]  # [node, START..BLOCK]; AFTER is the first node past the branch
    boxes: NDArray[np.float32]  # [node, lowest or highest, 16]
    height: int


def grow_tree(sketches: NDArray[np.float32], rows: NDArray[np.int32], large_block: int) -> Tree:
    """Build the tree, reordering the sketches and their row numbers into its positions."""
    room = np.empty((len(rows) // 32 + 3, BLOCK + 1), np.int64)
    nodes = room[: _divide(sketches, rows, large_block, room)].copy()
    leaves = nodes[:, BLOCK] != NO_BLOCK
    nodes[leaves, BLOCK] = np.arange(leaves.sum())
    boxes = aligned_zeros((len(nodes), 2, SINGLES), np.float32)
    _enclose(sketches, nodes, boxes)
    return Tree(nodes, boxes, int(nodes[:, DEPTH].max()) + 1)


@inline
def squared_gap(tree: Tree, node: int, point: Lanes) -> float:
    """Give the squared distance from a sketch to a node's box."""
    box = tree.boxes[node]
    gaps = maximum(maximum(load(box[0], 0) - point, point - load(box[1], 0)), 0)
    return total(gaps * gaps)


@inner
def home_of(tree: Tree, point: NDArray[np.float32], rows: int) -> int:
    """Descend towards a sketch, to the last node that still has this many rows."""
    node, nodes, lanes = 0, tree.nodes, load(point, 0)
    while nodes[node, BLOCK] == NO_BLOCK:
        first, second = node + 1, nodes[node + 1, AFTER]
        nearer = (
            second if squared_gap(tree, second, lanes) < squared_gap(tree, first, lanes) else first
        )
        if nodes[nearer, STOP] - nodes[nearer, START] < rows:
            break
        node = nearer
    return node


class _Scratch(NamedTuple):
    sample: NDArray[np.float32]  # [_SAMPLE, 16]
    squared: NDArray[np.float64]  # of the sample's distances from its core
    lanes: NDArray[np.float32]
    first: NDArray[np.bool_]  # [position]: whether it goes to the first child


@kernel
def _divide(
    sketches: NDArray[np.float32],
    rows: NDArray[np.int32],
    large_block: int,
    nodes: NDArray[np.int64],
) -> int:
    """Fill in each node's run and depth, mark the leaves, and give the number of nodes."""
    scratch = _Scratch(
        np.empty((_SAMPLE, SINGLES), np.float32),
        np.empty(_SAMPLE + DOUBLES),
        np.empty(SINGLES, np.float32),
        np.empty(len(rows), np.bool_),
    )
    waiting = np.empty((_DEEPEST_CHOSEN_SPLIT + 64, 2), np.int64)  # a stack of (stop, depth)
    waiting[0, 0], waiting[0, 1] = len(rows), 0
    count, start, height = 0, as_int(0), 1
    while height:
        stop, depth = waiting[height - 1, 0], waiting[height - 1, 1]
        nodes[count, START], nodes[count, STOP], nodes[count, DEPTH] = start, stop, depth
        size, first_size = stop - start, 0
        if size > SMALL_BLOCK and count + height + 2 <= len(nodes):
            run, forced = sketches[start:stop], size > large_block
            if depth < _DEEPEST_CHOSEN_SPLIT and _choose_sides(run, forced, scratch):
                first_size = _gather(run, rows[start:stop], scratch.first)
            if forced and first_size % size == 0:
                first_size = size // 2
        if 0 < first_size < size:
            nodes[count, BLOCK] = NO_BLOCK
            waiting[height - 1, 1] = waiting[height, 1] = depth + 1
            waiting[height, 0] = start + first_size
            height += 1
        else:
            nodes[count, BLOCK], start = 0, stop
            height -= 1
        count += 1
    return count


@inline
def _squared_distance(sketches: NDArray[np.float32], place: int, centre: Lanes) -> Any:
    offset = load(sketches[place], 0) - centre
    return total(offset * offset)


@inline
def _find_core(scratch: _Scratch) -> tuple[Lanes, float]:
    """Give the centre and squared radius of the sample's innermost two thirds."""
    sample, squared, limit = scratch.sample, scratch.squared, np.inf
    for place in range(_SAMPLE):
        squared[place] = 0.0
    centre = load(sample[0], 0)
    for _ in range(3):
        sums, members = filled(np.float32(0)), 0
        for place in range(_SAMPLE):
            inside = squared[place] <= limit
            sums += (load(sample[place], 0) - centre) * np.float32(inside)
            members += inside
        centre = centre + sums * (1 / members)
        for place in range(_SAMPLE):
            squared[place] = _squared_distance(sample, place, centre)
        limit = bound_on_smallest(squared, as_int(_SAMPLE), as_int(2 * _SAMPLE // 3))
    return centre, limit


@inner
def _choose_sides(run: NDArray[np.float32], forced: bool, scratch: _Scratch) -> bool:
    """Mark the rows of the first child, or say False if the run is better left whole."""
    size = len(run)
    for place in range(_SAMPLE):
        # Uneven steps, in case the rows' order has a period.
        taken = (place * size + place * 2654435761 % size) // _SAMPLE
        store(scratch.sample[place], 0, load(run[taken], 0))
    centre, core = _find_core(scratch)

    # Outliers get a branch of their own, or they would stretch every box and shift every centre.
    strays = False
    for place in range(size):
        squared = _squared_distance(run, place, centre)
        scratch.first[place] = squared <= _FRINGE * core
        strays |= squared > _STRAY * core
    if strays:
        return True

    axis, middle, gain = _widest_axis(scratch, centre)
    if not forced and gain < _WORTHWHILE_GAIN:
        return False
    for place in range(size):
        scratch.first[place] = run[place, axis] <= middle
    return True


@inline
def _widest_axis(scratch: _Scratch, centre: Lanes) -> tuple[int, float, float]:
    """Give the sample's widest axis, its mean, and the share of variance that a cut there removes.

    The mean, unlike the median, tends to fall between clusters.
    """
    sample, sums = scratch.sample, filled(np.float32(0))
    for place in range(_SAMPLE):
        sums += load(sample[place], 0) - centre
    mean, deviations = centre + sums * (1 / _SAMPLE), filled(np.float32(0))
    for place in range(_SAMPLE):
        deviations += abs(load(sample[place], 0) - mean)
    store(scratch.lanes, 0, deviations)
    axis = 0
    for lane in range(SINGLES):
        axis = lane if scratch.lanes[lane] > scratch.lanes[axis] else axis
    store(scratch.lanes, 0, mean)
    middle = scratch.lanes[axis]

    sums, below, scatter = filled(np.float32(0)), 0, 0.0
    for place in range(_SAMPLE):
        inside = sample[place, axis] <= middle
        sums += (load(sample[place], 0) - mean) * np.float32(inside)
        below += inside
        scatter += _squared_distance(sample, place, mean)
    between = total(sums * sums) * _SAMPLE / max(below * (_SAMPLE - below), 1)
    return axis, middle, between / scatter if scatter > 0 else 0.0


@inner
def _gather(run: NDArray[np.float32], rows: NDArray[np.int32], first: NDArray[np.bool_]) -> int:
    """Move the marked rows to the front, without a branch, and count them."""
    front = 0
    for place in range(len(run)):
        moved, displaced = load(run[place], 0), load(run[front], 0)
        store(run[place], 0, displaced)
        store(run[front], 0, moved)
        rows[place], rows[front] = rows[front], rows[place]
        front += first[place]
    return front


@kernel
def _enclose(
    sketches: NDArray[np.float32], nodes: NDArray[np.int64], boxes: NDArray[np.float32]
) -> None:
    """Work out each node's box and the end of its branch, children first."""
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, BLOCK] == NO_BLOCK:
            first, second = node + 1, nodes[node + 1, AFTER]
            nodes[node, AFTER] = nodes[second, AFTER]
            low = minimum(load(boxes[first, 0], 0), load(boxes[second, 0], 0))
            high = maximum(load(boxes[first, 1], 0), load(boxes[second, 1], 0))
        else:
            nodes[node, AFTER] = node + 1
            low, high = filled(np.float32(np.inf)), filled(np.float32(-np.inf))
            for place in range(nodes[node, START], nodes[node, STOP]):
                point = load(sketches[place], 0)
                low, high = minimum(low, point), maximum(high, point)
        store(boxes[node, 0], 0, low)
        store(boxes[node, 1], 0, high)
