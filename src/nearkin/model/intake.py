"""Take in the table that is to be fitted, with whatever it says about its own columns."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import polars as pl

from nearkin.errors import InputError
from nearkin.tables.frames import as_file, as_frame, declared_kinds
from nearkin.tables.reading import Spelling, cells_of, infer_types, whole_numbers
from nearkin.tables.records import Marks, is_record, marks_of
from nearkin.tables.target import label_text
from nearkin.tables.values import owned


class Intake(NamedTuple):
    """A typed table."""

    frame: pl.DataFrame
    kinds: dict[str, Any]  # that its types or marks declare
    spelling: Spelling = Spelling()
    cells: pl.DataFrame | None = None  # as its file has them, if that is text
    objects: list[Any] | None = None
    marks: Marks = Marks({}, {})

    def written(self, target: str) -> dict[str, str]:
        """Give the file's spelling of each class that it does not hold as text."""
        if self.cells is None or self.frame[target].dtype == pl.String:
            return {}
        pairs = pl.DataFrame({"label": self.frame[target], "text": self.cells[target]})
        firsts = pairs.drop_nulls().group_by("label").agg(pl.col("text").min())
        return {label_text(label): text for label, text in firsts.sort("label").iter_rows()}


def take_in(table: Any, verbatim: Iterable[Any], levels: Iterable[Any]) -> Intake:
    """Read a table. The `verbatim` columns of a file stay text, unless they are plain integers.

    So do those of the columns of `levels` where 1.1 and 1.10 would otherwise be one.
    """
    if file := as_file(table):
        cells = cells_of(file)
        kept = [
            name for name in map(str, verbatim) if cells.is_text and name in cells.frame.columns
        ]
        with file.blamed():
            frame, spelling = infer_types(*cells, tuple(kept))
        frame = frame.with_columns(whole_numbers(frame[name]) for name in kept)
        for name in (name for name in map(str, levels) if cells.is_text and name in frame.columns):
            if frame[name].dtype.is_float() and (frame[name] % 1 != 0).any():
                written = cells.frame[name].set(frame[name].is_null(), None)
                frame = (
                    frame.with_columns(written)
                    if written.n_unique() > frame[name].n_unique()
                    else frame
                )
        intake = Intake(as_frame(frame), {}, spelling, cells.frame if cells.is_text else None)
    else:
        table = list(table) if isinstance(table, Iterator) else table
        intake = Intake(as_frame(table), declared_kinds(table))
        if isinstance(table, list | tuple) and is_record(table[0]):
            marks = marks_of(type(table[0]))
            kinds = {name: mark.kind for name, mark in marks.features.items()}
            intake = intake._replace(kinds=kinds, objects=list(table), marks=marks)
        else:
            intake = intake._replace(frame=pl.DataFrame([owned(each) for each in intake.frame]))
    if intake.frame.is_empty():
        raise InputError("The table has no rows.")
    return intake
