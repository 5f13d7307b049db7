"""Choose settings by leave-one-out. One search serves every k and every weighting."""

import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.learning.cases import Answers, Cases, Design, Neighbourhood
from nearkin.learning.examples import Examples
from nearkin.learning.settings import Candidates, Settings
from nearkin.progress import working

_MOST_LEFT_OUT = 10_000  # enough rows to rank settings by


class Trial(NamedTuple):
    """How one candidate did under leave-one-out."""

    settings: Settings
    score: float  # accuracy, or RMSE
    loss: float  # the Brier score, or the mean squared error


def choose(
    examples: Examples, design: Design, candidates: Candidates
) -> tuple[Cases, Settings, float | None]:
    """Give the settings with the least loss, the cases stored under them, and any loss measured.

    The Brier score judges the votes, not just the winner, so it is steadier than accuracy.
    """
    if candidates.size == 1 or not others_available(examples):
        return Cases(examples, design, candidates.first), candidates.first, None
    candidates = candidates.within(others_available(examples))

    def best_of(scale: str, metric: str) -> tuple[Cases, Trial]:
        own = candidates._replace(scale=(scale,), metric=(metric,))
        cases = Cases(examples, design, own.first)
        return cases, min(try_out(cases, own), key=lambda trial: trial.loss)

    geometries = itertools.product(candidates.scale, candidates.metric)
    cases, best = min(itertools.starmap(best_of, geometries), key=lambda found: found[1].loss)
    return cases, best.settings, best.loss


def left_out_rows(examples: Examples, most: int = _MOST_LEFT_OUT) -> NDArray[np.intp]:
    """Pick the rows that settings are tried on."""
    return np.sort(np.random.default_rng(0).permutation(len(examples.outcomes))[:most])


def others_available(examples: Examples) -> int:
    """Give the fewest rows that are left when one is held out."""
    return len(examples.points) - int(np.bincount(examples.groups).max())


def try_out(
    cases: Cases, candidates: Candidates, found: Iterable[Neighbourhood] = ()
) -> list[Trial]:
    """Score each k under each weighting. The rows' neighbourhoods may have been `found` already."""
    rows = left_out_rows(cases.examples)
    tried = [
        candidates.first._replace(k=k, weights=weights)
        for k in candidates.k
        for weights in candidates.weights
    ]
    # Rows come back in an order that depends on the search, so they are summed only at the end.
    results, is_log = np.zeros((len(tried), 3, len(rows))), cases.design.votes.is_log
    with working("Choosing settings", len(rows)) as advance:
        for around in found or cases.leave_out(rows, max(candidates.k)):
            truths, dealt = cases.examples.outcomes[rows[around.queries]], {}
            for settings, own in zip(tried, results, strict=True):
                if settings.k not in dealt:
                    dealt = {settings.k: around.ballots(settings.k)}
                answers = cases.decide(around, dealt[settings.k], settings)
                truth, places = truths[answers.answered], around.queries[answers.answered]
                own[0, places], own[1, places] = 1, marks(answers.outcomes, truth)
                own[2, places] = _losses(answers, truth, is_log)
            advance(len(around.queries))
    sums = results.sum(axis=2)
    # Settings that leave rows unanswered must not win by answering only the easy ones.
    losses = np.where(
        sums[:, 0] == sums[:, 0].max(), sums[:, 2] / np.maximum(sums[:, 0], 1), np.inf
    )
    return [
        Trial(settings, score_of(mark / max(count, 1), cases.examples), loss)
        for settings, (count, mark, _), loss in zip(
            tried, sums.tolist(), losses.tolist(), strict=True
        )
    ]


def marks(predicted: NDArray[Any], truth: NDArray[Any]) -> NDArray[np.float64]:
    """Mark each row: 1 if its label is right, or its squared error."""
    return (predicted == truth) * 1.0 if truth.dtype.kind == "i" else (predicted - truth) ** 2


def score_of(mean_mark: float, examples: Examples) -> float:
    """Turn the mean of `marks` into accuracy or RMSE."""
    return float(mean_mark) if examples.classes else math.sqrt(mean_mark)


def _losses(answers: Answers, truth: NDArray[Any], is_log: bool) -> NDArray[np.float64]:
    if is_log:
        return marks(np.log(answers.outcomes), np.log(truth))
    if truth.dtype.kind != "i":
        return marks(answers.outcomes, truth)
    shares = answers.shares
    return np.einsum("ij,ij->i", shares, shares) - 2 * shares[np.arange(len(truth)), truth] + 1
