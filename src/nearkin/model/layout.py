"""How a model lies in its SQLite file. docs/files.md describes the format."""

import hashlib
import io
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.errors import InputError, check_version
from nearkin.model.core import Core, Fit
from nearkin.model.holdings import Holdings, Progress
from nearkin.model.recipe import Recipe, plain_settings, settings_from
from nearkin.model.stock import Stock
from nearkin.tables.ledger import Entry, Ledger
from nearkin.voting import Weighting

VERSION = 2
_APPLICATION, _PAGE = int.from_bytes(b"nkin"), 4096
# As SQLite shuffles records between pages it leaves copies, even under secure_delete. The padding
# pushes the contents out to overflow pages, which are never shuffled.
_SCHEMAS = {
    1: (
        "CREATE TABLE manifest (json BLOB NOT NULL, digest BLOB NOT NULL)",
        "CREATE TABLE blocks (number INTEGER PRIMARY KEY, arrow BLOB NOT NULL)",
    ),
    2: (
        "CREATE TABLE head (json BLOB NOT NULL, digest BLOB NOT NULL)",
        "CREATE TABLE fit (number INTEGER PRIMARY KEY, padding BLOB, content BLOB NOT NULL)",
        "CREATE TABLE blocks (number INTEGER PRIMARY KEY, place INTEGER NOT NULL, padding BLOB, "
        "arrow BLOB NOT NULL)",
    ),
}
BLOCK_BYTES, _FEWEST_BLOCK_ROWS = 1 << 17, 128
_FUNCTION = "function"
DAMAGED = "It is damaged: its contents do not match their checksums."


class Head(NamedTuple):
    """The one record that every change rewrites. Its digest stands for the whole model."""

    version: int
    fit: str  # the sum of those records' digests
    blocks: str  # likewise: a sum, so that one can change without the others being read
    next_block: int  # A block that changes takes a new number, and keeps its place.
    next_id: int
    fitted_rows: int
    changes: int

    @property
    def progress(self) -> Progress:
        """The part that a model in memory has too."""
        return Progress(*self[4:])

    @property
    def digest(self) -> str:
        """In hexadecimal."""
        return hashlib.sha256(_text(self._asdict())).hexdigest()


class Block(NamedTuple):
    """What is remembered of one."""

    place: int
    digest: int
    ids: pl.Series


def create(file: sqlite3.Connection) -> None:
    """Make the tables in an empty database."""
    file.executescript(
        f"PRAGMA page_size = {_PAGE}; PRAGMA auto_vacuum = FULL; PRAGMA user_version = {VERSION};"
        f"PRAGMA application_id = {_APPLICATION}; {'; '.join(_SCHEMAS[VERSION])}"
    )


def is_marked(file: sqlite3.Connection) -> bool:
    """Tell whether a database says that it is a model."""
    return bool(file.execute("PRAGMA application_id").fetchone() == (_APPLICATION,))


def version_of(file: sqlite3.Connection) -> int:
    """Refuse a file that is not a model, or is newer than this code."""
    if not is_marked(file):
        raise InputError("It is not a nearkin model.")
    check_version(version := file.execute("PRAGMA user_version").fetchone()[0], VERSION)
    if tuple(sql for (sql,) in file.execute("SELECT sql FROM sqlite_master")) != _SCHEMAS.get(
        version
    ):
        raise InputError(DAMAGED)
    return version


def write(file: sqlite3.Connection, held: Holdings) -> tuple[Head, dict[int, Block]]:
    """Replace all that the file holds."""
    for table in "fit", "blocks":
        file.execute(f"DELETE FROM {table}")
    digests = []
    for number, content in enumerate(_records(held)):
        file.execute(f"INSERT INTO fit VALUES (?, zeroblob({_PAGE}), ?)", (number, content))
        digests.append(_digest(content, number))
    pieces = enumerate(in_blocks(table_of(held.stock())))
    blocks = {number: write_block(file, number, number, piece) for number, piece in pieces}
    return write_head(file, total(digests), blocks, len(blocks), held.progress), blocks


def write_head(
    file: sqlite3.Connection,
    fit: str,
    blocks: dict[int, Block],
    next_block: int,
    progress: Progress,
) -> Head:
    """Vouch for what has been written."""
    head = Head(VERSION, fit, total(each.digest for each in blocks.values()), next_block, *progress)
    file.execute("DELETE FROM head")
    file.execute(
        "INSERT INTO head VALUES (?, ?)", (_text(head._asdict()), bytes.fromhex(head.digest))
    )
    return head


def write_block(file: sqlite3.Connection, number: int, place: int, table: pl.DataFrame) -> Block:
    """Write rows that `table_of` gave."""
    arrow = _arrow(table)
    file.execute(f"INSERT INTO blocks VALUES (?, ?, zeroblob({_PAGE}), ?)", (number, place, arrow))
    return Block(place, _digest(arrow, number, place), table.to_series())


def table_of(stock: Stock) -> pl.DataFrame:
    """Put the ids before the columns, and name all by position."""
    return pl.DataFrame({str(place): each for place, each in enumerate([stock.ids, *stock.frame])})


def stock_of(tables: Iterable[pl.DataFrame], names: list[str]) -> Stock:
    """Undo `table_of`."""
    ids, *columns = pl.concat(tables, how="vertical_relaxed", rechunk=True)
    return Stock(pl.DataFrame(dict(zip(names, columns, strict=True))), ids)


def in_blocks(table: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Split rows, so that a change rewrites few."""
    size = BLOCK_BYTES * len(table) // max(int(table.estimated_size()), 1)
    return table.iter_slices(max(size, _FEWEST_BLOCK_ROWS))


def read_head(file: sqlite3.Connection) -> Head:
    """Read and check it."""
    head = Head(**_checked_json(file, "head"))
    if head.version != VERSION:
        raise InputError(DAMAGED)
    return head


def read_block(file: sqlite3.Connection, number: int) -> tuple[int, int, bytes]:
    """Give its place, its digest, and its bytes, which must not be used until that has matched."""
    ((place, arrow),) = file.execute("SELECT place, arrow FROM blocks WHERE number = ?", (number,))
    return place, _digest(arrow, number, place), arrow


def block_numbers(file: sqlite3.Connection) -> list[int]:
    """List them in order of place."""
    return [number for (number,) in file.execute("SELECT number FROM blocks ORDER BY place")]


def read(
    file: sqlite3.Connection, function: Weighting | None
) -> tuple[Holdings, Head, dict[int, Block]]:
    """Nothing in the file is used until it has matched its checksum."""
    head = read_head(file)
    records = file.execute("SELECT content, number FROM fit ORDER BY number").fetchall()
    found = {number: read_block(file, number) for number in block_numbers(file)}
    sums = total(_digest(*each) for each in records), total(each[1] for each in found.values())
    if sums != (head.fit, head.blocks):
        raise InputError(DAMAGED)
    tables = {number: pl.read_ipc(arrow) for number, (_, _, arrow) in found.items()}
    blocks = {
        number: Block(*found[number][:2], each.to_series()) for number, each in tables.items()
    }
    contents = (content for content, _ in records)
    manifest = json.loads(next(contents))
    entries: dict[str, Entry] = {
        name: tuple(_unpacked(next(contents), form) for form in forms)
        for name, forms in manifest["derived"].items()
    }
    fit = Fit(*_chosen(manifest, function), Ledger(entries))
    return (
        Holdings.of(stock_of(tables.values(), manifest["names"]), fit, head.progress),
        head,
        blocks,
    )


def read_first_format(file: sqlite3.Connection, function: Weighting | None) -> Holdings:
    """It holds nothing derived from the rows, but its rows are the fitted ones."""
    manifest = _checked_json(file, "manifest")
    blocks = file.execute("SELECT arrow, number FROM blocks ORDER BY number").fetchall()
    if (manifest["version"], manifest["blocks"]) != (1, total(_digest(*each) for each in blocks)):
        raise InputError(DAMAGED)
    stock = stock_of((pl.read_ipc(arrow) for arrow, _ in blocks), manifest["names"])
    recipe, settings = _chosen(manifest, function)
    return Holdings.fitted(Core(stock, recipe, Fit(recipe, settings, Ledger())))


def total(digests: Iterable[int]) -> str:
    """Add digests up."""
    return f"{sum(digests) % 2**256:064x}"


def _records(held: Holdings) -> Iterator[bytes]:
    """Yield the manifest, and then each array that it lists."""
    held.fit.finish()
    entries = dict(sorted(held.fit.ledger.entries.items()))
    yield _text(
        {
            "names": held.blank.columns,
            "recipe": held.recipe.to_plain(),
            "settings": plain_settings(held.fit.settings),
            "derived": {
                name: [
                    None if isinstance(each, pl.Series) else (each.dtype.str, each.shape)
                    for each in entry
                ]
                for name, entry in entries.items()
            },
        }
    )
    for each in (each for entry in entries.values() for each in entry):
        if isinstance(each, pl.Series):
            yield _arrow(each.alias("0").to_frame())
        else:  # Like bytes of sorted numbers compress well once they are side by side.
            yield zlib.compress(
                np.ravel(each).view(np.uint8).reshape(-1, each.itemsize).T.tobytes(), 1
            )


def _unpacked(content: bytes, form: Any) -> Any:
    if form is None:
        return pl.read_ipc(content).to_series()
    planes = np.frombuffer(zlib.decompress(content), np.uint8).reshape(
        np.dtype(form[0]).itemsize, -1
    )
    return planes.T.copy().view(form[0]).reshape(form[1])


def _chosen(manifest: Any, function: Weighting | None) -> tuple[Recipe, Any]:
    plain, chosen = manifest["recipe"], manifest["settings"]
    weights = plain["candidates"]["weights"]
    if (_FUNCTION in weights) != callable(function):
        raise InputError(
            "It was fitted with a function for weights, which a file cannot hold. "
            "Give it again: load(path, weights=function)."
            if _FUNCTION in weights
            else "It was fitted with no function for weights, so it takes none."
        )
    weights[:] = [function if each == _FUNCTION else each for each in weights]
    chosen["weights"] = function if chosen["weights"] == _FUNCTION else chosen["weights"]
    return Recipe.from_plain(plain), settings_from(chosen)


def _checked_json(file: sqlite3.Connection, table: str) -> Any:
    ((text, digest),) = file.execute(f"SELECT json, digest FROM {table}")
    if hashlib.sha256(text).digest() != digest:
        raise InputError(DAMAGED)
    return json.loads(text)


def _text(plain: Any) -> bytes:
    return json.dumps(plain, default=lambda _: _FUNCTION).encode()


def _arrow(table: pl.DataFrame) -> bytes:
    # The newer layout of text would carry along the bytes of other rows.
    table.write_ipc(
        arrow := io.BytesIO(), compression="uncompressed", compat_level=pl.CompatLevel.oldest()
    )
    return arrow.getvalue()


def _digest(content: bytes, *numbers: int) -> int:
    prefix = b"".join(number.to_bytes(8, signed=True) for number in numbers)
    return int.from_bytes(hashlib.sha256(prefix + content).digest())
