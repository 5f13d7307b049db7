"""In a given geometry, fit the adjustments, and choose the votes and k that go with them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from nearkin.learning import odds
from nearkin.learning.adjusting import Poll
from nearkin.learning.cases import Cases, Neighbourhood
from nearkin.learning.choice import Trial, try_out
from nearkin.learning.settings import Candidates, Lesson, Settings
from nearkin.learning.trend import fit_slopes
from nearkin.tables.finders import is_summed
from nearkin.tables.scaling import Matrix

_KS = 20, 40, 100
# The k to fit adjustments at, and by what to widen the learned bandwidth. Kriging undoes the
# blur of a wide one, and less noise is left.
_CLASS_VOTES, _TARGET_VOTES = ((40, 4.0),), ((40, 1.4), (100, 4.0))
_MANY_ROWS = 5000  # With fewer, a k beyond those reaches too far to help.
_NUGGETS = 0.005, 0.025, 0.1, 0.5, 2.0
_REACH = 4  # times the usual distance to the farthest voter
_AS_GOOD = 1.005  # Fewer neighbours make a shorter explanation, which is worth this much loss.
_MOST_ROWS, _MOST_CELLS = 6000, 2_000_000
_BATCH = 1 << 15


class _Option(NamedTuple):
    settings: Settings
    loss: float  # to rank options by
    flattery: float


def rows_to_tune_on(cases: Cases) -> NDArray[np.intp]:
    """Pick as many as is quick, given how wide they are."""
    width = max(cases.adjuster.basis.size, min(10 * cases.examples.classes, 1000), 1)
    return cases.examples.distinct_among(min(_MOST_ROWS, _MOST_CELLS // width))


def tune(
    cases: Cases, candidates: Candidates, geometry: Settings, rows: NDArray[np.intp]
) -> tuple[Trial, float]:
    """Also give by how much the trial's loss flatters."""
    examples, lesson = cases.examples, Lesson(geometry.lesson.factors)
    ks = _KS if "k" in candidates.open else candidates.k
    ks, options = candidates._replace(k=ks).within(examples.others).k, dict[Settings, None]()
    for most, widening in _CLASS_VOTES if examples.classes else _TARGET_VOTES:
        own = geometry._replace(k=max(k for k in ks if k <= max(most, ks[0])), lesson=lesson)
        if "weights" in candidates.open and (bandwidth := geometry.lesson.bandwidth):
            widened = lesson._replace(bandwidth=widening * bandwidth)
            options[own._replace(weights="exponential", lesson=widened)] = None
        else:
            options |= dict.fromkeys(own._replace(weights=each) for each in candidates.weights)
    if "k" in candidates.open and len(examples) <= _MANY_ROWS:
        ks = tuple(k for k in ks if k <= max(each.k for each in options))
    found = list(cases.leave_out(rows, max(ks)))
    tuner = _Tuner(cases, rows, found)
    best = min(map(tuner.adjust, options), key=lambda option: option.loss)
    taught = cases.under(best.settings.lesson)
    trials = try_out(taught, Candidates.only(best.settings)._replace(k=ks), rows, found)
    least = min(trial.loss for trial in trials)
    return next(trial for trial in trials if trial.loss <= least * _AS_GOOD), best.flattery


class _Tuner:
    """Holds some rows, each with the neighbours that it has when it is left out."""

    def __init__(self, cases: Cases, rows: NDArray[np.intp], found: list[Neighbourhood]) -> None:
        self._cases, self._rows, self._found = cases, rows, found
        self._basis = cases.adjuster.basis
        self._truths, self._weights = cases.outcomes[rows], cases.importance(rows)
        self._units, self._classes = cases.examples.units[rows], cases.examples.classes
        self._coordinates = self._basis.coordinates(found[0].asked.values)
        if self._classes:
            known = self._coordinates, self._truths, self._weights, self._units
            self._trends = odds.fit_trends(*known, self._classes)

    def adjust(self, settings: Settings) -> _Option:
        """Give these settings with the adjustments that suit them best."""
        polls = [
            self._cases.weigh(each, each.ballots(settings.k), settings) for each in self._found
        ]
        is_answered, farthest = np.zeros(len(self._truths), np.bool_), np.zeros(len(self._truths))
        for around, poll in zip(self._found, polls, strict=True):
            is_answered[around.queries] = answered = poll.sums(poll.ballots.votes) > 0
            lasts = poll.ballots.starts[1:][answered] - 1
            farthest[around.queries[answered]] = poll.ballots.distances[lasts]
        if not self._weights[is_answered].any() or not (self._classes or self._cases.is_averaged):
            (trial,) = try_out(self._cases, Candidates.only(settings), self._rows, self._found)
            return _Option(settings, trial.loss, 0.0)
        apart = farthest[farthest > 0]
        reach = _REACH * float(np.median(apart)) if len(apart) else 1.0
        nuggets = _NUGGETS if is_summed(settings.metric) and settings.k > 1 else ()
        lessons = [settings.lesson._replace(nugget=each, reach=reach) for each in (None, *nuggets)]
        adjusted = self._calibrated if self._classes else self._trended
        lesson, *figures = adjusted(lessons, self._blends(polls, nuggets, reach), is_answered)
        return _Option(settings._replace(lesson=lesson), *figures)

    def _blends(
        self, polls: list[Poll], nuggets: tuple[float, ...], reach: float
    ) -> Iterator[tuple[NDArray[np.intp], Poll, Matrix]]:
        """Yield some rows with their shares: as they are, and under each nugget."""
        for around, poll in zip(self._found, polls, strict=True):
            corrections = self._cases.adjuster.corrections(poll, poll.shares, nuggets, reach)
            yield around.queries, poll, poll.shares + np.vstack([0 * poll.masses, corrections])

    def _trended(
        self, lessons: list[Lesson], blends: Any, kept: NDArray[np.bool_]
    ) -> tuple[Lesson, float, float]:
        offsets = np.tile(self._coordinates, (len(lessons), 1, 1))
        errors, stored = np.tile(self._truths, (len(lessons), 1)), self._cases.finder.points.values
        for rows, poll, shares in blends:
            errors[:, rows] -= [poll.sums(each * poll.outcomes) for each in shares]
            voters, places = np.unique(poll.ballots.voters, return_inverse=True)
            shape = len(rows), len(voters)
            matrices = [csr_array((each, places, poll.ballots.starts), shape) for each in shares]
            for start in range(0, len(voters), _BATCH):
                theirs = self._basis.coordinates(
                    stored[voters[some := slice(start, start + _BATCH)]]
                )
                offsets[:, rows] -= [each[:, some] @ theirs for each in matrices]
        roots, units = np.sqrt(self._weights[kept]), self._units[kept]
        fits = [
            fit_slopes(own[kept] * roots[:, None], missed[kept] * roots, units)
            for own, missed in zip(offsets, errors, strict=True)
        ]
        best = int(np.argmin([each.loss for each in fits]))
        slopes, loss, flattery = fits[best]
        return lessons[best]._replace(slopes=_plain(slopes)), loss, flattery

    def _calibrated(
        self, lessons: list[Lesson], blends: Any, kept: NDArray[np.bool_]
    ) -> tuple[Lesson, float, float]:
        slopes, biases, unseen = self._trends
        sums = np.zeros((len(lessons), len(kept), self._classes))
        for rows, poll, shares in blends:
            sums[:, rows] = [poll.sums(each, self._classes) for each in shares]
        labels, weights = self._truths[kept], self._weights[kept]
        fits = [odds.calibrate(each[kept], unseen[kept], labels, weights) for each in sums]
        best = int(np.argmin([loss for _, _, loss in fits]))
        (power, floor, *own), factor, loss = fits[best]

        def brier(trends: Matrix) -> float:
            shares, has_voter = sums[best, kept], sums[0, kept] > 0
            chances = odds.chances(fits[best][0], shares, factor * trends[kept], has_voter)
            return float(np.average(odds.brier(chances, labels), weights=weights))

        honest = brier(unseen)
        flattery = honest - brier(self._coordinates @ slopes.T + biases)
        # The calibration itself was fitted to these rows too.
        flattery = max(flattery, 0) + honest * 3 / len(labels)
        calibration = power, floor, *(own + factor * biases).tolist()
        lesson = lessons[best]._replace(slopes=_plain(factor * slopes), calibration=calibration)
        return lesson, loss, flattery


def _plain(slopes: NDArray[np.float64]) -> tuple[float, ...]:
    return tuple(slopes.ravel().tolist()) if slopes.any() else ()
