"""What a metric provides, and how compiled code reaches it.

A metric is a NamedTuple of its parameters, with methods. Compiled code calls the functions
below, and Numba inlines the method for the tuple's type. Passing functions as arguments would
do the same, but could never be cached.
"""

from collections.abc import Callable
from typing import Any, Protocol

from numba.extending import overload

from nearkin.kernels.compiling import INNER_OPTIONS, inline
from nearkin.kernels.vectors import Vector


class Metric(Protocol):
    """A distance that grows with the Euclidean distance between embedded vectors.

    Rounding must not move a distance's radius by more than a quarter of what `widen` adds.
    """

    @property
    def largest_value(self) -> float:
        """Beyond this size a value could make a distance overflow."""

    def prepare(self, query: Vector) -> float:
        """Do a query's share of `distance` once: adjust it, and give a number to pass on."""

    def distance(self, query: Vector, prepared: float, row: Vector) -> float:
        """Give the distance that users see. It may overwrite `row`."""

    def embed(self, vector: Vector) -> bool:
        """Move a vector to where it is screened. If it has no place there, say False.

        Such a vector must be equally far from all others.
        """

    def radius(self, distance: float) -> float:
        """Give the Euclidean distance between embedded vectors that are this far apart."""

    def least_radius(self) -> float:
        """Give the radius below which rounding errors stop shrinking with it."""


def _dispatched(method: Callable[..., Any]) -> Any:
    """Make a method of the protocol callable as a function in compiled code."""

    @overload(method, jit_options={**INNER_OPTIONS, "forceinline": True}, strict=False)
    def choose(metric: Any, *_: Any) -> Any:
        return getattr(metric.instance_class, method.__name__)

    return method


prepare: Callable[[Metric, Vector], float] = _dispatched(Metric.prepare)
distance: Callable[[Metric, Vector, float, Vector], float] = _dispatched(Metric.distance)
embed: Callable[[Metric, Vector], bool] = _dispatched(Metric.embed)
radius: Callable[[Metric, float], float] = _dispatched(Metric.radius)
least_radius: Callable[[Metric], float] = _dispatched(Metric.least_radius)


@inline
def widen(metric: Metric, length: float, columns: int) -> float:
    """Enlarge a radius past anything that rounding can have done to it."""
    return length + (length + least_radius(metric)) * (columns + 64) * 2.0**-44
