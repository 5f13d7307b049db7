"""Conformal intervals and sets of classes, which widen where the neighbours disagree."""

import functools
import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.kernels.vectors import Vector
from nearkin.learning.cases import Cases, Tally
from nearkin.learning.forecast import Forecast, left_out
from nearkin.learning.settings import Settings
from nearkin.tables.ledger import Entry

USUAL_COVERAGE = 0.9
_MOST_LEFT_OUT = 2000
_MOST_BANDS, _BAND_ROWS = 5, 100
_FLOOR = 0.25  # of the mean spread: a few neighbours may agree by chance


def as_coverage(coverage: Any, classifies: bool) -> float | None:
    """Give a share, or None for no intervals or sets."""
    if isinstance(coverage, str) and coverage == "auto":
        return None if classifies else USUAL_COVERAGE
    if coverage is not None and not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise InputError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}.")
    return None if coverage is None else float(coverage)


class _Errors(NamedTuple):
    """Rows are banded by their neighbours' spread, so that the promise holds in each band."""

    edges: Vector
    scores: list[Vector]  # [band], in order
    floor: float  # A score is an error over its spread plus this. If it is 0, just the error.

    @classmethod
    def of(cls, errors: Vector, spreads: Vector, classifies: bool) -> _Errors:
        """Probabilities already show the spread, so only the most doubtful rows need a band."""
        ordered, edges, start = np.sort(spreads), [], 0
        bands = int(np.clip(len(errors) // _BAND_ROWS, 1, _MOST_BANDS))
        for edge in ordered[np.arange(1, bands) * len(spreads) // bands][-1 if classifies else 0 :]:
            stop = int(np.searchsorted(ordered, edge, "right"))
            if 2 * min(stop - start, len(spreads) - stop) >= _BAND_ROWS:  # Many may be equal.
                edges.append(edge)
                start = stop
        floor = 0 if classifies else _FLOOR * float(spreads.sum()) / max(len(spreads), 1) or 1.0
        scores, own = errors / (spreads + floor if floor else 1), np.searchsorted(edges, spreads)
        return cls(
            np.array(edges), [np.sort(scores[own == each]) for each in range(len(edges) + 1)], floor
        )

    def limits(self, spreads: Vector, coverage: float) -> Vector:
        def quantile(scores: Vector) -> float:
            place = max(math.ceil((len(scores) + 1) * coverage - 1e-9) - 1, 0)
            return scores[place] if place < len(scores) else np.inf

        if np.inf in (own := list(map(quantile, self.scores))):  # All rows together may be enough.
            own = [quantile(np.sort(np.concatenate(self.scores)))] * len(own)
        limits = np.array(own)[self.edges.searchsorted(spreads)]
        return limits * (spreads + self.floor) if self.floor else limits


class Margins:
    """How far stored rows were from their own predictions, when each was left out.

    They are predicted under the queries' rules and condition. A query may be like the rows at
    large, or like those that meet the condition, so it gets the wider margin of the two.
    """

    def __init__(self, errors: list[_Errors], is_log: bool) -> None:
        self._errors, self._is_log = errors, is_log

    @classmethod
    def recalled(cls, entry: Entry, is_log: bool) -> Margins:
        """Undo `entry`."""
        edges, floor, *scores = entry
        return cls([_Errors(edges, scores, float(floor))], is_log)

    def entry(self) -> Entry:
        """Give margins under no condition as arrays."""
        ((edges, scores, floor),) = self._errors
        return edges, np.array(floor), *scores

    @classmethod
    def of(cls, cases: Cases, settings: Settings, tally: Tally) -> Margins:
        """Leave out some of the rows."""
        votes, examples, every = cases.design.votes, cases.examples, []
        order = np.random.default_rng(1).permutation(len(examples))
        order = order[examples.counts[order]]
        meeting = order[tally.counted[order]]
        for rows in [order] + [meeting] * (0 < len(meeting) < len(order)):
            found = left_out(cases, settings, rows := np.sort(rows[:_MOST_LEFT_OUT]), tally)
            truths, found = cases.outcomes[rows[found.answered]], found.take(found.answered)
            if examples.classes:
                errors = _surprise(found.chances_of(truths)) * settings.lesson.doubt**2
            else:
                errors = np.abs(truths - votes.averaged(found.outcomes)) * settings.lesson.doubt
            every.append(_Errors.of(errors, found.spreads, bool(examples.classes)))
        return cls(every, votes.is_log)

    def bounds(self, found: Forecast, coverage: float) -> tuple[Vector, Vector]:
        """With too few stored rows to support this coverage, they are infinite."""
        widths = self._limits(found.spreads, coverage)
        if not self._is_log:
            return found.outcomes - widths, found.outcomes + widths
        with np.errstate(over="ignore", invalid="ignore"):
            return found.outcomes / np.exp(widths), found.outcomes * np.exp(widths)

    def sets(self, found: Forecast, coverage: float) -> NDArray[np.bool_]:
        """Mark each query's plausible classes. The prediction is always one."""
        limit = self._limits(found.spreads, coverage)[:, None] * (1 + 1e-9)
        members: NDArray[np.bool_] = _surprise(found.chances) <= limit
        members[np.arange(len(members)), found.outcomes] = True
        return members

    def _limits(self, spreads: Vector, coverage: float) -> Vector:
        return functools.reduce(
            np.maximum, (each.limits(spreads, coverage) for each in self._errors)
        )


def _surprise(chances: NDArray[np.float64]) -> NDArray[np.float64]:
    return -np.log(np.clip(chances, 1e-300, 1))
