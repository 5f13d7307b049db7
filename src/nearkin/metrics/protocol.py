"""What a metric provides, and how compiled code reaches its methods.

`distance` gives every answer. The rest lets a search rule rows out: a vector is *embedded*, the
terms of embedded columns make a *key*, and the key's *length* grows with the distance.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from nearkin.kernels.compiling import INLINE_OPTIONS
from nearkin.kernels.lanes import Lanes, pairwise_total
from nearkin.kernels.vectors import Row, Vector

NO_PLACE = -1.0  # see `Metric.embed`


class Parameters(NamedTuple):
    """The numbers that any metric may need. All share this layout, so one kernel serves all."""

    power: float = 2.0
    scale: float = 1.0
    address: int = 0
    weights: Vector = np.empty(0)
    centre: Vector = np.empty(0)
    matrix: NDArray[np.float64] = np.empty((0, 0))


class Metric(Parameters):
    """A distance. By default its keys are squared Euclidean distances between embedded vectors."""

    measures_from_origin = False  # whether moving all rows alike changes their distances
    can_be_negative = False  # whether a distance can be, and so a radius
    suits_tables = True  # whether it has a meaning between scaled columns of any sign
    allows_missing = False  # If so, values may be NaN, and a distance of NaN is no neighbour's.
    allows_sparse = False  # whether columns that are zero in both vectors can be left out
    is_alike_when_apart = False  # whether all rows that share no column with a query tie
    added_columns = 0  # that `embed` fills, after a vector's own
    is_estimated = False  # whether `estimate` does anything
    has_keys = True
    is_euclidean = True  # whether its terms are the default ones
    is_monotone = True  # whether no key shrinks as a coordinate moves away from the query's
    is_plain = False  # whether `embed` does nothing, and a distance is just its key's length

    @classmethod
    def create(cls, columns: int) -> Metric:
        """Check a user's parameters, which are the keyword arguments, and make the metric."""
        return cls()

    @classmethod
    def estimate(cls, rows: NDArray[Any], given: dict[str, Any]) -> dict[str, Any]:
        """Fill in any parameter that defaults to a statistic of the first rows."""
        return given

    @property
    def largest_value(self) -> float:
        """The size beyond which a value could make a distance overflow."""
        return 1e150

    @property
    def shape(self) -> Metric:
        """What gives its keys. Kernels compile once for all metrics of one shape."""
        return Metric() if self.is_euclidean else self

    def check(self, vectors: Any, name: str) -> None:
        """Refuse numbers that have no meaning under this metric."""

    def fitted(self, rows: NDArray[Any]) -> Self:
        """Take from the rows what `embed` needs to know."""
        return self

    # The methods from here on are compiled, and call each other by the functions at the end.

    def prepare(self, query: Vector) -> float:
        """Do a query's share of `distance` once: adjust it, and give a number to pass on."""
        return 0.0

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        """Give the distance that users see. `row` may lie in `scratch`."""
        raise NotImplementedError

    def embed(self, vector: Vector, scratch: Vector, is_query: bool) -> float:
        """Move a vector to where keys are taken, and give its size.

        The size is a number that the two methods below may need. A vector that has `NO_PLACE`
        must be zero, and equally far from all others.
        """
        return 0.0

    def radius(self, distance: float, size: float) -> float:
        """Give the length between embedded vectors that are this far apart."""
        return distance

    def least_radius(self, size: float) -> float:
        """Give the radius below which rounding errors stop shrinking with it."""
        return 1e-138  # Squares underflow from 1e-154.

    def term(self, left: Lanes, right: Lanes, weight: Lanes) -> Lanes:
        """Give one column's part of the total."""
        return (left - right) * (left - right)

    def other_term(self, left: Lanes, right: Lanes, weight: Lanes) -> Lanes:
        """Give one column's part of a second sum, for a key that needs one."""
        return left

    def combine(self, total: Lanes, term: Lanes) -> Lanes:
        """Take a term into the total."""
        return total + term

    def combine_lanes(self, totals: Lanes) -> float:
        """Take all the lanes into one total."""
        return pairwise_total(totals)

    def key(self, total: Lanes, other: Lanes, prepared: float) -> Lanes:
        """Give a number that is finite and not negative, or else NaN."""
        return total

    def length(self, key: float) -> float:
        """Give a key's length."""
        return math.sqrt(key)

    def key_at(self, length: float) -> float:
        """Give the key that has this length."""
        return length * length


def dispatched(method: Callable[..., Any]) -> Any:
    """Make a method callable in compiled code, where Numba inlines it for the metric's class."""

    @overload(method, jit_options=INLINE_OPTIONS, strict=False)
    def choose(metric: Any, *_: Any) -> Any:
        return getattr(metric.instance_class, method.__name__)

    return method


prepare: Callable[[Metric, Vector], float] = dispatched(Metric.prepare)
distance: Callable[[Metric, Vector, float, Row, Vector], float] = dispatched(Metric.distance)
embed: Callable[[Metric, Vector, Vector, bool], float] = dispatched(Metric.embed)
radius: Callable[[Metric, float, float], float] = dispatched(Metric.radius)
least_radius: Callable[[Metric, float], float] = dispatched(Metric.least_radius)
term: Callable[[Metric, Lanes, Lanes, Lanes], Lanes] = dispatched(Metric.term)
other_term: Callable[[Metric, Lanes, Lanes, Lanes], Lanes] = dispatched(Metric.other_term)
combine: Callable[[Metric, Lanes, Lanes], Lanes] = dispatched(Metric.combine)
combine_lanes: Callable[[Metric, Lanes], float] = dispatched(Metric.combine_lanes)
key: Callable[[Metric, Lanes, Lanes, float], Lanes] = dispatched(Metric.key)
length: Callable[[Metric, float], float] = dispatched(Metric.length)
key_at: Callable[[Metric, float], float] = dispatched(Metric.key_at)
