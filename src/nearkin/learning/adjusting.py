"""Adjust the neighbours' outcomes, or their votes, for how the query differs from them."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin import voting
from nearkin.kernels.vectors import Vector
from nearkin.learning import odds
from nearkin.learning.settings import Lesson
from nearkin.learning.trend import Basis
from nearkin.tables.finders import Finder
from nearkin.tables.scaling import Matrix
from nearkin.voting import kriging


class Poll(NamedTuple):
    """Votes that have been weighed, but not counted."""

    ballots: voting.Ballots
    outcomes: NDArray[Any]  # [ballot]
    masses: Vector  # [ballot]: its votes before distance is considered; 1 for a usual row
    chances: Matrix | None = None  # [query, class], once they are calibrated

    @property
    def shares(self) -> Vector:
        """Each ballot's share of its query's votes, or 0 if there are none."""
        turnouts = self.sums(self.ballots.votes)
        return self.ballots.votes / (turnouts + (turnouts == 0))[self.ballots.queries]

    def sums(self, amounts: Vector, classes: int = 0) -> NDArray[np.float64]:
        """Add up an amount for each query or, given their number, for each of its classes."""
        queries, count = self.ballots.queries, len(self.ballots.starts) - 1
        if not classes:
            return np.bincount(queries, amounts, count).astype(np.float64, copy=False)
        sums = np.bincount(queries * classes + self.outcomes, amounts, count * classes)
        return sums.reshape(count, classes).astype(np.float64, copy=False)


class Adjuster:
    """Applies a lesson. `ends` are the least and the greatest outcome."""

    def __init__(self, finder: Finder, lesson: Lesson, classes: int, ends: Vector) -> None:
        self._finder, self._lesson, self._classes, self._ends = finder, lesson, classes, ends
        self._slopes = np.reshape(lesson.slopes, (classes or 1, -1))
        if lesson.slopes and not classes:
            self._heights = np.full(len(finder.points.values), np.nan)  # once they are needed

    @functools.cached_property
    def basis(self) -> Basis:
        """The trend's coordinates."""
        return Basis(self._finder.space.terms)

    def corrections(self, poll: Poll, shares: Vector, nuggets: Any, reach: float) -> Matrix:
        """Give what kriging adds to each share, [nugget, ballot]."""
        if not nuggets:
            return np.empty((0, len(poll.masses)))
        space = self._finder.space
        field = kriging.Field(space.terms, space.text_weights, self._finder.points, reach)
        masses = poll.masses * (shares > 0)
        return kriging.corrections(
            field, poll.ballots._replace(votes=shares), masses, np.array(nuggets, np.float64)
        )

    def apply(self, poll: Poll, values: Matrix) -> Poll:
        """`values` are the queries' slots."""
        lesson = self._lesson
        if not lesson.adjusts:
            return poll
        trends = self.basis.heights(values, self._slopes) if lesson.slopes else None
        shares, corrections = poll.shares, np.zeros(len(poll.masses))
        if lesson.nugget:
            corrections = self.corrections(poll, shares, [lesson.nugget], lesson.reach)[0]
        if self._classes:
            return self._votes(poll, shares, trends, corrections)
        return self._targets(poll, trends, corrections)

    def _targets(self, poll: Poll, trends: Matrix | None, corrections: Vector) -> Poll:
        """Move each along the trend to its query, and all by what kriging makes of the rest."""
        queries, voters, moved = poll.ballots.queries, poll.ballots.voters, poll.outcomes
        if trends is not None:
            if len(new := voters[np.isnan(self._heights[voters])]):
                stored = self._finder.points.values[new := np.unique(new)]
                self._heights[new] = self.basis.heights(stored, self._slopes)[:, 0]
            moved = moved + (trends[queries, 0] - self._heights[voters])
        # Differences keep the rounding small where the targets lie far from 0.
        shifts = poll.sums(corrections * (moved - moved[poll.ballots.starts[queries]]))
        return poll._replace(outcomes=(moved + shifts[queries]).clip(*self._ends))

    def _votes(
        self, poll: Poll, shares: Vector, trends: Matrix | None, corrections: Vector
    ) -> Poll:
        """Scale the votes for each class, so that they add up to its probability."""
        at = poll.ballots.queries, poll.outcomes
        plain = poll.sums(shares, self._classes)
        corrected = plain + poll.sums(corrections, self._classes)
        chances = odds.chances(
            self._lesson.calibration, corrected, 0 if trends is None else trends, plain > 0
        )
        votes = shares / np.where(shares > 0, plain[at], 1) * chances[at]
        return poll._replace(ballots=poll.ballots._replace(votes=votes), chances=chances)
