"""Rows with identical features: find them, and tell copies from natural repeats."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
lazy from scipy.sparse import coo_array, csgraph

from nearkin.search.twins import digests_of

TWIN_RULES = ("auto", "together", "apart")
_NATURAL_REPEATS = 20  # nobody copies a whole table this many times by accident
_FEW_ROWS = 2000  # Polars sorts more quickly, but is slow to begin.
_COMPARED_VALUES = 1 << 20  # at one time


def sort_rows(
    values: NDArray[np.float64], major: list[NDArray[Any]], minor: list[NDArray[Any]]
) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """Give an order, and in that order a number that is shared by equal values and major keys."""
    keys = [*major, digests_of(values)]
    if len(values) < _FEW_ROWS:
        order = np.lexsort([*keys, *minor][::-1])
    else:
        table = pl.DataFrame({str(place): key for place, key in enumerate([*keys, *minor])})
        order = table.select(pl.arg_sort_by(table.columns)).to_series().to_numpy().astype(np.intp)
    repeats = np.flatnonzero(np.all([np.diff(key[order]) == 0 for key in keys], axis=0))
    begins, bits = np.ones(len(order), np.bool_), values.view(np.int64)
    for some in np.array_split(repeats, len(repeats) * values.shape[1] // _COMPARED_VALUES + 1):
        begins[some + 1] = (bits[order[some]] != bits[order[some + 1]]).any(axis=1)
    return order, np.cumsum(begins) - 1


def count_twins(points: NDArray[np.int64]) -> int:
    """Count the rows that share their number."""
    sizes = np.bincount(points)
    return int(sizes[sizes > 1].sum())


def are_accidental(
    points: NDArray[np.int64],
    copies: NDArray[np.int64],
    values: NDArray[np.float64],
    keys: NDArray[np.int64] | None,
) -> bool:
    """Coarse columns repeat even when each is shuffled alone. Copied rows do not.

    `copies` says how often each different row occurs, outcome and all.
    """
    if not (twins := count_twins(points)):
        return False
    if 100 * twins < len(points) or _were_copied_in_bulk(copies):
        return True
    if len(points) >= _NATURAL_REPEATS * (points[-1] + 1):
        return False  # Shuffling would hide that a few combinations are all there is.
    random = np.random.default_rng(0)
    major = [] if keys is None else [random.permutation(keys)]
    return 2 * count_twins(sort_rows(random.permuted(values, axis=0), major, [])[1]) < twins


def _were_copied_in_bulk(copies: NDArray[np.int64]) -> bool:
    """Tell whether more rows occur just r times than independent draws could give.

    Whatever they are drawn from, the counts obey r n(r)^2 <= (r + 1) n(r - 1) n(r + 1).
    """
    counts = np.bincount(copies, minlength=_NATURAL_REPEATS + 2)
    doubt = 3 * np.sqrt(counts + 1)
    least, most, r = np.maximum(counts - doubt, 0), counts + doubt, np.arange(2, _NATURAL_REPEATS)
    return bool(np.any(r * least[r] ** 2 > (r + 1) * most[r - 1] * most[r + 1]))


def linked(points: NDArray[np.int64], groups: NDArray[np.int64]) -> NDArray[np.int64]:
    """Join the groups that have twins in common, and give each row's."""
    joins = np.flatnonzero((np.diff(points) == 0) & (np.diff(groups) != 0))
    if not len(joins):
        return groups
    links = coo_array(
        (np.ones(len(joins)), (groups[joins], groups[joins + 1])), (groups.max() + 1,) * 2
    )
    return csgraph.connected_components(links, directed=False)[1][groups].astype(np.int64)
