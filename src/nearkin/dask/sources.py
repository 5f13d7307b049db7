"""Turn whatever holds the rows into a Dask array, with none of them read here."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import natural_sort_key
from numpy.typing import NDArray
lazy import polars as pl

from nearkin.errors import FileError, InputError, choices, listed
from nearkin.search.checks import as_numbers

_CHUNK_VALUES = 1 << 25


def as_arrays(rows: Any, *columns: Any) -> list[Any]:
    """Give Dask arrays whose chunks have known sizes: of rows, and of a value for each row.

    They are evaluated just once, together, as a shuffle need not give the same order twice.
    """
    if columns and all(hasattr(each, "to_dask_array") for each in (rows, *columns)):
        rows = rows if rows.ndim == 2 else rows.to_frame()
        added = {f"__column {place}": each for place, each in enumerate(columns)}
        whole = rows.assign(**added).persist()
        given = [whole[list(rows.columns)], *(whole[name] for name in added)]
    else:
        given = list(dask.persist(rows, *columns, traverse=False)) if columns else [rows]
    rows, *others = map(_as_array, given)
    if rows.dtype.hasobject and rows.size:
        width = _unpacked(rows[:1].compute()).shape[1]
        rows = (rows if rows.ndim == 2 else rows[:, None]).rechunk({1: -1})
        rows = rows.map_blocks(
            _unpacked, width, chunks=(rows.chunks[0], width), meta=np.empty((0, 0))
        )
    return [rows, *others]


def _as_array(values: Any) -> Any:
    if hasattr(values, "to_dask_array"):
        if values.ndim == 1 and not isinstance(values.dtype, np.dtype):
            own = getattr(values.dtype, "categories", values).dtype
            values = values.astype(getattr(own, "numpy_dtype", own if own.kind != "O" else object))
        return values.to_dask_array(lengths=True)
    if isinstance(values, da.Array):
        return values.copy().compute_chunk_sizes() if np.isnan(values.size) else values
    array = (
        np.asarray(values) if hasattr(values, "iloc") or not hasattr(values, "dtype") else values
    )
    return da.from_array(array, -1 if array.dtype.hasobject else "auto")


def _unpacked(cells: NDArray[Any], width: int = 0) -> NDArray[np.float64]:
    """Set columns of numbers or of vectors side by side."""
    if not len(cells):
        return np.empty((0, width))
    columns = cells.reshape(len(cells), -1).T
    return np.column_stack([as_numbers(each.tolist(), "rows") for each in columns]).astype(float)


def read_parquet(
    path: str | os.PathLike[str],
    columns: str | Sequence[str] | None = None,
    ignore: Sequence[str] = (),
) -> Any:
    """Give columns of a Parquet file or folder as a Dask array. Every worker must see the path.

    Files are taken in the order of their names, with part.2 before part.10.

    Args:
        path: The file or folder.
        columns: Columns of numbers or of vectors, to set side by side. By default, all.
            A lone name gives just that column, of any type.
        ignore: Columns that the default leaves out.
    """
    root = Path(path).absolute()
    files = [root] if root.is_file() else root.rglob("[!._]*.parquet")
    if not (paths := sorted(map(str, files), key=natural_sort_key)):
        raise FileError(f"There is no Parquet file at {path}.")
    if not (counts := {each: size for each in paths if (size := _fetched(each, pl.len()).item())}):
        raise InputError(f"There are no rows in {path}.")
    known = list(pl.read_parquet_schema(first := next(iter(counts))))
    index = json.loads(pl.read_parquet_metadata(first).get("pandas", "{}")).get("index_columns", [])
    is_lone = isinstance(columns, str)
    names = [columns] if isinstance(columns, str) else list(columns or known)
    for name in [*names, *ignore]:
        if name not in known:
            raise InputError(f"There is no column {name!r} in {first}. {choices(name, known)}")
    if not (names := [name for name in names if columns or name not in (*ignore, *index)]):
        raise InputError(f"{first} has no columns but {listed(known)}.")
    starts = {each: _read(each, names, is_lone, 0, 1, None) for each in counts}
    for each, start in starts.items():
        if start.shape != starts[first].shape:
            raise InputError(f"The vectors in {each} differ in length from those in {first}.")
    like = np.concatenate(list(starts.values()))[:1]  # One file may hold integers, and another not.
    step, read = _CHUNK_VALUES // like.size + 1, dask.delayed(_read)
    return da.concatenate(
        [
            da.from_delayed(
                read(each, names, is_lone, start, step, like),
                (min(step, count - start), *like.shape[1:]),
                like.dtype,
            )
            for each, count in counts.items()
            for start in range(0, count, step)
        ]
    )


def _fetched(path: str, selected: Any, start: int = 0, count: int | None = None) -> Any:
    try:
        return pl.scan_parquet(path, glob=False).slice(start, count).select(selected).collect()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise FileError(f"Cannot read {path}: {str(error).splitlines()[0]}") from error


def _read(
    path: str, names: list[str], is_lone: bool, start: int, count: int, like: Any
) -> NDArray[Any]:
    parts = []
    for column in _fetched(path, pl.selectors.by_name(names), start, count):
        place = f"The column {column.name!r} in {path}"
        if column.has_nulls():
            row = start + column.is_null().arg_max()
            raise InputError(f"{place} has no value at row {row:,}. Fill it in, or drop the row.")
        if column.dtype == pl.List:
            if (lengths := column.list.len()).n_unique() > 1:
                raise InputError(f"{place} has vectors of several lengths.")
            column = column.list.to_array(lengths[0])
        parts.append(column.to_numpy())
        if not is_lone and parts[-1].dtype.kind not in "biuf":
            raise InputError(f"{place} holds {column.dtype}, not numbers. Name the columns to use.")
    values = parts[0] if is_lone else np.column_stack(parts)
    if like is not None and values.shape[1:] != like.shape[1:]:
        raise InputError(f"{path} has vectors of several lengths.")
    return values if like is None else values.astype(like.dtype, copy=False)
