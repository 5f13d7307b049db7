"""Decide which columns of text are numbers, and read them."""

import re

import polars as pl

from nearkin.errors import InputError

# These count as missing only among numbers: NA is also Namibia.
_MISSING = ["", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"]
_TRUTHS = ["false", "true"]
_GAP = " '\u00a0\u202f\u2019"  # what stands between thousands, beside the other mark
_MINUS = "\u2212"
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(decimal: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[decimal]}{_GAP}][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return rf"^[-+{_MINUS}]?(?:{digits}(?:[eE][-+]?[0-9]+)?|[iI]nf(?:inity)?)$"


_PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}
_EITHER = re.compile("|".join(_PATTERNS.values()))


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark."""
    return _EITHER.match(cell) is not None


def is_missing(cell: str) -> bool:
    """Tell whether a cell, among numbers, stands for a missing one."""
    return cell.lower() in _MISSING


def type_columns(
    cells: pl.DataFrame, separator: str, decimal: str | None, likely: str | None
) -> tuple[pl.DataFrame, str | None]:
    """Turn columns of stripped text into numbers or truth values where every cell allows it.

    Also give the decimal mark, if it is known. `likely` is the mark where no cell shows it.
    """
    # Spreadsheets write these separators in countries where 1.250 is over a thousand.
    doubtful = "[.,]" if separator in ";\t" else ","
    columns = [_readings(column, decimal) for column in cells]
    # A column that only one mark can read shows which the file uses.
    shown = {mark for readings in columns if len(readings) == 1 for mark in readings if mark}
    if likely and not shown:
        shown = {likely}
    typed = []
    for column, readings in zip(cells, columns, strict=True):
        if len(readings) > 1 and len(shown) != 1 and column.str.contains(doubtful).any():
            value = column.filter(column.str.contains(doubtful))[0]
            raise InputError(
                f"In column {column.name!r}, the punctuation in {value!r} could mark decimals "
                "or thousands. Set decimal to ',' or '.'."
            )
        mark = "," if shown == {","} and "," in readings else next(iter(readings))
        typed.append(readings[mark])
    return pl.DataFrame(typed), shown.pop() if len(shown) == 1 else None


def _readings(column: pl.Series, decimal: str | None) -> dict[str, pl.Series]:
    """Read a column under each decimal mark that fits it; under "" if the mark plays no part."""
    present = column.drop_nulls()
    start = [cell for cell in present.head(50) if not is_missing(cell)]
    if not all(map(is_number, start)):
        is_truth = start[0].lower() in _TRUTHS and present.str.to_lowercase().is_in(_TRUTHS).all()
        return {"": column.str.to_lowercase() == "true" if is_truth else column}
    if not any("." in cell for cell in start):
        whole = column.cast(pl.Int64, strict=False)
        if whole.count() == len(present):
            return {"": _unless_codes(whole, column)}
    # The usual case, spared the patterns: some cell could not be in thousands, as 1.234 could.
    if decimal == "." or (
        not decimal and any(not re.match(_PATTERNS[","], cell) for cell in start)
    ):
        plain = column.cast(pl.Float64, strict=False)
        if plain.count() == len(present):
            return {".": plain.fill_nan(None)}
    values = column.set(column.str.to_lowercase().is_in(_MISSING).fill_null(False), None)
    marks = [mark for mark in decimal or ".," if values.str.contains(_PATTERNS[mark]).all()]
    if not marks or (len(present) and not values.count()):
        return {"": column}
    if not values.str.contains("[.,]").any():
        return {"": _unless_codes(_parse(values, "."), column)}
    return {mark: _parse(values, mark) for mark in marks}


def _parse(values: pl.Series, decimal: str) -> pl.Series:
    plain = values.str.replace_all(f"[{_OTHER_MARK[decimal]}{_GAP}]", "")
    plain = plain.str.replace_many([decimal, _MINUS], [".", "-"])
    whole = plain.cast(pl.Int64, strict=False)
    return whole if whole.count() == plain.count() else plain.cast(pl.Float64)


def _unless_codes(numbers: pl.Series, column: pl.Series) -> pl.Series:
    """Keep as text whole numbers that would lose leading zeros or trailing digits."""
    lossy = r"^0[0-9]+$" if numbers.dtype.is_integer() else r"^[0-9]{19,}$"
    return column if column.str.contains(lossy).any() else numbers
