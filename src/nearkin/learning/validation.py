"""Score the whole procedure, scaling and choosing included, on rows that had no part in it."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.learning.cases import Design
from nearkin.learning.choice import marks, others_available, score_of
from nearkin.learning.examples import Examples
from nearkin.learning.settings import Candidates
from nearkin.learning.teaching import settle
from nearkin.progress import working

_FOLDS = 10
_ENOUGH_SCORED = 20_000  # further folds would barely narrow the error


class Validation(NamedTuple):
    """Accuracy or RMSE on held-out rows."""

    score: float
    standard_error: float
    baseline: float  # always answering with the other folds' commonest class, or their mean
    scored_rows: int
    folds: int  # how many were scored


def validate(examples: Examples, design: Design, candidates: Candidates) -> Validation:
    """Hold out each fold in turn, and fit afresh on the others."""
    if not others_available(examples):
        raise InputError("A score needs at least two different rows: one to store, one to test.")
    folds, scored = _deal_folds(examples), np.zeros(len(examples.outcomes), np.bool_)
    predicted, trivial = np.empty_like(examples.outcomes), np.empty_like(examples.outcomes)
    with working("Scoring", min(len(folds), _ENOUGH_SCORED)) as advance:
        for fold in range(folds.max() + 1):
            held_out, stored = np.flatnonzero(folds == fold), examples.take(folds != fold)
            cases, settings = settle(stored, design, candidates)
            for places, answers in cases.predict(examples.asked.take(held_out), settings):
                predicted[held_out[places]], scored[held_out[places]] = answers.outcomes, True
            trivial[held_out] = _trivial_answer(stored)
            advance(len(held_out))
            if scored.sum() >= _ENOUGH_SCORED:
                break
    if not scored.any():
        raise InputError("No held-out row had an eligible neighbour, so there is nothing to score.")
    truth = examples.outcomes[scored]
    row_marks = marks(predicted[scored], truth)
    score = score_of(row_marks.mean(), examples)
    error = _standard_error(row_marks, examples.groups[scored])
    if not examples.classes and score:
        error /= 2 * score  # from the mean square to its root
    baseline = score_of(marks(trivial[scored], truth).mean(), examples)
    return Validation(score, error, baseline, len(truth), fold + 1)


def _deal_folds(examples: Examples) -> NDArray[np.int64]:
    """Deal the groups out in order of outcome, so that each fold has its share of every kind."""
    _, firsts, group_of_row = np.unique(examples.groups, return_index=True, return_inverse=True)
    random = np.random.default_rng(0)
    order = np.lexsort((random.permutation(len(firsts)), examples.outcomes[firsts]))
    folds = np.empty(len(firsts), np.int64)
    folds[order] = np.arange(len(firsts)) % _FOLDS
    return folds[group_of_row]


def _trivial_answer(examples: Examples) -> Any:
    return np.bincount(examples.outcomes).argmax() if examples.classes else examples.outcomes.mean()


def _standard_error(row_marks: NDArray[np.float64], groups: NDArray[np.int64]) -> float:
    """Of the mean mark. Rows of one group are not independent, so their deviations add first."""
    deviations = np.bincount(groups, row_marks - row_marks.mean())
    return math.hypot(*deviations.tolist()) / len(row_marks)
