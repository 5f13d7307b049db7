"""The columns that distance is measured on, and their cells as a matrix of slots."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import BadCell, InputError, listed, note
from nearkin.kernels.lanes import padded
from nearkin.metrics.mixed import PLACE_SLOTS
from nearkin.tables.ledger import Ledger
from nearkin.tables.tokens import Counts, Vocabulary
from nearkin.tables.values import (
    MICROSECONDS_A_DAY,
    UNSEEN,
    Levels,
    numbers_of,
    on_the_earth,
    vectors_of,
)

KINDS = ("number", "category", "ordinal", "date", "tags", "text", "vector", "place")
TOKEN_KINDS = ("tags", "text")


class Column(NamedTuple):
    """One term of the distance. A place or a vector may take several of a table's columns."""

    name: str
    kind: str
    sources: tuple[str, ...]
    weight: float = 1.0
    order: tuple[str, ...] = ()  # an ordinal column's levels, if they are text


class Part(NamedTuple):
    """A column's slots. Text and tags have one, for the number of the cell's line."""

    column: Column
    slots: slice
    levels: int = 0  # of a category


class Encoded(NamedTuple):
    """Rows in their own units, before anything is scaled."""

    values: NDArray[np.float64]  # [row, slot]: NaN where missing
    counts: tuple[Counts, ...]  # for each column of text or tags

    def take(self, rows: Any) -> Encoded:
        """Give some of the rows."""
        return self._replace(values=self.values[rows])


class Encoder:
    """Knows the stored rows' levels and words, but nothing that weighs them."""

    def __init__(self, columns: Sequence[Column], frame: pl.DataFrame, ledger: Ledger) -> None:
        """Levels and words that the ledger lacks are numbered after its own."""
        self.parts: list[Part] = []
        self._coders = [
            _CODERS[column.kind](column, _cells(frame, column), ledger) for column in columns
        ]
        start = 0
        for column, coder in zip(columns, self._coders, strict=True):
            self.parts.append(Part(column, slice(start, start + coder.width), coder.levels))
            start += coder.width
        self.slots = padded(start)

    def encode(self, frame: pl.DataFrame) -> Encoded:
        """Encode rows whose columns have the stored types."""
        slots, counts = np.zeros((self.slots, len(frame))), []
        for part, coder in zip(self.parts, self._coders, strict=True):
            values, *counted = coder.encode(_cells(frame, part.column))
            slots[part.slots] = values.T
            counts += counted
        slots[np.isnan(slots)] = np.nan  # Equal rows need equal bits, and a NaN's may vary.
        return Encoded(np.add(slots.T, 0.0, order="C"), tuple(counts))  # Adding turns -0 into 0.

    def encode_part(self, number: int, cells: list[pl.Series]) -> tuple[Any, ...]:
        """Give one part's slots for these cells of its sources."""
        return self._coders[number].encode(cells)


def _cells(frame: pl.DataFrame, column: Column) -> list[pl.Series]:
    return [frame.get_column(name) for name in column.sources]


class _Number:
    """Dates are in days."""

    width, levels = 1, 0

    def __init__(self, column: Column, stored: list[pl.Series], ledger: Ledger) -> None:
        self._unit = MICROSECONDS_A_DAY if stored[0].dtype.is_temporal() else 1

    def encode(self, cells: list[pl.Series]) -> tuple[Any, ...]:
        return (numbers_of(cells[0]) / self._unit,)


class _Category(_Number):
    def __init__(self, column: Column, stored: list[pl.Series], ledger: Ledger) -> None:
        cells, name = stored[0], f"levels {column.name}"
        is_first = name not in ledger
        self._levels = ledger.made(name, Levels, lambda: (Levels(cells).values,))
        # A column that holds "yes" or nothing is a flag, whose blank means "no".
        is_flag = np.array(len(self._levels) == 1 and cells.has_nulls())
        self._is_flag = bool(ledger(f"flag {column.name}", lambda: (is_flag,))[0])
        self._known = self.levels = len(self._levels) + self._is_flag
        if not is_first and (is_new := self._levels.codes(cells) == UNSEEN).any():
            self._later = Levels(cells.filter(is_new))
            self.levels += len(self._later)

    def encode(self, cells: list[pl.Series]) -> tuple[Any, ...]:
        codes = self._levels.codes(cells[0])
        if self.levels > self._known:
            later = self._later.codes(cells[0])
            codes = np.where((codes == UNSEEN) & (later >= 0), self._known + later, codes)
        return (np.nan_to_num(codes, nan=1) if self._is_flag else codes,)


class _Ordinal(_Number):
    """Each level is one step from the next."""

    def __init__(self, column: Column, stored: list[pl.Series], ledger: Ledger) -> None:
        self._order = column.order
        if not self._order:
            (self._levels,) = ledger(
                f"steps {column.name}",
                lambda: (np.unique(numbers_of(stored[0].drop_nulls().drop_nans())),),
            )
            return
        self._named = Levels(pl.Series(self._order))
        self._steps = np.append(np.argsort(self._named.codes(pl.Series(self._order))), np.nan)
        if (is_unseen := self._codes(stored[0]) == UNSEEN).any():
            row = int(is_unseen.argmax())
            fault = f"{stored[0][row]!r}, which is not among its levels,"
            raise BadCell(column.name, row, fault, "Add it to them in kinds")

    def _codes(self, cells: pl.Series) -> NDArray[np.float64]:
        is_as_given = cells.dtype.is_numeric() or cells.dtype.is_nested()
        return self._named.codes(cells if is_as_given else cells.cast(pl.String))

    def encode(self, cells: list[pl.Series]) -> tuple[Any, ...]:
        if not self._order:
            return (np.interp(numbers_of(cells[0]), self._levels, np.arange(len(self._levels))),)
        codes = self._codes(cells[0])
        if (is_unseen := codes == UNSEEN).any():
            unseen = listed(cells[0].filter(is_unseen).unique(maintain_order=True))
            note(
                f"In {cells[0].name!r}, {unseen} has no place in the order, so counted as missing."
            )
        return (self._steps[np.nan_to_num(codes, nan=UNSEEN).astype(np.int64)],)


class _Vector(_Number):
    def __init__(self, column: Column, stored: list[pl.Series], ledger: Ledger) -> None:
        self.width = len(stored)
        if len(stored) == 1:
            entry = ledger(
                f"width {column.name}", lambda: (np.array(vectors_of(stored[0], None).shape[1]),)
            )
            self.width = int(entry[0])

    def encode(self, cells: list[pl.Series]) -> tuple[Any, ...]:
        return (_matrix(cells, self.width),)


class _Place(_Number):
    width = PLACE_SLOTS

    def __init__(self, column: Column, stored: list[pl.Series], ledger: Ledger) -> None:
        if len(stored) > 2 or (len(stored) == 1 and stored[0].dtype.is_numeric()):
            raise InputError(
                f"A place is a latitude and a longitude, but kinds gives {listed(column.sources)}. "
                "Name two columns together, as in {('lat', 'lon'): 'place'}."
            )

    def encode(self, cells: list[pl.Series]) -> tuple[Any, ...]:
        return (on_the_earth(_matrix(cells, 2), tuple(each.name for each in cells)),)


class _Tokens(_Number):
    def __init__(self, column: Column, stored: list[pl.Series], ledger: Ledger) -> None:
        self._vocabulary = Vocabulary(stored[0], column.kind == "text", ledger)

    def encode(self, cells: list[pl.Series]) -> tuple[Any, ...]:
        return self._vocabulary.count(cells[0])


def _matrix(cells: list[pl.Series], width: int) -> NDArray[np.float64]:
    if len(cells) == 1:
        return vectors_of(cells[0], width)
    return np.array([numbers_of(each) for each in cells]).T


_CODERS = dict(
    zip(
        KINDS,
        [_Number, _Category, _Ordinal, _Number, _Tokens, _Tokens, _Vector, _Place],
        strict=True,
    )
)
