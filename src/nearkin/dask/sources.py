"""Turn whatever holds the rows into a Dask array, with none of them read here."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import natural_sort_key
from numpy.typing import NDArray

from nearkin.errors import FileError, InputError, choices, listed

_CHUNK_VALUES = 1 << 25


def as_array(values: Any) -> Any:
    """Give a Dask array whose chunks have known sizes."""
    if hasattr(values, "to_dask_array"):
        return values.to_dask_array(lengths=True)
    array = da.asarray(values)
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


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
    import polars as pl  # The other sources can do without it.

    root = Path(path).absolute()
    files = [root] if root.is_file() else root.rglob("[!._]*.parquet")
    if not (paths := sorted(map(str, files), key=natural_sort_key)):
        raise FileError(f"There is no Parquet file at {path}.")
    counts = [_fetched(each, pl.len()).item() for each in paths]
    if not any(counts):
        raise InputError(f"There are no rows in {path}.")
    first = paths[np.flatnonzero(counts)[0]]
    known = [name for name in pl.read_parquet_schema(first) if not name.startswith("__")]
    is_lone = isinstance(columns, str)
    names = [columns] if isinstance(columns, str) else list(columns or known)
    for name in [*names, *ignore]:
        if name not in known:
            raise InputError(f"There is no column {name!r} in {first}. {choices(name, known)}")
    if not (names := [name for name in names if columns or name not in ignore]):
        raise InputError(f"{first} has no columns but {listed(known)}.")
    like = _read(first, names, is_lone, 0, 1, None)
    step, read = _CHUNK_VALUES // like.size + 1, dask.delayed(_read)
    return da.concatenate(
        [
            da.from_delayed(
                read(each, names, is_lone, start, step, like.shape[1:]),
                (min(step, count - start), *like.shape[1:]),
                like.dtype,
            )
            for each, count in zip(paths, counts, strict=True)
            for start in range(0, count, step)
        ]
    )


def _fetched(path: str, selected: Any, start: int = 0, count: int | None = None) -> Any:
    import polars as pl

    try:
        return pl.scan_parquet(path, glob=False).slice(start, count).select(selected).collect()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise FileError(f"Cannot read {path}: {str(error).splitlines()[0]}") from error


def _read(
    path: str, names: list[str], is_lone: bool, start: int, count: int, shape: Any
) -> NDArray[Any]:
    import polars as pl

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
    if shape not in (None, values.shape[1:]):
        raise InputError(f"The vectors in {path} differ in length from the first file's.")
    return values
