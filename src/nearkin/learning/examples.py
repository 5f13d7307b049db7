"""The rows to learn from, in an order that depends on their values alone."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.search.twins import digests_of
from nearkin.tables.features import Encoded
from nearkin.tables.rules import Spans

TWIN_RULES = ("auto", "together", "apart")
_NATURAL_REPEATS = 20  # nobody copies a whole table this many times by accident
_COMPARED_VALUES = 1 << 20  # at one time


class Asked(NamedTuple):
    """Rows as queries."""

    encoded: Encoded
    spans: Spans | None

    @property
    def size(self) -> int:
        """How many there are."""
        return len(self.encoded.values)

    def take(self, rows: Any) -> "Asked":
        """Give some of them."""
        spans = self.spans and Spans(self.spans.starts[rows], self.spans.stops[rows])
        return Asked(self.encoded.take(rows), spans)

    def distinct(self) -> tuple["Asked", NDArray[np.intp]]:
        """Give each different query once, and each one's place among those."""
        if self.size < 32:
            return self, np.arange(self.size)
        order, points = _sort_rows(self.encoded.values, list(self.spans or ()), [])
        if points[-1] == self.size - 1:
            return self, np.arange(self.size)
        places = np.empty(self.size, np.intp)
        places[order] = points
        return self.take(order[np.diff(points, prepend=-1) > 0]), places


@dataclasses.dataclass(frozen=True)
class Examples:
    """Rows with their outcomes, sorted by key, and so that twins (equal features) adjoin."""

    asked: Asked
    keys: NDArray[np.int64] | None  # [row]: see `Rules`
    outcomes: NDArray[Any]  # [row]: a label or a number
    weights: NDArray[np.float64] | None  # [row]
    points: NDArray[np.int64]  # [row]: equal for twins
    rows: NDArray[np.intp]  # [row]: its place in the table
    classes: int  # 0 for regression
    twins: str

    @functools.cached_property
    def twins_together(self) -> bool:
        """Whether validation holds out a row's twins with it."""
        return _twins_are_accidental(self) if self.twins == "auto" else self.twins == "together"

    @property
    def groups(self) -> NDArray[np.int64]:
        """For each row, a number that it shares with the rows held out with it."""
        return self.points if self.twins_together else np.arange(len(self.points))

    @property
    def twin_rows(self) -> int:
        """How many rows have a twin."""
        return _twin_rows(self.points)

    def begins_run(self, by_outcome: bool) -> NDArray[np.bool_]:
        """Mark each row whose features (or, if asked, outcome) differ from the row before."""
        begins: NDArray[np.bool_] = np.diff(self.points, prepend=-1) != 0
        if by_outcome:
            begins[1:] |= self.outcomes[1:] != self.outcomes[:-1]
        return begins

    def take(self, rows: NDArray[Any]) -> "Examples":
        """Give some of the rows, under the twin rule of the whole."""
        return self._taken(rows, "together" if self.twins_together else "apart")

    def _taken(self, rows: NDArray[Any], twins: str) -> "Examples":
        arrays = self.keys, self.outcomes, self.weights, self.points, self.rows
        taken: Any = (each if each is None else each[rows] for each in arrays)
        return Examples(self.asked.take(rows), *taken, self.classes, twins)  # type: ignore[call-arg]


def arrange(
    asked: Asked,
    keys: NDArray[np.int64] | None,
    outcomes: NDArray[Any],
    weights: NDArray[np.float64] | None,
    classes: int,
    twins: str,
) -> Examples:
    """Sort the rows, so that nothing later depends on their order."""
    major, minor = (
        [] if keys is None else [keys],
        [outcomes] + ([] if weights is None else [weights]),
    )
    (order, points), places = _sort_rows(asked.encoded.values, major, minor), np.arange(asked.size)
    examples = Examples(asked, keys, outcomes, weights, places, places, classes, twins)
    return dataclasses.replace(examples._taken(order, twins), points=points)


def _sort_rows(
    values: NDArray[np.float64], major: list[NDArray[Any]], minor: list[NDArray[Any]]
) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """Give an order, and in that order a number that is shared by equal values and major keys."""
    keys = [*major, digests_of(values)]
    table = pl.DataFrame({str(place): key for place, key in enumerate([*keys, *minor])})
    order = table.select(pl.arg_sort_by(table.columns)).to_series().to_numpy().astype(np.intp)
    repeats = np.flatnonzero(np.all([np.diff(key[order]) == 0 for key in keys], axis=0))
    begins, bits = np.ones(len(order), np.bool_), values.view(np.int64)
    for some in np.array_split(repeats, len(repeats) * values.shape[1] // _COMPARED_VALUES + 1):
        begins[some + 1] = (bits[order[some]] != bits[order[some + 1]]).any(axis=1)
    return order, np.cumsum(begins) - 1


def _twin_rows(points: NDArray[np.int64]) -> int:
    sizes = np.bincount(points)
    return int(sizes[sizes > 1].sum())


def _was_copied_in_bulk(examples: Examples) -> bool:
    """Tell whether more rows occur just r times than independent draws could give.

    Whatever they are drawn from, the counts obey r n(r)^2 <= (r + 1) n(r - 1) n(r + 1).
    """
    copies = np.bincount(np.cumsum(examples.begins_run(by_outcome=True)))
    counts = np.bincount(copies, minlength=_NATURAL_REPEATS + 2)
    doubt = 3 * np.sqrt(counts + 1)
    least, most, r = np.maximum(counts - doubt, 0), counts + doubt, np.arange(2, _NATURAL_REPEATS)
    return bool(np.any(r * least[r] ** 2 > (r + 1) * most[r - 1] * most[r + 1]))


def _twins_are_accidental(examples: Examples) -> bool:
    """Coarse columns repeat even when each is shuffled alone. Copied rows do not."""
    if not examples.twin_rows:
        return False
    if 100 * examples.twin_rows < len(examples.points) or _was_copied_in_bulk(examples):
        return True
    if len(examples.points) >= _NATURAL_REPEATS * (examples.points[-1] + 1):
        return False  # Shuffling would hide that a few combinations are all there is.
    random, values = np.random.default_rng(0), examples.asked.encoded.values
    keys = [] if examples.keys is None else [random.permutation(examples.keys)]
    shuffled = _sort_rows(random.permuted(values, axis=0), keys, [])[1]
    return 2 * _twin_rows(shuffled) < examples.twin_rows
