"""Queries whose true neighbours are known: some of the rows, or those that the user gave."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.metrics import Metric
from nearkin.metrics.cosine import Cosine
from nearkin.metrics.euclidean import Squared
from nearkin.search.pieces import nearest_by_pieces
from nearkin.search.protocol import EVERY_ROW

_MOST_TRIALS = 4000
DEPTHS = 256, 1024, 4096  # Deeper lists are found, for fewer queries, when first needed.
NO_ROW = -1
_MOST_NEIGHBOURS = _MOST_TRIALS * DEPTHS[0]
_COPY = 0.15  # of the distance to the end of a list: a nearer row is a near copy of the query
_MARKED = 4  # times the usual gap


class Trials(NamedTuple):
    """What a search should find."""

    queries: NDArray[Any]
    own: NDArray[np.int32]  # [query]: the row that it is, if any
    truth: NDArray[np.int32]  # [query, rank], where `NO_ROW` stands for a sibling


def draw_rows(distinct: NDArray[np.int32]) -> NDArray[np.int32]:
    """Choose the rows that stand in for queries."""
    count = min(len(distinct) // 8, _MOST_TRIALS)
    return np.random.default_rng(1).choice(distinct, count, replace=False)


def some_of(queries: NDArray[Any]) -> NDArray[Any]:
    """Copy as many of the user's queries as are tried, in no order."""
    return queries[np.random.default_rng(0).permutation(len(queries))[:_MOST_TRIALS]]


def find_trials(
    metric: Metric,
    rows: NDArray[Any],
    is_distinct: NDArray[np.bool_],
    drawn: NDArray[np.int32],
    given: NDArray[Any] | None,
    depth: int,
) -> Trials:
    """Search the distinct rows exactly, for the given queries or else for the drawn rows.

    A row is not its own neighbour. Nor are its siblings, which a new query may not have.
    """
    most, numbers = _MOST_NEIGHBOURS // depth, np.arange(len(rows))
    trials = known_trials(rows, drawn[:most], given if given is None else given[:most], drawn[:0])
    rules = EVERY_ROW if is_distinct.all() else EVERY_ROW._replace(allowed=is_distinct)
    found, distances, _ = nearest_by_pieces(metric, rows, numbers, trials.queries, depth + 1, rules)
    is_own = found == trials.own[:, None]
    is_own[:, -1] |= ~is_own.any(axis=1)
    # Under inner product, a row is not at 0 from itself.
    beyond = (distances - distances[is_own][:, None])[~is_own].reshape(-1, depth)
    found = found[~is_own].reshape(-1, depth).astype(np.int32)
    if given is None:
        is_squared = isinstance(metric, Cosine | Squared) or metric.can_be_negative
        lengths = np.maximum(beyond, 1e-300) ** (0.5 if is_squared else 1)
        siblings = _count_siblings(lengths) * (lengths[:, depth // 2] > 1e-150)
        found[np.arange(depth) < siblings[:, None]] = NO_ROW
    return trials._replace(truth=found)


def _count_siblings(lengths: NDArray[np.float64]) -> NDArray[np.intp]:
    """Count each row's near copies, and then its neighbours before any marked gap in distance.

    Where rows lie at random, the gap after the j-th logarithm of distance is j times smaller than
    that after the first. With half a list of siblings or more, they are a cluster, and all count.
    """
    half, trials = lengths.shape[1] // 2, np.arange(len(lengths))
    copies = np.count_nonzero(lengths < _COPY * lengths[:, -1:], axis=1)
    copies *= copies <= half
    ranks = np.arange(1, lengths.shape[1]) - copies[:, None]
    gaps = np.diff(np.log(lengths)) * (ranks > 0)
    widest, evened = gaps[:, :half].argmax(axis=1), gaps * ranks
    is_marked = evened[trials, widest] > _MARKED * evened.mean(axis=1)
    return np.where(is_marked, widest + 1, copies)


def known_trials(
    rows: NDArray[Any], drawn: NDArray[np.int32], given: NDArray[Any] | None, truth: NDArray[Any]
) -> Trials:
    """Put trials together from their parts."""
    if given is None:
        return Trials(rows[drawn], drawn, truth)
    return Trials(given, np.full(len(given), NO_ROW, np.int32), truth)
