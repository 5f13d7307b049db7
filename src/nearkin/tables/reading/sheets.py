"""Give a workbook's sheet as delimited text, so that its table is found as any other is."""

import polars as pl
lazy import fastexcel

from nearkin.errors import InputError, choices, listed, note


def sheet_as_text(workbook: bytes, sheet: str | int | None, decimal: str | None) -> bytes:
    """Give CSV with a line for each row of the sheet, and numbers with this decimal mark."""
    try:
        book = fastexcel.read_excel(workbook)
        name = _name_of(sheet, book.sheet_names)
        texts, numbers = (
            pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind))
            for kind in ("string", "float")
        )
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"It is damaged, or not a workbook ({error})".partition("\n")[0]
        ) from error
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        # As text, a number has lost its last digits. As a number, "007" or "1.10" would lose more.
        is_rounded = (
            (text.cast(pl.Float64, strict=False) - number).abs().is_between(0, 1e-8, "right")
        )
        cells = number.cast(pl.String).zip_with(is_rounded.fill_null(False), text)
        if decimal == ",":
            cells = cells.str.replace(r"^(-?\d+)\.(\d+(?:e[-+]?\d+)?)$", "$1,$2")
        columns.append(cells)
    return pl.DataFrame(columns).write_csv(include_header=False).encode()


def _name_of(sheet: str | int | None, names: list[str]) -> str:
    if sheet is None and len(names) > 1:
        note(f"Read the first sheet, {names[0]!r}. Set sheet to read {listed(names[1:])}.")
    known = {str(place): name for place, name in enumerate(names, 1)}
    if not isinstance(sheet, int):
        known |= {name: name for name in names}
    if (wanted := "1" if sheet is None else str(sheet)) not in known:
        raise InputError(f"It has no sheet {sheet!r}. {choices(sheet, names)}")
    return known[wanted]
