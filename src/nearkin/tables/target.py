"""The column to predict: which task it sets, and its values as labels or numbers."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import InputError, choices, listed, note
from nearkin.tables.features import numbers_of
from nearkin.tables.numbers import is_missing, is_number

TASKS = ("auto", "classify", "regress")
MOST_CLASSES = 10_000
_FEW_VALUES = 30


class Target(NamedTuple):
    """What a model predicts."""

    name: str
    classes: pl.Series | None  # in sorted order; None for regression

    @property
    def task(self) -> str:
        """Either "classify" or "regress"."""
        return "regress" if self.classes is None else "classify"


def rows_with_target(column: pl.Series) -> NDArray[np.intp]:
    """Give the places of the rows that have a target, and say how many have none."""
    known = (column.fill_nan(None) if column.dtype.is_float() else column).is_not_null().to_numpy()
    if not known.any():
        raise InputError(f"The target {column.name!r} is missing in every row.")
    if not known.all():
        note(
            f"Set aside {np.count_nonzero(~known):,} row(s) with no {column.name!r}, "
            f"the first being data row {known.argmin() + 1:,}."
        )
    return np.flatnonzero(known)


def encode_target(
    column: pl.Series, task: str, rows: NDArray[np.intp]
) -> tuple[Target, NDArray[Any]]:
    """Give each row's number, or its class's place among the classes."""
    if task not in TASKS:
        raise InputError(f"Unknown task {task!r}. {choices(task, TASKS)}")
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise InputError(f"The target {column.name!r} must hold single values, not {column.dtype}.")
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    if task == "regress" or (task == "auto" and not _holds_classes(column)):
        cure = "Mend the value, or set task to 'classify'."
        return Target(column.name, None), numbers_of(column, cure, rows)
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
    return Target(column.name, classes), column.rank("dense").to_numpy().astype(np.int64) - 1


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
