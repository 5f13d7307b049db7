"""Take queries through the tree, each to its nearest child first.

A query is steered by keys alone, and its rows are measured only at the end.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, inline, inner, kernel, steady_kernel
from nearkin.kernels.lanes import (
    DOUBLES,
    Lanes,
    bits_of,
    count_bits,
    filled,
    load,
    lowest,
    lowest_bit,
    maximum,
    minimum,
    pack,
    pack_lanes,
    store,
    where,
)
from nearkin.kernels.matrix import Matrix, aligned_rows, prefetch_row, read_row
from nearkin.kernels.select import bound_on_smallest
from nearkin.kernels.threads import StopFlag, stopped
from nearkin.kernels.vectors import Vector
from nearkin.metrics import protocol
from nearkin.metrics.gauge import Gauge, Placed, read_embedded
from nearkin.metrics.protocol import NO_PLACE, Metric
from nearkin.search.kdtree.build import (
    CHILDREN,
    HIGHS,
    LOWS,
    MOST_DEPTH,
    SIZE_BITS,
    SIZE_MASK,
    Tree,
)
from nearkin.search.keys import (
    STRIP,
    Measurer,
    bits_within,
    confirm,
    first_limit,
    limit_at,
    limit_beside,
    new_measurer,
    strip_keys,
    weight_of,
)
from nearkin.search.protocol import Eligibility, Hits, is_restricted
from nearkin.search.ranking import Names, Ranking, any_eligible, new_ranking, rank

_LANES = np.arange(CHILDREN, dtype=np.int64)
_AHEAD = 4  # queries that are fetched before their turn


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


class _Trail(NamedTuple):
    """One query's way down, and the rows that it has found."""

    bounds: NDArray[np.float64]  # [depth, child]: a least key; infinite once it is visited
    nodes: NDArray[np.int64]  # [depth]
    keys: Vector
    rows: NDArray[np.int32]


@inline
def _place(layout: Layout, queries: Matrix, query: int, point: Vector, scratch: Vector) -> Placed:
    if not layout.is_plain:
        return read_embedded(layout.gauge, queries, query, True, point, scratch)
    read_row(queries, query, point)
    return Placed(0.0, 1e-149)


@inline
def _least_keys(shape: Metric, tree: Tree, node: int, point: Vector) -> Lanes:
    """Give the key to the nearest point of each child's box."""
    total = filled(0.0)
    for column in range(len(tree.points)):
        box, asked = tree.boxes[node, column], filled(point[column])
        nearest = minimum(maximum(asked, load(box[LOWS], 0)), load(box[HIGHS], 0))
        term = protocol.term(shape, asked, nearest, weight_of(shape, column))
        total = protocol.combine(shape, total, term)
    return where(load(tree.links[node], 0) != 0, protocol.key(shape, total, total, 0.0), np.inf)


@kernel
def find_homes(
    shape: Metric,
    layout: Layout,
    queries: Matrix,
    levels: int,
    start: int,
    homes: NDArray[np.int32],
) -> None:
    """Give each query from `start` on the node that it is nearest, a few levels down."""
    point, scratch = np.zeros(layout.gauge.width), np.zeros(layout.gauge.width + 2 * DOUBLES)
    for place in range(len(homes)):
        _place(layout, queries, start + place, point, scratch)
        node = 0
        for _ in range(levels):
            bounds = _least_keys(shape, layout.tree, node, point)
            link = layout.tree.links[node, lowest_bit(bits_of(bounds == lowest(bounds)))]
            node += 0 if link & SIZE_MASK else link >> SIZE_BITS
        homes[place] = node


@steady_kernel
def search_batch(
    shape: Metric,
    layout: Layout,
    queries: Matrix,
    chosen: NDArray[np.int64],
    rules: Eligibility,
    hits: Hits,
    stop: StopFlag,
) -> int:
    """Answer the chosen queries, and give the number of leaves that they visited."""
    gauge, room, visits = layout.gauge, 3 * hits.ids.shape[1] + 4 * STRIP, 0
    ranking, measurer = (
        new_ranking(layout.names, rules, hits),
        new_measurer(gauge, layout.rows, queries, room),
    )
    trail = _Trail(
        aligned_rows(MOST_DEPTH, CHILDREN, np.float64),
        np.empty(MOST_DEPTH, np.int64),
        np.empty(room + DOUBLES),
        np.empty(room + DOUBLES, np.int32),
    )
    point, scratch = np.zeros(gauge.width), np.zeros(gauge.width + 2 * DOUBLES)
    for turn in range(len(chosen)):
        if stopped(stop):
            break
        prefetch_row(queries, chosen[min(turn + _AHEAD, len(chosen) - 1)])
        query = chosen[turn]
        placed = _place(layout, queries, query, point, scratch)
        if placed.size == NO_PLACE:
            _confirm_all(measurer, ranking, query, layout.tree.order[: layout.placed])
        elif layout.placed:
            visits += _walk(shape, layout, measurer, ranking, trail, query, point, placed)
        if len(layout.unembedded):
            _confirm_all(measurer, ranking, query, layout.unembedded)
    return visits


@inner
def _confirm_all(measurer: Measurer, ranking: Ranking, query: int, rows: NDArray[np.int32]) -> None:
    for start in range(0, len(rows), STRIP):
        confirm(measurer, ranking, query, rows[start : start + STRIP])


@inline
def _walk(
    shape: Metric,
    layout: Layout,
    measurer: Measurer,
    ranking: Ranking,
    trail: _Trail,
    query: int,
    point: Vector,
    placed: Placed,
) -> int:
    tree, gauge, k = layout.tree, layout.gauge, ranking.hits.ids.shape[1]
    limit, full = (
        first_limit(shape, gauge, ranking.rules, query, placed),
        len(trail.keys) - 2 * STRIP,
    )
    depth, node, size, due, visits = 0, 0, 0, k, 0
    bounds = _least_keys(shape, tree, node, point)
    while True:
        least = lowest(bounds)
        if least > limit:
            if depth == 0:
                break
            depth -= 1
            node, bounds = trail.nodes[depth], load(trail.bounds[depth], 0)
            continue
        child = lowest_bit(bits_of(bounds == least))
        link, bounds = tree.links[node, child], where(load(_LANES, 0) == child, np.inf, bounds)
        if not link & SIZE_MASK:
            store(trail.bounds[depth], 0, bounds)
            trail.nodes[depth], depth, node = node, depth + 1, node + (link >> SIZE_BITS)
            bounds = _least_keys(shape, tree, node, point)
            continue
        size, visits = (
            _visit(shape, tree, ranking, trail, query, point, link, limit, size),
            visits + 1,
        )
        if size >= due:
            kth = bound_on_smallest(trail.keys, size, k)
            limit = min(limit, limit_beside(shape, gauge, kth, placed))
            size = _keep_within(trail, size, limit)
            if 4 * size > 3 * full:  # So many are tied that only their ids can part them.
                farthest = _rank(shape, layout, measurer, ranking, trail, query, size)
                size, limit = 0, min(limit, limit_at(shape, gauge, farthest, placed))
            due = min(max(size + size // 2 + 2, k), full)
    if size > k + DOUBLES * layout.keys_are_exact:  # A few more cost less to sort than to drop.
        limit = limit_beside(shape, gauge, bound_on_smallest(trail.keys, size, k), placed)
        size = _keep_within(trail, size, limit)
    _rank(shape, layout, measurer, ranking, trail, query, size)
    return visits


@inline
def _visit(
    shape: Metric,
    tree: Tree,
    ranking: Ranking,
    trail: _Trail,
    query: int,
    point: Vector,
    link: int,
    limit: float,
    size: int,
) -> int:
    """Add a leaf's eligible rows that are within the limit, and give the new number found."""
    start = link >> SIZE_BITS
    keys = strip_keys(shape, point, 0.0, tree.points, start)
    bits = bits_within(keys, limit) & ((1 << (link & SIZE_MASK)) - 1)
    unchecked = bits if is_restricted(ranking.rules) else 0
    while unchecked:
        lane, unchecked = lowest_bit(unchecked), unchecked & (unchecked - 1)
        bits -= (not any_eligible(ranking, query, as_int(tree.order[start + lane]))) << lane
    for part in range(STRIP // DOUBLES):
        own = (bits >> (part * DOUBLES)) & 0xFF
        pack_lanes(keys[part], own, trail.keys, size)
        pack(tree.order, start + part * DOUBLES, own, trail.rows, size)
        size += count_bits(own)
    return size


@inline
def _keep_within(trail: _Trail, size: int, limit: float) -> int:
    kept = 0
    for start in range(0, size, DOUBLES):
        bits = bits_of(load(trail.keys, start) <= limit) & ((1 << min(size - start, DOUBLES)) - 1)
        pack(trail.keys, start, bits, trail.keys, kept)
        pack(trail.rows, start, bits, trail.rows, kept)
        kept += count_bits(bits)
    return kept


@inline
def _rank(
    shape: Metric,
    layout: Layout,
    measurer: Measurer,
    ranking: Ranking,
    trail: _Trail,
    query: int,
    size: int,
) -> float:
    if not layout.keys_are_exact:
        return confirm(measurer, ranking, query, trail.rows[:size])
    for place in range(size):
        trail.keys[place] = protocol.length(shape, trail.keys[place])
    return rank(ranking, query, trail.rows[:size], trail.keys)
