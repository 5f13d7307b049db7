"""Conformal intervals and sets of classes, which widen where the neighbours disagree."""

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

USUAL_COVERAGE = 0.9
_MOST_LEFT_OUT, _FEWEST_MEETING = 2000, 50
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
    scores: list[Vector]  # [band], in order, and then infinity
    floor: float

    @classmethod
    def of(cls, errors: Vector, spreads: Vector) -> "_Errors":
        floor = _FLOOR * float(spreads.sum()) / max(len(spreads), 1) or 1.0
        bands = int(np.clip(len(errors) // _BAND_ROWS, 1, _MOST_BANDS))
        edges = np.sort(spreads)[np.arange(1, bands) * len(spreads) // bands]
        if np.bincount(np.searchsorted(edges, spreads), minlength=bands).min() < _BAND_ROWS / 2:
            edges = edges[:0]  # Too many spreads are equal.
        scores, own = errors / (spreads + floor), np.searchsorted(edges, spreads)
        banded = [np.append(np.sort(scores[own == band]), np.inf) for band in range(len(edges) + 1)]
        return cls(edges, banded, floor)

    def limits(self, spreads: Vector, coverage: float) -> Vector:
        own = [each[max(math.ceil(len(each) * coverage - 1e-9) - 1, 0)] for each in self.scores]
        return np.take(own, np.searchsorted(self.edges, spreads)) * (spreads + self.floor)


class Margins:
    """How far stored rows were from their own predictions, when each was left out.

    They are predicted under the queries' rules and condition. A query may be like the rows at
    large, or like those that meet the condition, so it gets the wider margin of the two.
    """

    def __init__(self, cases: Cases, settings: Settings, tally: Tally) -> None:
        self._votes, examples = cases.design.votes, cases.examples
        order = np.random.default_rng(1).permutation(len(examples))
        meeting = order[tally.counted[order]]
        self._errors = []
        for rows in [order] + [meeting] * (_FEWEST_MEETING <= len(meeting) < len(order)):
            found = left_out(cases, settings, rows := np.sort(rows[:_MOST_LEFT_OUT]), tally)
            truths, found = cases.outcomes[rows[found.answered]], found.take(found.answered)
            if examples.classes:  # Their probabilities already say how the neighbours disagree.
                errors = _surprise(found.chances_of(truths)) * settings.lesson.doubt**2
                self._errors.append(_Errors.of(errors, np.zeros(len(errors))))
            else:
                errors = np.abs(truths - self._votes.averaged(found.outcomes))
                self._errors.append(_Errors.of(errors * settings.lesson.doubt, found.spreads))

    def bounds(self, found: Forecast, coverage: float) -> tuple[Vector, Vector]:
        """With too few stored rows to support this coverage, they are infinite."""
        widths = self._limits(found.spreads, coverage)
        if not self._votes.is_log:
            return found.outcomes - widths, found.outcomes + widths
        with np.errstate(over="ignore", invalid="ignore"):
            return found.outcomes / np.exp(widths), found.outcomes * np.exp(widths)

    def sets(self, found: Forecast, coverage: float) -> NDArray[np.bool_]:
        """Mark each query's plausible classes. The prediction is always one."""
        limit = self._limits(np.zeros(1), coverage)[0] * (1 + 1e-9)
        members: NDArray[np.bool_] = _surprise(found.chances) <= limit
        members[np.arange(len(members)), found.outcomes] = True
        return members

    def _limits(self, spreads: Vector, coverage: float) -> Vector:
        return np.max([each.limits(spreads, coverage) for each in self._errors], axis=0)


def _surprise(chances: NDArray[np.float64]) -> NDArray[np.float64]:
    return -np.log(np.clip(chances, 1e-300, 1))
