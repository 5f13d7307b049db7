"""Sum up the held-out answers, in plain values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.learning.choice import marks, score_of
from nearkin.learning.conformal import USUAL_COVERAGE
from nearkin.learning.validation import Validation
from nearkin.tables.features import Part

type Plain = dict[str, Any]
_MOST_CONFUSED, _MOST_RESIDUALS, _BINS = 30, 1000, 10
_NOTABLE = 0.3  # standard deviations


def score(answers: pl.DataFrame, column: str = "answer") -> tuple[float, float]:
    """Give the accuracy or RMSE, and its standard error.

    The rows of one unit are not independent, so their deviations add up first.
    """
    truths = answers["truth"].to_numpy()
    own, classifies = marks(answers[column].to_numpy(), truths), truths.dtype.kind == "i"
    units = np.unique(answers["unit"].to_numpy(), return_inverse=True)[1]
    deviations, result = np.bincount(units, own - own.mean()), score_of(own.mean(), classifies)
    error = math.hypot(*deviations.tolist()) / len(own)
    error *= math.sqrt(len(deviations) / max(len(deviations) - 1, 1))
    return result, error if classifies or not result else error / (2 * result)


def coverage(answers: pl.DataFrame) -> Plain:
    """Say how often the intervals or sets held the truth, in all and by fifths of disagreement."""
    fifths = [each for each in _parts(answers, "spread", 5) if len(each)]
    return {
        "asked": USUAL_COVERAGE,
        "covered": answers["is_covered"].mean(),
        "width": _finite(answers["width"].mean()),
        "by_disagreement": [
            {"covered": each["is_covered"].mean(), "width": _finite(each["width"].mean())}
            for each in fifths
        ],
    }


def calibration(answers: pl.DataFrame) -> Plain:
    """Set the predicted class's probability beside how often it was right."""
    bins: list[Plain] = [
        {
            "rows": len(each),
            "probability": each["chance"].mean(),
            "right": (each["answer"] == each["truth"]).mean(),
        }
        for each in _parts(answers, "chance", min(_BINS, len(answers) // 30 + 1))
    ]
    gaps = [each["rows"] * abs(each["probability"] - each["right"]) for each in bins]
    return {"brier": answers["brier"].mean(), "error": sum(gaps) / len(answers), "bins": bins}


def by_class(answers: pl.DataFrame, names: list[str], sizes: NDArray[np.int64]) -> list[Plain]:
    """Give each class's stored rows, and how it fared."""
    truths, given = answers["truth"].to_numpy(), answers["answer"].to_numpy()
    counts = (
        np.bincount(each[each >= 0], minlength=len(names)).tolist()
        for each in (truths, given, truths[truths == given])
    )
    return [
        {
            "name": name,
            "rows": rows,
            "scored_rows": true,
            "precision": right / said if said else None,
            "recall": right / true if true else None,
            "f1": 2 * right / (true + said) if true + said else None,
        }
        for name, rows, true, said, right in zip(names, sizes.tolist(), *counts, strict=True)
    ]


def confusion(answers: pl.DataFrame, names: list[str], sizes: NDArray[np.int64]) -> Plain:
    """Count [true class][answer], among the commonest classes."""
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CONFUSED])
    places = np.full(len(names) + 1, len(shown))  # The last is for a class that is not stored.
    places[shown] = np.arange(len(shown))
    counts = np.zeros((len(shown) + 1,) * 2, np.int64)
    np.add.at(
        counts, (places[answers["truth"].to_numpy()], places[answers["answer"].to_numpy()]), 1
    )
    return {"classes": [names[each] for each in shown], "counts": counts[:-1, :-1].tolist()}


def residuals(answers: pl.DataFrame) -> Plain:
    """Give the usual measures of error, and a sample of the answers."""
    truths, given = answers["truth"].to_numpy(), answers["answer"].to_numpy()
    some = np.random.default_rng(0).permutation(len(truths))[:_MOST_RESIDUALS]
    variance = float(truths.var())
    return {
        "mean_absolute_error": float(np.abs(given - truths).mean()),
        "bias": float((given - truths).mean()),
        "r2": 1 - float(np.mean((given - truths) ** 2)) / variance if variance else None,
        "truths": truths[some].tolist(),
        "predictions": given[some].tolist(),
    }


def regions(validation: Validation, parts: Sequence[Part], sizes: NDArray[np.int64]) -> list[Plain]:
    """Score the rows of each kind of region, and name the numbers that set them apart."""
    answers = validation.answers
    remoteness, truths = answers["remoteness"].to_numpy(), answers["truth"].to_numpy()
    spreads = answers["spread"].to_numpy()
    if len(sizes):
        is_minor = (2 * sizes < sizes.mean()) | (sizes == sizes.min()) & (sizes < sizes.max())
        is_rare = np.append(is_minor, True)[truths]
    else:
        low, high = np.quantile(truths, [0.05, 0.95])
        is_rare = (truths < low) | (truths > high)
    found = {
        "crowded": remoteness <= 0.2,
        "sparse": remoteness >= 0.8,
        "boundary": (spreads >= np.quantile(spreads, 0.8)) & (spreads > spreads.min()),
        "minority": is_rare,
    }
    numbers = pl.DataFrame(
        {
            part.column.name: validation.values[:, part.slots.start]
            for part in parts
            if part.column.kind in ("number", "ordinal", "date")
        }
    ).fill_nan(None)
    standard = numbers.select((pl.all() - pl.all().mean()) / pl.all().std()).fill_nan(None)
    return [
        {"name": name, "rows": int(is_in.sum()), "traits": _traits(standard, is_in)}
        | dict(zip(("score", "standard_error"), score(answers.filter(is_in)), strict=True))
        for name, is_in in found.items()
        if is_in.any()
    ]


def _traits(standard: pl.DataFrame, is_in: NDArray[np.bool_]) -> list[str]:
    shifts: Any = {column.name: column.filter(is_in).mean() or 0 for column in standard}
    least = max(_NOTABLE, 3 / math.sqrt(is_in.sum()))
    names = sorted(shifts, key=lambda name: -abs(shifts[name]))[:3]
    return [
        f"{'high' if shifts[name] > 0 else 'low'} {name}"
        for name in names
        if abs(shifts[name]) > least
    ]


def _parts(answers: pl.DataFrame, column: str, count: int) -> list[pl.DataFrame]:
    """Split into equal parts by a column. Ties fall at random, since the rows lie by outcome."""
    chance = np.random.default_rng(0).permutation(len(answers))
    order = np.lexsort((chance, answers[column].to_numpy()))
    return [answers[each] for each in np.array_split(order, count)]


def _finite(value: Any) -> float | None:
    return value if math.isfinite(value) else None
