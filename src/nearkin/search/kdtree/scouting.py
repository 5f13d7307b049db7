"""List the leaves that each of a party of queries needs, before any of them is visited.

A walk waits at each step for the one before. Here each loop runs over many queries and has no
branch on a key, so the processor overlaps their steps. A query's limit comes from the rows about
its own leaf, which is close enough only for few columns and few neighbours.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, as_int, inline
from nearkin.kernels.lanes import (
    DOUBLES,
    LINE_BYTES,
    bits_of,
    count_bits,
    load,
    pack_lanes,
    prefetch,
)
from nearkin.kernels.matrix import aligned_rows
from nearkin.kernels.select import kth_of_few
from nearkin.metrics.protocol import Metric
from nearkin.search.finds import Finds, new_finds, placed_at
from nearkin.search.kdtree.build import CHILDREN, MOST_DEPTH, SIZE_BITS, SIZE_MASK, Tree
from nearkin.search.kdtree.probes import Found, Layout, least_keys, nearest_link, visit
from nearkin.search.keys import STRIP, limit_beside
from nearkin.search.ranking import Ranking

PARTY = 32  # A slot fits in a link's low bits.
UNLISTED = 48  # leaves; a query that needs this many is better served by a walk
_MOST_COLUMNS, _MOST_NEIGHBOURS = 5, 24
_MOST_NODES = 32 * PARTY


class Party(NamedTuple):
    """A query has a slot in each of the first four fields."""

    points: NDArray[np.float64]
    finds: Finds  # with no lists, as the queries take turns with one
    leaves: NDArray[np.int64]  # [slot, turn]: links
    counts: NDArray[np.int64]
    nodes: NDArray[np.int64]  # still to be opened, each as a link with its slot for a size
    near: NDArray[np.int64]  # for each node of one level, a bit for each child within the limit


@allocating
def new_party(width: int, size: int) -> Party:
    """Allocate for this many queries."""
    return Party(
        aligned_rows(size, width, np.float64),
        new_finds(size, 0, 0),
        np.empty((size, UNLISTED + CHILDREN), np.int64),
        np.empty(size, np.int64),
        np.empty(_MOST_NODES + DOUBLES, np.int64),
        np.empty(_MOST_NODES, np.int64),
    )


@inline
def scout(
    shape: Metric,
    layout: Layout,
    ranking: Ranking,
    found: Found,
    party: Party,
    queries: NDArray[np.int64],
) -> None:
    """Tighten the limits of placed queries, and list their leaves or count them `UNLISTED`."""
    k = ranking.hits.ids.shape[1]
    has_limits = len(ranking.rules.radii) > 0
    is_few = k <= _MOST_NEIGHBOURS and layout.placed >= STRIP
    suits = layout.gauge.width <= _MOST_COLUMNS and (is_few or (has_limits and layout.placed > 0))
    for slot in range(len(queries)):
        party.counts[slot] = 0 if suits else UNLISTED
    if suits and is_few:
        _find_limits(shape, layout, ranking, found, party, queries)
    if suits:
        _list_leaves(shape, layout.tree, party, len(queries))


@inline
def _find_limits(
    shape: Metric,
    layout: Layout,
    ranking: Ranking,
    found: Found,
    party: Party,
    queries: NDArray[np.int64],
) -> None:
    k = ranking.hits.ids.shape[1]
    descend(shape, layout.tree, party, len(queries), MOST_DEPTH)
    for slot in range(len(queries)):
        _prefetch_leaf(layout.tree, party.leaves[slot, 0])
    for slot in range(len(queries)):
        home, limit = party.leaves[slot, 0], party.finds.limits[slot]
        start = (home >> SIZE_BITS) - (STRIP - (home & SIZE_MASK)) // 2
        party.leaves[slot, 0] = (min(max(start, 0), layout.placed - STRIP) << SIZE_BITS) + STRIP
        point, strip = party.points[slot], party.leaves[slot, :1]
        size = visit(shape, layout.tree, ranking, found, queries[slot], point, strip, limit, 0)
        if size >= k:
            kth = kth_of_few(found.keys, size, k)
            party.finds.limits[slot] = min(
                limit, limit_beside(shape, layout.gauge, kth, placed_at(party.finds, slot))
            )


@inline
def _prefetch_leaf(tree: Tree, link: int) -> None:
    start = link >> SIZE_BITS
    prefetch(as_int(tree.order.ctypes.data) + 4 * start)
    for column in range(len(tree.points)):
        address = as_int(tree.points[column].ctypes.data) + 8 * start
        for line in range(0, 8 * STRIP, LINE_BYTES):
            prefetch(address + line)


@inline
def descend(shape: Metric, tree: Tree, party: Party, size: int, levels: int) -> None:
    """Take each query down to its nearest child, this many times or until it is at a leaf."""
    nodes = party.nodes
    for slot in range(size):
        nodes[slot] = 0
    for _ in range(levels):
        steps = 0
        for slot in range(size):
            link = nearest_link(shape, tree, nodes[slot], party.points[slot])
            step = 0 if link & SIZE_MASK else link >> SIZE_BITS
            party.leaves[slot, 0], nodes[slot], steps = link, nodes[slot] + step, steps + step
        if not steps:
            break


@inline
def _list_leaves(shape: Metric, tree: Tree, party: Party, size: int) -> None:
    nodes, near, start, waiting = party.nodes, party.near, 0, size
    for slot in range(size):
        nodes[slot] = slot
    while start < waiting:
        level, start = nodes[start:waiting], waiting
        for turn in range(len(level)):
            slot = level[turn] & SIZE_MASK
            bounds = least_keys(shape, tree, level[turn] >> SIZE_BITS, party.points[slot])
            near[turn] = bits_of(bounds <= party.finds.limits[slot])
        for turn in range(len(level)):
            slot = level[turn] & SIZE_MASK
            if waiting > _MOST_NODES - CHILDREN or party.counts[slot] >= UNLISTED:
                party.counts[slot] = UNLISTED
                continue
            links = load(tree.links[np.uintp(level[turn] >> SIZE_BITS)], 0)
            leaves = near[turn] & bits_of((links & SIZE_MASK) != 0)
            pack_lanes(links, leaves, party.leaves[slot], party.counts[slot])
            pack_lanes(links + level[turn], near[turn] - leaves, nodes, waiting)
            party.counts[slot] += count_bits(leaves)
            waiting += count_bits(near[turn] - leaves)
