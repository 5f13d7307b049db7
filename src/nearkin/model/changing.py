"""Check what is to be added or removed. Nothing changes until all of it has passed."""

import datetime
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.errors import BadCell, InputError, listed, note
from nearkin.model.holdings import Holdings
from nearkin.model.stock import ID_TYPES, Stock, as_ids
from nearkin.tables.frames import as_file, as_frame, is_pandas
from nearkin.tables.reading import conform, whole_numbers
from nearkin.tables.records import is_record
from nearkin.tables.rules import as_age
from nearkin.tables.target import MOST_CLASSES, is_present, label_text
from nearkin.tables.tokens import TAG_SEPARATORS
from nearkin.tables.values import LISTED_NUMBER, numbers_of, owned


class Change(NamedTuple):
    """The ids of stored rows to remove, and then rows to add."""

    removed: pl.Series
    added: Stock | None = None


def adding(held: Holdings, rows: Any, replace: bool) -> Change:
    """Read rows as the stored ones were, and require that each could have been fitted."""
    recipe, stored = held.recipe, held.blank
    rows = list(rows) if isinstance(rows, Iterator) else rows
    is_one = isinstance(rows, Mapping) and any(
        np.ndim(each) == 0 for each in rows.values() if not isinstance(each, list | tuple)
    )
    rows = [rows] if is_one or (is_record(rows) and not as_file(rows)) else rows
    if isinstance(rows, list | tuple) and not rows:
        return Change(held.ids.clear())
    needed = [name for name in (recipe.target, recipe.id, recipe.sample_weight) if name]
    types = held.reader.types_of([name for name in stored.columns if stored[name].dtype != pl.Null])
    if recipe.id:  # An id must keep all its digits.
        types[recipe.id] = pl.String()
    batches = held.reader.batches(rows, {name: types[name] for name in needed}, types)
    given = pl.concat([frame for _, frame in batches], how="vertical_relaxed")
    has_objects = held.has_objects
    if has_objects and not (isinstance(rows, list | tuple) and all(map(is_record, rows))):
        raise InputError("This model holds your own records, so only such records can be added.")
    known = set(stored.columns)
    if unknown := [
        each.name for each in given if each.name not in known and each.dtype != pl.Object
    ]:
        note(f"Left out {listed(unknown)}, which the stored rows do not have.")
    if recipe.id is None:
        if replace:
            raise InputError(
                "To replace rows, the model needs an id column. Remove them, then add."
            )
        ids = pl.int_range(held.progress.next_id, held.progress.next_id + len(given), eager=True)
    else:
        ids = _new_ids(given[recipe.id], held.ids.dtype)
        given = given.with_columns(ids)
    blank = pl.Series([None] * len(given))
    frame = pl.DataFrame(
        [
            _like(given.get_column(each.name, default=blank).alias(each.name), each.dtype)
            for each in stored
        ]
    )
    for each in frame:
        if each.dtype.is_float() and stored[each.name].dtype.is_integer():
            _check_widening(held, each.name)
    added = Stock(frame, ids, list(rows) if has_objects else None)
    if not len(frame):
        return Change(held.ids.clear())
    is_taken = held.holds(ids)
    if is_taken.any() and not replace:
        raise InputError(
            f"The id {ids.filter(is_taken)[0]!r} is in use, so nothing was added. "
            "To replace its row, set replace."
        )
    if recipe.target:
        _check_targets(held, frame[recipe.target])
    held.check(added)
    return Change(ids.filter(is_taken), added)


def removing(held: Holdings, ids: Any, where: str | None, older_than: Any, now: Any) -> Change:
    """Give the rows that meet all that is given."""
    if ids is None and where is None and older_than is None:
        raise InputError("Say which rows: by their ids, by where, or by older_than.")
    stocks: Iterable[Stock] = held.stocks() if ids is None else [_named(held, ids)]
    cutoff, time = None if older_than is None else _cutoff(held, older_than, now), held.recipe.time
    found = []
    for stock in stocks:
        is_chosen = np.ones(len(stock.ids), np.bool_) if where is None else stock.meeting(where)
        if cutoff is not None:
            is_chosen = is_chosen & (numbers_of(stock.frame[str(time)]) < cutoff)
        found.append(stock.ids.filter(is_chosen))
    return Change(Stock.joined_ids(found))


def _named(held: Holdings, ids: Any) -> Stock:
    if (
        not isinstance(ids, Iterable | ID_TYPES)
        or isinstance(ids, Mapping | pl.DataFrame)
        or is_pandas(ids)
    ):
        raise InputError(f"ids must be one id or a list of them, not a {type(ids).__name__}.")
    wanted = as_frame({"id": [ids] if isinstance(ids, ID_TYPES) else ids}).to_series()
    if not (is_known := held.holds(wanted)).all():
        absent = wanted[int(is_known.argmin())]
        raise InputError(
            f"There is no stored row with the id {absent!r}, so nothing was removed. "
            "To erase what was derived from a row that has gone, refit."
        )
    return held.rows_with(wanted)


def _cutoff(held: Holdings, age: Any, now: Any) -> float:
    if (name := held.recipe.time) is None:
        raise InputError("older_than needs a model that was fitted with time. Use where instead.")
    times = held.blank[name]
    span = as_age(age, times, "older_than") or 0
    if now is None and times.dtype not in (pl.Date, pl.Datetime):
        latest = (
            np.nanmax(numbers_of(each.frame[name]), initial=-np.inf) for each in held.stocks()
        )
        return max(latest) - span
    if now is None:
        now = datetime.datetime.now(
            datetime.UTC if getattr(times.dtype, "time_zone", None) else None
        )
        now = now.date() if times.dtype == pl.Date else now
    moment = conform(as_frame({"now": [now]}), {"now": times.dtype}, held.recipe.spelling)[0]
    return float(numbers_of(moment.to_series())[0]) - span


def _new_ids(column: pl.Series, dtype: Any) -> pl.Series:
    ids = as_ids(column, "Nothing was added.")
    if dtype == pl.String:
        return ids.cast(pl.String)
    ids = as_ids(whole_numbers(ids)) if ids.dtype == pl.String and len(ids) else ids
    if len(ids) and not ids.dtype.is_integer():
        raise InputError(f"The stored ids are whole numbers, but {column.name!r} holds text.")
    return _like(ids, dtype)


def _like(column: pl.Series, dtype: Any) -> pl.Series:
    """Give a column the stored type or, where that would change a value, a wider one."""
    if column.dtype == dtype or dtype == pl.Null:
        return owned(column)
    if dtype == pl.String and column.dtype in (pl.List, pl.Array):
        return column.cast(pl.List(pl.String)).list.join(", ")
    if dtype == pl.String and column.dtype.is_float():  # pandas makes floats of codes.
        return pl.Series(
            column.name,
            [each if each is None else label_text(each) for each in column.fill_nan(None)],
            dtype,
        )
    if dtype in (pl.List, pl.Array) and column.dtype == pl.String:
        item = (
            LISTED_NUMBER
            if dtype.inner.is_numeric()
            else rf"[^\s{TAG_SEPARATORS[1:]}[^{TAG_SEPARATORS[1:]}*"
        )
        column = column.str.extract_all(item)
    try:
        if dtype.is_integer() and column.dtype.is_float():
            column = column.fill_nan(None)
        if (column.dtype.is_numeric() and dtype.is_numeric()) or (
            column.dtype.is_temporal() and dtype.is_temporal()
        ):
            cast = column.cast(dtype, strict=False)
            return owned(cast if cast.cast(column.dtype, strict=False).equals(column) else column)
        if dtype in (pl.List, pl.Array) and dtype.inner.is_integer():
            return _like_lists(column, dtype)
        if isinstance(dtype, pl.Enum) and column.cast(dtype, strict=False).count() < column.count():
            return column.cast(pl.String)
        cast = column.cast(dtype)
        has_fields = pl.Struct in (dtype, column.dtype) and column.count()
        if has_fields and not (dtype == pl.Struct and cast.cast(column.dtype).equals(column)):
            raise pl.exceptions.SchemaError
        return cast
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"Column {column.name!r} does not fit the stored type, {dtype}."
        ) from error


def _like_lists(column: pl.Series, dtype: Any) -> pl.Series:
    numbers = column.cast(pl.List(pl.Float64))
    is_whole = (numbers.explode() % 1 == 0).all()
    return (
        (column if column.dtype != pl.List(pl.String) else numbers).cast(dtype)
        if is_whole
        else numbers
    )


def _check_widening(held: Holdings, name: str) -> None:
    if any((stock.frame[name].cast(pl.Float64).abs() >= 2**53).any() for stock in held.stocks()):
        raise InputError(f"Column {name!r} holds long whole numbers, which a fraction would round.")


def _check_targets(held: Holdings, targets: pl.Series) -> None:
    if not (known := is_present(targets)).all():
        raise InputError(
            f"Data row {int(known.arg_min() or 0) + 1:,} has no {targets.name!r}, "
            "so nothing was added."
        )
    if held.classes is None:
        return
    if targets.dtype.is_float() and held.classes.dtype.is_integer():
        row = int((targets % 1 != 0).arg_max() or 0)
        raise BadCell(targets.name, row, f"{targets[row]:g}, where the classes are whole numbers,")
    if not (new := sorted(set(targets.unique()) - set(held.classes))):
        return
    if len(held.classes) + len(new) > MOST_CLASSES:
        raise InputError(
            f"That would make more than {MOST_CLASSES:,} classes, so nothing was added."
        )
    if not held.recipe.votes.has_equal_priors:
        raise InputError(f"The priors lack the class {listed(new)}, so nothing was added.")
    uncalibrated = " Until refit, probabilities are not calibrated."
    note(
        f"Added the new class {listed(new)}."
        + uncalibrated * bool(held.fit.settings.lesson.calibration)
    )
