"""Give columns of text their types: those that their cells allow, or those that a model has."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import polars as pl

from nearkin.errors import BadCell, InputError, listed, note
from nearkin.tables.reading.dates import date_readings, is_date
from nearkin.tables.reading.gaps import blank_text, blanked, is_missing
from nearkin.tables.reading.numbers import codes_among, is_number, number_readings

_TRUTHS = {"false": False, "true": True}
_LOOSE_TRUTHS = _TRUTHS | {"0": False, "1": True, "0.0": False, "-0.0": False, "1.0": True}
_Readings = dict[Any, pl.Series]  # by decimal mark or dayfirst; by "" or None if that plays no part


class Spelling(NamedTuple):
    """How a file writes its values, as far as that is known."""

    decimal: str | None = None
    dayfirst: bool | None = None
    missing: tuple[str, ...] | None = None  # the markers, if the user named them
    # Spreadsheets write semicolons and tabs in countries where 1.250 is over a thousand.
    doubts_dots: bool = False
    is_sheet: bool = False  # whose numbers have a decimal dot, whatever the language


UNKNOWN = Spelling()


def infer_types(
    cells: pl.DataFrame, spelling: Spelling, is_text: bool, verbatim: tuple[str, ...] = ()
) -> tuple[pl.DataFrame, Spelling]:
    """Type each column of text whose cells all allow it. In a typed format, only dates are text."""
    given = {each.name: _marked(each, spelling) for each in cells if each.dtype == pl.String}
    free = [column for name, column in given.items() if name not in verbatim]
    numbers, dates, typed = number_readings(free if is_text else [], spelling.decimal), {}, {}
    some = [next(iter(readings.values())) for readings in numbers.values()]
    # A column of nothing but NA or None may as well be text.
    unsure = {each.name for each in some if not each.count() and given[each.name].count()}
    for name in unsure | codes_among(some, given):
        del numbers[name]
    for name, column in ((each.name, each) for each in free if each.name not in numbers):
        first = next((cell for cell in column.drop_nulls().head(99) if not is_missing(cell)), "")
        if is_date(first) and not first.isdecimal():
            values = blanked(column)
            if fitting := _whole(date_readings(values), values):
                dates[name] = fitting
        elif is_text and first.lower() in _TRUTHS:
            values = blanked(column).str.to_lowercase()
            if values.is_in(list(_TRUTHS)).all():
                typed[name] = values == "true"
    settled, spelling = _settle(numbers, dates, given, spelling, UNKNOWN)
    typed |= settled
    if shares := [name for name in numbers if str(given[name].drop_nulls().first()).endswith("%")]:
        note(f"Read the percentages in {listed(shares)} as fractions: 50% is 0.5.")
    if is_text and spelling.missing is None:
        texts = [each for name, each in given.items() if name not in typed and name not in verbatim]
        given |= {each.name: each for each in blank_text(texts, [given[name] for name in typed])}
    return pl.DataFrame([(given | typed).get(each.name, each) for each in cells]), spelling


def whole_numbers(column: pl.Series) -> pl.Series:
    """Read text as whole numbers, if that changes no cell."""
    numbers = column.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(pl.String).equals(column) else column


def tell_of_slips(frame: pl.DataFrame) -> None:
    """Name the first odd cell of each column that it has kept from being numbers or dates."""
    for column in (column for column in frame if column.dtype == pl.String):
        start = [cell for cell in column.drop_nulls().head(30) if not is_missing(cell)]
        for kind, fits in ("numbers", is_number), ("dates", is_date):
            if len(start) > 2 and 4 * sum(map(fits, start)) >= 3 * len(start):
                odd = (
                    each
                    for each in enumerate(column, 1)
                    if each[1] and not (fits(each[1]) or is_missing(each[1]))
                )
                for row, cell in itertools.islice(odd, 1):
                    note(
                        f"Column {column.name!r} looks like {kind}, but stays text "
                        f"for {cell[:60]!r} in data row {row:,}."
                    )
                break


def conform(
    frame: pl.DataFrame,
    types: Mapping[str, Any],
    spelling: Spelling = UNKNOWN,
    likely: Spelling = UNKNOWN,
) -> tuple[pl.DataFrame, Spelling]:
    """Turn columns into numbers, dates or truth values as told, or name a cell that is not one.

    `likely` is the spelling where the cells do not show it.
    """
    if spelling.missing is None:
        spelling = spelling._replace(missing=likely.missing)
    figures, dates, typed, given = [], {}, {}, {}
    for name, wanted in types.items():
        column = frame.get_column(name)
        if column.dtype == pl.Object and not wanted.is_nested():
            column = typed[name] = pl.Series(
                name, [each if each is None else str(each) for each in column]
            )
        if _is_like(column.dtype, wanted) and (column.dtype != pl.String or not spelling.missing):
            continue
        if wanted.is_nested() or wanted == pl.String:
            typed[name] = _marked(column, spelling) if column.dtype == pl.String else column
            continue
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
            _refuse(column, column.is_not_null(), f"of the type {wanted}")
        column = given[name] = _marked(column.cast(pl.String).str.strip_chars(), spelling)
        if wanted.is_numeric():
            figures.append(column)
            continue
        values = blanked(column)
        if wanted == pl.Boolean:
            truths = values.str.to_lowercase().replace_strict(_LOOSE_TRUTHS, default=None)
            typed[name], bad, kind = truths, truths.is_null(), "true or false"
        elif wanted in (pl.Date, pl.Datetime):
            readings = date_readings(values)
            dates[name], kind = _whole(readings, values), "a date"
            bad = max(readings.values(), key=pl.Series.count).is_null()
        else:
            is_time = wanted == pl.Time
            typed[name] = (
                values.str.to_time("%H:%M:%S%.f", strict=False)
                if is_time
                else values.cast(wanted, strict=False)
            )
            bad, kind = typed[name].is_null(), f"of the type {wanted}"
        if (bad := bad & values.is_not_null()).any():
            _refuse(values, bad, kind)
    numbers = number_readings(figures, spelling.decimal) if figures else {}
    for column in (column for column in figures if column.name not in numbers):
        _refuse_number(blanked(column))
    likely = likely._replace(decimal=".") if spelling.is_sheet else likely
    settled, spelling = _settle(numbers, dates, given, spelling, likely)
    typed |= settled
    for name, wanted in types.items():
        if wanted in (pl.Date, pl.Datetime):
            typed[name] = _in_zone(typed.get(name, frame.get_column(name)), wanted)
    return pl.DataFrame(
        [typed.get(each.name, each) for each in frame]
    ) if typed else frame, spelling


def _in_zone(column: pl.Series, wanted: Any) -> pl.Series:
    """A time with no zone is on the stored times' own clock."""
    if (zone := getattr(wanted, "time_zone", None)) is None:
        return column
    if getattr(column.dtype, "time_zone", None):
        return column.dt.convert_time_zone(zone)
    return column.cast(pl.Datetime("us")).dt.replace_time_zone(
        zone, ambiguous="earliest", non_existent="null"
    )


def _is_like(given: Any, wanted: Any) -> bool:
    if wanted.is_numeric():
        return bool(given.is_numeric() or given == pl.Boolean)
    kinds = (pl.Date, pl.Datetime) if wanted in (pl.Date, pl.Datetime) else (wanted.base_type(),)
    return given in kinds


def _marked(column: pl.Series, spelling: Spelling) -> pl.Series:
    return blanked(column, list(spelling.missing)) if spelling.missing else column


def _whole(readings: _Readings, values: pl.Series) -> _Readings:
    return {way: read for way, read in readings.items() if read.count() == values.count()}


def _settle(
    numbers: dict[str, _Readings],
    dates: dict[str, _Readings],
    cells: dict[str, pl.Series],
    spelling: Spelling,
    likely: Spelling,
) -> tuple[dict[str, pl.Series], Spelling]:
    """Pick one reading of each column. One that has only one shows how the file is spelt."""

    def shown(columns: dict[str, _Readings], told: Any, otherwise: Any) -> Any:
        ways = {way for each in columns.values() if len(each) == 1 for way in each} - {"", None}
        if told is not None or not ways:
            return otherwise if told is None else told
        return ways.pop() if len(ways) == 1 else None

    decimal = shown(numbers, spelling.decimal, likely.decimal)
    dayfirst = shown(dates, spelling.dayfirst, likely.dayfirst)
    typed, doubtful = {}, "[.,]" if spelling.doubts_dots else ","
    for name, readings in numbers.items():
        if len(readings) > 1 and not decimal and cells[name].str.contains(doubtful).any():
            row = int(cells[name].str.contains(doubtful).arg_max() or 0)
            raise InputError(
                f"In column {name!r}, data row {row + 1:,}, the punctuation in "
                f"{cells[name][row]!r} could mark decimals or thousands. Set decimal to ',' or '.'."
            )
        typed[name] = readings.get(decimal, next(iter(readings.values())))
    for name, readings in dates.items():
        if len(readings) > 1 and dayfirst is None:
            row = int((readings[True] != readings[False]).arg_max() or 0)
            raise InputError(
                f"In column {name!r}, data row {row + 1:,}, the date {cells[name][row]!r} could "
                "have the day or the month first. Set dayfirst to say which."
            )
        if spelling.dayfirst is not None and not {None, dayfirst} & set(readings):
            first = "day" if dayfirst else "month"
            raise InputError(f"The dates in column {name!r} cannot all have the {first} first.")
        typed[name] = readings.get(dayfirst, next(iter(readings.values())))
    return typed, spelling._replace(decimal=decimal, dayfirst=dayfirst)


def _refuse_number(values: pl.Series) -> NoReturn:
    odd = [cell for cell in values.drop_nulls().unique() if not is_number(cell)]
    if not odd:
        raise InputError(
            f"Not all numbers in {values.name!r} have the expected decimal mark and unit."
        )
    _refuse(values, values.is_in(odd), "a number")


def _refuse(column: pl.Series, bad: pl.Series, kind: str) -> NoReturn:
    row = int(bad.arg_max() or 0)
    raise BadCell(
        column.name, row, f"the text {str(column[row : row + 1].to_list()[0])[:60]!r}, not {kind},"
    )
