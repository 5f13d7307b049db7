"""Typed columns as the numbers that distances and rules work on. A missing value is NaN."""

import functools
import math

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import BadCell
from nearkin.kernels.vectors import Vector
from nearkin.metrics.haversine import EARTH_KILOMETRES
from nearkin.tables.reading.gaps import DOUBTFUL, TEXT_MARKERS

LARGEST_VALUE = 1e140  # so that a sum of squares cannot overflow
MICROSECONDS_A_DAY = 86_400_000_000
UNSEEN = -1.0
FEW_CELLS = 256  # Python looks these up in less time than Polars takes to begin.
_MOST_DEGREES = np.array([90, 360])
_GAPS = [*TEXT_MARKERS, DOUBTFUL, ""]
LISTED_NUMBER = r"[^\s,;\[\](){}]+"


def without_nan(column: pl.Series) -> pl.Series:
    """Mark every missing value as null."""
    may_have_nan = column.dtype.is_float() and math.isnan(column.sum())  # This test is quick.
    return column.fill_nan(None) if may_have_nan else column


def owned(column: pl.Series) -> pl.Series:
    """Copy numbers, which may lie in an array that the caller goes on to change."""
    may_be_borrowed = (
        column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.Array
    )
    return pl.concat([column[:1], column[1:]], rechunk=True) if may_be_borrowed else column


def numbers_of(column: pl.Series) -> Vector:
    """Give numbers as they are, and dates and times in microseconds."""
    if column.dtype in (pl.Date, pl.Datetime):
        column = column.dt.epoch("us")
    elif column.dtype.is_temporal():
        column = column.cast(pl.Duration("us")).to_physical()
    values = column.cast(pl.Float64).to_numpy()
    if column.dtype.is_float():
        _check_sizes(column.name, values[:, None])
    return values


def vectors_of(column: pl.Series, width: int | None) -> NDArray[np.float64]:
    """Give lists of numbers, perhaps written as text, as the rows of a matrix."""
    if column.dtype == pl.String:
        column = column.str.extract_all(LISTED_NUMBER)
    if not without_nan(column).count():
        return np.full((len(column), width or 1), np.nan)
    if column.dtype not in (pl.List, pl.Array):
        raise BadCell(column.name, int(column.is_not_null().arg_max() or 0), "no list of numbers")
    lists = column.arr.to_list() if column.dtype == pl.Array else column
    lengths = lists.list.len().fill_null(0).to_numpy()
    width = width or max(int(np.bincount(lengths[lengths > 0], minlength=1).argmax()), 1)
    if (is_odd := (lengths != width) & (lengths > 0)).any():
        row = int(is_odd.argmax())
        raise BadCell(column.name, row, f"{lengths[row]} numbers, not {width},")
    given = lists.filter(lengths > 0).explode()
    numbers = given.cast(pl.Float64, strict=False)
    if numbers.count() < given.count():
        place = int((numbers.is_null() & given.is_not_null()).arg_max() or 0)
        row = int(np.flatnonzero(lengths)[place // width])
        raise BadCell(column.name, row, f"{str(given[place])[:60]!r}, not a number,")
    matrix = np.full((len(column), width), np.nan)
    matrix[lengths > 0] = numbers.to_numpy().reshape(-1, width)
    _check_sizes(column.name, matrix)
    return matrix


def on_the_earth(degrees: NDArray[np.float64], names: tuple[str, ...]) -> NDArray[np.float64]:
    """Turn latitudes and longitudes into kilometres from the centre. A place needs both."""
    if np.count_nonzero(is_beyond := np.abs(degrees) > _MOST_DEGREES):
        axis, row = divmod(int(is_beyond.T.argmax()), len(degrees))
        fault = f"the impossible {('latitude', 'longitude')[axis]} {degrees[row, axis]:g}"
        raise BadCell(names[axis % len(names)], row, fault, f"Keep within ±{_MOST_DEGREES[axis]}°")
    north, east = np.radians(degrees[:, 0]), np.radians(degrees[:, 1] % 360)
    across = np.cos(north)
    axes = across * np.cos(east), across * np.sin(east), np.sin(north) + 0 * east
    return np.array(axes).T * EARTH_KILOMETRES


def _check_sizes(name: str, matrix: NDArray[np.float64]) -> None:
    if (is_beyond := np.abs(matrix) > LARGEST_VALUE).any():
        row, column = divmod(int(is_beyond.argmax()), matrix.shape[1])
        value = matrix[row, column]
        raise BadCell(name, row, "infinity" if np.isinf(value) else f"{value:g}, too large,")


class Levels:
    """A column's different values, in order. A value's code is its place among them."""

    def __init__(self, column: pl.Series) -> None:
        self.values = _comparable(column).drop_nulls().unique().sort()

    def __len__(self) -> int:
        return len(self.values)

    def codes(self, column: pl.Series) -> Vector:
        """Give each value's code, or `UNSEEN`."""
        if len(column) <= FEW_CELLS and column.dtype == self.values.dtype == pl.String:
            known = self._codes
            return np.array([known.get(each, UNSEEN) for each in column.to_list()], np.float64)
        if column.dtype.is_nested() and not self.values.dtype.is_nested():
            raise BadCell(column.name, int(column.is_not_null().arg_max() or 0), "several values")
        if column.dtype == pl.Boolean and self.values.dtype == pl.String:
            spelt = {level.lower(): level for level in self.values}
            column = column.cast(pl.String).replace(spelt)
        column, levels = _comparable(column), self.values
        if not column.count() or not len(levels):
            return np.where(column.is_null().to_numpy(), np.nan, UNSEEN)
        if levels.dtype == pl.String and column.dtype.is_numeric():
            # Another reader has made 20 of "020".
            numbers = dict(
                zip(levels.cast(pl.Float64, strict=False), range(len(levels)), strict=True)
            )
            return np.array(
                [np.nan if each is None else numbers.get(each, UNSEEN) for each in column]
            )
        if levels.dtype == pl.String:
            return self._text_codes(column.cast(pl.String))
        exact = column.cast(levels.dtype, strict=False)
        places = levels.search_sorted(exact).clip(upper_bound=len(levels) - 1)
        is_known = (levels.gather(places).cast(column.dtype, strict=False) == column).fill_null(
            False
        )
        codes = np.where((is_known & exact.is_not_null()).to_numpy(), places.to_numpy(), UNSEEN)
        return np.where(column.is_null().to_numpy(), np.nan, codes)

    def _text_codes(self, column: pl.Series) -> Vector:
        codes = column.cast(self._enum, strict=False).to_physical().cast(pl.Float64)
        if codes.count() < column.count():
            is_value = ~column.is_in(_GAPS)
            codes = codes.set((codes.is_null() & is_value).fill_null(False), UNSEEN)
        return codes.to_numpy()

    @functools.cached_property
    def _codes(self) -> dict[str | None, float]:
        levels = dict(zip(self.values.to_list(), range(len(self)), strict=True))
        return dict.fromkeys([None, *_GAPS], np.nan) | levels

    @functools.cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.values)


def _comparable(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Enum:
        return column.cast(pl.String)
    if column.dtype.is_temporal():
        return pl.Series(numbers_of(column)).fill_nan(None)
    if column.dtype == pl.Boolean:
        return column.cast(pl.Int64)
    if column.dtype == pl.Float32:  # Its 0.1 must meet another table's.
        column = column.cast(pl.String).cast(pl.Float64)
    return without_nan(column.cast(pl.Float64) if column.dtype == pl.Decimal else column)
