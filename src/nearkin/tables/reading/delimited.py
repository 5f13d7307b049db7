"""Split delimited text into named columns of cells, a stretch of the file at a time."""

import codecs
import io
import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator

import polars as pl

from nearkin.errors import InputError, listed, note
from nearkin.tables.reading.layout import (
    LONGEST_CELL,
    Layout,
    check_widths,
    find_layout,
    tidy_blanks,
)
from nearkin.tables.reading.numbers import is_number

_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|totale|totaal):?")
_STRETCH = 1 << 23  # characters
_SIGNATURES = {b"PK\x03\x04": "a workbook or an archive", b"PAR1": "Parquet", b"\x93NUM": "NumPy's"}
_DATABASE = b"SQLite format 3\0"


def batches(
    stream: io.BufferedReader,
    separator: str | None,
    header: bool | None,
    encoding: str | None,
    names: Collection[str],
) -> Iterator[tuple[pl.DataFrame, Layout]]:
    """Yield the rows. A column with no name and no value in the first stretch is left out."""
    stretches = _stretches(stream, encoding)
    text, is_last = next(stretches)
    layout, text = find_layout(text.lstrip("\ufeff"), separator, header, names)
    cells, layout = _split(text, layout, is_last)
    given = cells.row(0) if layout.has_header else (None,) * cells.width
    rows = _without_headers(cells[int(layout.has_header) :], given)
    if rows.is_empty():
        raise InputError("It has a header but no rows.")
    kept = {
        column.name: name
        for name, column in zip(given, rows, strict=True)
        if name or column.count()
    }
    renamed = dict(zip(kept, _distinct_names(list(kept.values())), strict=True))
    while True:
        rows = _without_total(rows) if is_last else rows
        if names and re.search(f"\n[ {re.escape(layout.separator)}]+\n.*\\w", text):
            note("Skipped the rows whose cells are all empty, so they have no answers.")
        for column in rows.drop(list(kept)):
            if column.count():
                raise InputError(
                    f"Column {int(column.name) + 1} has no name, and is empty until after line "
                    f"{layout.lines_before:,}. Give the file a header that names it."
                )
        yield pl.DataFrame([rows[place].alias(name) for place, name in renamed.items()]), layout
        if is_last:
            return
        layout = layout._replace(lines_before=layout.lines_before + text.count("\n"))
        text, is_last = next(stretches)
        text = tidy_blanks(text, layout.separator)
        cells, layout = _split(text, layout, is_last)
        rows = _without_headers(cells, given)


def _stretches(stream: io.BufferedReader, encoding: str | None) -> Iterator[tuple[str, bool]]:
    """Yield whole records, and whether they are the last."""
    start = stream.peek(4)[:4]
    if stream.peek(len(_DATABASE)).startswith(_DATABASE):
        raise InputError("It is a saved model or another database, not a table.")
    if start in _SIGNATURES:
        raise InputError(f"It is {_SIGNATURES[start]}, not text. Give it its proper ending.")
    try:
        encoding = codecs.lookup(encoding or json.detect_encoding(start)).name
        reader = io.TextIOWrapper(stream, encoding)
    except LookupError:
        raise InputError(f"There is no encoding named {encoding!r}.") from None
    try:
        ahead = reader.read(_STRETCH)
        while True:
            lines, quotes, extra = [ahead], ahead.count('"'), 0
            while extra < LONGEST_CELL and (quotes % 2 or not lines[-1].endswith("\n")):
                if not (line := reader.readline()):
                    break
                lines.append(line)
                quotes, extra = quotes + line.count('"'), extra + len(line)
            ahead = reader.read(_STRETCH)
            is_last = len(ahead) < _STRETCH  # So any remarks below the table stay together.
            yield "".join([*lines, ahead * is_last]), is_last
            if is_last:
                return
    except UnicodeError as error:
        place = "A line"
        if stream.seekable():
            reader.seek(0)
            reader.reconfigure(errors="replace")
            place = next(
                (f"Line {at}" for at, line in enumerate(reader, 1) if "\ufffd" in line), place
            )
        raise InputError(
            f"{place} is not {encoding} text. Set encoding: for a CSV file saved on "
            "Windows in Western Europe or the Americas, it is cp1252."
        ) from error
    finally:
        reader.close()


def _split(text: str, layout: Layout, is_last: bool) -> tuple[pl.DataFrame, Layout]:
    body = text.rstrip("\n")
    cells = _split_quickly(body, layout)
    if cells is None:
        schema = {str(place): pl.String for place in range(layout.width)}
        try:
            cells = pl.DataFrame(check_widths(body, layout, is_last), schema, orient="row")
        except InputError:
            # Many programs write tabs with no quoting, so that a quote is just a character.
            layout = layout._replace(is_quoted=False)
            if layout.separator == "," or (cells := _split_quickly(body, layout)) is None:
                raise
            note("Quotes were read as plain characters, as they do not pair up around cells.")
    if not body.isascii() or any(blank in body for blank in " \t" if blank != layout.separator):
        cells = cells.select(pl.all().str.strip_chars())
    # With one column, "" is how a missing value differs from a blank line.
    is_lone = cells.width == 1 and '""' in body
    cells = cells.drop_nulls() if is_lone else cells
    cells = pl.DataFrame([each.replace("", None) if (each == "").any() else each for each in cells])
    if is_lone or not all(cells.null_count().row(0)):
        return cells, layout
    return cells.filter(~pl.all_horizontal(pl.all().is_null())), layout


def _split_quickly(body: str, layout: Layout) -> pl.DataFrame | None:
    """Split with Polars, which pads short lines silently and does not say where it failed."""
    has_quotes = layout.is_quoted and '"' in body
    try:
        cells = pl.read_csv(
            body.encode(),
            has_header=False,
            separator=layout.separator,
            quote_char='"' if has_quotes else None,
            schema={str(place): pl.String for place in range(layout.width)},
        )
    except pl.exceptions.PolarsError:
        return None
    if len(cells) != body.count("\n") + 1:
        return None
    opens_late = pl.all().filter(pl.all().str.starts_with(" ")).str.contains('^ +"').any()
    if has_quotes and ' "' in body and any(cells.select(opens_late).row(0)):
        return None
    if not cells[:, -1].has_nulls():
        return cells
    inside = cells.select(pl.all().str.count_matches(layout.separator, literal=True).sum())
    between = body.count(layout.separator) - sum(inside.row(0))
    return cells if between == len(cells) * (layout.width - 1) else None


def _without_headers(cells: pl.DataFrame, header: tuple[str | None, ...]) -> pl.DataFrame:
    if cells.width == 1 or not any(header):
        return cells
    same = pl.all_horizontal(pl.nth(place).eq_missing(name) for place, name in enumerate(header))
    place = next(place for place, name in enumerate(header) if name)
    if not (cells[:, place] == header[place]).any():
        return cells
    rows = cells.filter(~same)
    if repeats := len(cells) - len(rows):
        note(f"Skipped {repeats:,} line(s) that repeat the header.")
    return rows


def _without_total(cells: pl.DataFrame) -> pl.DataFrame:
    """Total is also a firm, so the last row must look unlike the others too."""
    if len(cells) < 3 or cells.width == 1:
        return cells
    above, last = cells[:-1], cells.row(-1)
    place, label = next((place, cell) for place, cell in enumerate(last) if cell)
    if not _TOTAL.fullmatch(label) or (above[:, place] == label).any():
        return cells
    is_odd = is_number(above[-1, place] or "0")
    for column, cell in zip(above, last, strict=True):
        numbers = cells[column.name].cast(pl.Float64, strict=False)
        is_odd |= cell is None and not column.has_nulls()
        is_odd |= bool(numbers[-1]) and math.isclose(numbers[:-1].sum(), numbers[-1], rel_tol=1e-4)
    note(
        f"Skipped the last row, {label!r}." if is_odd else f"Kept the last row, {label!r}, as data."
    )
    return above if is_odd else cells


def check_names(names: list[str]) -> None:
    """Refuse the names that Polars cannot use."""
    if patterns := [name for name in names if name.startswith("^") and name.endswith("$")]:
        raise InputError(f"Rename {listed(patterns)}: Polars takes such a name for a pattern.")


def _distinct_names(given: list[str | None]) -> list[str]:
    wanted = [name or f"column_{place}" for place, name in enumerate(given, 1)]
    check_names(wanted)
    taken, uses, names = set(wanted), Counter[str](), []
    for name in wanted:
        uses[name] += 1
        while uses[name] > 1 and f"{name}_{uses[name]}" in taken:
            uses[name] += 1
        names.append(name if uses[name] == 1 else f"{name}_{uses[name]}")
        taken.add(names[-1])
    if renamed := [name for name, old in zip(names, wanted, strict=True) if name != old]:
        note(f"The header repeats some names. The later columns are now {listed(renamed)}.")
    return names
