"""The rows to learn from, in an order that depends on their values alone."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.learning.twins import are_accidental, count_twins, linked, sort_rows
from nearkin.tables.features import Encoded
from nearkin.tables.rules import Spans


class Asked(NamedTuple):
    """Rows as queries."""

    encoded: Encoded
    spans: Spans | None

    @property
    def size(self) -> int:
        """How many there are."""
        return len(self.encoded.values)

    def take(self, rows: Any) -> Asked:
        """Give some of them."""
        spans = self.spans and Spans(self.spans.starts[rows], self.spans.stops[rows])
        return Asked(self.encoded.take(rows), spans)

    def distinct(self) -> tuple[Asked, NDArray[np.intp]]:
        """Give each different query once, and each one's place among those."""
        if self.size < 32:
            return self, np.arange(self.size)
        order, points = sort_rows(self.encoded.values, list(self.spans or ()), [])
        if points[-1] == self.size - 1:
            return self, np.arange(self.size)
        places = np.empty(self.size, np.intp)
        places[order] = points
        return self.take(order[np.diff(points, prepend=-1) > 0]), places


@dataclasses.dataclass(frozen=True)
class Examples:
    """Rows with their outcomes. `arranged` sorts them by key, and so that twins adjoin."""

    asked: Asked
    outcomes: NDArray[Any]  # [row]: a label or a number
    rows: NDArray[np.intp]  # [row]: its place in the table
    points: NDArray[np.int64]  # [row]: equal for twins, which are rows with equal features
    keys: NDArray[np.int64] | None  # [row]: see `Rules`
    times: NDArray[np.float64] | None
    groups: NDArray[np.int64] | None  # [row]: by the user's column
    weights: NDArray[np.float64] | None
    classes: int  # 0 for regression
    twins: str

    def __len__(self) -> int:
        return len(self.outcomes)

    def arranged(self) -> Examples:
        """Sort the rows, so that nothing later depends on their order."""
        major = [] if self.keys is None else [self.keys]
        minor = [each for each in (self.outcomes, self.groups, self.weights) if each is not None]
        order, points = sort_rows(self.asked.encoded.values, major, minor)
        return dataclasses.replace(self._taken(order, self.twins), points=points)

    @functools.cached_property
    def twins_together(self) -> bool:
        """Whether validation holds out a row's twins with it."""
        if self.twins != "auto":
            return self.twins == "together"
        copies = np.bincount(np.cumsum(self.begins_run(by_outcome=True)))
        if not are_accidental(self.points, copies, self.asked.encoded.values, self.keys):
            return False
        if self.groups is None:
            return True
        # Twins that chain most groups into one are what a new group will have too.
        most = np.bincount(linked(self.points, self.groups)).max()
        return bool(2 * most <= len(self) or most == np.bincount(self.groups).max())

    @functools.cached_property
    def units(self) -> NDArray[np.int64]:
        """For each row, a number that it shares with the rows held out with it."""
        if self.groups is None:
            return self.points if self.twins_together else np.arange(len(self))
        return linked(self.points, self.groups) if self.twins_together else self.groups

    @functools.cached_property
    def others(self) -> int:
        """The fewest rows that are left when one is held out."""
        return len(self) - int(np.bincount(self.units).max())

    @property
    def counts(self) -> NDArray[np.bool_]:
        """Mark the rows that have not been switched off by a weight of 0."""
        return np.ones(len(self), np.bool_) if self.weights is None else self.weights > 0

    @functools.cached_property
    def twin_rows(self) -> int:
        """How many rows have a twin."""
        return count_twins(self.points)

    def begins_run(self, by_outcome: bool) -> NDArray[np.bool_]:
        """Mark each row whose features (or, if asked, outcome) differ from the row before."""
        begins: NDArray[np.bool_] = np.diff(self.points, prepend=-1) != 0
        if by_outcome:
            begins[1:] |= self.outcomes[1:] != self.outcomes[:-1]
        return begins

    def some(self, most: int) -> NDArray[np.intp]:
        """Pick up to so many rows at random, but the same ones each time."""
        return np.sort(np.random.default_rng(0).permutation(len(self))[:most])

    def distinct_among(self, most: int) -> NDArray[np.intp]:
        """Like `some`, less any copies, which are no further evidence."""
        rows = self.some(most)
        return rows[np.diff(self.points[rows], prepend=-1) != 0] if self.twins_together else rows

    def sample(self, most: int) -> Examples:
        """Give `some` of the rows."""
        return self if len(self) <= most else self.take(self.some(most))

    def take(self, rows: NDArray[Any]) -> Examples:
        """Give some of the rows, under the twin rule of the whole."""
        return self._taken(rows, "together" if self.twins_together else "apart")

    def _taken(self, rows: NDArray[Any], twins: str) -> Examples:
        own = ((field.name, getattr(self, field.name)) for field in dataclasses.fields(self))
        taken: Any = {name: each[rows] for name, each in own if isinstance(each, np.ndarray)}
        return dataclasses.replace(self, asked=self.asked.take(rows), twins=twins, **taken)


def deal(units: NDArray[np.int64], outcomes: NDArray[Any], folds: int) -> NDArray[np.int64]:
    """Give each row a fold. Units are dealt in order of outcome, so each fold has every kind."""
    _, firsts, unit_of_row, sizes = np.unique(units, True, True, True)
    shuffled = np.random.default_rng(0).permutation(len(firsts))
    # Large units go first, so that the folds come out about equal.
    order = np.lexsort((shuffled, outcomes[firsts], -(sizes * folds * 8 // len(units))))
    dealt = np.empty(len(firsts), np.int64)
    dealt[order] = np.arange(len(firsts)) % folds
    return dealt[unit_of_row]
