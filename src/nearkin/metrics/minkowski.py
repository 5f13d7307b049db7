"""The p-th root of the summed p-th powers of coordinate differences, for any p above 0."""

import math
from numbers import Real
from typing import Any

from nearkin.errors import InputError
from nearkin.kernels.compiling import inline
from nearkin.kernels.lanes import Lanes, highest, maximum, minimum
from nearkin.kernels.powers import raised
from nearkin.kernels.vectors import Row, Vector
from nearkin.metrics.euclidean import Euclidean
from nearkin.metrics.parameters import as_weights
from nearkin.metrics.protocol import Metric
from nearkin.metrics.termwise import Termwise, key_between

_LARGE = 1e300  # Powers are held below this, as a weight of zero would make NaN of infinity.
_SMALL, _TRUSTED = 1e-180, 1e200  # Between these, a sum has lost nothing to that or to underflow.


class Manhattan(Termwise):
    """p = 1."""

    def term(self, left: Lanes, right: Lanes, weight: Lanes) -> Lanes:
        return abs(left - right) * weight


class Chebyshev(Manhattan):
    """The limit as p grows: the largest difference in any column whose weight is not zero."""

    allows_sparse = False

    @classmethod
    def create(cls, columns: int, w: Any = None) -> Metric:
        return super().create(columns, as_weights(w, columns) > 0)

    def combine(self, total: Lanes, term: Lanes) -> Lanes:
        return maximum(total, term)

    def combine_lanes(self, totals: Lanes) -> float:
        return highest(totals)


@inline
def _rescaled(metric: Metric, query: Vector, row: Row) -> float:
    """Measure in units of the largest difference, so that no power overflows or vanishes."""
    unit, total = 0.0, 0.0
    for column in range(len(query)):
        unit = max(unit, abs(query[column] - row[column]) * (metric.weights[column] > 0))
    for column in range(len(query) if unit > 0 else 0):
        share = min(abs(query[column] - row[column]) / unit, 1.0)
        total += metric.weights[column] * share**metric.power
    return unit * total ** (1 / metric.power)


class Minkowski(Termwise):
    """Bounds are taken on the sum, so they need no triangle inequality, which p < 1 lacks."""

    suits_tables = False  # They have no p to give it.
    is_plain = False

    @classmethod
    def create(cls, columns: int, w: Any = None, p: Any = 2) -> Metric:
        if isinstance(p, bool) or not isinstance(p, Real) or not float(p) > 0:
            raise InputError(f"The Minkowski power p must be a number above 0, not {p!r}.")
        named: dict[float, type[Termwise | Euclidean]]
        named = {1: Manhattan, 2: Euclidean, math.inf: Chebyshev}
        if float(p) in named:
            return named[float(p)].create(columns, w)
        metric = super().create(columns, w)._replace(power=float(p))
        if abs(math.log10(metric.scale)) > 250 * metric.power:
            raise InputError(
                f"With p={p!r}, distances over {columns:,} columns overflow. Use a larger p."
            )
        return metric

    @property
    def largest_value(self) -> float:
        return min(1e150, 1e300 / self.scale ** (1 / self.power))

    def term(self, left: Lanes, right: Lanes, weight: Lanes) -> Lanes:
        return minimum(raised(abs(left - right), self.power), _LARGE) * weight

    def key(self, total: Lanes, other: Lanes, prepared: float) -> Lanes:
        return minimum(total, _LARGE)

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        key = key_between(self, query, prepared, row)
        return key ** (1 / self.power) if _SMALL < key < _TRUSTED else _rescaled(self, query, row)

    def length(self, key: float) -> float:
        return key ** (1 / self.power) if key < _TRUSTED else math.inf

    def key_at(self, length: float) -> float:
        return length**self.power + _SMALL
