"""What a metric provides, and how compiled code reaches its methods."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from nearkin.kernels.compiling import INLINE_OPTIONS
from nearkin.kernels.vectors import Row, Vector

NO_PLACE = -1.0  # see `Metric.embed`


class Parameters(NamedTuple):
    """The numbers that any metric may need. All share this layout, so one kernel serves all."""

    power: float = 2.0
    weights: Vector = np.empty(0)
    scale: float = 1.0


class Metric(Parameters):
    """A distance. Its methods are compiled, and call each other by the functions below."""

    largest_value = 1e150  # beyond this size a value could make a distance overflow
    measures_from_origin = False  # whether moving all rows alike changes their distances
    can_be_negative = False  # If so, a distance cannot weigh a vote.
    added_columns = 0  # that `embed` fills, after a vector's own

    def fitted(self, rows: NDArray[Any]) -> Self:
        """Take from the rows what `embed` needs to know. This one method is not compiled."""
        return self

    def prepare(self, query: Vector) -> float:
        """Do a query's share of `distance` once: adjust it, and give a number to pass on."""
        return 0.0

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        """Give the distance that users see. `row` may lie in `scratch`."""
        raise NotImplementedError

    def embed(self, vector: Vector, scratch: Vector, is_query: bool) -> float:
        """Move a vector to where Euclidean distance grows with this one, and give its size.

        The size is a number that the two methods below may need. A vector that has `NO_PLACE`
        must be equally far from all others.
        """
        return 0.0

    def radius(self, distance: float, size: float) -> float:
        """Give the Euclidean distance between embedded vectors that are this far apart."""
        return distance

    def least_radius(self, size: float) -> float:
        """Give the radius below which rounding errors stop shrinking with it."""
        return 1e-138  # Squares underflow from 1e-154.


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
