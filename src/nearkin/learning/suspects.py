"""Find the stored rows that look wrong: in their target, in where they lie, or by being copies."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.vectors import Vector
from nearkin.learning.cases import Cases
from nearkin.learning.forecast import in_batches, left_out
from nearkin.learning.settings import Settings

_ODDS = 3  # by which another class must beat a row's own
_DEVIATIONS = 4  # by which a target must miss, in robust standard deviations
_MATERIAL = 0.1  # and by this share of the targets' mean deviation
_AROUND = 10  # different rows
_FENCE, _ALOOF = 3, 2  # quartile ranges above the upper one; times its neighbours' distances
_CLOSE, _BY_CHANCE = 0.2, 5e-4


class Suspects(NamedTuple):
    """Examples, each with how strong the evidence is and what it points to."""

    rows: NDArray[np.intp]
    scores: Vector
    others: NDArray[Any]  # a likelier outcome, or another example


def wrong_targets(cases: Cases, settings: Settings) -> Suspects:
    """Predict each row without itself or its copies."""
    count, classes = len(cases.examples), cases.examples.classes
    truths, answers = cases.outcomes, np.zeros_like(cases.outcomes)
    answered, (own, spreads) = np.zeros(count, np.bool_), np.zeros((2, count))
    for rows in in_batches(np.arange(count), classes):
        found = left_out(cases, settings, rows)
        answered[rows], spreads[rows] = found.answered, found.spreads
        answers[rows] = found.chances.argmax(axis=1) if classes else found.outcomes
        own[rows] = found.chances_of(truths[rows]) if classes else 0
    if not len(rows := np.flatnonzero(answered)):
        return Suspects(rows, own[rows], answers[rows])
    truths, answers, own, spreads = truths[rows], answers[rows], own[rows], spreads[rows]
    if classes:
        # Each class is judged by what is usual for its own rows, so a hard one is safe.
        sizes = np.maximum(np.bincount(truths, minlength=classes), 1)
        usual, best = np.bincount(truths, own, classes) / sizes, 1 - spreads
        scores = best - own
        is_wrong = (best > _ODDS * own) & (best >= 0.9 * usual[answers]) & (own < usual[truths] / 2)
    else:
        errors = np.abs(truths - cases.design.votes.averaged(answers))
        # A wrong target widens its neighbours' spreads, so the usual spread counts too.
        scores = errors / (spreads + (np.median(spreads) or errors.mean() or 1))
        scores /= max(1.4826 * np.median(scores), 1.2533 * scores.mean()) or 1
        is_wrong = (scores > _DEVIATIONS) & (errors > _MATERIAL * cases.deviation)
    return Suspects(rows[is_wrong], scores[is_wrong], answers[is_wrong])


def misplaced(cases: Cases, ranks: NDArray[np.int64]) -> tuple[Suspects, Suspects]:
    """Give the outliers, and the near-duplicates of rows of a lower rank.

    The cases must be under no rules, and hold out twins together.
    """
    points = cases.examples.points
    order = np.lexsort((ranks, points))
    rows = order[np.diff(points[order], prepend=-1) != 0]  # Copies do not make a row less odd.
    if len(rows) <= _AROUND:
        nobody = Suspects(rows[:0], np.empty(0), rows[:0])
        return nobody, nobody
    distances, nearby = (
        np.full((len(rows), _AROUND), np.nan),
        np.zeros((len(rows), _AROUND), np.intp),
    )
    point_of_case = points[cases.bounds[:-1]]
    for batch in in_batches(np.arange(len(rows)), 0):
        for around in cases.leave_out(rows[batch], _AROUND):
            whole = around.hits.counts >= _AROUND
            distances[batch[around.queries[whole]]] = around.hits.distances[whole, :_AROUND]
            nearby[batch[around.queries[whole]]] = point_of_case[around.hits.ids[whole, :_AROUND]]
    distances = np.nan_to_num(distances)

    means = distances.mean(axis=1)
    lower, middle, upper = np.quantile(means, [0.25, 0.5, 0.75])
    # In few dimensions these distances have a long tail, so the fence is on their logarithms.
    is_far = means > max(upper * (upper / lower) ** _FENCE if lower else 0, 2 * middle)
    is_far &= means > _ALOOF * np.median(means[nearby], axis=1)
    outlying = np.flatnonzero(is_far[points])
    own = points[outlying]
    outliers = Suspects(outlying, means[own] / (middle or means.mean()), rows[nearby[own, 0]])

    # In few dimensions rows often lie close by chance, so the limit follows the dimension.
    ratios = distances / np.where(distances[:, -1:] > 0, distances[:, -1:], 1)
    dimension = np.log(2) / max(-np.log(max(np.median(ratios[:, _AROUND // 2 - 1]), 1e-9)), 1e-3)
    limit = min(_CLOSE, (_BY_CHANCE / _AROUND) ** (1 / dimension))
    is_close = (ratios < limit) & (distances[:, -1:] > 0) & ~is_far[:, None]
    others = np.where(is_close, ranks[rows[nearby]], len(ranks)).argmin(axis=1)
    at = np.arange(len(rows)), others
    is_later = is_close[at] & (ranks[rows[nearby[at]]] < ranks[rows])
    return outliers, Suspects(rows[is_later], 1 - ratios[at][is_later], rows[nearby[at]][is_later])


def copies(points: NDArray[np.int64], ranks: NDArray[np.int64]) -> Suspects:
    """Give each row that has a twin of a lower rank, with the lowest."""
    order = np.lexsort((ranks, points))
    is_first = np.diff(points[order], prepend=-1) != 0
    rows = order[~is_first]
    return Suspects(rows, np.ones(len(rows)), order[is_first][points[rows]])
