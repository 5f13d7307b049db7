"""Which stored rows a query may be given, by `same`, `time` and `max_age`."""

import datetime
import re
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import InputError, listed
from nearkin.tables.values import MICROSECONDS_A_DAY, Levels, numbers_of, without_nan

_DAYS = {"h": 1 / 24, "d": 1, "w": 7, "mo": 365.25 / 12, "y": 365.25}
_AGE = re.compile(
    r"(\d+(?:\.\d+)?) ?(h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?|mo(?:nths?)?|y(?:ears?)?)?"
)


class Spans(NamedTuple):
    """A query may be given the rows with start <= key < stop."""

    starts: NDArray[np.int64]
    stops: NDArray[np.int64]


def ruled_columns(same: Sequence[str], time: str | None) -> list[str]:
    """Name the columns that decide eligibility."""
    return [*same, *filter(None, [time])]


def as_age(age: Any, time: pl.Series | None, name: str = "max_age") -> float | None:
    """Give a maximum age in the units of `numbers_of`."""
    if age is None:
        return None
    if time is None:
        raise InputError("max_age needs time, the column that ages are counted in.")
    is_date, number = time.dtype.is_temporal(), age
    if isinstance(age, datetime.timedelta) and is_date:
        number = age / datetime.timedelta(days=1)
    elif (
        isinstance(age, str)
        and (match := _AGE.fullmatch(age.strip()))
        and (is_date or not match[2])
    ):
        number = float(match[1]) * next(
            days for unit, days in _DAYS.items() if (match[2] or "d").startswith(unit)
        )
    if not isinstance(number, Real) or not 0 < float(number) < 1e140:
        forms = "days, a timedelta, or such as '90d', '6mo' or '2y'" if is_date else "its units"
        raise InputError(f"{name} for {time.name!r} must be above 0, in {forms}, not {age!r}.")
    return float(round(float(number) * MICROSECONDS_A_DAY) if is_date else number)


class Rules:
    """A row's key sorts it by its `same` values, and then by time."""

    def __init__(
        self, stored: pl.DataFrame, same: Sequence[str], time: str | None, age: float | None
    ) -> None:
        self._same, self._time, self._age = list(same), time, age
        self._levels = [Levels(stored.get_column(name)) for name in same]
        self._combinations: list[NDArray[np.float64]] = []
        self._moments = np.zeros(1) if time is None else np.unique(self._times(stored))
        groups, places = self._groups(stored), np.searchsorted(self._moments, self._times(stored))
        self.keys = np.where(groups < 0, -1, groups * (len(self._moments) + 1) + places)

    def spans(self, frame: pl.DataFrame) -> Spans:
        """Give each row's, as a query."""
        groups, times = self._groups(frame), self._times(frame)
        first, stop = np.zeros(len(frame), np.int64), np.ones(len(frame), np.int64)
        if self._time is not None:
            stop = np.searchsorted(self._moments, times)
        if self._age is not None:
            first = np.searchsorted(self._moments, times - self._age)
        base, is_known = groups * (len(self._moments) + 1), groups >= 0
        return Spans((base + first) * is_known, (base + stop) * is_known)

    def reasons(self, frame: pl.DataFrame, where: str | None) -> list[str]:
        """Say why each of these queries has no eligible row."""
        needs = ["meets the condition"] * (where is not None)
        needs += [f"has the same {listed(self._same)}"] * bool(self._same)
        if self._time is not None:
            needs.append(f"has an earlier {self._time!r}" + " within max_age" * bool(self._age))
        reasons = np.full(len(frame), f"No stored row {' and '.join(needs)}.", object)
        for name in ruled_columns(self._same, self._time):
            reasons[without_nan(frame.get_column(name)).is_null().to_numpy()] = (
                f"It has no {name!r}."
            )
        return list(reasons)

    def _times(self, frame: pl.DataFrame) -> NDArray[np.float64]:
        return (
            np.zeros(len(frame)) if self._time is None else numbers_of(frame.get_column(self._time))
        )

    def _groups(self, frame: pl.DataFrame) -> NDArray[np.int64]:
        """Number the stored combinations of `same` values. Any other, or a gap, is -1."""
        groups = 0 * self._times(frame)
        for place, (name, levels) in enumerate(zip(self._same, self._levels, strict=True)):
            codes = levels.codes(frame.get_column(name))
            joint = np.where(codes >= 0, groups * len(levels) + codes, np.nan)
            if place == len(self._combinations):
                self._combinations.append(np.append(np.unique(joint[~np.isnan(joint)]), np.nan))
            places = np.searchsorted(self._combinations[place], joint)
            groups = np.where(self._combinations[place][places] == joint, places, np.nan)
        return np.nan_to_num(groups, nan=-1).astype(np.int64)
