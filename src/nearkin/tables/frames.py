"""Take a table in whatever form the caller has it, and give results back in the same kind."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from nearkin.errors import InputError, choices
from nearkin.tables.reading import read


def as_frame(table: Any, names: Sequence[str] | None = None) -> pl.DataFrame:
    """Convert a path, frame, array or records. Columns without names take `names`, if given."""
    if isinstance(table, pl.DataFrame):
        return table
    if isinstance(table, str | os.PathLike):
        return read(table)
    if isinstance(table, pl.LazyFrame):
        return table.collect()
    try:
        if _is_pandas(table):
            return pl.DataFrame([_from_pandas(name, column) for name, column in table.items()])
        if _is_unnamed(table):
            return _name_columns(table, names)
        if isinstance(table, Mapping):
            table = {str(name): values for name, values in table.items()}
        return pl.DataFrame(table, strict=False, infer_schema_length=None)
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
    return pl.Series(
        str(name), column.astype(object).where(column.notna(), None).tolist(), strict=False
    )


def _is_unnamed(table: Any) -> bool:
    if isinstance(table, np.ndarray):
        return table.dtype.names is None
    is_rows = isinstance(table, list | tuple) and len(table) > 0
    return is_rows and (np.isscalar(table[0]) or type(table[0]) in (list, tuple, np.ndarray))


def _name_columns(table: Any, names: Sequence[str] | None) -> pl.DataFrame:
    array = table if isinstance(table, np.ndarray) else np.array(table, object)
    if array.ndim != 2:
        raise InputError(f"A table needs rows of equal length, but the shape is {array.shape}.")
    if names is None:
        names = [f"column_{place + 1}" for place in range(array.shape[1])]
    if len(names) != array.shape[1]:
        raise InputError(
            f"The rows have {array.shape[1]} columns, but the model takes {len(names)}."
        )
    columns = array.T.tolist() if array.dtype.kind == "O" else array.T
    return pl.DataFrame(dict(zip(names, columns, strict=True)), strict=False)
