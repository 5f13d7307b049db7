"""Turn rows of a table into plain vectors, which an `Index` can screen.

The plain distance, with a *surplus* from each side, is at most the true one, unless the two rows
share a token or a rare level. docs/search.md gives the coordinates of each kind of slot.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import kernel
from nearkin.kernels.threads import run_ranges
from nearkin.kernels.vectors import Vector
from nearkin.metrics.mixed import Terms, expected_term, raised, rooted
from nearkin.search.mixed.points import Lines, Points

_RARE_SHARE = 1 / 512  # Measuring this share of the rows costs less than screening a column.
_LEVEL_COLUMNS, _MOST_BUCKETS = 160, (8, 128)  # in all, and for one category
_RARE = -1


class Embedding(NamedTuple):
    """A slot's coordinates start at `columns[slot]`. The last of all holds a row's surplus."""

    columns: NDArray[np.int64]  # [slot + 1]
    buckets: NDArray[np.int64]  # like `Terms.knots`: a level's coordinate, or `_RARE`
    if_missing: Vector  # [coordinate]
    surpluses: Vector  # [slot]: of a missing value
    # [slot]: what two missing values lack of their term. If not 0, it has the last coordinate.
    shortfalls: Vector


def fit_embedding(terms: Terms, values: NDArray[np.float64]) -> tuple[Embedding, Lines, float]:
    """Also list the rows that have each rare level, and say how much shared buckets blur levels."""
    is_category, is_used = terms.caps == 1, terms.factors > 0
    has_gaps = np.isnan(values.sum(axis=0)) & is_used & (terms.power == 1)
    most = int(np.clip(_LEVEL_COLUMNS // max((is_category & is_used).sum(), 1), *_MOST_BUCKETS))
    buckets, surpluses = (
        np.full(len(terms.knots), _RARE),
        terms.both_missing / 2 * (terms.power - 1),
    )
    centres = [np.zeros(size) for size in is_used * (1 + has_gaps)]
    rare_levels, rare_rows, blur = [np.empty(0, np.int64)], [np.empty(0, np.int64)], 1.0
    for slot in np.flatnonzero(is_category & is_used):
        levels, whole = slice(*terms.starts[slot : slot + 2]), terms.factors[slot] ** terms.power
        shares = np.maximum(1 - terms.expected[levels] / whole, 0)
        common = np.flatnonzero(shares >= _RARE_SHARE)
        common, own = common[np.argsort(-shares[common])], buckets[levels]
        # Levels are dealt to and fro, so that the commonest share with the least common.
        turn = np.arange(len(common)) % (2 * most)
        own[common] = np.minimum(turn, 2 * most - 1 - turn)
        mean = np.bincount(own[common], shares[common])
        blur *= np.sum(mean**2) / np.sum(shares[common] ** 2) if len(common) else 1
        centres[slot] = mean * (whole / 2) ** (1 / terms.power)
        rarest = shares[own == _RARE].max(initial=0)
        surpluses[slot] = whole / 2 * (1 - np.sum(mean**terms.power) - 2 * rarest)
        if len(common) < len(shares):
            codes = np.nan_to_num(values[:, slot], nan=-1).astype(np.int64)
            rare_rows.append(np.flatnonzero((own[codes] == _RARE) & (codes >= 0)))
            rare_levels.append(levels.start + codes[rare_rows[-1]])
    shortfalls = np.maximum(terms.both_missing - 2 * surpluses, 0) * has_gaps
    for slot in np.flatnonzero(shortfalls):
        centres[slot] = np.append(centres[slot], 0)
    columns = np.cumsum([0, *map(len, centres)])
    embedding = Embedding(columns, buckets, np.concatenate([*centres, [0]]), surpluses, shortfalls)
    rows = np.concatenate(rare_rows)
    rare = Lines.of(np.concatenate(rare_levels), rows, np.ones(len(rows)), len(buckets))
    return embedding, rare, blur


def embed(
    terms: Terms, embedding: Embedding, points: Points, are_queries: bool, dtype: Any
) -> tuple[NDArray[Any], Vector]:
    """Give the vectors, and the surpluses that they do not hold."""
    count = len(points.values)
    vectors, surpluses = np.zeros((count, len(embedding.if_missing)), dtype), points.extras.copy()

    def task(start: int, stop: int) -> None:
        part = slice(start, stop)
        _embed(terms, embedding, points.values[part], are_queries, vectors[part], surpluses[part])

    run_ranges(task, count, 4 * points.values.size + vectors.size)
    if are_queries:
        return vectors, surpluses
    least = surpluses.min(keepdims=True)
    vectors[:, -1] = (surpluses - least) ** (1 / terms.power)
    return vectors, least


@kernel
def _embed(
    terms: Terms,
    embedding: Embedding,
    values: NDArray[np.float64],
    are_queries: bool,
    vectors: NDArray[Any],
    surpluses: Vector,
) -> None:
    half = rooted(terms, 0.5)
    for point in range(len(values)):
        for slot in range(values.shape[1]):
            value, factor = values[point, slot], terms.factors[slot]
            first, stop = embedding.columns[slot], embedding.columns[slot + 1]
            if factor == 0:
                continue
            if value != value:
                for column in range(first, stop):
                    vectors[point, column] = embedding.if_missing[column]
                surpluses[point] += embedding.surpluses[slot]
            elif terms.caps[slot] == 1:
                level = terms.starts[slot] + int(value)
                is_known = terms.starts[slot] <= level < terms.starts[slot + 1]
                if is_known and embedding.buckets[level] != _RARE:
                    vectors[point, first + embedding.buckets[level]] = factor * half
                else:
                    surpluses[point] += raised(terms, factor) / 2
            elif stop - first == 1:
                vectors[point, first] = (value - terms.means[slot]) * factor
            else:
                scaled = (value - terms.means[slot]) * factor
                expected = expected_term(terms, slot, value)
                vectors[point, first] = (scaled + expected) / 2
                vectors[point, first + 1] = (scaled - expected) / 2
            shortfall = embedding.shortfalls[slot]
            if shortfall > 0:
                if are_queries and value == value:  # Halfway, it is as far from every row.
                    vectors[point, stop - 1] = shortfall / 2
                    surpluses[point] -= shortfall / 2
                elif not are_queries and value != value:
                    vectors[point, stop - 1] = shortfall
