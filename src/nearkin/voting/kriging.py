"""Correct the shares of the vote for how the neighbours lie, by ordinary kriging.

Neighbours that crowd together say the same thing twice, and those that all lie to one side of a
query miss the slope towards it. The corrections add up to 0, and fade as the nugget grows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import inline, inner, kernel
from nearkin.kernels.lanes import DOUBLES, load, store
from nearkin.kernels.threads import run_ranges
from nearkin.kernels.vectors import Vector
from nearkin.metrics.mixed import (
    Asker,
    Terms,
    add_slot_totals,
    new_asker,
    prepare,
    rooted,
    token_total,
)
from nearkin.search.mixed.points import Points, product
from nearkin.search.ties import TIED
from nearkin.voting.ballots import Ballots

MOST_KRIGED = 48  # neighbours; the cost is their cube
_ONES, _WANTED = MOST_KRIGED, MOST_KRIGED + 1  # the columns of the two right-hand sides
_WIDTH = MOST_KRIGED + DOUBLES


class Field(NamedTuple):
    """The stored points. At a distance d, two of them have the likeness 1 / (1 + d / reach)."""

    terms: Terms
    text_weights: Vector
    points: Points
    reach: float


def corrections(
    field: Field, shares: Ballots, masses: Vector, nuggets: Vector
) -> NDArray[np.float64]:
    """Give what to add to each ballot's share under each nugget, [nugget, ballot].

    A ballot's nugget, which is the noise in its outcome, is divided by its mass.
    """
    out, queries = np.zeros((len(nuggets), len(masses))), len(shares.starts) - 1
    size = min(len(masses) / max(queries, 1), MOST_KRIGED)
    cycles = queries * size**2 * (field.points.values.shape[1] / 2 + size * len(nuggets) / 6)
    run_ranges(
        lambda first, last: _krige(field, shares, masses, nuggets, first, last, out),
        queries,
        cycles,
    )
    return out


@kernel
def _krige(
    field: Field,
    shares: Ballots,
    masses: Vector,
    nuggets: Vector,
    first: int,
    last: int,
    out: NDArray[np.float64],
) -> None:
    asker = new_asker(field.points.values.shape[1])
    system, factor = np.zeros((MOST_KRIGED, _WIDTH)), np.zeros((MOST_KRIGED, _WIDTH))
    for query in range(first, last):
        start, end = shares.starts[query], shares.starts[query + 1]
        stop = min(end, start + MOST_KRIGED)
        # A tie is taken whole or not at all.
        while start < stop < end and shares.distances[stop] <= shares.distances[stop - 1] * TIED:
            stop -= 1
        if stop - start > 1:
            _pose(field, shares, start, stop, asker, system)
            for place in range(len(nuggets)):
                _solve(system, masses[start:stop], nuggets[place], factor, out[place, start:stop])


@inner
def _pose(
    field: Field, shares: Ballots, start: int, stop: int, asker: Asker, system: NDArray[np.float64]
) -> None:
    """Fill in the likenesses above the diagonal, and how far the shares miss the query's."""
    voters, votes = shares.voters[start:stop], shares.votes[start:stop]
    turnout = 0.0
    for vote in votes:
        turnout += vote
    for one in range(len(voters)):
        likeness = 1 / (1 + shares.distances[start + one] / field.reach)
        system[one, _ONES], system[one, _WANTED] = 1.0, turnout * likeness - votes[one]
    _liken(field, voters, asker, system)
    for one in range(len(voters)):
        for other in range(one + 1, len(voters)):
            system[one, _WANTED] -= system[one, other] * votes[other]
            system[other, _WANTED] -= system[one, other] * votes[one]


@inline
def _liken(
    field: Field, voters: NDArray[np.int64], asker: Asker, system: NDArray[np.float64]
) -> None:
    """From the last voter back, so that each is made ready only for the gaps of those after it."""
    terms, weights, points, reach = field
    for slot in range(len(asker.can_lack)):
        asker.can_lack[slot] = False
    for one in range(len(voters) - 1, -1, -1):
        own, later, totals = voters[one], voters[one + 1 :], system[one, one + 1 : len(voters)]
        prepare(terms, points.values[own], asker)
        for gap in asker.gaps[1 : asker.gaps[0] + 1]:
            asker.can_lack[gap] = True
        for place in range(len(later)):
            totals[place] = 0.0
        add_slot_totals(terms, asker, points.values, later, totals)
        for text in range(len(weights)):
            for place, other in enumerate(later):
                lines = points.texts[own, text], points.texts[other, text]
                shared = product(points.tokens, lines[0], points.tokens, lines[1])
                totals[place] += weights[text] * token_total(1.0, shared)
        for place, other in enumerate(later):
            total = totals[place] + points.extras[own] + points.extras[np.uint32(other)]
            totals[place] = reach / (reach + rooted(terms, total))


@inner
def _solve(
    system: NDArray[np.float64],
    masses: Vector,
    nugget: float,
    factor: NDArray[np.float64],
    out: Vector,
) -> None:
    """Cholesky's method, a row at a time. Whatever lands below the diagonal is never used."""
    size = len(masses)
    for row in range(size):
        system[row, row] = 1 + nugget / max(masses[row], 1e-100)
        for start in range(row - row % DOUBLES, size, DOUBLES):
            _eliminate(system, factor, row, start)
        _eliminate(system, factor, row, _ONES)
        if not factor[row, row] > 1e-12:
            return
        scale = 1 / np.sqrt(factor[row, row])
        for start in range(row - row % DOUBLES, _WIDTH, DOUBLES):
            is_used = start < size or start == _ONES
            store(factor[row], start, load(factor[row], start) * (scale if is_used else 0.0))
    along, length = 0.0, 0.0
    for row in range(size):
        along += factor[row, _ONES] * factor[row, _WANTED]
        length += factor[row, _ONES] ** 2
    for row in range(size - 1, -1, -1):
        rest = factor[row, _WANTED] - factor[row, _ONES] * along / length
        for later in range(row + 1, size):
            rest -= factor[row, later] * out[later]
        out[row] = rest / factor[row, row] if masses[row] > 0 else 0.0


@inline
def _eliminate(
    system: NDArray[np.float64], factor: NDArray[np.float64], row: int, start: int
) -> None:
    rest = load(system[row], start)
    for above in range(row):
        rest = rest - load(factor[above], start) * factor[above, row]
    store(factor[row], start, rest)
