"""Encode a few records of plain Python values without Polars, whose every call costs more."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.tables.features import Encoded, Encoder
from nearkin.tables.values import LARGEST_VALUE, on_the_earth

_NUMBERS = {float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32}


class PlainEncoder:
    """Takes numbers, and levels that some stored row has. All else is left to the usual way.

    A level's slot is whatever the `Encoder` gave for it, so the two cannot disagree.
    """

    def __init__(self, encoder: Encoder, stored: pl.DataFrame) -> None:
        self._width, self._is_able = encoder.slots, True
        self._names, slots, places = list[str](), list[int](), list[Any]()
        self._levels: list[tuple[str, dict[Any, float]]] = []
        level_slots = []
        for number, (column, own, _) in enumerate(encoder.parts):
            types, name = [stored[each].dtype for each in column.sources], column.sources[0]
            are_numbers = all(each.is_numeric() for each in types)
            if are_numbers and column.kind in ("number", "vector"):
                self._names += column.sources
                slots += range(own.start, own.stop)
            elif are_numbers and column.kind == "place":
                places.append((column.sources, own))
            elif column.kind in ("category", "ordinal", "number") and _has_levels(types[0]):
                cells = stored[name].unique().append(stored[name].clear(1))
                codes = encoder.encode_part(number, [cells])[0].tolist()
                self._levels.append((name, dict(zip(cells.to_list(), codes, strict=True))))
                level_slots.append(own.start)
            else:
                self._is_able = False
        self._slots, self._places = np.array(slots + level_slots, np.intp), places

    def encode(self, records: Sequence[Mapping[str, Any]]) -> Encoded | None:
        """Give None unless every value is plain and sound."""
        if not self._is_able:
            return None
        values = np.zeros((len(records), self._width))
        try:
            for row, record in zip(values, records, strict=True):
                cells = _numbers(record, self._names)
                for name, codes in self._levels:
                    cell = record[name]
                    cells.append(codes[None if type(cell) is float and cell != cell else cell])
                row[self._slots] = cells
            for names, slots in self._places:
                degrees = np.array([_numbers(each, names) for each in records], np.float64)
                values[:, slots] = on_the_earth(degrees, names)
        except LookupError, TypeError, OverflowError, InputError:
            return None
        return (
            None if np.count_nonzero(np.abs(values) > LARGEST_VALUE) else Encoded(values + 0.0, ())
        )


def _has_levels(dtype: Any) -> bool:
    return bool(dtype.is_integer() or dtype in (pl.String, pl.Enum, pl.Boolean, pl.Float64))


def _numbers(record: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
    cells = [record[name] for name in names]
    if not _NUMBERS.issuperset(map(type, cells)):
        raise TypeError  # Text must be read by the fitted file's spelling.
    return cells
