"""The stored cases of a table model: ready to search, and with identical rows merged."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin import voting
from nearkin.kernels.vectors import Vector
from nearkin.learning.examples import Asked, Examples
from nearkin.learning.settings import Lesson, Settings
from nearkin.learning.trend import Basis
from nearkin.learning.votes import Votes
from nearkin.search.mixed import Points
from nearkin.search.protocol import EVERY_ROW, Hits
from nearkin.tables.features import Part
from nearkin.tables.finders import finder_for

_NOBODY = -1
_MOST_SHARES = 1 << 21  # class shares held at one time


class Design(NamedTuple):
    """What is the same in every fold and under all settings."""

    parts: Sequence[Part]
    pca: float | None
    votes: Votes
    class_names: list[str]


class Tally(NamedTuple):
    """Each case's rows that meet a condition."""

    sizes: Vector
    masses: Vector  # the sum of their weights
    outcomes: NDArray[Any]  # their label, or their mean by weight: of logarithms, if so asked
    class_sizes: NDArray[np.int64]
    allowed: NDArray[np.bool_]  # whether there are any; empty if there is no condition
    counted: NDArray[np.bool_]  # [row]: whether it meets the condition


class Neighbourhood(NamedTuple):
    """The cases around some queries."""

    asked: Points
    queries: NDArray[np.intp]  # their places in `asked`
    hits: Hits
    tally: Tally
    rows: NDArray[np.float64]  # [query, hit]: how many rows the case stands for
    own: NDArray[np.intp] | None = None  # [query]: the counted row that it is, to be left out

    def ballots(self, k: int) -> voting.Ballots:
        """Deal k votes to each query's nearest rows."""
        return voting.first_k(self.hits, self.rows, k)


class Answers(NamedTuple):
    """What some queries' neighbours decided."""

    answered: NDArray[np.bool_]  # [query]: whether any vote was cast
    outcomes: NDArray[Any]  # [answered query]: a label or a number
    shares: NDArray[np.float64]  # [answered query, class]
    ballots: voting.Ballots  # of the answered queries
    told: NDArray[Any]  # [ballot]: its outcome


class Cases:
    """A case stands for all rows with the same features and, unless they are averaged, outcome.

    So a table with few distinct rows costs little, however many are tied.
    """

    def __init__(self, examples: Examples, design: Design, settings: Settings) -> None:
        self.examples, self.design, votes = examples, design, design.votes
        self.is_averaged = not examples.classes and votes.average == "mean"
        begins = examples.begins_run(by_outcome=not self.is_averaged)
        self._firsts, self.case_of_row = np.flatnonzero(begins), np.cumsum(begins) - 1
        self.outcomes = np.log(examples.outcomes) if votes.is_log else examples.outcomes
        self.weights = np.ones(len(begins)) if examples.weights is None else examples.weights
        if votes.class_weight or votes.priors:
            masses = np.bincount(self.outcomes, self.weights, examples.classes).astype(np.float64)
            self.weights = (
                self.weights * votes.class_factors(design.class_names, masses)[self.outcomes]
            )
        self._costs = votes.cost_matrix(design.class_names)
        kept = slice(None) if begins.all() else self._firsts
        geometry = settings.scale, settings.metric, settings.lesson.factors
        self.finder = finder_for(design.parts, design.pca, *geometry, examples.asked.encoded, kept)
        self._range = self.outcomes.min(), self.outcomes.max()
        self._take(settings.lesson)
        self._rules = (
            EVERY_ROW if examples.keys is None else EVERY_ROW._replace(keys=examples.keys[kept])
        )

    def _take(self, lesson: Lesson) -> None:
        self.lesson, self._slopes = lesson, np.array(lesson.slopes)
        if lesson.slopes:
            self._basis = Basis(self.finder.space.terms)
            self._heights = np.full(len(self._firsts), np.nan)  # of the trend, once they are needed

    def under(self, lesson: Lesson) -> "Cases":
        """Give the same cases under a lesson that has the same factors."""
        other = copy.copy(self)
        other._take(lesson)
        return other

    def adjusted(self, around: Neighbourhood, ballots: voting.Ballots, outcomes: Vector) -> Vector:
        """Move each voter's outcome along the trend to its query, within the targets' range."""
        if not self.lesson.slopes:
            return outcomes
        new = np.unique(ballots.voters[np.isnan(self._heights[ballots.voters])])
        self._heights[new] = self._basis.heights(self.finder.points.values[new], self._slopes)
        own = self._basis.heights(around.asked.values[around.queries], self._slopes)
        return np.clip(
            outcomes + (own[ballots.queries] - self._heights[ballots.voters]), *self._range
        )

    @functools.cached_property
    def whole(self) -> Tally:
        """The tally under no condition."""
        return self.tally(np.ones(len(self.outcomes), np.bool_))._replace(allowed=EVERY_ROW.allowed)

    def tally(self, allowed: NDArray[np.bool_]) -> Tally:
        """Count the allowed rows."""
        weights, outcomes = self.weights * allowed, self.outcomes[self._firsts]
        sizes, masses = (np.add.reduceat(each, self._firsts) for each in (allowed * 1.0, weights))
        if self.is_averaged and len(sizes) < len(weights):
            offsets = weights * (self.outcomes - outcomes[self.case_of_row])
            outcomes = outcomes + np.add.reduceat(offsets, self._firsts) / np.where(
                masses > 0, masses, 1
            )
        labels = self.outcomes[allowed] if self.examples.classes else np.empty(0, np.int64)
        return Tally(
            sizes,
            masses,
            outcomes,
            np.bincount(labels, minlength=self.examples.classes),
            sizes > 0,
            allowed,
        )

    def predict(
        self, asked: Asked, settings: Settings, tally: Tally | None = None
    ) -> Iterator[tuple[NDArray[np.intp], Answers]]:
        """Yield the places of some answered queries with their answers, until all are tried."""
        for around in self.around(asked, settings.k, tally or self.whole):
            answers = self.decide(around, around.ballots(settings.k), settings)
            yield around.queries[answers.answered], answers

    def leave_out(
        self, rows: NDArray[np.intp], k: int, tally: Tally | None = None
    ) -> Iterator[Neighbourhood]:
        """Find the neighbours that stored rows would have if each were not stored."""
        examples, asked = self.examples, self.examples.asked.take(rows)
        tally = tally or self.whole
        if examples.twins_together or not examples.twin_rows:
            yield from self.around(asked, k, tally, examples.points[rows])
            return
        for around in self.around(asked, k + 1, tally):
            own = rows[around.queries]
            own = np.where(tally.counted[own], own, _NOBODY)
            around.rows[around.hits.ids == self._case_of(own)[:, None]] -= 1
            yield around._replace(own=own)

    def _case_of(self, rows: NDArray[np.intp]) -> NDArray[np.int64]:
        return np.where(rows == _NOBODY, _NOBODY, self.case_of_row[rows])

    def around(
        self,
        asked: Asked,
        k: int,
        tally: Tally,
        left_out: NDArray[np.int64] | None = None,
        ranks: NDArray[np.int64] | None = None,
    ) -> Iterator[Neighbourhood]:
        """Find the k nearest eligible cases and their ties, for some queries at a time."""
        rules = self._rules._replace(
            allowed=tally.allowed, **asked.spans._asdict() if asked.spans else {}
        )
        if left_out is not None:
            rules = rules._replace(groups=self.examples.points[self._firsts], left_out=left_out)
        points = self.finder.space.points(asked.encoded, are_queries=True)
        step = _MOST_SHARES // max(self.examples.classes, 1)
        for found, hits in self.finder.nearest(points, k, rules, ranks):
            for start in range(0, len(found), step):
                some = hits.of_queries(part := slice(start, start + step))
                yield Neighbourhood(
                    points, found[part], some, tally, tally.sizes.take(some.ids, mode="clip")
                )

    def decide(self, around: Neighbourhood, ballots: voting.Ballots, settings: Settings) -> Answers:
        """Weigh the votes, and count them."""
        weighed, outcomes = self.weigh(around, ballots, settings)
        return self.count(around, weighed, self.adjusted(around, ballots, outcomes))

    def weigh(
        self, around: Neighbourhood, ballots: voting.Ballots, settings: Settings
    ) -> tuple[voting.Ballots, NDArray[Any]]:
        """Also give each ballot's outcome."""
        tally, voters = around.tally, ballots.voters
        outcomes, sizes, masses = tally.outcomes[voters], tally.sizes[voters], tally.masses[voters]
        if around.own is not None:
            # A row's twins still vote, but with a weight and a mean that it has no part in.
            own = around.own[ballots.queries]
            twins = np.flatnonzero(voters == self._case_of(own))
            weights = self.weights[own[twins]]
            sizes[twins], masses[twins] = sizes[twins] - 1, np.maximum(masses[twins] - weights, 0)
            if self.is_averaged:
                pull = weights / np.where(masses[twins] > 0, masses[twins], np.inf)
                outcomes[twins] += (outcomes[twins] - self.outcomes[own[twins]]) * pull
        ballots, bandwidths = (
            ballots._replace(votes=ballots.votes * (masses / sizes)),
            self.lesson.bandwidth or self.design.votes.bandwidth,
        )
        if bandwidths is None and settings.weights in voting.KERNELS:
            bandwidths = voting.usual_bandwidths(ballots, settings.weights, settings.k)  # type: ignore[assignment]
        return voting.weigh(ballots, settings.weights, bandwidths=bandwidths), outcomes

    def count(
        self, around: Neighbourhood, weighed: voting.Ballots, outcomes: NDArray[Any]
    ) -> Answers:
        """Count votes that have been weighed."""
        ballots, answered = weighed.counted()
        outcomes = outcomes if ballots is weighed else outcomes[answered[weighed.queries]]
        if not self.examples.classes:
            middles = (voting.averages if self.is_averaged else voting.medians)(ballots, outcomes)
            middles = np.exp(middles) if self.design.votes.is_log else middles
            return Answers(answered, middles, np.empty((len(middles), 0)), ballots, outcomes)
        shares = voting.class_shares(ballots, outcomes, self.examples.classes)
        labels = voting.winners(ballots, outcomes, around.tally.class_sizes, by_nearest=True)
        if self._costs is not None:
            labels = voting.cheapest(shares, self._costs, labels)
        return Answers(answered, labels, shares, ballots, outcomes)
