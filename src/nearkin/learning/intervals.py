"""Conformal intervals, which widen where the neighbours disagree."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from nearkin import voting
from nearkin.errors import InputError
from nearkin.kernels.vectors import Vector
from nearkin.learning.cases import Answers, Cases, Tally
from nearkin.learning.choice import left_out_rows
from nearkin.learning.settings import Settings

_MOST_LEFT_OUT = 1500
_MOST_BANDS, _BAND_ROWS = 5, 150
_FLOOR = 0.25  # of the mean spread: a few neighbours may agree by chance


def check_coverage(coverage: Any) -> None:
    """Require a share, or None for no intervals."""
    if coverage is not None and not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise InputError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}.")


class Margins(NamedTuple):
    """How far stored rows were from their own predictions, when each was left out."""

    # Rows are banded by their neighbours' spread, so that the promise holds in each band.
    edges: Vector
    scores: list[Vector]  # [band], in order: an error over its spread plus the floor
    floor: float
    is_log: bool

    @classmethod
    def of(cls, cases: Cases, settings: Settings, tally: Tally) -> "Margins":
        """Predict under the same rules and condition as the queries will be."""
        rows, is_log = left_out_rows(cases.examples, _MOST_LEFT_OUT), cases.design.votes.is_log
        errors, spreads = np.full((2, len(rows)), np.nan)
        for around in cases.leave_out(rows, settings.k, tally):
            answers = cases.decide(around, around.ballots(settings.k), settings)
            places = around.queries[answers.answered]
            middles, spreads[places] = _middles_and_spreads(answers, is_log)
            errors[places] = np.abs(cases.outcomes[rows[places]] - middles)
        errors, spreads = errors[~np.isnan(errors)], spreads[~np.isnan(errors)]
        floor = _FLOOR * float(spreads.sum()) / max(len(spreads), 1) or 1.0
        bands = int(np.clip(len(errors) // _BAND_ROWS, 1, _MOST_BANDS))
        edges = np.sort(spreads)[np.arange(1, bands) * len(spreads) // bands]
        if np.bincount(np.searchsorted(edges, spreads), minlength=bands).min() < _BAND_ROWS / 2:
            edges = edges[:0]  # Too many spreads are equal.
        scores, own = (
            errors / (spreads + floor) * settings.lesson.doubt,
            np.searchsorted(edges, spreads),
        )
        return cls(
            edges, [np.sort(scores[own == band]) for band in range(len(edges) + 1)], floor, is_log
        )

    def bounds(self, answers: Answers, coverage: float) -> tuple[Vector, Vector]:
        """With too few stored rows to support this coverage, they are infinite."""
        limits = [
            np.append(each, np.inf)[max(math.ceil((len(each) + 1) * coverage - 1e-9) - 1, 0)]
            for each in self.scores
        ]
        spreads = _middles_and_spreads(answers, self.is_log)[1]
        widths = np.take(limits, np.searchsorted(self.edges, spreads)) * (spreads + self.floor)
        if not self.is_log:
            return answers.outcomes - widths, answers.outcomes + widths
        with np.errstate(over="ignore"):
            return answers.outcomes / np.exp(widths), answers.outcomes * np.exp(widths)


def _middles_and_spreads(answers: Answers, is_log: bool) -> tuple[Vector, Vector]:
    middles = np.log(answers.outcomes) if is_log else answers.outcomes
    return middles, voting.averages(
        answers.ballots, np.abs(answers.told - middles[answers.ballots.queries])
    )
