"""Choose settings by leave-one-out. One search serves every k and every weighting."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin import voting
from nearkin.learning.cases import Answers, Cases
from nearkin.learning.examples import Examples
from nearkin.learning.settings import Candidates, Settings

_MOST_LEFT_OUT = 10_000  # enough rows to rank settings by


class Trial(NamedTuple):
    """How one candidate did under leave-one-out."""

    settings: Settings
    score: float  # accuracy, or RMSE
    loss: float  # the Brier score, or the mean squared error


def choose(examples: Examples, candidates: Candidates) -> tuple[Cases, Settings]:
    """Give the settings with the least loss, and the cases stored under them.

    The Brier score judges the votes, not just the winner, so it is steadier than accuracy.
    """
    candidates = candidates.within(others_available(examples))
    if math.prod(map(len, candidates)) == 1 or not others_available(examples):
        return Cases(examples, candidates.scale[0], candidates.metric[0]), candidates.first

    def best_of(scale: str, metric: str) -> tuple[Cases, Trial]:
        cases = Cases(examples, scale, metric)
        trials = try_out(cases, candidates._replace(scale=(scale,), metric=(metric,)))
        return cases, min(trials, key=lambda trial: trial.loss)

    geometries = itertools.product(candidates.scale, candidates.metric)
    cases, best = min(itertools.starmap(best_of, geometries), key=lambda found: found[1].loss)
    return cases, best.settings


def others_available(examples: Examples) -> int:
    """Give the fewest rows that are left when one is held out."""
    return len(examples.points) - int(np.bincount(examples.groups).max())


def try_out(cases: Cases, candidates: Candidates) -> list[Trial]:
    """Score each k under each weighting, for the scale and metric that the cases have."""
    count = len(cases.examples.outcomes)
    rows = np.sort(np.random.default_rng(0).permutation(count)[:_MOST_LEFT_OUT])
    sums = np.zeros((len(candidates.k), len(candidates.weights), 2))
    for around in cases.leave_out(rows, max(candidates.k)):
        truth = cases.examples.outcomes[rows[around.queries]]
        for k, sums_at_k in zip(candidates.k, sums, strict=True):
            ballots = voting.first_k(around.hits, around.rows, k)
            for weights, total in zip(candidates.weights, sums_at_k, strict=True):
                answers = cases.decide(around, ballots, weights)
                total += marks(answers.outcomes, truth).sum(), _losses(answers, truth).sum()
    tried = itertools.product(candidates.k, candidates.weights)
    return [
        Trial(candidates.first._replace(k=k, weights=weights), score_of(mark, cases.examples), loss)
        for (k, weights), (mark, loss) in zip(
            tried, (sums / len(rows)).reshape(-1, 2).tolist(), strict=True
        )
    ]


def marks(predicted: NDArray[Any], truth: NDArray[Any]) -> NDArray[np.float64]:
    """Mark each row: 1 if its label is right, or its squared error."""
    return (predicted == truth) * 1.0 if truth.dtype.kind == "i" else (predicted - truth) ** 2


def score_of(mean_mark: float, examples: Examples) -> float:
    """Turn the mean of `marks` into accuracy or RMSE."""
    return float(mean_mark) if examples.classes else math.sqrt(mean_mark)


def _losses(answers: Answers, truth: NDArray[Any]) -> NDArray[np.float64]:
    if truth.dtype.kind != "i":
        return marks(answers.outcomes, truth)
    shares = answers.shares
    return np.einsum("ij,ij->i", shares, shares) - 2 * shares[np.arange(len(truth)), truth] + 1
