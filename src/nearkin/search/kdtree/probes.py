"""What any route through the tree does at a node and at a leaf."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import allocating, as_int, inline
from nearkin.kernels.lanes import (
    DOUBLES,
    Lanes,
    bits_of,
    filled,
    load,
    lowest,
    lowest_bit,
    maximum,
    minimum,
    store,
    where,
)
from nearkin.kernels.matrix import Matrix, aligned_rows, read_row
from nearkin.kernels.vectors import Vector
from nearkin.metrics import protocol
from nearkin.metrics.gauge import Gauge, Placed, read_embedded
from nearkin.metrics.protocol import Metric
from nearkin.search.finds import add_strip
from nearkin.search.kdtree.build import HIGHS, LOWS, SIZE_BITS, SIZE_MASK, Tree
from nearkin.search.keys import STRIP, bits_within, strip_keys, weight_of
from nearkin.search.ranking import Names, Ranking


class Layout(NamedTuple):
    """Everything that a tree search has built."""

    gauge: Gauge
    rows: Matrix
    names: Names
    tree: Tree
    unembedded: NDArray[np.int32]  # the rows that have no position
    placed: int  # the count of those that have
    is_plain: bool
    keys_are_exact: bool  # whether a key's length has the very bits of the distance


class Found(NamedTuple):
    """The rows that one query has found."""

    keys: Vector
    rows: NDArray[np.int32]
    strips: NDArray[np.float64]  # [leaf, lane]: all the keys of the leaves being visited
    bits: NDArray[np.int64]  # [leaf]: which of those are within the limit


@allocating
def new_found(room: int, leaves: int) -> Found:
    """Allocate for this many rows, and then for a visit to this many leaves."""
    room += leaves * STRIP + DOUBLES
    strips = aligned_rows(leaves, STRIP, np.float64)
    return Found(np.empty(room), np.empty(room, np.int32), strips, np.empty(leaves, np.int64))


@inline
def place(layout: Layout, queries: Matrix, query: int, point: Vector, scratch: Vector) -> Placed:
    """Read a query and embed it."""
    if not layout.is_plain:
        return read_embedded(layout.gauge, queries, query, True, point, scratch)
    read_row(queries, query, point)
    return Placed(0.0, 1e-149)


@inline
def least_keys(shape: Metric, tree: Tree, node: int, point: Vector) -> Lanes:
    """Give the key to the nearest point of each child's box."""
    total = filled(0.0)
    for column in range(len(tree.points)):
        box, asked = tree.boxes[np.uintp(node), column], filled(point[column])
        nearest = minimum(maximum(asked, load(box[LOWS], 0)), load(box[HIGHS], 0))
        term = protocol.term(shape, asked, nearest, weight_of(shape, column))
        total = protocol.combine(shape, total, term)
    is_child = load(tree.links[np.uintp(node)], 0) != 0
    return where(is_child, protocol.key(shape, total, total, 0.0), np.inf)


@inline
def nearest_link(shape: Metric, tree: Tree, node: int, point: Vector) -> int:
    """Give the link to the child whose box is nearest."""
    bounds = least_keys(shape, tree, node, point)
    return as_int(tree.links[node, lowest_bit(bits_of(bounds == lowest(bounds)))])


@inline
def visit(
    shape: Metric,
    tree: Tree,
    ranking: Ranking,
    found: Found,
    query: int,
    point: Vector,
    links: NDArray[np.int64],
    limit: float,
    size: int,
) -> int:
    """Add some leaves' eligible rows that are within the limit, and give the new number found.

    All keys are taken before any is kept, so that no leaf waits for the one before.
    """
    for turn in range(len(links)):
        keys = strip_keys(shape, point, 0.0, tree.points, links[turn] >> SIZE_BITS)
        found.bits[turn] = bits_within(keys, limit) & ((1 << (links[turn] & SIZE_MASK)) - 1)
        for part in range(STRIP // DOUBLES):
            store(found.strips[turn], part * DOUBLES, keys[part])
    for turn in range(len(links)):
        own = found.strips[turn]
        strip = load(own, 0), load(own, DOUBLES), load(own, 2 * DOUBLES), load(own, 3 * DOUBLES)
        start, bits = links[turn] >> SIZE_BITS, found.bits[turn]
        size = add_strip(
            ranking, query, strip, bits, tree.order, start, found.keys, found.rows, size
        )
    return size
