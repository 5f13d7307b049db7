"""Open a file of any format, whole or a batch at a time."""

import codecs
import contextlib
import csv
import dataclasses
import gzip
import io
import itertools
import json
import os
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.tables.reading import delimited
from nearkin.tables.reading.sheets import sheet_as_text
from nearkin.tables.reading.spelling import Spelling, infer_types, tell_of_slips

_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ARCHIVES = (".zip", ".npz", ".bz2", ".xz", ".zst", ".7z", ".tar", ".pkl", ".pickle")
_BATCH_ROWS = 100_000


@dataclasses.dataclass(frozen=True)
class File:
    """A path with the options of `read`. It serves wherever a table does."""

    path: str | os.PathLike[str]
    _: dataclasses.KW_ONLY
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    dayfirst: bool | None = None
    missing: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        separator = self.separator
        if not isinstance(self.path, str | os.PathLike):
            raise InputError(f"A file is named by its path, not by a {type(self.path).__name__}.")
        if separator is not None and (
            not isinstance(separator, str) or len(separator.encode()) != 1 or separator in '"\n'
        ):
            raise InputError(f"separator must be one plain character, not {separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Name this file in any failure to read it."""
        broken = (
            OSError,
            TypeError,
            OverflowError,
            EOFError,
            zlib.error,
            csv.Error,
            pl.exceptions.PolarsError,
        )
        try:
            yield
        except (ValueError, *broken) as error:
            cause = (getattr(error, "strerror", None) or str(error)).partition("\n")[0]
            raise InputError(f"Cannot read {self.path}. {cause.rstrip('.')}.") from error


class Cells(NamedTuple):
    """Rows as the file has them."""

    frame: pl.DataFrame
    spelling: Spelling
    is_text: bool  # whether the format has no types, so that all cells are text


def read(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    dayfirst: bool | None = None,
    missing: str | Sequence[str] | None = None,
) -> pl.DataFrame:
    """Read a table as people really save it: CSV, TSV, Excel, Parquet, Arrow, JSON Lines or NumPy.

    A column becomes numbers, dates or truth values if every cell allows it. Whatever is skipped or
    assumed is named in a `NearkinWarning`.

    Args:
        path: The file. Its ending gives the format, and text may be gzipped.
        separator: The character between cells; " " means any run of blanks. By default, found.
        decimal: "." or ",". By default, found.
        header: Whether the first row names the columns. By default, found. Without a header
            the names are column_1, column_2 and so on.
        encoding: By default UTF-8, UTF-16 or UTF-32.
        sheet: A workbook's sheet, by name or counting from 1. By default, the first.
        dayfirst: Whether 01/02/2024 is in February. By default, found.
        missing: What marks a missing value, besides an empty cell. By default ?, NA and the like.
    """
    options = {"separator": separator, "decimal": decimal, "header": header, "encoding": encoding}
    file = File(path, sheet=sheet, dayfirst=dayfirst, missing=missing, **cast(Any, options))
    cells = cells_of(file)
    with file.blamed():
        frame = infer_types(*cells)[0]
    if cells.is_text:
        tell_of_slips(frame)
    return frame


def format_of(path: Path) -> tuple[str, Any]:
    """Give the ending that names a file's format, and `open` or, after .gz, `gzip.open`."""
    if path.suffix.lower() == ".gz":
        return Path(path.stem).suffix.lower(), gzip.open
    return path.suffix.lower(), open


def cells_of(file: File) -> Cells:
    """Give all of a file's rows."""
    first, *rest = batches_of(file, whole=True)
    frame = pl.concat([first.frame, *(each.frame for each in rest)])
    return first._replace(frame=frame)


def batches_of(file: File, names: Collection[str] = (), whole: bool = False) -> Iterator[Cells]:
    """Yield a file's rows, in one batch at least. `names` are those that its header may have."""
    markers = [file.missing] if isinstance(file.missing, str | int | float) else file.missing
    spelling = Spelling(
        file.decimal, file.dayfirst, None if markers is None else tuple(map(str, markers))
    )
    path = Path(file.path).expanduser()
    ending, opener = format_of(path)
    with file.blamed(), opener(path, "rb") as stream:
        if ending in _ARCHIVES:
            raise InputError(f"It is a {ending} file. Unpack it, or load it and pass the table.")
        if file.sheet is not None and ending not in _SHEETS:
            raise InputError("It is not a workbook, so it has no sheets.")
        if ending in _TYPED:
            frames = _TYPED[ending](stream, None if whole else _BATCH_ROWS)
            yield from (Cells(frame, spelling, False) for frame in frames)
            return
        source, separator, encoding = stream, file.separator, file.encoding
        if ending in _SHEETS:
            source = io.BufferedReader(
                io.BytesIO(sheet_as_text(stream.read(), file.sheet, file.decimal))
            )
            separator, encoding = ",", "utf-8"
        for frame, layout in delimited.batches(source, separator, file.header, encoding, names):
            yield Cells(
                frame,
                spelling._replace(
                    doubts_dots=layout.separator in ";\t", is_sheet=ending in _SHEETS
                ),
                True,
            )


def _slices(table: pl.LazyFrame, size: int | None) -> Iterator[pl.DataFrame]:
    count = table.select(pl.len()).collect().item()
    size = size or max(count, 1)
    return (table.slice(start, size).collect() for start in range(0, max(count, 1), size))


def _json_lines(stream: IO[bytes], size: int | None) -> Iterator[pl.DataFrame]:
    lines = enumerate(codecs.iterdecode(stream, "utf-8-sig"), 1)
    records, seen = (_record(*each) for each in lines if each[1].strip()), pl.DataFrame()
    while batch := list(itertools.islice(records, size)):
        frame = pl.DataFrame(batch, strict=False, infer_schema_length=None)
        # A record may leave out what it lacks, and so may a whole batch of them.
        yield (seen := pl.concat([seen.clear(), frame], how="diagonal_relaxed"))
    if not seen.width:
        raise InputError("It is empty.")


def _record(number: int, line: str) -> dict[str, Any]:
    """Polars' parser refuses the NaN that Python writes, and does not say where it failed."""
    try:
        return {
            **json.loads(line, parse_constant=lambda name: None if name == "NaN" else float(name))
        }
    except ValueError, TypeError, RecursionError:
        raise InputError(f"Line {number:,} is not a JSON object.") from None


def _json(stream: IO[bytes], size: int | None) -> Iterator[pl.DataFrame]:
    text = stream.read().decode("utf-8-sig").strip()
    if not text.startswith("["):
        return _json_lines(io.BytesIO(text.encode()), size)
    return iter([pl.read_json(text.encode(), infer_schema_length=None)])


def _numpy(stream: IO[bytes], size: int | None) -> Iterator[pl.DataFrame]:
    array = np.lib.format.read_array(stream, allow_pickle=False)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.names:
        return _slices(pl.LazyFrame(array), size)
    if array.ndim not in (1, 2):
        raise InputError(f"A table has two dimensions, but its shape is {array.shape}.")
    columns = enumerate(np.atleast_2d(array.T), 1)
    return _slices(pl.LazyFrame({f"column_{place}": values for place, values in columns}), size)


_TYPED: dict[str, Any] = {
    **dict.fromkeys([".parquet", ".pq"], lambda data, size: _slices(pl.scan_parquet(data), size)),
    **dict.fromkeys([".arrow", ".feather"], lambda data, size: _slices(pl.scan_ipc(data), size)),
    **dict.fromkeys([".jsonl", ".ndjson"], _json_lines),
    ".json": _json,
    ".npy": _numpy,
}
