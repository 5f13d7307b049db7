"""Metrics that count the columns where two vectors agree. Each is 0 where it would be 0/0."""

from nearkin.kernels.lanes import Lanes, minimum, where
from nearkin.kernels.vectors import Vector
from nearkin.metrics.protocol import Metric
from nearkin.metrics.termwise import Termwise, ratio


class Hamming(Termwise):
    """The share of the columns whose values differ."""

    def term(self, left: Lanes, right: Lanes, weight: Lanes) -> Lanes:
        return where(left != right, weight, 0.0)

    def key(self, total: Lanes, other: Lanes, prepared: float) -> Lanes:
        return total / self.scale


class Jaccard(Termwise):
    """A vector is the set of its nonzero columns. The sums count those in one set, and in both."""

    suits_tables = False
    measures_from_origin = True
    is_monotone = False
    is_alike_when_apart = True

    def term(self, left: Lanes, right: Lanes, weight: Lanes) -> Lanes:
        return abs(where(left != 0, weight, 0.0) - where(right != 0, weight, 0.0))

    def other_term(self, left: Lanes, right: Lanes, weight: Lanes) -> Lanes:
        return minimum(where(left != 0, weight, 0.0), where(right != 0, weight, 0.0))

    def key(self, total: Lanes, other: Lanes, prepared: float) -> Lanes:
        return ratio(total, total + other)


class Dice(Jaccard):
    """Shared columns count twice."""

    def key(self, total: Lanes, other: Lanes, prepared: float) -> Lanes:
        return ratio(total, total + 2 * other)


class SokalSneath(Jaccard):
    """Unshared columns count twice."""

    def key(self, total: Lanes, other: Lanes, prepared: float) -> Lanes:
        return ratio(2 * total, 2 * total + other)


class RogersTanimoto(Jaccard):
    """Like `SokalSneath`, but columns in neither set agree too."""

    is_alike_when_apart = False

    def key(self, total: Lanes, other: Lanes, prepared: float) -> Lanes:
        return 2 * total / (self.scale + total)


class RussellRao(Jaccard):
    """The share of the columns that are not in both sets."""

    def key(self, total: Lanes, other: Lanes, prepared: float) -> Lanes:
        return abs(self.scale - other) / self.scale

    def least_radius(self, size: float) -> float:
        return 1.0


class Yule(Jaccard):
    """From the odds ratio of the two sets. It takes no weights, so its counts are exact."""

    allows_sparse = False

    @classmethod
    def create(cls, columns: int) -> Metric:  # type: ignore[override]
        return super().create(columns)

    def prepare(self, query: Vector) -> float:
        members = 0.0
        for value in query:
            members += value != 0
        return members

    def key(self, total: Lanes, other: Lanes, prepared: float) -> Lanes:
        apart = (prepared - other) * (total - (prepared - other))
        return ratio(2 * apart, other * (self.scale - other - total) + apart)
