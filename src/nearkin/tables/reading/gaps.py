"""Decide which cells stand for a missing value."""

import functools

import polars as pl

from nearkin.errors import listed, note

# Among numbers and dates, in any case.
_MARKERS = [
    "",
    "?",
    "-",
    "--",
    ".",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "nat",
    "null",
    "none",
    "\\n",
]
# Among text, where None is often a level, Nan a name, and NA Namibia.
TEXT_MARKERS = ["?", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"]
DOUBTFUL = "NA"
_LONGEST_MARKER = max(map(len, _MARKERS))


def is_missing(cell: str) -> bool:
    """Tell whether a cell, among numbers or dates, stands for a missing one."""
    return cell.lower() in _MARKERS


def blanked(column: pl.Series, markers: list[str] | None = None) -> pl.Series:
    """Empty the cells that hold these markers: by default, those among numbers."""
    if markers is None:
        short = column.filter(column.str.len_bytes() <= _LONGEST_MARKER).unique().drop_nulls()
        markers = short.filter(short.str.to_lowercase().is_in(_MARKERS)).to_list()
    if not markers or not (marked := column.is_in(markers)).any():
        return column
    return column.set(marked.fill_null(False), None)


def blank_text(texts: list[pl.Series], others: list[pl.Series]) -> list[pl.Series]:
    """Empty the marked cells of text columns. The other columns, as text, show the file's habit."""
    if not texts:
        return []
    markers = [*TEXT_MARKERS, DOUBTFUL]
    found = pl.DataFrame(texts).select(pl.all().filter(pl.all().is_in(markers)).unique().implode())
    result, emptied = [], dict[str, list[str]]()
    uses_it = functools.cache(lambda: any((other == DOUBTFUL).any() for other in others))
    has_blanks = any(each.has_nulls() for each in [*texts, *others])
    for column, own in zip(texts, map(sorted, found.row(0)), strict=True):
        if DOUBTFUL in own and not _lacks_value(column, uses_it(), has_blanks):
            own.remove(DOUBTFUL)
        result.append(blanked(column, own) if own else column)
        emptied |= {column.name: own} if own else {}
    if emptied:
        note(
            f"Took {listed(sorted(set().union(*emptied.values())))} for a missing value in "
            f"{listed(emptied)}. Set missing to name the markers, or to '' for none."
        )
    return result


def _lacks_value(column: pl.Series, uses_it: bool, has_blanks: bool) -> bool:
    """Tell whether NA marks a gap here, rather than being a code or meaning "has none".

    The file may have it among its numbers, and may mark gaps by blanks.
    """
    levels = blanked(column.unique(), [*TEXT_MARKERS, DOUBTFUL]).drop_nulls()
    codes = levels.str.contains("^[A-Z]{2,5}$") & ~levels.is_in(["YES", "NO", "TRUE", "FALSE"])
    if 2 * codes.sum() > len(levels):
        return False
    return uses_it or not (levels.is_empty() or has_blanks)
