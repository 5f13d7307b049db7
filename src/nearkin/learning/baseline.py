"""Answers that use no neighbours, for a score to be read against."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.learning.cases import Cases
from nearkin.learning.descent import solving
from nearkin.learning.examples import Asked, Examples
from nearkin.learning.odds import fit_trends
from nearkin.learning.trend import fit_slopes

_MOST_ROWS, _MOST_CELLS = 10_000, 2_000_000


def trivial_answer(examples: Examples) -> Any:
    """Give the commonest class, or the mean."""
    return np.bincount(examples.outcomes).argmax() if examples.classes else examples.outcomes.mean()


class Linear:
    """Ridge or logistic regression on the trend's coordinates, fitted to the stored rows."""

    @solving()
    def __init__(self, cases: Cases) -> None:
        self._cases, examples = cases, cases.examples
        width = max(cases.adjuster.basis.size, 10 * examples.classes, 1)
        rows = examples.some(min(_MOST_ROWS, _MOST_CELLS // width))
        coordinates = self._coordinates(examples.asked.take(rows))
        outcomes, units = examples.outcomes[rows], examples.units[rows]
        if examples.classes:
            weights = cases.importance(rows)
            found = fit_trends(coordinates, outcomes, weights, units, examples.classes)
            self._slopes, self._biases = found[:2]
        else:
            centre, mean = coordinates.mean(axis=0), outcomes.mean(keepdims=True)
            self._slopes = fit_slopes(coordinates - centre, outcomes - mean, units, 1).slopes[None]
            self._biases = mean - self._slopes @ centre

    def answers(self, asked: Asked) -> NDArray[Any]:
        """Give labels, or numbers within the stored range."""
        heights, stored = (
            self._coordinates(asked) @ self._slopes.T + self._biases,
            self._cases.examples,
        )
        if stored.classes:
            return heights.argmax(axis=1)
        return np.clip(heights[:, 0], stored.outcomes.min(), stored.outcomes.max())

    def _coordinates(self, asked: Asked) -> NDArray[np.float64]:
        points = self._cases.finder.space.points(asked.encoded, are_queries=True)
        return self._cases.adjuster.basis.coordinates(points.values)
