"""Metrics that set differences against the values' own sizes, as for counts and histograms."""

from typing import Any

from nearkin.errors import InputError
from nearkin.kernels.lanes import Lanes
from nearkin.metrics.minkowski import Manhattan
from nearkin.metrics.termwise import Termwise, ratio


class ChiSquare(Termwise):
    """The sum of (q - x)² / (q + x), for values that are not negative."""

    suits_tables = False
    measures_from_origin = True

    def check(self, vectors: Any, name: str) -> None:
        if vectors.shape[0] and vectors.min() < 0:
            row, column = divmod(int(vectors.argmin()), vectors.shape[1])
            raise InputError(
                f"The chi-square metric needs values that are not negative, but row {row}, "
                f"column {column} of the {name} is {vectors[row, column]:g}."
            )

    def term(self, left: Lanes, right: Lanes, weight: Lanes) -> Lanes:
        return ratio(left - right, left + right) * (left - right) * weight


class Canberra(Termwise):
    """The sum of |q - x| / (|q| + |x|)."""

    measures_from_origin = True

    def term(self, left: Lanes, right: Lanes, weight: Lanes) -> Lanes:
        return ratio(abs(left - right), abs(left) + abs(right)) * weight


class BrayCurtis(Manhattan):
    """The sum of |q - x|, over the sum of |q| + |x|."""

    measures_from_origin = True
    is_monotone = False
    is_alike_when_apart = True

    def other_term(self, left: Lanes, right: Lanes, weight: Lanes) -> Lanes:
        return (abs(left) + abs(right)) * weight

    def key(self, total: Lanes, other: Lanes, prepared: float) -> Lanes:
        return ratio(total, other)
