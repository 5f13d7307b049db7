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


class Trials(NamedTuple):
    """What a search should find."""

    queries: NDArray[Any]
    own: NDArray[np.int32]  # [query]: the row that it is, if any
    truth: NDArray[np.int32]  # [query, rank], where `NO_ROW` stands for a near copy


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

    A row is not its own neighbour. Nor are its near copies, which a new query would not have.
    """
    most, numbers = _MOST_NEIGHBOURS // depth, np.arange(len(rows))
    trials = known_trials(rows, drawn[:most], given if given is None else given[:most], drawn[:0])
    rules = EVERY_ROW._replace(groups=numbers, left_out=trials.own.astype(np.int64))
    if not is_distinct.all():
        rules = rules._replace(allowed=is_distinct)
    found, distances, _ = nearest_by_pieces(metric, rows, numbers, trials.queries, depth, rules)
    if given is None and not metric.can_be_negative:
        share = _COPY**2 if isinstance(metric, Cosine | Squared) else _COPY
        is_copy = distances < share * distances[:, -1:]
        found[is_copy & ~is_copy[:, depth // 2, None]] = NO_ROW  # So many are a cluster.
    return trials._replace(truth=found.astype(np.int32))


def known_trials(
    rows: NDArray[Any], drawn: NDArray[np.int32], given: NDArray[Any] | None, truth: NDArray[Any]
) -> Trials:
    """Put trials together from their parts."""
    if given is None:
        return Trials(rows[drawn], drawn, truth)
    return Trials(given, np.full(len(given), NO_ROW, np.int32), truth)
