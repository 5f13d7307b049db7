"""Put results before a person, or into a file or a pipe."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nearkin.cli.console import tell
from nearkin.errors import printable, shortened
from nearkin.tables.writing import is_delimited, write, write_text

_MOST_ROWS, _WIDEST_CELL = 100, 40


def is_plain_text(output: Path | None, as_json: bool) -> bool:
    """Tell whether results will go where values have no types."""
    return is_delimited(output) if output else not as_json


def write_rows(batches: Iterable[pl.DataFrame], output: Path) -> int:
    """Write a file, and say how many rows it has."""
    sizes: list[int] = []
    write((sizes.append(len(batch)) or batch for batch in batches), output)  # type: ignore[func-returns-value]
    tell(f"Wrote {sum(sizes):,} row(s) to {output}.")
    return sum(sizes)


def show_rows(batches: Iterable[pl.DataFrame], output: Path | None, as_json: bool) -> None:
    """A terminal gets as much as fits it, and anything else gets everything."""
    if output:
        count = write_rows(batches, output)
        if as_json:
            print(json.dumps({"output": str(output), "rows": count}))
    elif as_json or not sys.stdout.isatty():
        write_text(batches, sys.stdout, ".json" if as_json else ".csv")
    else:
        count, shown = 0, []
        for batch in batches:
            shown.append(batch.head(max(_MOST_ROWS - count, 0)))
            count += len(batch)
        frame = pl.concat(shown, how="vertical_relaxed")
        hidden = {"row": count - len(frame), "column": frame.width - _print_table(frame)}
        if more := [f"{number:,} more {name}(s)" for name, number in hidden.items() if number]:
            tell(f"Use -o FILE or --json for {' and '.join(more)}.")


def show_fields(fields: dict[str, Any], as_json: bool) -> None:
    """Print a name and a value on each line."""
    if as_json:
        print(json.dumps(fields, indent=2))
        return
    width = max(map(len, fields)) + 2
    for name, value in fields.items():
        more = f" and {len(value) - 20:,} more" if isinstance(value, list) and value[20:] else ""
        text = ", ".join(map(str, value[:20])) + more if isinstance(value, list) else _cell(value)
        print(f"{name:<{width}}{printable(text) or 'none'}")


def show_info(info: dict[str, Any], as_json: bool) -> None:
    """Print a model's settings that are in force, and its columns."""
    if as_json:
        show_fields(info, as_json)
        return
    tabled = "columns", "set_aside"
    show_fields({name: each for name, each in info.items() if each and name not in tabled}, False)
    aside = [
        {"name": name, "kind": f"set aside: {reason}"} for name, reason in info["set_aside"].items()
    ]
    print()
    _print_table(pl.DataFrame(info["columns"] + aside).rename({"name": "column"}))


def _print_table(frame: pl.DataFrame) -> int:
    """Print the columns that fit, and count them."""
    console, table = (
        Console(highlight=False),
        Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False),
    )
    room, columns = console.width if console.is_terminal else 10_000, list[Iterable[Text]]()
    for column in frame:
        cells = [printable(column.name), *map(_cell, column.to_list())]
        cells = [shortened(each, _WIDEST_CELL) for each in cells]
        room -= max(map(cell_len, cells)) + 3
        if room < -3 and columns:
            break
        table.add_column(
            Text(cells[0]), justify="right" if column.dtype.is_numeric() else "left", no_wrap=True
        )
        columns.append(map(Text, cells[1:]))  # As Text, brackets are not taken for styles.
    for row in zip(*columns, strict=True):
        table.add_row(*row)
    console.print(table)
    return len(columns)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e16 else f"{value:.6g}"
    return "" if value is None else printable(str(value))
