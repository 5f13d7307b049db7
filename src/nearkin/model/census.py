"""The few facts about all stored rows that an answer needs, kept up as rows come and go."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import polars as pl

from nearkin.model.recipe import Recipe
from nearkin.tables.values import numbers_of


class Census(NamedTuple):
    """Of the rows that are present."""

    rows: int = 0
    classes: Counter[Any] = Counter()  # noqa: RUF012
    least: float = float("inf")  # target
    greatest: float = -float("inf")
    weightless: int = 0

    def plus(self, frame: pl.DataFrame, recipe: Recipe) -> Census:
        """Count these rows too."""
        other = _count(frame, recipe)
        return Census(
            self.rows + other.rows,
            self.classes + other.classes,
            min(self.least, other.least),
            max(self.greatest, other.greatest),
            self.weightless + other.weightless,
        )

    def less(self, frame: pl.DataFrame, recipe: Recipe, rest: Iterable[pl.Series]) -> Census:
        """The targets of the `rest` are read only if one of these rows had an extreme one."""
        other, least, greatest = _count(frame, recipe), self.least, self.greatest
        if recipe.task == "regress" and (other.least <= least or other.greatest >= greatest):
            ends = [_ends(targets) for targets in rest if len(targets)] or [Census()[2:4]]
            least, greatest = min(low for low, _ in ends), max(high for _, high in ends)
        classes, weightless = self.classes - other.classes, self.weightless - other.weightless
        return Census(self.rows - other.rows, classes, least, greatest, weightless)


def _count(frame: pl.DataFrame, recipe: Recipe) -> Census:
    census = Census(len(frame))
    if recipe.sample_weight:
        census = census._replace(weightless=int((frame[recipe.sample_weight] == 0).sum()))
    if recipe.task == "classify":
        counts = frame[str(recipe.target)].alias("class").value_counts()
        return census._replace(classes=Counter(dict(counts.iter_rows())))
    if recipe.task == "regress" and len(frame):
        least, greatest = _ends(frame[str(recipe.target)])
        return census._replace(least=least, greatest=greatest)
    return census


def _ends(targets: pl.Series) -> tuple[float, float]:
    numbers = numbers_of(targets)
    return float(numbers.min()), float(numbers.max())
