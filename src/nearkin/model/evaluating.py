"""Put a model's report together."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import InputError, note
from nearkin.learning import scores
from nearkin.learning.cases import Cases
from nearkin.learning.choice import Trial, compare, try_out
from nearkin.learning.examples import Examples
from nearkin.learning.forecast import left_out
from nearkin.learning.leaks import leaking
from nearkin.learning.settings import USUAL_KS, Candidates
from nearkin.learning.validation import (
    Labelled,
    Validation,
    under_other_rule,
    validate,
    validate_on,
)
from nearkin.model.core import Core
from nearkin.model.portrait import Portrait, column_summaries
from nearkin.report import CurvePoint, Report
from nearkin.tables.finders import scale_under
from nearkin.tables.values import Levels, numbers_of

_MOST_TRIED = 3000  # rows, for the curve and the comparison


def report_on(core: Core, test: Any, folds: Any) -> Report:
    """Score the model on a test table, or else on held-out folds, and describe it."""
    examples, recipe, settings = core.examples, core.recipe, core.settings
    if test is None:
        validation = validate(examples, core.design, recipe.candidates, folds)
    else:
        validation = validate_on(core.cases, settings, _labelled(core, test))
    answers, names, sizes = (
        validation.answers,
        core.design.class_names,
        core.cases.whole.class_sizes,
    )
    (score, error), portrait = scores.score(answers), Portrait(core)
    if validation.unanswered:
        note(f"{validation.unanswered:,} held-out row(s) got no answer, so were not scored.")
    return Report(
        target=str(recipe.target),
        task=recipe.task,
        rows=len(examples),
        columns=tuple(column.name for column in recipe.columns),
        k=settings.k,
        weights=_weights(settings.weights),
        scale=scale_under(settings.metric, settings.scale),
        metric=settings.metric,
        learned=settings.lesson.kept,
        measure="accuracy" if names else "rmse",
        score=score,
        standard_error=error,
        baseline=scores.score(answers, "trivial")[0],
        linear_baseline=scores.score(answers, "linear")[0],
        validation=validation.scheme,
        group=recipe.group if test is None else None,
        folds=validation.folds,
        scored_rows=len(answers),
        unanswered_rows=validation.unanswered,
        **_twins(core, validation, folds, score),
        leaks=leaking(examples, core.design.parts),
        curve=_curve(core),
        metrics=_metrics(core),
        column_summaries=column_summaries(core),
        classes=scores.by_class(answers, names, sizes) if names else None,
        confusion=scores.confusion(answers, names, sizes) if names else None,
        calibration=scores.calibration(answers) if names else None,
        residuals=None if names else scores.residuals(answers),
        coverage=scores.coverage(answers),
        regions=scores.regions(validation, core.design.parts, sizes),
        map=portrait.map(),
        examples=portrait.examples(),
    )


def _labelled(core: Core, test: Any) -> Iterator[Labelled]:
    """Yield a test table's rows with their outcomes. A class that is not stored is below 0."""
    name, lacking, unseen, rows = str(core.recipe.target), 0, 0, 0
    stored = _fingerprints(core, core.stock.frame)
    for frame, asked in core.questions(test, name):
        column = frame.get_column(name)
        truths = numbers_of(column) if core.classes is None else Levels(core.classes).codes(column)
        known = ~np.isnan(truths)
        lacking, rows = lacking + int(np.sum(~known)), rows + int(known.sum())
        truths = truths[known] if core.classes is None else truths[known].astype(np.int64)
        unseen += 0 if core.classes is None else int(np.sum(truths < 0))
        # Under a time rule, a row's copy is not earlier than it, so is never its neighbour.
        is_copy = np.isin(_fingerprints(core, frame), stored) & (core.recipe.time is None)
        yield Labelled(asked.take(known), truths, is_copy[known])
    if unseen == rows:
        fault = "has a class that the model knows in" if rows else "has a value for"
        raise InputError(f"No row of the test table {fault} {name!r}.")
    if lacking:
        note(f"Set aside {lacking:,} test row(s) with no {name!r}.")
    if unseen:
        note(f"{unseen:,} test row(s) are of a class that is not stored, so count as mistakes.")


def _fingerprints(core: Core, frame: pl.DataFrame) -> NDArray[np.uint64]:
    """Give equal numbers to rows with equal features. With a gap, they are not at distance 0."""
    columns = [_widened(frame[name]) for name in core.reader.types]
    return pl.DataFrame(columns).hash_rows().to_numpy()


def _widened(column: pl.Series) -> pl.Series:
    """Polars hashes equal values alike only if they have one type."""
    if column.dtype in (pl.List, pl.Array):
        is_vector = column.dtype.inner.is_numeric()  # type: ignore[attr-defined]
        return column.cast(pl.List(pl.Float64 if is_vector else pl.String))
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return pl.Series(column.name, numbers_of(column)).fill_nan(None)
    return column.cast(pl.String) if column.dtype == pl.Enum else column


def _twins(core: Core, validation: Validation, folds: Any, score: float) -> dict[str, Any]:
    """Say how twins were held out, and give the score both ways."""
    examples = core.examples
    rule = "together" if examples.twins_together else "apart"
    count, both = examples.twin_rows, dict[str, float | None](together=score, apart=score)
    if validation.scheme == "test":  # The user chose the split, so its score stands as it is.
        others = validation.answers.filter(~pl.col("is_twin"))
        rule, count = "apart", len(validation.answers) - len(others)
        both["together"] = scores.score(others)[0] if len(others) else None
    elif count and validation.scheme != "forward":  # There, twins never meet.
        other = under_other_rule(examples)
        both[other.twins] = None
        if other.groups is None and rule == "together" and 100 * count < len(examples):
            both["apart"] = scores.score(_seeing_twins(core, other, validation.answers))[0]
        else:
            with contextlib.suppress(InputError):  # Held together, they may leave nothing to score.
                again = validate(other, core.design, core.recipe.candidates, folds, False)
                both[other.twins] = scores.score(again.answers)[0]
        if examples.twins == "auto":
            way = "as copies, together" if rule == "together" else "as natural repeats, one by one"
            note(
                f"{count:,} rows have an exact twin, and were held out {way}. Set twins to decide."
            )
    return {"twin_rows": count, "twins": rule, "twin_scores": both}


def _seeing_twins(core: Core, apart: Examples, answers: pl.DataFrame) -> pl.DataFrame:
    """Answer just the twins again. They are so few that new folds would differ more by chance."""
    points, units = apart.points, answers["unit"].to_numpy()
    rows = np.flatnonzero((np.bincount(points)[points] > 1) & np.isin(points, units))
    found = left_out(Cases(apart, core.design, core.settings), core.settings, rows)
    again = pl.DataFrame(
        {"unit": points[rows], "truth": apart.outcomes[rows], "answer": found.outcomes}
    )
    others = answers.select(again.columns).filter(~np.isin(units, points[rows]))
    return pl.concat([others, again.filter(found.answered)])


def _curve(core: Core) -> tuple[CurvePoint, ...]:
    examples, given, settings = core.examples, core.recipe.candidates.k, core.settings
    ks = {settings.k, *(k for k in (given if given[1:] else USUAL_KS) if k <= examples.others)}
    candidates = Candidates.only(settings)._replace(k=tuple(sorted(ks)))
    return tuple(
        CurvePoint(trial.settings.k, trial.score, trial.loss if examples.classes else None)
        for trial in try_out(core.cases, candidates, examples.some(_MOST_TRIED))
        if math.isfinite(trial.loss)
    )


def _metrics(core: Core) -> list[scores.Plain]:
    """Give the plain rule's best in each geometry, and the model's own result on the same rows."""
    sample, candidates = core.examples.sample(_MOST_TRIED), core.recipe.candidates
    if not sample.others:
        return []
    metrics = tuple(dict.fromkeys([*candidates.metric, "euclidean", "manhattan"]))
    candidates = candidates._replace(metric=metrics).within(sample.others)
    used = Cases(sample, core.design, core.settings), core.settings, None
    trials = (
        try_out(cases, Candidates.only(settings))[0]
        for cases, settings, _ in [used, *compare(sample, core.design, candidates)]
        if cases is used[0] or settings != core.settings
    )
    return [_row(trial, is_used=not place) for place, trial in enumerate(trials)]


def _row(trial: Trial, is_used: bool) -> scores.Plain:
    k, weights, scale, metric, lesson = trial.settings
    return {
        "metric": metric,
        "scale": scale_under(metric, scale),
        "weights": _weights(weights),
        "k": k,
        "learned": bool(lesson.kept),
        "used": is_used,
        "score": trial.score,
    }


def _weights(weights: Any) -> str:
    return weights if isinstance(weights, str) else "function"
