"""The column to predict: which task it sets, and its values as labels or numbers."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import InputError, listed, note, require_among
from nearkin.tables.reading.gaps import is_missing
from nearkin.tables.reading.numbers import is_number
from nearkin.tables.values import Levels, numbers_of, without_nan

TASKS = ("auto", "classify", "regress")
MOST_CLASSES = 10_000
_FEW_VALUES = 30


class Target(NamedTuple):
    """What a model predicts."""

    classes: pl.Series | None  # in sorted order; None for regression
    outcomes: NDArray[Any]  # [row]: its number, or its class's place among the classes

    @classmethod
    def of(cls, column: pl.Series, task: str, classes: pl.Series | None = None) -> Target:
        """Encode a column that has no gaps, by its own classes unless others are given."""
        if classes is not None:
            return cls(classes, Levels(classes).codes(column).astype(np.int64))
        if task == "regress":
            return cls(None, numbers_of(column))
        labels = Levels(column).codes(column).astype(np.int64)
        return cls(column.gather(np.unique(labels, return_index=True)[1]), labels)


def label_text(label: object) -> str:
    """Name a class. pandas makes floats of whole numbers as soon as one is missing."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def rows_with_target(column: pl.Series) -> NDArray[np.intp]:
    """Give the places of the rows that have a target, and say how many have none."""
    known = is_present(column).to_numpy()
    if not known.any():
        raise InputError(f"The target {column.name!r} holds no value.")
    if not known.all():
        note(
            f"Set aside {np.count_nonzero(~known):,} row(s) with no {column.name!r}, "
            f"the first being data row {known.argmin() + 1:,}."
        )
    return np.flatnonzero(known)


def settle_task(column: pl.Series, task: str) -> str:
    """Give "classify" or "regress", and refuse a target that cannot serve for it."""
    require_among("task", task, TASKS)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        raise InputError(f"The target {column.name!r} must hold single values, not {column.dtype}.")
    column = column.filter(is_present(column))
    if column.is_empty():
        raise InputError(f"The target {column.name!r} is missing in every row.")
    if task == "regress" or (task == "auto" and not _holds_classes(column)):
        return "regress"
    classes = column.unique().sort()
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"The target {column.name!r} has {len(classes):,} different values, and the most "
            f"classes allowed is {MOST_CLASSES:,}. For a quantity, set task to 'regress'."
        )
    if column.dtype == pl.String and (doubtful := list(filter(is_missing, classes))):
        note(
            f"In the target {column.name!r}, {listed(doubtful)} counted as a class. "
            "If it marks a missing value, empty those cells."
        )
    if len(classes) == 1:
        note(f"The target {column.name!r} is {classes[0]!r} in every row.")
    return "classify"


def is_present(column: pl.Series) -> pl.Series:
    """Mark the rows that have a target."""
    is_text = column.dtype == pl.String
    return (column != "").fill_null(False) if is_text else without_nan(column).is_not_null()


def _holds_classes(column: pl.Series) -> bool:
    values = column.unique()
    if not column.dtype.is_numeric():
        # Prices with one typing slip are text, but they are not thousands of classes.
        cells = [cell for cell in map(str, values) if not is_missing(cell)]
        numbers = sum(map(is_number, cells))
        return numbers <= max(_FEW_VALUES, len(cells) // 2) or numbers == len(cells)
    if len(values) > _FEW_VALUES or not (values.cast(pl.Float64) % 1 == 0).all():
        return False
    note(
        f"The target {column.name!r} has {len(values)} whole-number value(s), so they were taken "
        "as classes. Set task to 'classify' or 'regress' to decide."
    )
    return True
