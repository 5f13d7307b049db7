"""Read a delimited text file into a typed table."""

import csv
import gzip
import json
import os
import zlib
from collections import Counter
from pathlib import Path

import polars as pl

from nearkin.errors import InputError, listed, note
from nearkin.tables.layout import Layout, check_widths, find_layout
from nearkin.tables.numbers import type_columns

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl", ".npy", ".zip")


def read(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
) -> pl.DataFrame:
    """Read a CSV or TSV file, which may be gzipped, as people really save it.

    A column whose cells are all numbers or missing becomes numbers, and any other stays text.
    Whatever is skipped or assumed is named in a `NearkinWarning`.

    Args:
        path: The file.
        separator: The character between cells; " " means any run of blanks. By default, found.
        decimal: "." or ",". By default, found.
        header: Whether the first row names the columns. By default, found. Without a header
            the names are column_1, column_2 and so on.
        encoding: By default UTF-8, UTF-16 or UTF-32.
    """
    return read_with_mark(path, separator, decimal, header, encoding)[0]


def read_with_mark(
    path: str | os.PathLike[str],
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    likely_mark: str | None = None,
) -> tuple[pl.DataFrame, str | None]:
    """As `read`, and also give the file's decimal mark, for a later file that may not show it."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"read takes the path of a file, not a {type(path).__name__}.")
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\n'):
        raise InputError(f"separator must be one plain character, not {separator!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    try:
        text = _text_of(Path(path).expanduser(), encoding)
        layout, body = find_layout(text, separator, header)
        cells = _name_columns(_split(body, layout), layout)
        return type_columns(cells, layout.separator, decimal, likely_mark)
    except (InputError, OSError, EOFError, zlib.error, csv.Error) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(f"Cannot read {path}. {cause.rstrip('.')}.") from error


def _text_of(path: Path, encoding: str | None) -> str:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"It is a {path.suffix} file. Save it as CSV, or pass a DataFrame.")
    data = path.read_bytes()
    if path.suffix.lower() == ".gz":
        data = gzip.decompress(data)
    try:
        text = data.decode(encoding or json.detect_encoding(data))
    except LookupError:
        raise InputError(f"There is no encoding named {encoding!r}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"Line {line} is not {error.encoding} text. Set encoding: for a CSV file saved on "
            "Windows in Western Europe or the Americas, it is cp1252."
        ) from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _split(body: str, layout: Layout) -> pl.DataFrame:
    """Split with Polars, which pads short lines silently and does not say where it failed."""
    try:
        cells = pl.read_csv(
            body.encode(),
            has_header=False,
            separator=layout.separator,
            schema={str(place): pl.String for place in range(layout.width)},
        )
    except pl.exceptions.PolarsError:
        cells = pl.DataFrame()
    if len(cells) != body.count("\n") + 1 or cells[:, -1].has_nulls() or ' "' in body:
        schema = {str(place): pl.String for place in range(layout.width)}
        cells = pl.DataFrame(check_widths(body, layout), schema, orient="row")
    cells = cells.select(pl.all().str.strip_chars().replace("", None))
    return cells.filter(~pl.all_horizontal(pl.all().is_null()))


def _name_columns(cells: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Take the names from the header, and drop columns that have neither a name nor a value."""
    given = cells.row(0) if layout.has_header else (None,) * cells.width
    if layout.has_header:
        same = pl.all_horizontal(pl.all().eq_missing(pl.all().first()))
        rows = cells.filter(~same) if cells.width > 1 else cells[1:]
        if repeats := len(cells) - len(rows) - 1:
            note(f"Skipped {repeats:,} line(s) that repeat the header.")
        cells = rows
    if cells.is_empty():
        raise InputError("It has a header but no rows.")
    kept = [
        (name, column) for name, column in zip(given, cells, strict=True) if name or column.count()
    ]
    wanted = [name or f"column_{place}" for place, (name, _) in enumerate(kept, 1)]
    if patterns := [name for name in wanted if name.startswith("^") and name.endswith("$")]:
        raise InputError(f"Rename {listed(patterns)}: Polars takes such a name for a pattern.")
    names = _distinct(wanted)
    if renamed := [name for name, old in zip(names, wanted, strict=True) if name != old]:
        note(f"The header repeats some names. The later columns are now {listed(renamed)}.")
    return pl.DataFrame([column.alias(name) for name, (_, column) in zip(names, kept, strict=True)])


def _distinct(wanted: list[str]) -> list[str]:
    taken, uses, names = set(wanted), Counter[str](), []
    for name in wanted:
        uses[name] += 1
        while uses[name] > 1 and f"{name}_{uses[name]}" in taken:
            uses[name] += 1
        names.append(name if uses[name] == 1 else f"{name}_{uses[name]}")
        taken.add(names[-1])
    return names
