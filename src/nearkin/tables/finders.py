"""Search a table's rows under a metric of any name."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError, choices
from nearkin.kernels.moments import moments_of
from nearkin.kernels.vectors import Vector
from nearkin.metrics import METRICS
from nearkin.metrics.euclidean import Euclidean
from nearkin.metrics.minkowski import Manhattan
from nearkin.search.index import Index
from nearkin.search.mixed import MixedSearch, Points
from nearkin.search.mixed.refining import terms_between
from nearkin.search.protocol import Eligibility, Hits
from nearkin.search.ties import nearest_with_ties
from nearkin.tables.features import TOKEN_KINDS, Encoded, Part
from nearkin.tables.ledger import Ledger
from nearkin.tables.scaling import Matrix, centres_and_spreads
from nearkin.tables.space import Shape, Space

GOWER = "gower"
_POWERS: dict[Any, int] = {Euclidean: 2, Manhattan: 1}
_MANY_LEVELS = 500
_CURE = "Use the metric 'euclidean', 'manhattan' or 'gower'."


def check_metric(name: Any) -> None:
    """Require a metric that has a meaning between scaled columns."""
    able = [GOWER, *(each for each, kind in METRICS.items() if kind.suits_tables)]
    if name not in able:
        is_known = callable(name) or (isinstance(name, str) and name in METRICS)
        fault = "A table model cannot use the" if is_known else "Unknown"
        raise InputError(f"{fault} metric {name!r}. {choices(name, able)}")


def is_summed(metric: str) -> bool:
    """Tell whether a metric has a term for each column."""
    return metric == GOWER or METRICS[metric] in _POWERS


def has_approximate_form(metric: str) -> bool:
    """Tell whether a metric can be searched at a recall below 1."""
    return metric != GOWER and METRICS[metric].is_euclidean


def scale_under(metric: str, scale: str) -> str:
    """Gower's distance is defined on ranges."""
    return "minmax" if metric == GOWER and scale != "rank" else scale


class Finder:
    """Sums a term for each column. The space suits the `fitted` rows."""

    def __init__(
        self, shape: Shape, fitted: Encoded, searched: Encoded, ledger: Ledger, recall: float
    ) -> None:
        self.space, self._recall = Space(shape, fitted, ledger), recall
        self.points = self.space.points(searched, are_queries=False)
        self._searches: dict[bool, MixedSearch] = {}

    def nearest(
        self, asked: Points, k: int, rules: Eligibility, ranks: NDArray[np.int64] | None
    ) -> Iterator[tuple[NDArray[np.intp], Hits]]:
        """Yield some queries with their hits, which reach the end of the k-th's tie.

        Given `ranks`, which must be the same each time, they may hold just a tie's lowest.
        """
        space = self.space
        # Only rows that share no token or rare level tie in numbers that repay a second search.
        is_ranked = ranks is not None and (
            space.tokens > 0 or any(part.levels > _MANY_LEVELS for part in space.parts)
        )
        if is_ranked not in self._searches:
            self._searches[is_ranked] = MixedSearch(
                space.terms, self.points, space.tokens, ranks if is_ranked else None, self._recall
            )
        return self._searches[is_ranked].nearest_with_ties(asked, k, rules)

    def terms(self, asked: Points, queries: NDArray[np.int64], rows: NDArray[np.int64]) -> Matrix:
        """Give each pair's term for each part of the space."""
        space, terms = self.space, np.zeros((len(rows), len(self.space.parts)))
        terms_between(
            space.terms,
            space.text_weights,
            asked,
            queries,
            self.points,
            rows,
            space.owners(),
            terms,
        )
        return terms

    def shares(
        self, asked: Points, queries: NDArray[np.int64], rows: NDArray[np.int64]
    ) -> dict[str, Vector]:
        """Give each column's share of each pair's sum of terms: all 0 where the sum is."""
        terms, shares = self.terms(asked, queries, rows), dict[str, Vector]()
        totals = terms.sum(axis=1)
        for part, own in zip(
            self.space.parts, terms.T / np.where(totals > 0, totals, 1), strict=True
        ):
            shares[part.column.name] = shares.get(part.column.name, 0) + own
        return shares


class _WholeRowFinder(Finder):
    """For a metric such as cosine, which takes a row of scaled numbers as a whole."""

    def __init__(
        self,
        metric: str,
        shape: Shape,
        fitted: Encoded,
        searched: Encoded,
        ledger: Ledger,
        recall: float,
    ) -> None:
        super().__init__(shape, fitted, searched, ledger, recall)
        self._metric, values = metric, self.space.points(fitted, are_queries=False).values
        scale = shape.scale if METRICS[metric].measures_from_origin else "robust"
        entry = ledger(
            "centres", lambda: centres_and_spreads(values, moments_of(values), scale)[:1]
        )
        self._centres = entry[0].copy()
        for part in self.space.parts:
            if part.column.kind in ("vector", "components") or shape.scale in ("none", "rank"):
                self._centres[part.slots] = 0
        self._index = Index(self._vectors(self.points), metric=metric, recall=recall, copy=False)

    def nearest(
        self, asked: Points, k: int, rules: Eligibility, ranks: NDArray[np.int64] | None
    ) -> Iterator[tuple[NDArray[np.intp], Hits]]:
        return nearest_with_ties(self._index, self._vectors(asked), k, rules)

    def terms(self, asked: Points, queries: NDArray[np.int64], rows: NDArray[np.int64]) -> Matrix:
        return np.full((len(rows), len(self.space.parts)), np.nan)

    def _vectors(self, points: Points) -> NDArray[np.float64]:
        for part in () if METRICS[self._metric].allows_missing else self.space.parts:
            if np.isnan(points.values[:, part.slots]).any() or points.extras.any():
                raise InputError(
                    f"Column {part.column.name!r} has a missing value, for which the metric "
                    f"{self._metric!r} has no rule. {_CURE}"
                )
        factors = self.space.terms.factors
        return ((points.values - self._centres) * factors)[:, factors > 0]


def finder_for(
    parts: Sequence[Part],
    pca: float | None,
    scale: str,
    metric: str,
    emphasis: Sequence[float],
    fitted: Encoded,
    searched: Encoded,
    ledger: Ledger,
    recall: float,
) -> Finder:
    """Fit a space to some rows, and make the same or others ready to search."""
    kinds, kind = {part.column.kind for part in parts}, METRICS.get(metric)
    # Between levels and between texts, Gower's terms are just what these two names promise.
    is_mean = metric == GOWER or (
        metric in ("cosine", "hamming") and kinds <= {"category", *TOKEN_KINDS}
    )
    shape = Shape(
        parts,
        scale_under(GOWER if is_mean else metric, scale),
        1 if is_mean else _POWERS.get(kind, 2),
        is_mean,
        pca,
        emphasis,
    )
    recall = recall if has_approximate_form(metric) and not is_mean else 1.0
    if is_mean or kind in _POWERS:
        return Finder(shape, fitted, searched, ledger, recall)
    for part in parts:
        if part.levels > 2 or part.column.kind in ("place", *TOKEN_KINDS):
            raise InputError(
                f"The metric {metric!r} needs numbers, but {part.column.name!r} is of the kind "
                f"{part.column.kind}. {_CURE}"
            )
    return _WholeRowFinder(metric, shape, fitted, searched, ledger, recall)
