"""Gather the answers to many queries, with what says how far to trust each."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin import voting
from nearkin.kernels.vectors import Vector
from nearkin.learning.cases import Cases, Neighbourhood
from nearkin.learning.settings import Settings
from nearkin.voting.ballots import describe

_MOST_CHANCES = 1 << 22  # held at one time


class Forecast(NamedTuple):
    """A row for each query. Those that are not answered hold zeros."""

    answered: NDArray[np.bool_]
    outcomes: NDArray[Any]
    chances: NDArray[np.float64]  # [query, class]
    # How the neighbours disagree: the chance of the less likely classes, or their mean deviation.
    spreads: Vector
    voters: Vector  # how many eligible rows voted, up to k
    nearest: Vector  # the distance to the nearest of them
    remoteness: Vector  # and their mean distance

    def take(self, queries: Any) -> Forecast:
        """Give some of the rows."""
        return Forecast(*(each[queries] for each in self))

    def chances_of(self, labels: NDArray[np.int64]) -> Vector:
        """Give the chance of one class for each query. A label below 0 has none."""
        return self.chances[np.arange(len(labels)), labels] * (labels >= 0)


def forecast(
    cases: Cases, settings: Settings, found: Iterable[Neighbourhood], count: int
) -> Forecast:
    """Count the votes in the neighbourhoods of so many queries."""
    examples = cases.examples
    outcomes, chances = np.zeros(count, cases.outcomes.dtype), np.zeros((count, examples.classes))
    figures = np.zeros((4, count))
    result = Forecast(np.zeros(count, np.bool_), outcomes, chances, *figures)
    for around in found:
        describe(dealt := around.ballots(settings.k), around.queries, figures[1:])
        answers = cases.decide(around, dealt, settings)
        some = around.queries[answers.answered]
        result.answered[some], outcomes[some] = True, answers.outcomes
        if examples.classes:
            chances[some], result.spreads[some] = answers.shares, 1 - answers.shares.max(axis=1)
        else:
            middles = cases.design.votes.averaged(answers.outcomes)[answers.ballots.queries]
            result.spreads[some] = voting.averages(answers.ballots, np.abs(answers.told - middles))
    return result


def left_out(
    cases: Cases, settings: Settings, rows: NDArray[np.intp], tally: Any = None
) -> Forecast:
    """Answer stored rows as if each, and whatever is held out with it, were not stored."""
    return forecast(cases, settings, cases.leave_out(rows, settings.k, tally), len(rows))


def in_batches(rows: NDArray[np.intp], classes: int) -> Iterator[NDArray[np.intp]]:
    """Split rows, so that their chances fit in memory."""
    step = _MOST_CHANCES // max(classes, 64)
    return (rows[start : start + step] for start in range(0, len(rows), step))
