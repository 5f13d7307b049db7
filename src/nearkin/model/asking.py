"""Read new rows with the stored rows' types."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from nearkin.errors import InputError, choices, note, renumbered
from nearkin.model.recipe import Recipe
from nearkin.tables.frames import as_file, as_frame
from nearkin.tables.kinds import plain_type, stored_types
from nearkin.tables.reading import batches_of, conform
from nearkin.tables.rules import ruled_columns

_BATCH_ROWS = 100_000


class Reader:
    """`stored` need have no rows."""

    def __init__(self, recipe: Recipe, stored: pl.DataFrame) -> None:
        self._recipe, self._stored = recipe, stored
        ruled = ruled_columns(recipe.same, recipe.time)
        self.types = self.types_of(ruled) | stored_types(recipe.columns, stored)

    def types_of(self, names: list[str]) -> dict[str, Any]:
        """Give the type to read each of these stored columns with."""
        return {name: plain_type(self._stored, name) for name in names}

    def batches(
        self, rows: Any, needed: Mapping[str, Any] = {}, optional: Mapping[str, Any] = {}
    ) -> Iterator[tuple[int, pl.DataFrame]]:
        """Yield one batch at least, each with its first row's place.

        Besides a query's columns, the rows must have the `needed` ones.
        """
        start, fitted, types = 0, self._recipe.spelling, {**needed, **self.types}
        if file := as_file(rows):
            batches: Any = batches_of(file, self._stored.columns)
        else:  # Loose cells have no spelling of their own.
            whole = as_frame(
                rows, self._stored.columns if needed or optional else self._recipe.offered
            )
            slices = whole.iter_slices(_BATCH_ROWS) if len(whole) > _BATCH_ROWS else [whole]
            batches = ((each, fitted, False) for each in slices)
        used = None  # A file may show its own spelling, but only at its start.
        for given, spelling, _ in batches:
            frame = self._named(given, types, not start)
            present = set(frame.columns)
            own = {name: kind for name, kind in optional.items() if name in present} | types
            with renumbered(start.__add__):
                frame, used = conform(frame, own, used or spelling, fitted)
            for option in "decimal", "dayfirst":
                shown, usual = getattr(used, option), getattr(fitted, option)
                if (
                    None not in (shown, usual)
                    and shown != usual
                    and getattr(spelling, option) is None
                    and not (start or used.is_sheet)
                ):
                    note(
                        f"The cells show {option}={shown!r}, though the fitted file had {usual!r}."
                    )
            yield start, frame
            start += len(frame)

    def _named(self, frame: pl.DataFrame, types: dict[str, Any], is_first: bool) -> pl.DataFrame:
        present = set(frame.columns)
        absent = [name for name in types if name not in present]
        if absent and all(re.fullmatch(r"column_\d+", name) for name in frame.columns):
            for names in self._recipe.offered, self._stored.columns:
                if len(names) == frame.width and set(types) <= set(names):
                    if is_first:
                        note("The columns have no names, so they were taken in the fitted order.")
                    return frame.rename(dict(zip(frame.columns, names, strict=True)))
        if absent:
            others = [name for name in frame.columns if name not in types] or frame.columns
            hint = choices(absent[0], others, "The rows have")
            raise InputError(f"There is no column {absent[0]!r}, which the model needs. {hint}")
        return frame
