"""Choose settings by leave-one-out. One search serves every k and every weighting."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin import voting
from nearkin.kernels.vectors import Vector
from nearkin.learning.cases import Answers, Cases, Design, Neighbourhood
from nearkin.learning.examples import Examples
from nearkin.learning.odds import brier
from nearkin.learning.settings import Candidates, Settings
from nearkin.progress import working
from nearkin.voting.losses import errors_by_k

MOST_COMPARED = 30_000  # stored rows: enough to rank geometries by
_MOST_LEFT_OUT = 10_000  # and these to rank settings by
_FEWEST_COMPARED = 30  # Below this, chance would choose the geometry.


class Trial(NamedTuple):
    """How one candidate did under leave-one-out."""

    settings: Settings
    score: float  # accuracy, or RMSE
    loss: float  # the Brier score, or the mean squared error


def choose(examples: Examples, design: Design, candidates: Candidates) -> tuple[Cases, Settings]:
    """Give the settings with the least loss, and the cases stored under them.

    The Brier score judges the votes, not just the winner, so it is steadier than accuracy.
    """
    if len(examples) < _FEWEST_COMPARED:
        candidates = candidates.defaulted("scale", "metric")
    if candidates.size == 1 or not examples.others:
        return Cases(examples, design, candidates.first), candidates.first
    candidates, sample = candidates.within(examples.others), examples
    if len(candidates.scale) * len(candidates.metric) > 1:
        sample = examples.sample(MOST_COMPARED)
    cases, best, _ = min(compare(sample, design, candidates), key=lambda found: found[2])
    if sample is examples:
        return cases, best
    return choose(examples, design, candidates.in_geometry(best.scale, best.metric))


def compare(
    examples: Examples, design: Design, candidates: Candidates
) -> Iterator[tuple[Cases, Settings, float]]:
    """Yield each geometry's cases, with its best settings and their loss."""
    for scale, metric in itertools.product(candidates.scale, candidates.metric):
        own = candidates.in_geometry(scale, metric)
        cases = Cases(examples, design, own.first)
        yield cases, *min(_losses_of(cases, own), key=lambda found: found[1])


def try_out(
    cases: Cases,
    candidates: Candidates,
    rows: NDArray[np.intp] | None = None,
    found: Iterable[Neighbourhood] = (),
) -> list[Trial]:
    """Score each k under each weighting. The rows' neighbourhoods may have been `found` already."""
    rows, tried = cases.examples.some(_MOST_LEFT_OUT) if rows is None else rows, _tried(candidates)
    # Rows come back in an order that depends on the search, so they are summed only at the end.
    marked, errors = np.full((2, len(tried), len(rows)), np.nan)
    with working("Choosing settings", len(rows)) as advance:
        for around in found or cases.leave_out(rows, max(candidates.k)):
            truths, dealt = cases.examples.outcomes[rows[around.queries]], {}
            for place, settings in enumerate(tried):
                if settings.k not in dealt:
                    dealt = {settings.k: around.ballots(settings.k)}
                answers = cases.decide(around, dealt[settings.k], settings)
                truth, at = truths[answers.answered], (place, around.queries[answers.answered])
                marked[at], errors[at] = (
                    marks(answers.outcomes, truth),
                    _errors(cases, answers, truth),
                )
            advance(len(around.queries))
    means = np.nansum(marked, axis=1) / np.maximum(np.sum(~np.isnan(marked), axis=1), 1)
    scores = (score_of(mean, bool(cases.examples.classes)) for mean in means)
    return list(
        map(Trial, tried, scores, _mean_losses(errors, cases.importance(rows)), strict=True)
    )


def _tried(candidates: Candidates) -> list[Settings]:
    return [
        candidates.first._replace(k=k, weights=weights)
        for k, weights in itertools.product(candidates.k, candidates.weights)
    ]


def _losses_of(cases: Cases, candidates: Candidates) -> list[tuple[Settings, float]]:
    """Like `try_out`, but where a vote does not depend on k, one pass serves every k."""
    classes, ks = cases.examples.classes, np.array(candidates.k)
    follows_k = not cases.design.votes.bandwidth and set(candidates.weights) & set(voting.KERNELS)
    if follows_k or any(map(callable, candidates.weights)) or not (classes or cases.is_averaged):
        return [(trial.settings, trial.loss) for trial in try_out(cases, candidates)]
    rows, most = cases.examples.some(_MOST_LEFT_OUT), candidates.k[-1]
    errors = np.empty((len(rows), len(ks), len(candidates.weights)))
    with working("Choosing settings", len(rows)) as advance:
        for around in cases.leave_out(rows, most):
            dealt, truths = around.ballots(most), cases.outcomes[rows[around.queries]] * 1.0
            for place, weights in enumerate(candidates.weights):
                poll = cases.weigh(around, dealt, candidates.first._replace(weights=weights))
                errors[around.queries, :, place] = errors_by_k(
                    dealt, poll.shares, poll.outcomes * 1.0, truths, classes, ks
                )
            advance(len(around.queries))
    losses = _mean_losses(errors.reshape(len(rows), -1).T, cases.importance(rows))
    return list(zip(_tried(candidates), losses, strict=True))


def _mean_losses(errors: NDArray[np.float64], weights: Vector) -> list[float]:
    """Settings that leave rows unanswered must not win by answering only the easy ones.

    Nor should rounding decide between settings that give the same answers.
    """
    is_answered = np.isfinite(errors)
    counts, sums = (
        is_answered.sum(axis=1),
        np.einsum("sr,r->s", np.where(is_answered, errors, 0), weights),
    )
    losses = np.where(counts == counts.max(), np.maximum(sums, 0) / np.maximum(counts, 1), np.inf)
    return [float(f"{loss:.10g}") for loss in losses]


def marks(predicted: NDArray[Any], truth: NDArray[Any]) -> NDArray[np.float64]:
    """Mark each row: 1 if its label is right, or its squared error."""
    return (predicted == truth) * 1.0 if truth.dtype.kind == "i" else (predicted - truth) ** 2


def score_of(mean_mark: float, classifies: bool) -> float:
    """Turn the mean of `marks` into accuracy or RMSE."""
    return float(mean_mark) if classifies else math.sqrt(mean_mark)


def _errors(cases: Cases, answers: Answers, truth: NDArray[Any]) -> NDArray[np.float64]:
    if cases.examples.classes:
        return brier(answers.shares, truth)
    return marks(*map(cases.design.votes.averaged, (answers.outcomes, truth)))
