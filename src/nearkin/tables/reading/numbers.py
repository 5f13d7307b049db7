"""Read numbers with either decimal mark."""

import re

import polars as pl

from nearkin.tables.reading.gaps import blanked, is_missing

_UNITS = "$€£¥₹%"
_GAP = " '\u00a0\u202f\u2019"  # what stands between thousands, beside the other mark
_MINUS = "\u2212"
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(decimal: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[decimal]}{_GAP}][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return rf"^[-+{_MINUS}]?(?:{digits}(?:[eE][-+]?[0-9]+)?|[iI]nf(?:inity)?)$"


_PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}
_EITHER = re.compile("|".join(_PATTERNS.values()))
_UNIT = rf"^(-?)[{_UNITS[:-1]}]\s?|\s?[{_UNITS}]$"
_HAS_UNIT = re.compile(_UNIT)
PADDED = r"^0[0-9]+$"


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark and perhaps a currency or %."""
    return _EITHER.match(_HAS_UNIT.sub(r"\1", cell, count=1)) is not None


def number_readings(column: pl.Series, decimal: str | None) -> dict[str, pl.Series]:
    """Read a column under each decimal mark that fits it; under "" if the mark plays no part."""
    present = column.count()
    start = [cell for cell in column.drop_nulls().head(12) if not is_missing(cell)]
    if not all(map(is_number, start)):
        return {}
    if not any("." in cell for cell in start):
        whole = column.cast(pl.Int64, strict=False)
        if whole.count() == present:
            return {"": whole}
    # The usual case, spared the patterns: some cell could not be in thousands, as 1.234 could.
    if decimal == "." or (
        not decimal and any(not re.match(_PATTERNS[","], cell) for cell in start)
    ):
        plain = column.cast(pl.Float64, strict=False)
        if plain.count() == present:
            return {".": plain.fill_nan(None)}
    values = blanked(column)
    units = values.str.extract(f"([{_UNITS}])").filter(values.is_not_null()).unique()
    if len(units.drop_nulls()) == 1 and (units.drop_nulls()[0] != "%" or len(units) == 1):
        values = values.str.replace(_UNIT, "$1")
    marks = [mark for mark in decimal or ".," if values.str.contains(_PATTERNS[mark]).all()]
    if marks and not values.str.contains("[.,]").any():
        readings = {"": _parse(values, ".")}
    else:
        readings = {mark: _parse(values, mark) for mark in marks}
    return {mark: read / 100 if "%" in units else read for mark, read in readings.items()}


def _parse(values: pl.Series, decimal: str) -> pl.Series:
    plain = values.str.replace_all(f"[{_OTHER_MARK[decimal]}{_GAP}]", "")
    plain = plain.str.replace_many([decimal, _MINUS], [".", "-"])
    whole = plain.cast(pl.Int64, strict=False)
    return whole if whole.count() == plain.count() else plain.cast(pl.Float64)


def holds_codes(numbers: pl.Series, column: pl.Series) -> bool:
    """Tell whether these whole numbers have lost leading zeros or trailing digits."""
    return bool(
        column.str.contains(PADDED if numbers.dtype.is_integer() else r"^[0-9]{19,}$").any()
    )
