"""Read dates and times in their usual spellings."""

import re

import polars as pl

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_NUMERIC = r"\d\d?/\d\d?/(?:\d\d){1,2}|\d\d?[-.]\d\d?[-.]\d{4}|\d\d\.\d\d\.\d\d"
_ORDINAL = r"\d\d?(?:st|nd|rd|th|\.)?"
_DAY = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8}|\d{4}-(?:0[1-9]|1[0-2])",
        _NUMERIC,
        rf"{_ORDINAL}[-/ ]?{_MONTH}[.,]?[-/ ]?(?:\d\d){{1,2}}",
        rf"{_MONTH}\.?[-/ ](?:{_ORDINAL},?[-/ ])?\d{{4}}",
    ]
)
_CLOCK = (
    r"(?:t|,? +)(?P<hour>\d\d?):?(?P<minute>\d\d)(?::?(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<zoned>z|utc|gmt|(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?"
)
_PATTERN = rf"(?i-u)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<day>{_DAY})(?:{_CLOCK})?$"
_IS_DATE = re.compile(_PATTERN.replace("(?i-u)", "(?ia)"))
# For days whose parts are joined by dashes.
_FORMATS = {
    r"^\d{4}-": "%Y-%m-%d",
    r"^\d{8}$": "%Y%m%d",
    r"^\d+-[a-z]+-\d{4}$": "%d-%b-%Y",
    r"^\d+-[a-z]+-\d\d$": "%d-%b-%y",
    r"^[a-z]+-\d+-\d{4}$": "%b-%d-%Y",
}


def is_date(cell: str) -> bool:
    """Tell whether a cell has the form of a date, as eight digits do."""
    return _IS_DATE.match(cell) is not None


def date_readings(column: pl.Series) -> dict[bool | None, pl.Series]:
    """Read a column with the day first, and with the month first; under None if these agree.

    A cell that cannot be read is null. Times are in UTC, if they give a zone.
    """
    distinct = column.drop_nulls().unique()
    parts = distinct.str.to_lowercase().str.extract_groups(_PATTERN).struct.unnest()
    day = pl.col("day").str.replace(r"(\d)(st|nd|rd|th)", "$1")
    day = day.str.replace(r"([a-z]{3})[a-z]*", "-$1-").str.replace_all(r"[-/., ]+", "-")
    day = day.str.strip_chars("-").str.replace(r"^([a-z]+-\d{4})$", "1-$1")
    day = day.str.replace(r"^(\d{4}-\d\d)$", "$1-1")
    parts = parts.with_columns(day=day, has_dots=pl.col("day").str.contains(r"^\d\d?\.\d"))
    readings: dict[bool | None, pl.Series] = {}
    is_open = parts["day"].str.contains(r"^\d\d?-\d").any() and not parts["has_dots"].all()
    for dayfirst in (True, False) if is_open else (None,):
        order = "%m-%d" if dayfirst is False else "%d-%m"
        formats = _FORMATS | {
            r"^\d\d?-\d+-\d{4}$": f"{order}-%Y",
            r"^\d\d?-\d+-\d\d$": f"{order}-%y",
        }
        dates = pl.coalesce(
            pl.when(pl.col("day").str.contains(shape)).then("day").str.to_date(form, strict=False)
            for shape, form in formats.items()
        )
        read = _with_clock(parts.select(dates).to_series(), parts)
        readings[dayfirst] = column.replace_strict(distinct, read, return_dtype=read.dtype)
    if is_open and readings[True].equals(readings[False]):
        return {None: readings[True]}
    return readings


def _with_clock(dates: pl.Series, parts: pl.DataFrame) -> pl.Series:
    if not parts["hour"].count():
        return dates
    hour, minute, second, zone, zone_minute = (
        parts[name].cast(pl.Float64).fill_null(0).to_numpy()
        for name in ("hour", "minute", "second", "zone", "zone_minute")
    )
    is_real = (hour < 24) & (minute < 60) & (second < 61)
    half = parts["half"].fill_null("")
    hour = hour + 12 * (
        ((half == "pm").to_numpy() & (hour < 12)) * 1 - ((half == "am").to_numpy() & (hour == 12))
    )
    is_west = parts["zone"].str.starts_with("-").fill_null(False).to_numpy()
    seconds = (hour - zone) * 3600 + (minute - zone_minute * (1 - 2 * is_west)) * 60 + second
    if (
        is_real.all() and not seconds.any() and not parts["zoned"].count()
    ):  # A spreadsheet gives every date a midnight.
        return dates
    since = pl.Series((seconds * 1e6).round()).cast(pl.Int64).cast(pl.Duration("us"))
    times = (dates.cast(pl.Datetime("us")) + since).set(pl.Series(~is_real), None)
    return times.dt.replace_time_zone("UTC" if parts["zoned"].count() else None)
