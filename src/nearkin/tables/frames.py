"""Take a table in whatever form the caller has it, and give results back in the same kind."""

import dataclasses
import enum
import os
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np
import polars as pl
lazy import pandas

from nearkin.errors import InputError, choices
from nearkin.tables.reading import File
from nearkin.tables.reading.delimited import check_names
from nearkin.tables.records import is_record
from nearkin.tables.target import label_text

_PLAIN = {int, float, str, bool, type(None)}


def as_file(table: Any) -> File | None:
    """Give the file, if that is what the table is."""
    if isinstance(table, str | os.PathLike):
        return File(table)
    return table if isinstance(table, File) else None


def as_frame(table: Any, names: Sequence[str] | None = None) -> pl.DataFrame:
    """Convert a frame, an array or records. Columns without names take `names`, if given."""
    if isinstance(table, pl.LazyFrame):
        table = table.collect()
    if is_pandas(table, "Series"):
        raise InputError("A Series is not a table. For one row of a frame, use .iloc[[row]].")
    if isinstance(table, list | tuple) and not table:
        raise InputError("The table has no rows.")
    try:
        frame = _convert(table, names)
    except InputError:
        raise
    except (
        TypeError,
        ValueError,
        OverflowError,
        AttributeError,
        pl.exceptions.PolarsError,
    ) as error:
        raise InputError(f"Cannot make a table of this {type(table).__name__}: {error}") from error
    check_names(frame.columns)
    if "" in frame.columns:  # Polars loses such a name.
        frame = frame.rename({"": free_name("column_1", frame.columns)})
    # A Categorical shares its levels with every other in the process.
    is_shared = any(isinstance(each, pl.Categorical) for each in frame.dtypes)
    return frame.cast({pl.Categorical: pl.String}) if is_shared else frame


def as_row(record: Any, names: Sequence[str]) -> pl.DataFrame:
    """Make a table of one row from a mapping, an object, or values in the order of `names`."""
    if (fields := fields_of(record, names)) is None:
        return as_frame([record], names)
    return pl.DataFrame([*{str(key): _column(str(key), [fields[key]]) for key in fields}.values()])


def fields_of(record: Any, names: Sequence[str]) -> Mapping[Any, Any] | None:
    """Give a record's values by name, or None if they have no names."""
    if type(record) is dict:
        return record
    if isinstance(record, list | np.ndarray) or type(record) is tuple:
        return None
    if isinstance(record, Mapping) or is_pandas(record, "Series"):
        return dict(record.items())
    if type(record) in _PLAIN or hasattr(record, "columns"):
        raise InputError(f"One row is a dict or an object, not a {type(record).__name__}.")
    return {name: getattr(record, name) for name in names if hasattr(record, name)}


def declared_kinds(table: Any) -> dict[str, Any]:
    """Give the kinds that a pandas frame's own types declare: a category, or levels in order."""
    kinds: dict[str, Any] = {}
    for name, dtype in table.dtypes.items() if is_pandas(table) else ():
        if dtype.name == "category":
            kinds[str(name)] = _levels(dtype).to_list() if dtype.ordered else "category"
    return kinds


def is_pandas(table: Any, kind: str = "DataFrame") -> bool:
    """Tell without importing pandas."""
    return "pandas" in sys.modules and isinstance(table, getattr(sys.modules["pandas"], kind))


def to_pandas(result: pl.DataFrame, index: Any = None) -> Any:
    """Convert with no need for PyArrow. Whole numbers stay whole beside nulls."""

    def convert(column: pl.Series) -> Any:
        if column.dtype == pl.String and "pyarrow" in sys.modules:  # It makes no Python strings.
            return column.to_pandas().array
        if zone := getattr(column.dtype, "time_zone", None):
            return pandas.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(zone).array
        if column.dtype.is_nested() or column.dtype in (pl.Int128, pl.UInt128):
            return pandas.Series(column.to_list(), dtype=object).array
        if column.has_nulls() and (column.dtype.is_integer() or column.dtype == pl.Boolean):
            return pandas.array(
                column.to_list(), "boolean" if column.dtype == pl.Boolean else "Int64"
            )
        return column.to_numpy(writable=True)

    return pandas.DataFrame({each.name: convert(each) for each in result}, index, copy=False)


def column_named(frame: pl.DataFrame, name: object, role: str) -> pl.Series:
    """Give a column, or say which there are."""
    column = frame.get_column(str(name), default=None)
    if column is None:
        raise InputError(f"There is no column {name!r} for {role}. {choices(name, frame.columns)}")
    return column


def names_in(frame: pl.DataFrame, given: Any, role: str) -> tuple[str, ...]:
    """Check no name, one, or several."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        given = [] if given is None else [given]
    return tuple(dict.fromkeys(column_named(frame, name, role).name for name in given))


def free_name(name: str, taken: Sequence[str]) -> str:
    """Give a name for a stored column that is not among these."""
    return free_name(f"{name}_stored", taken) if name in taken else name


def _convert(table: Any, names: Sequence[str] | None) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame):
        return table
    if is_pandas(table):
        return pl.DataFrame([_from_pandas(str(name), column) for name, column in table.items()])
    if isinstance(table, Mapping):
        return pl.DataFrame([_column(str(name), values) for name, values in table.items()])
    if isinstance(table, Iterator):
        return as_frame(list(table), names)
    first: Any = table[0] if isinstance(table, list | tuple) else None
    if is_record(first) or hasattr(first, "_fields"):
        fields = getattr(first, "_fields", None) or [
            each.name for each in dataclasses.fields(first)
        ]
        return pl.DataFrame(
            [_column(name, [getattr(row, name) for row in table]) for name in fields]
        )
    if isinstance(first, Mapping):
        keys = dict.fromkeys(name for row in table for name in row)
        return pl.DataFrame([_column(str(name), [row.get(name) for row in table]) for name in keys])
    if first is not None or (isinstance(table, np.ndarray) and table.dtype.names is None):
        return _name_columns(table, names)
    return pl.DataFrame(table)


def _from_pandas(name: str, column: Any) -> pl.Series:
    """Polars' own conversion needs PyArrow for text and nullable columns."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return _column(name, column.to_numpy())
    if column.dtype.name == "category":
        codes = pl.Series(column.cat.codes.to_numpy()).cast(pl.Int64).replace(-1, None)
        return _levels(column.dtype).gather(codes).alias(name)
    if getattr(column.dtype, "storage", None) == "pyarrow":
        return pl.Series(name, column.array.__arrow_array__())
    return _column(name, column.to_numpy(object, na_value=None))


def _levels(dtype: Any) -> pl.Series:
    levels = dtype.categories
    return _column("", (levels.astype(str) if levels.dtype.name == "interval" else levels).tolist())


def _column(name: str, values: Any) -> pl.Series:
    if is_pandas(values, "Series"):
        return _from_pandas(name, values)
    if isinstance(values, pl.Series):
        return values.alias(name)
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        kind = values.dtype.kind
        is_coarse = kind in "mM" and np.datetime_data(values.dtype)[0] not in (
            "D",
            "ms",
            "us",
            "ns",
        )
        return pl.Series(name, values.astype(f"{kind}8[ms]") if is_coarse else values)
    if type(values) is not list and (np.isscalar(values) or values is None):
        raise InputError(f"Column {name!r} is one value, not a list. For one row, give [row].")
    values = values.tolist() if isinstance(values, np.ndarray) else list(values)
    if (types := set(map(type, values))) in ({float}, {str}):
        return pl.Series(name, values, pl.Float64 if float in types else pl.String)
    if types - _PLAIN or {float, str} <= types:
        values = [_plain(value) for value in values]
    if str in types and len(types - {type(None)}) > 1:  # Polars would write 2.0 and true.
        values = [label_text(each) if isinstance(each, float | bool) else each for each in values]
    try:
        column = pl.Series(name, values, strict=False)
    except TypeError, ValueError, OverflowError, pl.exceptions.PolarsError:
        return pl.Series(name, values, pl.Object)
    if column.null_count() > sum(value is None for value in values):  # Some did not fit the rest.
        return pl.Series(name, values, pl.Object)
    return column


def _plain(value: Any) -> Any:
    """Unwrap what Polars would not take, or would force a whole column into the type of."""
    if isinstance(value, enum.Enum):
        return value.value if isinstance(value.value, str) else value.name
    if isinstance(value, uuid.UUID) or is_pandas(value, "Interval"):
        return str(value)
    if is_pandas(value, "Period"):
        return value.start_time
    if isinstance(value, np.datetime64):
        return value.astype("M8[us]").item()
    if isinstance(value, np.generic | np.ndarray):
        return _plain(value.tolist())
    if isinstance(value, list | tuple | Set):
        items = sorted(value, key=str) if isinstance(value, Set) else list(value)
        if float in (types := set(map(type, items))) and types <= {int, float}:
            return list(map(float, items))
        return [_plain(each) for each in items]
    is_gap = type(value).__name__ in ("NAType", "NaTType") or (
        type(value) is float and value != value
    )
    return None if is_gap else value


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
    return pl.DataFrame([_column(*each) for each in zip(names, array.T, strict=True)])
