"""Learn a weight for each term of the distance, from lists of neighbours.

Each row is predicted from its list, with votes of exp(-distance), and the weights descend on the
squared error. So the cost follows the rows times the length of a list.
"""

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.vectors import Vector
from nearkin.learning.cases import Cases, Design
from nearkin.learning.descent import descend
from nearkin.learning.examples import Examples, deal
from nearkin.learning.settings import Lesson, Settings
from nearkin.voting.losses import Lists, soft_error

_LISTED = 48  # neighbours
_FEWEST_ASKED, _MOST_ASKED, _MOST_TERMS = 30, 4000, 20_000_000
_PAIRS = 1 << 11  # whose terms are held at one time, so that they stay in the cache
_ROUNDS = 2  # Better weights bring other neighbours.
_STEPS = 6  # Stopping early keeps the weights from fitting noise.
_PULLS = 0.6, 1.2  # towards equal weights, on their logarithms. A class tells less than a number.
_FOLDS = 3
_WIDEST = 9.0  # logarithm


def learn(
    examples: Examples, design: Design, geometry: Settings, is_free: bool
) -> tuple[Lesson, float]:
    """Give the weights with their bandwidth, and the share by which they flatter the loss."""
    cases = Cases(examples, design, geometry)
    parts = len(cases.finder.space.parts)
    rows = examples.distinct_among(min(_MOST_ASKED, _MOST_TERMS // (_LISTED * parts)))
    lists = _list_neighbours(cases, rows, np.ones(parts), geometry)
    if len(asked := np.flatnonzero(lists.votes.any(axis=1))) < _FEWEST_ASKED:
        return Lesson(bandwidth=1.0), np.inf
    sums = lists.terms.sum(axis=1, keepdims=True)
    if not is_free:  # The user's weights stand, so there is only their common factor to learn.
        lists = lists._replace(terms=sums)
    # At the start, a row's votes fall by a few powers of e over its list.
    reach = np.mean(np.ptp(sums[asked].astype(np.float64) ** (1 / lists.power), axis=2)) or 1
    start = np.append(np.zeros(lists.terms.shape[1]), lists.power * np.log(3 / reach))
    learned = _improve(lists, asked, start, _STEPS)
    for _ in range(_ROUNDS - 1 if is_free else 0):
        factors = _factors_of(learned)
        cases = Cases(examples, design, geometry._replace(lesson=Lesson(tuple(factors))))
        lists = _list_neighbours(cases, rows, factors, geometry)
        learned = _improve(lists, asked := np.flatnonzero(lists.votes.any(axis=1)), learned, _STEPS)
    factors = _factors_of(learned)
    usual = float(factors.mean())
    lesson = Lesson(tuple((factors / usual).tolist()) * is_free, usual ** (-1 / lists.power))
    folds = deal(examples.units[rows[asked]], lists.truths[asked], _FOLDS)
    return lesson, _flattery(lists, asked, folds, start, learned)


def _list_neighbours(
    cases: Cases, rows: NDArray[np.intp], factors: Vector, plain: Settings
) -> Lists:
    """Leave out each of these rows, from cases whose terms have these factors."""
    plain, classes = plain._replace(k=_LISTED, weights="uniform"), cases.examples.classes
    terms = np.zeros((len(rows), len(factors), _LISTED), np.float32)
    (votes, outcomes), truths = np.zeros((2, len(rows), _LISTED)), cases.outcomes[rows] * 1.0
    for around in cases.leave_out(rows, _LISTED):
        ballots, told, *_ = cases.weigh(around, around.ballots(_LISTED), plain)
        places = np.arange(len(told)) - ballots.starts[ballots.queries]
        kept = places < _LISTED
        queries, places = around.queries[ballots.queries[kept]], places[kept]
        votes[queries, places], outcomes[queries, places] = ballots.votes[kept], told[kept]
        voters = ballots.voters[kept]
        for some in (slice(start, start + _PAIRS) for start in range(0, len(voters), _PAIRS)):
            own = cases.finder.terms(around.asked, queries[some], voters[some])
            terms[queries[some], :, places[some]] = np.minimum(own / factors, 1e20)
    if not classes:  # A few huge targets should not decide the weights.
        middle, spread = np.median(truths), truths.std() or 1
        outcomes, truths = (np.arcsinh((each - middle) / spread) for each in (outcomes, truths))
    power = cases.finder.space.terms.power
    return Lists(terms, votes, outcomes, truths, cases.importance(rows), classes, power)


def _factors_of(logarithms: Vector) -> Vector:
    """The last logarithm is common to all, and sets how fast votes fall away."""
    return np.exp(np.clip(logarithms[:-1], -_WIDEST, _WIDEST) + np.clip(logarithms[-1], -25, 25))


def _improve(lists: Lists, rows: NDArray[np.intp], start: Vector, steps: int) -> Vector:
    pull = _PULLS[bool(lists.classes)]

    def objective(logarithms: Vector) -> tuple[float, Vector]:
        loss, slopes = soft_error(lists, rows, factors := _factors_of(logarithms))
        # As a likelihood, the error outweighs the pull more as rows grow, whatever its units.
        half, own, loss = len(rows) / 2, logarithms[:-1], max(loss, 0) + 1e-9 * len(rows)
        slopes = slopes * factors * half / loss
        pulled = np.append(slopes + 2 * pull * own, slopes.sum())
        return half * np.log(loss) + pull * own @ own, pulled

    return descend(objective, start, steps)[0]


def _flattery(
    lists: Lists, rows: NDArray[np.intp], folds: NDArray[np.int64], start: Vector, learned: Vector
) -> float:
    """Estimate by what share the loss is lower for the rows' having helped to learn."""
    unseen = 0.0
    for fold in range(folds.max() + 1):
        others = rows[folds != fold]
        own = _improve(lists, others, start, _ROUNDS * _STEPS) if len(others) else start
        unseen += soft_error(lists, rows[folds == fold], _factors_of(own))[0]
    seen = soft_error(lists, rows, _factors_of(learned))[0] + 1e-3 * len(rows)
    # Learning from fewer rows overstates it.
    return max(unseen / seen - 1, 0) * (1 - 1 / _FOLDS)
