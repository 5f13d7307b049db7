"""Choose the columns that distance is measured on, and check that they are numbers."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import InputError, listed, note
from nearkin.tables.frames import column_named
from nearkin.tables.numbers import is_missing, is_number

LARGEST_VALUE = 1e140  # so that a sum of squares cannot overflow


def row_labels(frame: pl.DataFrame) -> list[str]:
    """Name the columns that number the rows, by their names and their distinct whole numbers."""
    # pandas and R save row numbers in a first column with no name.
    names = {"id", "index", "", "unnamed: 0"}
    if "column_2" not in frame.columns:
        names.add("column_1")
    named = (column for column in frame if column.name.lower() in names)
    return [each.name for each in named if each.dtype.is_integer() and each.is_unique().all()]


def varying_columns(frame: pl.DataFrame) -> list[str]:
    """Name the columns that can tell rows apart, and say which cannot."""
    same = frame.select(pl.all().eq_missing(pl.all().first()).all()).row(0, named=True)
    constant = [name for name in frame.columns if same[name]]
    if len(constant) == frame.width:
        raise InputError("No column but the target has two different values to compare rows by.")
    if constant:
        note(f"Set aside {listed(constant)}: the same in every row.")
    return [name for name in frame.columns if not same[name]]


def feature_matrix(
    frame: pl.DataFrame, names: Sequence[str], rows: NDArray[np.intp] | None = None
) -> NDArray[np.float64]:
    """Give columns as a fresh matrix. `rows` are the rows' places in the caller's table."""
    cure = "Mend the value, or set the column aside with ignore."
    columns = [numbers_of(column_named(frame, name, "the model"), cure, rows) for name in names]
    return np.ascontiguousarray(np.array(columns).T)


def numbers_of(column: pl.Series, cure: str, rows: NDArray[np.intp] | None) -> NDArray[np.float64]:
    """Give a column as finite numbers, or name the first cell that is not one."""

    def refuse(row: int, fault: str) -> InputError:
        place = row if rows is None else rows[row]
        return InputError(f"Column {column.name!r} has {fault} in data row {place + 1:,}. {cure}")

    if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)) and column.count():
        cells = (str(cell) if cell is not None else "" for cell in column)
        odd = (row for row, cell in enumerate(cells) if not (is_number(cell) or is_missing(cell)))
        row = next(odd, int(column.is_not_null().arg_max() or 0))
        if column.dtype == pl.String and all(map(is_number, column.drop_nulls())):
            raise InputError(
                f"Column {column.name!r} holds numbers as text, such as {column[row]!r}. In a "
                "file, leading zeros or over 18 digits mark a code. Convert the column to "
                "numbers, or set it aside with ignore."
            )
        kind = "the text " if column.dtype == pl.String else ""
        raise refuse(row, f"{kind}{str(column[row])[:60]!r}, not a number,")
    values = column.cast(pl.Float64).to_numpy()
    usable = np.abs(values) <= LARGEST_VALUE
    if not usable.all():
        row = int(usable.argmin())
        if np.isnan(values[row]):
            raise refuse(row, "a missing value (NaN)")
        raise refuse(row, "infinity" if np.isinf(values[row]) else f"{values[row]:g}, too large,")
    return values
