"""Take a table in whatever form the caller has it, and give results back in the same kind."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from nearkin.errors import InputError, choices
from nearkin.tables.reading import read_with_mark


def as_frame(
    table: Any, names: Sequence[str] | None = None, likely_mark: str | None = None
) -> tuple[pl.DataFrame, str | None]:
    """Convert a path, frame, array or records, and give a file's decimal mark if it is known.

    Columns without names take `names`, if given.
    """
    if isinstance(table, str | os.PathLike):
        return read_with_mark(table, likely_mark=likely_mark)
    return _convert(table, names), None


def _convert(table: Any, names: Sequence[str] | None) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame):
        return table
    if isinstance(table, pl.LazyFrame):
        return table.collect()
    if "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].Series):
        raise InputError("A Series is not a table. For one row of a frame, use .iloc[[row]].")
    if isinstance(table, list | tuple) and not table:
        raise InputError("The table has no rows.")
    try:
        if _is_pandas(table):
            return pl.DataFrame([_from_pandas(name, column) for name, column in table.items()])
        if _is_unnamed(table):
            return _name_columns(table, names)
        if isinstance(table, Mapping):
            table = {str(name): values for name, values in table.items()}
        return pl.DataFrame(_plain(table), strict=False, infer_schema_length=None)
    except InputError:
        raise
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot make a table of this {type(table).__name__}: {error}") from error


def like(table: Any, result: pl.DataFrame) -> Any:
    """Give a result that has a row for each of the table's as pandas, if the table is."""
    if not _is_pandas(table):
        return result
    columns = {column.name: column.to_numpy(writable=True) for column in result}
    return sys.modules["pandas"].DataFrame(columns, index=table.index)


def column_named(frame: pl.DataFrame, name: object, role: str) -> pl.Series:
    """Give a column, or say which there are."""
    column = frame.get_column(str(name), default=None)
    if column is None:
        raise InputError(f"There is no column {name!r} for {role}. {choices(name, frame.columns)}")
    return column


def _is_pandas(table: Any) -> bool:
    return "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame)


def _from_pandas(name: object, column: Any) -> pl.Series:
    """Polars' own conversion needs PyArrow for text and nullable columns."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return pl.Series(str(name), column.to_numpy())
    if column.dtype.name == "category" and column.cat.categories.dtype.name == "interval":
        column = column.cat.rename_categories(str)
    values = column.astype(object).where(column.notna(), None).tolist()
    return pl.Series(str(name), _plain(values), strict=False)


def _plain(values: Any) -> Any:
    """Unwrap NumPy's numbers. Polars would force a whole column into the type of the first."""
    if isinstance(values, np.number | np.bool_):
        return values.item()
    if isinstance(values, np.ndarray) and values.dtype.kind == "O":
        values = values.tolist()
    if isinstance(values, dict):
        return {name: _plain(value) for name, value in values.items()}
    if type(values) in (list, tuple) and set(map(type, values)) - {int, float, str, type(None)}:
        return [_plain(value) for value in values]
    return values


def _is_unnamed(table: Any) -> bool:
    if isinstance(table, np.ndarray):
        return table.dtype.names is None
    is_rows = isinstance(table, list | tuple) and len(table) > 0
    return is_rows and (np.isscalar(table[0]) or type(table[0]) in (list, tuple, np.ndarray))


def _name_columns(table: Any, names: Sequence[str] | None) -> pl.DataFrame:
    array = np.asarray(table, None if isinstance(table, np.ndarray) else object)
    if array.ndim == 1 and all(map(np.isscalar, array[:1])):
        raise InputError("A table is a list of rows. For one row, put it in a list: [row].")
    if array.ndim != 2:
        raise InputError(f"A table needs rows of equal length, but the shape is {array.shape}.")
    if names is None:
        names = [f"column_{place + 1}" for place in range(array.shape[1])]
    if len(names) != array.shape[1]:
        raise InputError(
            f"The rows have {array.shape[1]} columns, but the model takes {len(names)}."
        )
    columns = _plain(array.T) if array.dtype.kind == "O" else array.T
    return pl.DataFrame(dict(zip(names, columns, strict=True)), strict=False)
