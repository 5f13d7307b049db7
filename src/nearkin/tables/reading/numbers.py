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
_WITH_COMMA = re.compile(_PATTERNS[","])
_UNIT = rf"^(-?)[{_UNITS[:-1]}]\s?|\s?[{_UNITS}]$"
_HAS_UNIT = re.compile(_UNIT)
_DEBIT = r"^(?:\((.+)\)|(.+)-)$"  # as accounts write a negative number
_IS_DEBIT = re.compile(_DEBIT)
_WIDE = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,+-%"}  # from East Asian keyboards
_NARROWED = str.maketrans(_WIDE)
PADDED = r"^0[0-9]+$"


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark and perhaps a currency or %."""
    if _EITHER.match(cell):
        return True
    cell = _IS_DEBIT.sub(r"-\1\2", cell.translate(_NARROWED))
    return _EITHER.match(_HAS_UNIT.sub(r"\1", cell, count=1)) is not None


def number_readings(
    columns: list[pl.Series], decimal: str | None
) -> dict[str, dict[str, pl.Series]]:
    """Read each column under each decimal mark that fits it; under "" if the mark plays no part.

    Those that hold anything else are left out.
    """
    readings, likely = {}, {}
    for column in columns:
        start = [cell for cell in column.drop_nulls().head(8).to_list() if not is_missing(cell)]
        if all(map(is_number, start)):
            likely[column.name] = (
                column,
                pl.Float64 if any("." in cell for cell in start) else pl.Int64,
            )
    # Most columns are plain, and are spared the patterns. Together they share the threads.
    casts = [pl.lit(column).cast(kind, strict=False) for column, kind in likely.values()]
    rest = []
    for (column, kind), read in zip(likely.values(), pl.select(casts), strict=True):
        if kind == pl.Int64 and read.count() == column.count():
            readings[column.name] = {"": read}
        else:
            rest.append(
                (column, read if kind == pl.Float64 else column.cast(pl.Float64, strict=False))
            )
    plain = {read.name: column for column, read in rest if read.count() == column.count()}
    has_dots = decimal == "." or (not decimal and any(map(_shows_decimal_dot, plain.values())))
    for column, read in rest:
        if has_dots and read.name in plain and column.str.contains(".", literal=True).any():
            readings[column.name] = {".": read.fill_nan(None)}
        elif found := _read_by_patterns(column, decimal):
            readings[column.name] = found
    return readings


def _shows_decimal_dot(column: pl.Series) -> bool:
    """Tell whether an early dot could not be between thousands, as that in 1.234 could."""
    cells = column.drop_nulls().head(100).to_list()
    return any("." in cell and not _WITH_COMMA.match(cell) for cell in cells)


def _read_by_patterns(column: pl.Series, decimal: str | None) -> dict[str, pl.Series]:
    values = blanked(column)
    if values.str.contains(r"[)\-]$|[^\x00-\x7f]").any():
        values = values.str.replace_many(_WIDE).str.replace(_DEBIT, "-$1$2")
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


def codes_among(numbers: list[pl.Series], cells: dict[str, pl.Series]) -> set[str]:
    """Name the columns whose whole numbers have lost leading zeros or trailing digits."""

    def is_lossy(read: pl.Series) -> pl.Expr:
        text = pl.lit(cells[read.name])
        if read.dtype.is_integer():
            return text.filter(text.str.starts_with("0") & (text != "0")).str.contains(PADDED).any()
        return text.filter(text.str.len_bytes() > 18).str.contains("^[0-9]+$").any()

    return {found.name for found in pl.select(map(is_lossy, numbers)) if found.item()}
