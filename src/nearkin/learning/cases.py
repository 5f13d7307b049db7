"""The stored cases of a table model: ready to search, and with identical rows merged."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin import voting
from nearkin.kernels.vectors import Vector
from nearkin.learning.adjusting import Adjuster, Poll
from nearkin.learning.examples import Asked, Examples
from nearkin.learning.settings import Lesson, Settings
from nearkin.learning.votes import Votes
from nearkin.search.mixed import Points
from nearkin.search.protocol import EVERY_ROW, Hits
from nearkin.tables.features import Part
from nearkin.tables.finders import finder_for
from nearkin.tables.ledger import Entry, Ledger

_NOBODY = -1
_MOST_SHARES = 1 << 21  # class shares held at one time


class Design(NamedTuple):
    """What is the same in every fold and under all settings."""

    parts: Sequence[Part]
    pca: float | None
    votes: Votes
    class_names: list[str]
    recall: float = 1.0


class Among(NamedTuple):
    """What cases take from a model whose rows they may be only some of."""

    ledger: Ledger
    ends: tuple[float, float] | None = None  # of the targets
    class_sizes: NDArray[np.int64] | None = None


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

    @property
    def values(self) -> NDArray[np.float64]:
        """The queries' slots."""
        return self.asked.values[self.queries]

    def ballots(self, k: int) -> voting.Ballots:
        """Deal k votes to each query's nearest rows."""
        return voting.first_k(self.hits, self.rows, k)


class Answers(NamedTuple):
    """What some queries' neighbours decided."""

    answered: NDArray[np.bool_]  # [query]: whether any vote was cast
    outcomes: NDArray[Any]  # [answered query]: a label or a number
    shares: NDArray[np.float64]  # [answered query, class]
    ballots: voting.Ballots  # of the answered queries
    told: NDArray[Any]  # [ballot]: its outcome, after any adjustment


class Cases:
    """A case stands for all rows with the same features and, unless they are averaged, outcome.

    So a table with few distinct rows costs little, however many are tied.
    """

    def __init__(
        self,
        examples: Examples,
        design: Design,
        settings: Settings,
        fitted: Examples | None = None,
        among: Among | None = None,
    ) -> None:
        """Scales, priors and the targets' range come from the `fitted` rows: by default, all."""
        self.examples, self.design, votes = examples, design, design.votes
        fitted, self._among = fitted or examples, among or Among(Ledger())
        self.ledger = self._among.ledger
        self.is_averaged = not examples.classes and votes.average == "mean"
        begins = examples.begins_run(by_outcome=not self.is_averaged)
        if examples.groups is not None:
            begins[1:] |= np.diff(examples.units) != 0
        self.bounds = np.flatnonzero(np.append(begins, True))  # [case + 1]: its first example
        self._firsts, self.case_of_row = self.bounds[:-1], np.cumsum(begins) - 1
        self.outcomes = votes.averaged(examples.outcomes)
        self.weights = np.ones(len(begins)) if examples.weights is None else examples.weights
        unit, names, factors = self.ledger("weights", lambda: _row_weights(fitted, design))
        self._unit = float(unit)
        if len(names):
            known = dict(zip(names, factors, strict=True))
            own = np.array([known.get(name, 1.0) for name in design.class_names])
            self.weights = self.weights * own[self.outcomes]
        self._costs = votes.cost_matrix(design.class_names)
        kept = slice(None) if begins.all() else self._firsts
        geometry = settings.scale, settings.metric, settings.lesson.factors
        rows = fitted.asked.encoded, examples.asked.encoded.take(kept)
        self.finder = finder_for(
            design.parts, design.pca, *geometry, *rows, self.ledger, design.recall
        )
        self._range = votes.averaged(
            np.array(self._among.ends or (fitted.outcomes.min(), fitted.outcomes.max()))
        )
        self.adjuster = Adjuster(self.finder, settings.lesson, examples.classes, self._range)
        self._rules = (
            EVERY_ROW if examples.keys is None else EVERY_ROW._replace(keys=examples.keys[kept])
        )

    def under(self, lesson: Lesson) -> Cases:
        """Give the same cases under a lesson that has the same factors."""
        other = copy.copy(self)
        other.adjuster = Adjuster(self.finder, lesson, self.examples.classes, self._range)
        return other

    def importance(self, rows: NDArray[np.intp]) -> Vector:
        """Give how much these rows count in a loss. It is 1 on average."""
        weights = self.weights[rows]
        return weights / weights.mean() if weights.any() else np.ones(len(rows))

    @functools.cached_property
    def deviation(self) -> float:
        """The targets' mean distance from their mean."""
        return float(np.abs(self.outcomes - self.outcomes.mean()).mean())

    @functools.cached_property
    def whole(self) -> Tally:
        """The tally under no condition."""
        tally, sizes = self.tally(np.ones(len(self.outcomes), np.bool_)), self._among.class_sizes
        tally = tally if sizes is None else tally._replace(class_sizes=sizes)
        return tally._replace(allowed=EVERY_ROW.allowed)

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

    def leave_out(
        self, rows: NDArray[np.intp], k: int, tally: Tally | None = None
    ) -> Iterator[Neighbourhood]:
        """Find the neighbours that stored rows would have if each were not stored."""
        examples, asked = self.examples, self.examples.asked.take(rows)
        tally = tally or self.whole
        if examples.twins_together or not examples.twin_rows or examples.groups is not None:
            yield from self.around(asked, k, tally, examples.units[rows])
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
            rules = rules._replace(groups=self.examples.units[self._firsts], left_out=left_out)
        points = self.finder.space.points(asked.encoded, are_queries=True)
        step = _MOST_SHARES // max(self.examples.classes, 1)
        for found, hits in self.finder.nearest(points, k, rules, ranks):
            for start in range(0, len(found), step):
                some = hits.of_queries(part := slice(start, start + step))
                yield Neighbourhood(
                    points, found[part], some, tally, tally.sizes.take(some.ids, mode="clip")
                )

    def decide(self, around: Neighbourhood, ballots: voting.Ballots, settings: Settings) -> Answers:
        """Weigh the votes, adjust them, and count them."""
        poll = self.adjuster.apply(self.weigh(around, ballots, settings), around.values)
        return self._count(poll, around.tally)

    def weigh(self, around: Neighbourhood, ballots: voting.Ballots, settings: Settings) -> Poll:
        """Weigh the votes by their rows' weights and by distance."""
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
        ballots = ballots._replace(votes=ballots.votes * (masses / sizes))
        bandwidths: Any = settings.lesson.bandwidth or self.design.votes.bandwidth
        if bandwidths is None and settings.weights in voting.KERNELS:
            bandwidths = voting.usual_bandwidths(ballots, settings.weights, settings.k)
        weighed = voting.weigh(ballots, settings.weights, bandwidths=bandwidths)
        return Poll(weighed, outcomes, ballots.votes / self._unit)

    def _count(self, poll: Poll, tally: Tally) -> Answers:
        (ballots, answered), outcomes = poll.ballots.counted(), poll.outcomes
        if ballots is not poll.ballots:
            outcomes = outcomes[answered[poll.ballots.queries]]
        if not self.examples.classes:
            middles = (voting.averages if self.is_averaged else voting.medians)(ballots, outcomes)
            middles = np.exp(middles) if self.design.votes.is_log else middles
            return Answers(answered, middles, np.empty((len(middles), 0)), ballots, outcomes)
        if poll.chances is None:
            shares = voting.class_shares(ballots, outcomes, self.examples.classes)
        else:
            shares = poll.chances[answered]
        labels = voting.winners(ballots, outcomes, tally.class_sizes, by_nearest=True)
        if self._costs is not None:
            labels = voting.cheapest(shares, self._costs, labels)
        return Answers(answered, labels, shares, ballots, outcomes)


def _row_weights(fitted: Examples, design: Design) -> Entry:
    """Give a usual row's weight, and the classes that have a factor, with those."""
    if not (design.votes.class_weight or design.votes.priors):
        unit = 1.0 if fitted.weights is None else fitted.weights.mean()
        return np.array(unit or 1.0), pl.Series([], dtype=pl.String), np.empty(0)
    masses = np.bincount(fitted.outcomes, fitted.weights, fitted.classes).astype(float)
    factors = design.votes.class_factors(design.class_names, masses)
    return np.array(masses @ factors / len(fitted) or 1.0), pl.Series(design.class_names), factors
