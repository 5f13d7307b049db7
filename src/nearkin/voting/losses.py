"""Squared errors of many rules at once, without counting the votes afresh for each.

For classes, the error is the Brier score. Outcomes are labels if `classes` is not 0.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import kernel
from nearkin.kernels.threads import run_tasks, threads_for
from nearkin.kernels.vectors import Vector
from nearkin.search.ties import TIED
from nearkin.voting.ballots import Ballots

_CHUNK = 128  # rows. It is fixed, so that the threads do not change a sum.


@kernel
def errors_by_k(
    dealt: Ballots,
    weighed: Vector,
    outcomes: Vector,
    truths: Vector,
    classes: int,
    ks: NDArray[np.int64],
) -> NDArray[np.float64]:
    """Give [query, k], or NaN where nobody votes. The ballots were dealt for the last k.

    Their weights must not depend on k. A tie that k cuts through takes part with a share.
    """
    out = np.full((len(truths), len(ks)), np.nan)
    nearer, tied = np.zeros(max(classes, 1)), np.zeros(max(classes, 1))
    for query in range(len(truths)):
        first, end, place = dealt.starts[query], dealt.starts[query + 1], 0
        own = int(truths[query]) if classes else 0
        rows = turnout = squares = 0.0
        while first < end:
            stop, more_rows, more_votes, across, within = first, 0.0, 0.0, 0.0, 0.0
            while stop < end and dealt.distances[stop] <= dealt.distances[first] * TIED:
                slot = int(outcomes[stop]) if classes else 0
                amount = weighed[stop] * (1 if classes else outcomes[stop] - truths[query])
                across += amount * nearer[slot]
                within += amount * (2 * tied[slot] + amount)
                tied[slot] += amount
                more_rows, more_votes = more_rows + dealt.votes[stop], more_votes + weighed[stop]
                stop += 1
            while place < len(ks) and (ks[place] <= (rows + more_rows) * TIED or stop == end):
                share = min((ks[place] - rows) / more_rows, 1.0)
                votes = turnout + share * more_votes
                error = (squares + share * (2 * across + share * within)) / votes / votes
                right = (nearer[own] + share * tied[own]) / votes
                out[query, place] = error + (1 - 2 * right if classes else 0.0)
                place += 1
            for ballot in range(first, stop):
                slot = int(outcomes[ballot]) if classes else 0
                nearer[slot], tied[slot] = nearer[slot] + tied[slot], 0.0
            rows, turnout = rows + more_rows, turnout + more_votes
            first, squares = stop, squares + 2 * across + within
        for ballot in range(dealt.starts[query], end):
            nearer[int(outcomes[ballot]) if classes else 0] = 0.0
    return out


class Lists(NamedTuple):
    """Rows with their neighbours. Places that are not filled have no votes."""

    terms: NDArray[np.float32]  # [row, part, place]: each at a weight of 1
    votes: NDArray[np.float64]  # [row, place]
    outcomes: NDArray[np.float64]  # [row, place]
    truths: Vector  # [row]
    weights: Vector  # [row]
    classes: int
    power: int


def soft_error(lists: Lists, rows: NDArray[np.intp], factors: Vector) -> tuple[float, Vector]:
    """Give these rows' summed error under votes of exp(-distance), and its slope in each factor."""
    sums = np.zeros((-(-len(rows) // _CHUNK), len(factors) + 1))

    def task(chunk: int, _: Any) -> None:
        _add_soft_errors(lists, rows[chunk * _CHUNK : (chunk + 1) * _CHUNK], factors, sums[chunk])

    cycles = len(rows) * lists.votes.shape[1] * (len(factors) + 60)
    run_tasks(task, len(sums), threads_for(cycles), cycles)
    return float(sums[:, -1].sum()), sums[:, :-1].sum(axis=0)


@kernel
def _add_soft_errors(lists: Lists, rows: NDArray[np.intp], factors: Vector, out: Vector) -> None:
    places, classes = lists.votes.shape[1], lists.classes
    sums, distances, shares, blames = (
        np.empty(places),
        np.empty(places),
        np.empty(places),
        np.empty(places),
    )
    errors, slopes = np.zeros(max(classes, 1)), np.zeros((len(factors), places))
    for row in rows:
        terms, votes, outcomes = lists.terms[row], lists.votes[row], lists.outcomes[row]
        sums[:] = 1e-30
        for part in range(len(factors)):
            for place in range(places):
                sums[place] += terms[part, place] * factors[part]
        least, turnout = np.inf, 0.0
        for place in range(places):
            distances[place] = sums[place] if lists.power == 1 else np.sqrt(sums[place])
            least = min(least, distances[place] if votes[place] > 0 else np.inf)
        for place in range(places):
            shares[place] = votes[place] * np.exp(min(least - distances[place], 0.0))
            turnout += shares[place]
        own = int(lists.truths[row]) if classes else 0
        errors[own] = -1.0 if classes else 0.0
        for place in range(places):
            shares[place] /= turnout
            blames[place] = 1.0 if classes else outcomes[place] - lists.truths[row]
            errors[int(outcomes[place]) if classes else 0] += shares[place] * blames[place]
        mean = 0.0
        for place in range(places):
            blames[place] *= errors[int(outcomes[place]) if classes else 0]
            mean += shares[place] * blames[place]
        out[-1] += lists.weights[row] * (mean - (errors[own] if classes else 0.0))
        for place in range(places):
            errors[int(outcomes[place]) if classes else 0] = 0.0
            by_distance = -2 * lists.weights[row] * shares[place] * (blames[place] - mean)
            blames[place] = by_distance * distances[place] / sums[place] / lists.power
        errors[own] = 0.0
        for part in range(len(factors)):
            for place in range(places):
                slopes[part, place] += terms[part, place] * blames[place]
    for part in range(len(factors)):
        for place in range(places):
            out[part] += slopes[part, place]
