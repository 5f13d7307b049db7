"""Learn column weights and a trend, and keep each only if it beats the plain rule."""

import math

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.vectors import Vector
from nearkin.learning import emphasis
from nearkin.learning.cases import Cases, Design, Neighbourhood
from nearkin.learning.choice import Trial, choose, left_out_rows, others_available, try_out
from nearkin.learning.examples import Examples
from nearkin.learning.settings import Candidates, Lesson, Settings
from nearkin.learning.trend import Basis, fit_slopes
from nearkin.progress import working
from nearkin.tables.finders import is_summed

_FEWEST_ROWS = 60
_MOST_STORED, _MOST_ASKED, _MOST_TERMS = 30_000, 4000, 20_000_000  # for learning the weights
_ROUNDS = 2  # Better weights bring other neighbours.
_BANDWIDTHS = 0.5, 0.7, 1.0, 1.6, 3.3
_BETTER = 0.99  # The plain rule is simpler, and the learned one had more tries.
_AS_GOOD = 1.005  # Fewer neighbours make a shorter explanation, which is worth this much loss.


def settle(examples: Examples, design: Design, candidates: Candidates) -> tuple[Cases, Settings]:
    """Give the best settings, and the cases stored under them."""
    cases, settings, loss = choose(examples, design, candidates)
    geometry = settings._replace(
        scale="blend" if "scale" in candidates.open else settings.scale,
        metric="manhattan" if "metric" in candidates.open else settings.metric,
    )
    can_learn = candidates.learns and is_summed(geometry.metric) and design.pca is None
    if not can_learn or others_available(examples) < _FEWEST_ROWS or not np.ptp(examples.outcomes):
        return cases, settings
    if loss is None:
        loss = try_out(cases, candidates.only(settings))[0].loss
    del cases  # A large table should not be held twice.
    with working("Learning", None):
        lesson, flattery = _learn_weights(examples, design, geometry, "columns" in candidates.open)
        taught = Cases(examples, design, geometry._replace(lesson=lesson))
        taught, trial, own_flattery = _tune(
            taught, candidates.within(others_available(examples)), geometry
        )
    if trial.loss + flattery + own_flattery < loss * _BETTER:
        doubt = math.sqrt(1 + (flattery + own_flattery) / (trial.loss or 1))
        return taught, trial.settings._replace(lesson=trial.settings.lesson._replace(doubt=doubt))
    return Cases(examples, design, settings), settings


def _learn_weights(
    examples: Examples, design: Design, geometry: Settings, is_free: bool
) -> tuple[Lesson, float]:
    """Give them with their bandwidth, and how much they flatter the leave-one-out loss."""
    random = np.random.default_rng(0)
    if (count := len(examples.outcomes)) > _MOST_STORED:
        examples = examples.take(np.sort(random.permutation(count)[:_MOST_STORED]))
    cases = Cases(examples, design, geometry)
    parts = len(cases.finder.space.parts)
    most = min(_MOST_ASKED, _MOST_TERMS // max(emphasis.LISTED * parts, 10 * examples.classes))
    rows = np.sort(random.permutation(len(examples.outcomes))[:most])
    lists = emphasis.list_neighbours(cases, rows, np.ones(parts), geometry)
    if len(lists.truths) < _FEWEST_ROWS:
        return Lesson(bandwidth=1.0), np.inf
    if not is_free:  # The user's weights stand, so there is only their common factor to learn.
        lists = lists._replace(terms=lists.terms.sum(axis=2, keepdims=True))
    # At the start, a row's votes fall by a few powers of e over its list.
    reach = (
        np.mean(np.ptp(lists.terms.sum(axis=2, dtype=np.float64) ** (1 / lists.power), axis=1)) or 1
    )
    start = np.append(np.zeros(lists.terms.shape[2]), lists.power * np.log(3 / reach))
    learned = emphasis.descend(lists, start)
    for _ in range(_ROUNDS - 1 if is_free else 0):
        factors = emphasis.factors_of(learned)
        cases = Cases(examples, design, geometry._replace(lesson=Lesson(tuple(factors))))
        lists = emphasis.list_neighbours(cases, rows, factors, geometry)
        learned = emphasis.descend(lists, learned)
    factors = emphasis.factors_of(learned)
    usual = float(factors.mean())
    lesson = Lesson(
        tuple((factors / usual).tolist()) if is_free else (), usual ** (-1 / lists.power)
    )
    return lesson, emphasis.flattery(lists, start, learned)


def _tune(cases: Cases, candidates: Candidates, geometry: Settings) -> tuple[Cases, Trial, float]:
    """Choose the votes, with the trend that suits each kind, and then k. Give its flattery too."""
    rows, lesson = left_out_rows(cases.examples), cases.lesson._replace(bandwidth=None)
    widest = geometry._replace(k=min(max(candidates.k), max(emphasis.LISTED, min(candidates.k))))
    options = [widest._replace(weights=weights, lesson=lesson) for weights in candidates.weights]
    if "weights" in candidates.open:
        options = [
            widest._replace(
                weights="exponential",
                lesson=lesson._replace(bandwidth=each * (cases.lesson.bandwidth or 1)),
            )
            for each in _BANDWIDTHS
        ]
    neighbourhoods = list(cases.leave_out(rows, max(candidates.k)))
    best = []
    for settings in options:
        flattery = 0.0
        if cases.is_averaged:
            slopes, flattery = _learn_trend(
                cases.under(settings.lesson), neighbourhoods, rows, settings
            )
            settings = settings._replace(
                lesson=settings.lesson._replace(slopes=tuple(slopes.tolist()) * bool(slopes.any()))
            )
        taught = cases.under(settings.lesson)
        ks = (
            candidates.k
            if "k" not in candidates.open or "weights" not in candidates.open
            else [k for k in candidates.k if k in (5, 10, 20, 30, 50, 100)]
        )
        trials = try_out(taught, candidates.only(settings)._replace(k=tuple(ks)), neighbourhoods)
        least = min(trial.loss for trial in trials)
        trial = next(trial for trial in trials if trial.loss <= least * _AS_GOOD)
        best.append((taught, trial, flattery))
    return min(best, key=lambda found: found[1].loss + found[2])


def _learn_trend(
    cases: Cases, neighbourhoods: list[Neighbourhood], rows: NDArray[np.intp], settings: Settings
) -> tuple[Vector, float]:
    """Give the slopes, and how much they flatter the leave-one-out loss."""
    from scipy.sparse import csr_array  # It is slow to import.

    basis, values = Basis(cases.finder.space.terms), cases.finder.points.values
    offsets, errors = np.zeros((len(rows), basis.size)), np.full(len(rows), np.nan)
    for around in neighbourhoods:
        weighed, outcomes = cases.weigh(around, around.ballots(settings.k), settings)
        turnouts = np.bincount(weighed.queries, weighed.votes, len(around.queries))
        shares = weighed.votes / np.where(turnouts > 0, turnouts, 1)[weighed.queries]
        voters, places = np.unique(weighed.voters, return_inverse=True)
        blend = csr_array((shares, places, weighed.starts), (len(turnouts), len(voters))).tocsc()
        own = basis.coordinates(around.asked.values[around.queries])
        for start in range(0, len(voters), 1 << 15):
            some = slice(start, start + (1 << 15))
            own -= blend[:, some] @ basis.coordinates(values[voters[some]])
        means = np.bincount(weighed.queries, shares * outcomes, len(turnouts))
        offsets[around.queries] = own
        errors[around.queries] = np.where(
            turnouts > 0, cases.outcomes[rows[around.queries]] - means, np.nan
        )
    offsets, errors = offsets[~np.isnan(errors)], errors[~np.isnan(errors)]
    if not offsets.size:
        return np.empty(0), 0.0
    slopes, loss = fit_slopes(offsets, errors)
    return slopes, loss - float(np.mean((errors - offsets @ slopes) ** 2))
