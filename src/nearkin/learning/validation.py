"""Try the whole procedure, scaling and choosing included, on rows that had no part in it."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.kernels.threads import map_on_threads
from nearkin.learning.baseline import Linear, trivial_answer
from nearkin.learning.cases import Cases, Design
from nearkin.learning.conformal import USUAL_COVERAGE, Margins
from nearkin.learning.examples import Asked, Examples, deal
from nearkin.learning.forecast import Forecast, forecast, in_batches, left_out
from nearkin.learning.odds import brier
from nearkin.learning.settings import Candidates, Settings
from nearkin.learning.teaching import settle
from nearkin.progress import working

FOLDS, LEAVE_ONE_OUT = 10, "loo"
_SMALL, _MOST_AT_ONCE = 10_000, 4  # rows, and folds
_CROSSED = 3  # folds of groups in each period
_ENOUGH_SCORED = 20_000  # further folds would barely narrow the error


class Validation(NamedTuple):
    """What became of the held-out rows."""

    scheme: str
    folds: int  # how many were scored
    answers: pl.DataFrame  # a row for each that was answered; see `Judge`
    values: NDArray[np.float64]  # their slots
    unanswered: int


class Labelled(NamedTuple):
    """Rows of a test table."""

    asked: Asked
    truths: NDArray[Any]
    is_copy: NDArray[np.bool_]  # whether a stored row has the same features


class _Split(NamedTuple):
    held: NDArray[np.intp]
    fitted: NDArray[np.bool_]  # the rows that scales and settings come from
    searched: NDArray[np.bool_] | None = None  # the possible neighbours, if they are more


class Judge:
    """Sets one fitted model's answers beside the truth and, if `is_thorough`, the baselines'."""

    def __init__(self, cases: Cases, settings: Settings, is_thorough: bool = True) -> None:
        self._trivial, self._classes = trivial_answer(cases.examples), cases.examples.classes
        self._others = (
            (Linear(cases), Margins.of(cases, settings, cases.whole)) if is_thorough else None
        )

    def marked(
        self, asked: Asked, found: Forecast, truths: NDArray[Any], units: NDArray[Any]
    ) -> tuple[pl.DataFrame, NDArray[np.float64]]:
        """Give the answered rows, and their slots."""
        kept = found.answered
        asked, found, truths = asked.take(kept), found.take(kept), truths[kept]
        # Each fold has its own distance, so only their order can be compared.
        remoteness = (pl.Series(found.remoteness).rank() - 0.5) / len(truths)
        columns = {"unit": units[kept], "truth": truths, "answer": found.outcomes}
        columns["spread"] = found.spreads
        if self._others:
            linear, margins = self._others
            columns |= {
                "trivial": np.full(len(truths), self._trivial),
                "linear": linear.answers(asked),
            }
            if self._classes:
                sets = margins.sets(found, USUAL_COVERAGE)
                columns["is_covered"] = sets[np.arange(len(sets)), truths] & (truths >= 0)
                columns |= {"width": sets.sum(axis=1) * 1.0, "brier": brier(found.chances, truths)}
                columns["chance"] = found.chances_of(found.outcomes)
            else:
                low, high = margins.bounds(found, USUAL_COVERAGE)
                columns |= {"is_covered": (low <= truths) & (truths <= high), "width": high - low}
        return pl.DataFrame(columns).with_columns(remoteness=remoteness), asked.encoded.values


def validate(
    examples: Examples, design: Design, candidates: Candidates, folds: Any, is_thorough: bool = True
) -> Validation:
    """Hold out each fold in turn, and fit afresh on the others."""
    scheme, splits = _splits(examples, folds)
    # A small table's fit is many brief steps, which only side by side can keep the cores busy.
    is_small = len(examples) <= _SMALL and not any(map(callable, candidates.weights))
    done, scored = list[tuple[int, list[Any]]](), 0
    with working("Scoring", min(len(examples), _ENOUGH_SCORED)) as advance:

        def tried(split: _Split) -> tuple[int, list[Any]]:
            held = split.held[examples.counts[split.held]]
            if len(held) > 2 * _ENOUGH_SCORED:
                held = np.sort(np.random.default_rng(0).permutation(held)[: 2 * _ENOUGH_SCORED])
            own = list(_try(examples, design, candidates, split._replace(held=held), is_thorough))
            advance(len(held))
            return len(held), own

        while some := list(itertools.islice(splits, 4 * FOLDS if is_small else 1)):
            done += map_on_threads(tried, some, _MOST_AT_ONCE)
            scored += sum(len(answers) for _, own in done[-len(some) :] for answers, _ in own)
            if scored >= _ENOUGH_SCORED:
                break
    parts = [part for _, own in done for part in own]
    return _joined(scheme, len(done), parts, sum(held for held, _ in done))


def validate_on(cases: Cases, settings: Settings, batches: Iterable[Labelled]) -> Validation:
    """Try a fitted model on other rows, given with their outcomes."""
    judge, parts, tried = Judge(cases, settings), [], 0
    for asked, truths, is_copy in batches:
        for rows in in_batches(np.arange(asked.size), cases.examples.classes):
            around = cases.around(some := asked.take(rows), settings.k, cases.whole)
            found = forecast(cases, settings, around, len(rows))
            answers, values = judge.marked(some, found, truths[rows], tried + rows)
            is_twin = (is_copy[rows] | (found.nearest == 0))[found.answered]
            parts.append((answers.with_columns(is_twin=is_twin), values))
        tried += asked.size
    return _joined("test", 1, parts, tried)


def under_other_rule(examples: Examples) -> Examples:
    """Give the same rows, with twins held out the other way."""
    return dataclasses.replace(examples, twins="apart" if examples.twins_together else "together")


def _try(
    examples: Examples, design: Design, candidates: Candidates, split: _Split, is_thorough: bool
) -> Iterator[tuple[pl.DataFrame, NDArray[np.float64]]]:
    cases, settings = settle(fitted := examples.take(split.fitted), design, candidates)
    judge = Judge(cases, settings, is_thorough)
    if split.searched is not None:
        cases = Cases(examples.take(split.searched), design, settings, fitted)
    for rows in in_batches(split.held, examples.classes):
        asked = examples.asked.take(rows)
        if split.searched is None:
            found = forecast(
                cases, settings, cases.around(asked, settings.k, cases.whole), len(rows)
            )
        else:
            found = left_out(cases, settings, np.cumsum(split.searched)[rows] - 1)
        yield judge.marked(asked, found, examples.outcomes[rows], examples.units[rows])


def _joined(scheme: str, folds: int, parts: list[Any], tried: int) -> Validation:
    if not (parts := [part for part in parts if len(part[0])]):
        raise InputError("No held-out row had an eligible neighbour, so there is nothing to score.")
    answers = pl.concat(answers for answers, _ in parts)
    values = np.concatenate([values for _, values in parts])
    return Validation(scheme, folds, answers, values, tried - len(answers))


def _splits(examples: Examples, folds: Any) -> tuple[str, Iterator[_Split]]:
    is_loo = isinstance(folds, str) and folds == LEAVE_ONE_OUT
    if not is_loo and (not isinstance(folds, Integral) or int(folds) < 2):
        raise InputError(
            f"folds must be {LEAVE_ONE_OUT!r} or a whole number from 2, not {folds!r}."
        )
    if not examples.others:
        different = "different rows" if examples.groups is None else "groups with no row in common"
        raise InputError(f"A score needs at least two {different}: one to store, one to test.")
    count = FOLDS if is_loo else min(int(folds), len(examples))
    if examples.times is not None:
        if examples.groups is None:
            return "forward", _forward(examples.times, count)
        return "forward", _by_group(_forward(examples.times, -(-count // _CROSSED)), examples)
    dealt = deal(examples.units, examples.outcomes, count)
    everyone = np.ones(len(dealt), np.bool_) if is_loo else None
    splits = (
        _Split(np.flatnonzero(dealt == fold), dealt != fold, everyone)
        for fold in range(dealt.max() + 1)
    )
    return "leave-one-out" if is_loo else "folds", splits


def _forward(times: NDArray[np.float64], count: int) -> Iterator[_Split]:
    """Cut the later half into periods, the latest first, as it is most like what is to come."""
    ordered = np.sort(times[~np.isnan(times)])
    if not len(ordered) or ordered[0] == ordered[-1]:
        raise InputError("Scoring forward in time needs rows of at least two different times.")
    starts = ordered[len(ordered) * (count + np.arange(count)) // (2 * count)]
    starts = np.unique(np.maximum(starts, ordered[ordered > ordered[0]][0]))
    for start, stop in zip(starts[::-1], [np.inf, *starts[:0:-1]], strict=True):
        yield _Split(np.flatnonzero((start <= times) & (times < stop)), times < start, times < stop)


def _by_group(periods: Iterator[_Split], examples: Examples) -> Iterator[_Split]:
    """Learning from a group's past would let a model recognise it, so each period takes turns."""
    dealt, units = deal(examples.units, examples.outcomes, _CROSSED), examples.units
    for held, fitted, searched in periods:
        for own in (held[dealt[held] == fold] for fold in range(_CROSSED)):
            if len(own) and (others := fitted & ~np.isin(units, units[own])).any():
                yield _Split(own, others, searched)
