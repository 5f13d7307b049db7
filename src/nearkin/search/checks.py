"""Turn what a caller passes into what a kernel can trust, or say what is wrong with it."""

from collections.abc import Iterable, Iterator, Set, ValuesView
from numbers import Real
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.errors import InputError
from nearkin.kernels.matrix import READABLE, first_row_beyond, matrix_of
from nearkin.metrics import Metric
from nearkin.search.protocol import EVERY_ROW, Eligibility

MOST_ROWS = 2**31 - 1
MOST_PADDED_K = 1_000_000  # k may pass the row count, but not by enough to be a slip


def is_sparse(values: Any) -> bool:
    """Tell whether this is one of SciPy's sparse arrays, without importing SciPy."""
    return hasattr(values, "tocsr")


def as_numbers(values: ArrayLike, name: str) -> NDArray[Any]:
    """Give an array of a type that kernels read, without a copy if it already is one."""
    if type(values) is np.ndarray and values.dtype in READABLE:
        return values
    if is_sparse(values):
        values = cast(Any, values).toarray()  # They are to meet dense rows.
    if np.ma.is_masked(values):
        raise InputError(f"The {name} have masked values. Fill them, or drop their rows.")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"The {name} are not a rectangular array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"The {name} must be real numbers, not {array.dtype}.")
    if array.dtype.kind == "b":
        return array.view(np.uint8)
    native = array.dtype.newbyteorder("=")
    widened = np.float32 if native.itemsize < 4 else np.float64
    return array.astype(native if native in READABLE else widened, copy=False)


def check_shape(rows: NDArray[Any]) -> None:
    """Require a matrix with at least one row and one column."""
    if rows.ndim and not rows.shape[0]:
        raise InputError("There are no rows to index.")
    if rows.ndim != 2:
        cure = " For one column, use X.reshape(-1, 1)." if rows.ndim == 1 else ""
        raise InputError(
            f"The rows must be a 2-D array, but their shape is {tuple(rows.shape)}.{cure}"
        )
    if not rows.shape[1]:
        raise InputError("The rows have no columns.")


def check_size(rows: int, columns: int, most_columns: int) -> None:
    """Refuse more than an index can hold."""
    if rows > MOST_ROWS or columns > most_columns:
        raise InputError(
            f"An index holds at most {MOST_ROWS:,} rows of {most_columns:,} columns, "
            f"not {rows:,} of {columns:,}."
        )


def as_matrix(vectors: NDArray[Any], columns: int, name: str) -> NDArray[Any]:
    """Require a matrix of the index's width. A single vector is one row of it."""
    if vectors.ndim == 1:
        vectors = vectors[None] if len(vectors) else vectors.reshape(0, columns)
    if vectors.ndim != 2:
        raise InputError(
            f"The {name} must be a 2-D array, but their shape is {tuple(vectors.shape)}."
        )
    if vectors.shape[1] != columns:
        raise InputError(
            f"The {name} have {vectors.shape[1]} columns, but the index has {columns}."
        )
    return vectors


def check_values(array: NDArray[Any], metric: Metric, name: str) -> None:
    """Refuse values that have no distance under a metric, naming the first."""
    if array.dtype.kind == "f":
        row = first_row_beyond(matrix_of(array), metric.largest_value, metric.allows_missing)
        if row >= 0:
            refuse_row(array[row], row, metric, name)
    metric.check(array, name)


def refuse_row(values: NDArray[Any], row: int, metric: Metric, name: str) -> NoReturn:
    """Name the first of a row's values that is missing or too large."""
    within = np.abs(values, dtype=np.float64) <= metric.largest_value
    column = int(np.argmin(within | (np.isnan(values) & metric.allows_missing)))
    refuse_value(values[column], row, column, metric, name)


def refuse_value(value: float, row: int, column: int, metric: Metric, name: str) -> NoReturn:
    """Name a value that is missing or too large."""
    place, largest = f"row {row}, column {column} of the {name}", metric.largest_value
    if np.isfinite(value):
        raise InputError(
            f"The value {value:g} at {place} is too large: distances overflow beyond "
            f"{largest:g}. Rescale the data."
        )
    kind = "NaN" if np.isnan(value) else "infinity"
    raise InputError(f"There is {kind} at {place}. Fill it in, or drop the row.")


def as_k(k: int, rows: int) -> int:
    """Require a whole number of neighbours, at least one."""
    if isinstance(k, bool) or not isinstance(k, int | np.integer):
        raise InputError(f"k must be a whole number, not {k!r}.")
    k = int(k)
    if k < 1:
        raise InputError(f"k must be at least 1, not {k}.")
    if k > max(rows, MOST_PADDED_K):
        raise InputError(f"k is {k:,}, but the index has only {rows:,} rows.")
    return k


def as_recall(recall: Any) -> float:
    """Require a share of the true neighbours."""
    if isinstance(recall, bool) or not isinstance(recall, Real) or not 0 < float(recall) <= 1:
        raise InputError(f"recall must be above 0 and at most 1, such as 0.95, not {recall!r}.")
    return float(recall)


def check_approximation(recall: float, metric: Metric, name: object, method: str) -> None:
    """Require that the metric and the method suit the recall."""
    if recall == 1 and method == "cells":
        raise InputError("The method 'cells' is approximate. Give a recall below 1, such as 0.95.")
    if recall < 1 and not metric.is_euclidean:
        raise InputError(
            f"The metric {getattr(name, '__name__', name)!r} has no approximate form. Leave recall "
            "at 1, or choose 'euclidean', 'cosine' or 'inner_product'."
        )


def as_chunks(chunks: Iterable[ArrayLike]) -> Iterator[NDArray[Any]]:
    """Give arrays of rows, all as wide as the first and of its type."""
    if getattr(chunks, "ndim", None) == 2:
        raise InputError("The chunks must be several arrays of rows. For one, use Index(X).")
    first = None
    for number, chunk in enumerate(chunks):
        rows = as_numbers(chunk, f"rows of chunk {number}")
        if rows.ndim and not len(rows):
            continue
        check_shape(rows)
        first = rows[:0].copy() if first is None else first
        if rows.shape[1] != first.shape[1] or not np.can_cast(rows.dtype, first.dtype):
            raise InputError(
                f"Chunk {number} has {rows.shape[1]} columns of {rows.dtype}, but the first has "
                f"{first.shape[1]} of {first.dtype}. Give them all one width and type."
            )
        yield rows.astype(first.dtype, copy=False)


def as_radii(radius: ArrayLike, queries: int, metric: Metric) -> NDArray[np.float64]:
    """Give a radius for each query, from one for all or one for each."""
    radii = as_numbers(radius, "radii").astype(np.float64)
    if radii.shape not in ((), (queries,)):
        raise InputError(f"Give one radius, or one for each of the {queries:,} queries.")
    bad = np.isnan(radii) | ((radii < 0) & (not metric.can_be_negative))
    if bad.any():
        raise InputError(f"A radius must be zero or more, not {radii[bad].flat[0]:g}.")
    return np.full(queries, radii)


def as_id_list(values: Any, name: str) -> NDArray[np.int64]:
    """Give a fresh one-dimensional int64 array."""
    unlisted = isinstance(values, Set | ValuesView | Iterator)
    array = np.atleast_1d(list(values) if unlisted else values)
    if array.size and array.dtype.kind not in "iu":
        cure = " For a mask, pass np.flatnonzero(mask)." if array.dtype.kind == "b" else ""
        raise InputError(f"{name} must hold whole-number ids, not {array.dtype}.{cure}")
    if array.ndim != 1:
        raise InputError(f"{name} must be one-dimensional, but its shape is {array.shape}.")
    if array.dtype == np.uint64 and array.size and array.max() > np.iinfo(np.int64).max:
        raise InputError(f"{name} holds {array.max()}, but ids must be below 2**63.")
    return array.astype(np.int64)


def as_ids(values: ArrayLike | None, rows: int, first: int) -> NDArray[np.int64]:
    """Give one distinct, non-negative id for each row: by default, counting from `first`."""
    if values is None:
        if first + rows >= 2**63:
            raise InputError(f"There are no ids left above {first - 1}. Give the rows their ids.")
        return np.arange(first, first + rows, dtype=np.int64)
    ids = as_id_list(values, "ids")
    if len(ids) != rows:
        raise InputError(f"There are {len(ids):,} ids for {rows:,} rows.")
    ordered = np.sort(ids)
    if rows and ordered[0] < 0:
        raise InputError(f"Ids must not be negative, but one is {ordered[0]}.")
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        raise InputError(f"Ids must be distinct, but {repeated[0]} is repeated.")
    return ids


def as_rules(rules: Eligibility, rows: int, queries: int) -> Eligibility:
    """Require that each rule in force covers every row and every query."""
    lengths: dict[str, int] = {}
    if len(rules.allowed):
        lengths |= {"allowed": rows}
    if len(rules.left_out):
        lengths |= {"groups": rows, "left_out": queries}
    if len(rules.starts):
        lengths |= {"keys": rows, "starts": queries, "stops": queries}
    arrays = {}
    for name, length in lengths.items():
        arrays[name] = np.require(
            getattr(rules, name), getattr(EVERY_ROW, name).dtype, ["C", "A", "W"]
        )
        if arrays[name].shape != (length,):
            raise InputError(f"{name} must hold {length:,} values, not {arrays[name].shape}.")
    return Eligibility(**arrays)
