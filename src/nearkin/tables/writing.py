"""Write results to a file, which appears whole or not at all."""

import datetime
import json
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import polars as pl
lazy import xlsxwriter

from nearkin.drafts import replacing
from nearkin.errors import InputError
from nearkin.tables.reading.files import format_of

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_STREAMS = (*_SEPARATORS, ".jsonl", ".ndjson")
_SHEET_SIZE, _LONGEST_CELL = (1_048_575, 16_384), 32_767


def is_delimited(path: Path) -> bool:
    """Tell whether this file would be text in which values have no types."""
    return format_of(path)[0] in _SEPARATORS


def write(batches: Iterable[pl.DataFrame], path: Path) -> None:
    """Write in the format that the ending names."""
    ending, opener = format_of(path)
    if ending not in _STREAMS and (
        opener is not open or ending not in (".parquet", ".xlsx", ".json")
    ):
        raise InputError(
            f"Cannot write {path}. End it in .csv, .tsv, .json, .jsonl, .parquet or .xlsx."
        )
    with replacing(path) as draft:
        if ending == ".xlsx":
            _write_workbook(batches, draft)
        elif ending == ".parquet":
            pl.concat(batches, how="vertical_relaxed").write_parquet(draft)
        else:
            with opener(draft, "wt", encoding="utf-8", newline="") as out:
                write_text(batches, out, ending)


def write_text(batches: Iterable[pl.DataFrame], out: IO[str], ending: str) -> None:
    """Write delimited text, JSON Lines, or for ".json" one object with the rows under "rows"."""
    is_first = has_no_rows = True
    for batch in batches:
        if ending in _SEPARATORS:
            out.write(flat(batch).write_csv(include_header=is_first, separator=_SEPARATORS[ending]))
        elif ending != ".json":
            out.write(batch.write_ndjson())
        elif len(batch):
            out.write(('{"rows":[' if has_no_rows else ",") + batch.write_json()[1:-1])
            has_no_rows = False
        is_first = False
    if ending == ".json":
        out.write('{"rows":[' * has_no_rows + "]}\n")


def flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Write out as text the values that a cell of a sheet cannot hold."""
    odd = (
        each for each in frame if each.dtype.is_nested() or each.dtype in (pl.Duration, pl.Binary)
    )
    return frame.with_columns(
        pl.Series(
            each.name,
            [None if cell is None else _as_text(cell) for cell in each.to_list()],
            pl.String,
        )
        for each in odd
    )


def _as_text(cell: Any) -> str:
    is_nested = isinstance(cell, list | dict)
    return json.dumps(cell, ensure_ascii=False, default=str) if is_nested else str(cell)


def _write_workbook(batches: Iterable[pl.DataFrame], path: Path) -> None:
    options = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    with xlsxwriter.Workbook(
        path, options | {"default_date_format": "yyyy-mm-dd hh:mm:ss"}
    ) as book:
        sheet, row = book.add_worksheet(), 0
        for batch in batches:
            if row + len(batch) > _SHEET_SIZE[0] + bool(row) or batch.width > _SHEET_SIZE[1]:
                raise InputError("The result is too large for a sheet. Write .csv or .parquet.")
            for cells in [batch.columns] * (not row) + flat(batch).rows():
                for column, cell in enumerate(cells):
                    _write_cell(sheet, row, column, cell)
                row += 1


def _write_cell(sheet: Any, row: int, column: int, cell: Any) -> None:
    """Text is never a formula or a link, and a long id keeps all its digits."""
    if isinstance(cell, str) or (isinstance(cell, int) and abs(cell) >= 10**15):
        if len(str(cell)) > _LONGEST_CELL:
            raise InputError("A text is too long for a cell of a sheet. Write .csv or .parquet.")
        sheet.write_string(row, column, str(cell))
    elif isinstance(cell, datetime.date) and cell.year < 1900:  # Excel has no such dates.
        sheet.write_string(row, column, cell.isoformat())
    elif cell is not None:
        sheet.write(row, column, cell)
