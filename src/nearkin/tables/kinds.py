"""Settle which columns are features, and of what kind: as the user says, or else as they look."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from nearkin.errors import InputError, choices, listed, note
from nearkin.tables import guessing
from nearkin.tables.features import KINDS, Column
from nearkin.tables.frames import column_named


def declared_columns(frame: pl.DataFrame, kinds: Mapping[Any, Any]) -> list[Column]:
    """Check the user's kinds. A key is a name, or the names that make one place or vector."""
    columns, halves = [], []
    for key, kind in kinds.items():
        names = key if isinstance(key, tuple) else (key,)
        cells = [column_named(frame, name, "kinds") for name in names]
        if not cells:
            raise InputError("A key of kinds names no column.")
        sources, first = tuple(each.name for each in cells), cells[0]
        if not isinstance(kind, str):
            columns += [_ordinal(each, kind) for each in cells]
        elif kind == "auto":
            continue
        elif kind not in KINDS:
            raise InputError(f"Unknown kind {kind!r} for {key!r}. {choices(kind, KINDS)}")
        elif kind == "place" and len(cells) == 1 and not _holds_pairs(first):
            halves.append(first.name)
        elif kind in ("place", "vector"):
            columns.append(_joint(kind, sources))
        elif kind == "ordinal":
            columns += [_ordinal(each, None) for each in cells]
        else:
            columns += [Column(name, kind, (name,)) for name in sources]
    pairs = guessing.pair_places(halves)
    if rest := [name for name in halves if not any(name in pair for pair in pairs)]:
        pairs.append(tuple(sorted(rest, key=guessing.is_latitude, reverse=True)))  # type: ignore[arg-type]
    columns += [_joint("place", pair) for pair in pairs]
    for column in columns:
        _check_type(column, frame.get_column(column.sources[0]))
    return columns


def settle_columns(
    frame: pl.DataFrame, offered: Sequence[str], declared: Sequence[Column], wanted: Collection[str]
) -> tuple[list[Column], dict[str, str]]:
    """Give the features in the table's order, and why each other column was set aside.

    The `wanted` columns are never taken for identifiers.
    """
    columns = [each for each in declared if set(each.sources) <= set(offered)]
    taken, guessed = {name for each in columns for name in each.sources}, {}
    for name in (name for name in offered if name not in taken):
        # pandas and R save row numbers in a first column with no name.
        is_unnamed = name == "column_1" and "column_2" not in frame.columns and frame.width > 1
        kind = guessing.guess_kind(frame.get_column(name), is_unnamed)
        guessed[name] = kind
    is_all_there_is = not columns and not set(guessed.values()) & set(KINDS)
    for name, kind in guessed.items():
        if kind == guessing.IDENTIFIER and (name in wanted or is_all_there_is):
            guessed[name] = "number" if frame[name].dtype.is_numeric() else "category"
    numbers = [name for name, kind in guessed.items() if kind == "number"]
    for north, east in guessing.pair_places(numbers):
        if _within(frame.get_column(north), 90) and _within(frame.get_column(east), 360):
            columns.append(_joint("place", (north, east)))
            note(
                f"Took {north!r} and {east!r} for a place, in degrees. Set kinds if that is wrong."
            )
            del guessed[north], guessed[east]
    for column in list(columns):
        if all(guessing.is_constant(frame.get_column(name)) for name in column.sources):
            columns.remove(column)
            guessed |= dict.fromkeys(column.sources, guessing.CONSTANT)
    columns += [Column(name, kind, (name,)) for name, kind in guessed.items() if kind in KINDS]
    aside = {name: reason for name, reason in guessed.items() if reason not in KINDS}
    if not columns:
        raise InputError("No column but the target has two different values to compare rows by.")
    _tell(frame, guessed)
    return sorted(columns, key=lambda column: offered.index(column.sources[0])), aside


def weighted(
    columns: list[Column], weights: Mapping[Any, Any], frame: pl.DataFrame
) -> list[Column]:
    """Give columns the user's weights. A place or vector goes by any of its names."""
    places = {
        name: place
        for place, each in enumerate(columns)
        for name in (*each.sources, each.sources, each.name)
    }
    columns = list(columns)
    for name, weight in weights.items():
        if not isinstance(weight, Real) or not (weight == 0 or 1e-12 <= float(weight) <= 1e12):
            raise InputError(f"The weight of {name!r} must be 0, or 1e-12 to 1e12, not {weight!r}.")
        if name in places:
            columns[places[name]] = columns[places[name]]._replace(weight=float(weight))
        elif not guessing.is_constant(column_named(frame, name, "column_weights")):
            raise InputError(f"Column {name!r} has a weight, but is not a feature.")
    if not math.fsum(each.weight for each in columns):
        raise InputError("Every column has a weight of 0, so no row is nearer than another.")
    return columns


def plain_type(frame: pl.DataFrame, name: str) -> Any:
    """Give a column's type, with an Enum as the text that a query may hold."""
    return pl.String() if frame[name].dtype == pl.Enum else frame[name].dtype


def stored_types(columns: Sequence[Column], frame: pl.DataFrame) -> dict[str, Any]:
    """Give the type that each source column must have."""
    types: dict[str, Any] = {}
    for column in columns:
        for name in column.sources:
            own = types[name] = plain_type(frame, name)
            is_numeric = column.kind == "number" or len(column.sources) > 1
            if column.kind == "date" and own not in (pl.Date, pl.Datetime):
                types[name] = pl.Datetime("us")
            elif own == pl.String and (
                is_numeric or (column.kind == "ordinal" and not column.order)
            ):
                types[name] = pl.Float64()
            elif column.kind in ("tags", "text") or column.order:
                types[name] = pl.String()
    return types


def _joint(kind: str, sources: tuple[str, ...]) -> Column:
    name = "_".join(sources) if len(sources) < 3 else f"{sources[0]}_to_{sources[-1]}"
    return Column(name, kind, sources)


def _holds_pairs(column: pl.Series) -> bool:
    return column.dtype.is_nested() or (
        column.dtype == pl.String and column.str.contains("[,; ]").all()
    )


def _within(column: pl.Series, most: float) -> bool:
    return (
        column.dtype.is_numeric()
        and not (column.cast(pl.Float64).fill_nan(None).abs() > most).any()
    )


def _ordinal(column: pl.Series, levels: Any) -> Column:
    if levels is None and column.dtype == pl.Enum:
        levels = column.dtype.categories  # type: ignore[attr-defined]
    if (
        levels is None
        and column.dtype == pl.String
        and column.cast(pl.Float64, strict=False).count() < column.count()
    ):
        raise InputError(
            f"Nothing shows the order of {column.name!r}. In kinds, list its levels from least to "
            f"most: {listed(column.drop_nulls().unique().sort())}."
        )
    if levels is None:
        return Column(column.name, "ordinal", (column.name,))
    is_list = isinstance(levels, Sequence | pl.Series) and all(map(np.isscalar, levels))
    if not is_list or not 0 < len(set(levels)) == len(levels):
        raise InputError(
            f"The kind of {column.name!r} must be a name, or a list of different levels."
        )
    order = pl.Series(list(levels), strict=False).cast(pl.String)
    return Column(column.name, "ordinal", (column.name,), order=tuple(order))


def _check_type(column: Column, cells: pl.Series) -> None:
    takes_lists = column.kind in ("tags", "text", "vector", "place") and len(column.sources) == 1
    is_list = cells.dtype in (pl.List, pl.Array) and not cells.dtype.inner.is_nested()  # type: ignore[attr-defined]
    if cells.dtype in (pl.Object, pl.Binary) or (
        cells.dtype.is_nested() and not (takes_lists and is_list)
    ):
        raise InputError(
            f"Column {cells.name!r} cannot be of the kind {column.kind}: it holds {cells.dtype}."
        )


def _tell(frame: pl.DataFrame, guessed: dict[str, str]) -> None:
    """Say what was set aside, and each kind that a column's type does not make plain."""
    by_kind = defaultdict(list)
    for name, kind in guessed.items():
        is_text = frame[name].dtype == pl.String
        dtype = frame[name].dtype
        # Whole numbers may be codes, alone or in lists.
        is_whole = getattr(dtype, "inner", dtype).is_integer()
        is_doubtful = (
            dtype.is_numeric() if kind == "category" else is_text or (is_whole and kind != "number")
        )
        if kind not in KINDS or is_doubtful:
            by_kind[kind].append(name)
    for kind, names in by_kind.items():
        if kind in KINDS:
            note(f"Took {listed(names)} for {kind}. Set kinds if that is wrong.")
        else:
            cure = " To use one, give it a kind." * (kind == guessing.IDENTIFIER)
            note(f"Set aside {listed(names)}: {kind}.{cure}")
