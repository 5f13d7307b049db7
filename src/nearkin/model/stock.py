"""The stored rows as the user gave them, with their ids."""

import bisect
import datetime
import functools
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.tables.frames import as_frame
from nearkin.tables.values import without_nan
lazy from nearkin.tables.conditions import rows_meeting

NO_ROW = -1
_FEW_IDS = 8  # Python finds these in less time than Polars takes to begin.
ID_TYPES = str | int | float | np.generic | uuid.UUID | datetime.date


def as_ids(
    column: pl.Series, cure: str = "To leave the column out instead, use ignore."
) -> pl.Series:
    """Require unique whole numbers or text."""
    ids = without_nan(column)
    if ids.has_nulls():
        row = int(ids.is_null().arg_max() or 0) + 1
        raise InputError(f"The id {ids.name!r} is missing in data row {row:,}.")
    if ids.dtype.is_float() and ((ids % 1 == 0) & (ids.abs() <= 2**53)).all():
        ids = ids.cast(pl.Int64)
    if (
        ids.dtype.is_nested()
        or ids.dtype in (pl.Object, pl.Binary, pl.Duration)
        or ids.dtype.is_float()
    ):
        raise InputError(f"The id {ids.name!r} must hold whole numbers or text, not {ids.dtype}.")
    if ids.n_unique() < len(ids):
        raise InputError(
            f"The id {ids.name!r} repeats {ids.filter(ids.is_duplicated())[0]!r}. "
            f"Ids must be unique. {cure}"
        )
    return ids if ids.dtype.is_integer() else ids.cast(pl.String)


class Stock:
    """`objects` are the user's own records, if those are what was fitted."""

    def __init__(
        self, frame: pl.DataFrame, ids: pl.Series, objects: Sequence[Any] | None = None
    ) -> None:
        self.frame, self.ids, self.objects = frame, ids.alias("id"), objects

    def __getstate__(self) -> dict[str, Any]:
        return {"frame": self.frame, "ids": self.ids, "objects": self.objects}

    @classmethod
    def joined(cls, stocks: Sequence[Stock], blank: pl.DataFrame) -> Stock:
        """Put rows together, with types at least as wide as those of `blank`."""
        if len(stocks) == 1 and stocks[0].frame.schema == blank.schema:
            return stocks[0]
        frames = [blank, *(each.frame for each in stocks)]
        is_alike = all(each.schema == blank.schema for each in frames)
        frame = pl.concat(frames, how="vertical" if is_alike else "vertical_relaxed", rechunk=True)
        objects = [each for stock in stocks for each in stock.objects or ()]
        return cls(frame, cls.joined_ids([each.ids for each in stocks]), objects or None)

    @staticmethod
    def joined_ids(ids: Sequence[pl.Series]) -> pl.Series:
        """Put ids together. Later ones may have needed more bits."""
        if len({each.dtype for each in ids}) == 1:
            return pl.concat(ids, rechunk=True).alias("id")
        return pl.concat([each.to_frame("id") for each in ids], how="vertical_relaxed").to_series()

    def take(self, rows: NDArray[np.intp]) -> Stock:
        """Give some of the rows."""
        objects = self.objects and [self.objects[row] for row in rows]
        if len(rows) == len(self.ids) and (rows[1:] > rows[:-1]).all():
            return self
        return Stock(self.frame[rows], self.ids[rows], objects)

    def meeting(self, where: str) -> NDArray[np.bool_]:
        """Mark the rows that meet a condition."""
        frame = self.frame
        return rows_meeting(where, frame if "id" in frame.columns else frame.with_columns(self.ids))

    @functools.cached_property
    def id_ranks(self) -> NDArray[np.int64]:
        """Each row's place in order of id."""
        return self.ids.rank("ordinal").to_numpy().astype(np.int64) - 1

    @functools.cached_property
    def _by_id(self) -> tuple[pl.Series, NDArray[np.intp]]:
        order = self.ids.arg_sort()
        return self.ids.gather(order), order.to_numpy().astype(np.intp)

    @functools.cached_property
    def _by_identity(self) -> dict[int, int]:
        return {id(each): row for row, each in enumerate(self.objects or ())}

    def find(self, wanted: Any) -> int | None:
        """Give the row with this id, which may be written as text, or that is this very object."""
        if not isinstance(wanted, ID_TYPES):
            return self._by_identity.get(id(wanted))
        row = int(self.rows_of(as_frame({"id": [wanted]}).to_series())[0])
        return None if row == NO_ROW else row

    def rows_of(self, ids: pl.Series) -> NDArray[np.intp]:
        """Give the row with each id, or `NO_ROW`."""
        ordered, rows = self._by_id
        if ids.dtype.is_nested() or ids.dtype == pl.Object:
            return np.full(len(ids), NO_ROW)
        kinds = {int if each.is_integer() else each for each in (ids.dtype, ordered.dtype)}
        if len(ids) <= _FEW_IDS and kinds in ({int}, {pl.String}) and not ids.has_nulls():
            found = ((each, bisect.bisect_left(ordered, each, hi=len(rows) - 1)) for each in ids)
            return np.array(
                [rows[at] if ordered[at] == each else NO_ROW for each, at in found], np.intp
            )
        wanted = ids
        if ids.dtype != ordered.dtype:
            text = ids.cast(pl.String)
            text = text.str.strip_suffix(".0") if ids.dtype.is_float() else text
            wanted = text.cast(ordered.dtype, strict=False)
        places = ordered.search_sorted(wanted).clip(upper_bound=len(rows) - 1)
        is_known = (ordered.gather(places) == wanted).fill_null(False).to_numpy()
        return np.where(is_known, rows[places.to_numpy()], NO_ROW)
