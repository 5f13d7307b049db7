"""How an index holds its rows, and builds a method for them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.metrics import Metric
from nearkin.search import checks
from nearkin.search.planner import Planned
from nearkin.search.protocol import PlannedMethod

type Array = Any  # NumPy's, or whatever another holder keeps
type Arrays = dict[str, NDArray[Any]]
type Piece = tuple[Array, NDArray[np.bool_] | None]  # rows, and which to take if not all


class Holder:
    """Holds dense rows. A subclass holds another kind."""

    most_columns = 1_000_000
    unplanned = "sweep"  # the method that is quickest to build
    build_cost = 1  # beside an exact method's
    recall = 1.0

    def as_numbers(self, values: Any, name: str) -> Array:
        """Give an array that this can hold, without a copy if it already is one."""
        return checks.as_numbers(values, name)

    def check_values(self, array: Array, metric: Metric, name: str) -> None:
        """Refuse values that have no distance under a metric."""
        checks.check_values(array, metric, name)

    def keep(self, rows: Array, copy: bool) -> Array:
        """Give the rows as the index will hold them."""
        kept = np.array(rows, order="C") if copy else rows.view()
        kept.flags.writeable = False
        return kept

    def like(self, rows: Array, others: Array) -> Array:
        """Give rows in the type of others, if that changes no value."""
        if rows.dtype == others.dtype:
            return rows
        with np.errstate(all="ignore"):
            cast = rows.astype(others.dtype)
        return cast if np.array_equal(cast.astype(np.float64), rows) else rows

    def join(self, parts: list[Array]) -> Array:
        """Stack rows in a new array, whose type changes no value as float64 would read it."""
        return self.keep(np.concatenate(parts), copy=False)

    def gather(self, pieces: list[Piece]) -> Array:
        """Like `join`, for some of the rows of each part."""
        taken = [rows if kept is None else rows[kept] for rows, kept in pieces]
        return self.keep(taken[0], copy=False) if len(taken) == 1 else self.join(taken)

    def shown(self, pieces: list[Piece], columns: int) -> Any:
        """Stack rows for a user, who must not be able to change ours."""
        return self.gather(pieces or [(np.empty((0, columns)), None)])

    def as_arrays(self, rows: Array) -> Arrays:
        """Give rows as a file holds them."""
        return {"rows": rows}

    def from_arrays(self, arrays: Arrays, shape: list[int]) -> Array:
        """Undo `as_arrays`."""
        return arrays["rows"].reshape(shape)

    def method(
        self,
        metric: Metric,
        rows: Array,
        ids: NDArray[np.int64],
        wanted: str,
        found: Arrays | None = None,
    ) -> PlannedMethod:
        """Build the wanted way of searching the rows, or with "auto" the best.

        `found` is what an approximate method kept of its building.
        """
        return Planned(metric, rows, ids, wanted)
