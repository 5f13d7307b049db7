"""A model as one SQLite file. docs/files.md describes the format."""

import contextlib
import hashlib
import io
import json
import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from nearkin.errors import InputError
from nearkin.learning.settings import Settings
from nearkin.model.recipe import Recipe, plain_settings, settings_from
from nearkin.model.stock import Stock
from nearkin.tables.writing import replacing
from nearkin.voting import Weighting

VERSION = 2
_APPLICATION = int.from_bytes(b"nkin")
_SCHEMA = (
    "CREATE TABLE manifest (json BLOB NOT NULL, digest BLOB NOT NULL)",
    "CREATE TABLE blocks (number INTEGER PRIMARY KEY, arrow BLOB NOT NULL)",
)
_BLOCK_BYTES = 1 << 20
_FUNCTION = "function"
_DAMAGED = "It is damaged: its contents do not match their checksums."


def save(path: str | os.PathLike[str], stock: Stock, recipe: Recipe, settings: Settings) -> None:
    """Replace the file at once, or leave it as it was."""
    columns = [stock.ids, *stock.frame]
    table = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    size, digests = max(_BLOCK_BYTES * len(table) // max(int(table.estimated_size()), 1), 1), []
    with replacing(path) as draft, contextlib.closing(sqlite3.connect(draft)) as file:
        try:
            # Nobody sees the draft until it is whole, so it needs no journal.
            file.executescript(
                f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {VERSION};"
                f"PRAGMA journal_mode = OFF; PRAGMA secure_delete = ON; {'; '.join(_SCHEMA)}"
            )
            for number, block in enumerate(table.iter_slices(size)):
                # The newer layout of text would carry along the bytes of other blocks' rows.
                block.write_ipc(
                    arrow := io.BytesIO(),
                    compression="uncompressed",
                    compat_level=pl.CompatLevel.oldest(),
                )
                file.execute("INSERT INTO blocks VALUES (?, ?)", (number, arrow.getbuffer()))
                digests.append(_digest(number, arrow.getvalue()))
            manifest = {
                "version": VERSION,
                "names": stock.frame.columns,
                "blocks": _sum(digests),
                "recipe": recipe.to_plain(),
                "settings": plain_settings(settings),
            }
            text = json.dumps(manifest, default=lambda _: _FUNCTION).encode()
            file.execute(
                "INSERT INTO manifest VALUES (?, ?)", (text, hashlib.sha256(text).digest())
            )
            file.commit()
        except sqlite3.Error as error:
            raise OSError(str(error).capitalize()) from error


def load(
    path: str | os.PathLike[str], function: Weighting | None
) -> tuple[Stock, Recipe, Settings]:
    """Nothing in the file is used until it has matched its checksum."""
    try:
        manifest, blocks = _read(Path(path).expanduser())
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
        ids, *columns = pl.concat([pl.read_ipc(block) for block in blocks], rechunk=True)
        frame = pl.DataFrame(dict(zip(manifest["names"], columns, strict=True)))
        return Stock(frame, ids), Recipe.from_plain(plain), settings_from(chosen)
    except (InputError, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(f"Cannot load {path}. {cause.rstrip('.')}.") from error
    except (
        sqlite3.Error,
        MemoryError,
        ValueError,
        TypeError,
        LookupError,
        pl.exceptions.PolarsError,
    ) as error:
        raise InputError(f"Cannot load {path}. It is damaged ({error}).") from error


def _read(path: Path) -> tuple[dict[str, Any], list[bytes]]:
    with path.open("rb") as stream:
        header = stream.read(100)
    if not header.startswith(b"SQLite format 3\0") or int.from_bytes(header[68:72]) != _APPLICATION:
        raise InputError("It is not a nearkin model.")
    if (version := int.from_bytes(header[60:64])) > VERSION:
        raise InputError(
            f"Its format is version {version}, and this nearkin reads up to {VERSION}. "
            "Upgrade nearkin."
        )
    with contextlib.closing(
        sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
    ) as file:
        file.execute("BEGIN")
        if tuple(sql for (sql,) in file.execute("SELECT sql FROM sqlite_master")) != _SCHEMA:
            raise InputError(_DAMAGED)
        ((text, digest),) = file.execute("SELECT json, digest FROM manifest")
        blocks = file.execute("SELECT number, arrow FROM blocks ORDER BY number").fetchall()
    if hashlib.sha256(text).digest() != digest:
        raise InputError(_DAMAGED)
    manifest = json.loads(text)
    if (manifest["version"], manifest["blocks"]) != (
        version,
        _sum(_digest(*each) for each in blocks),
    ):
        raise InputError(_DAMAGED)
    return manifest, [arrow for _, arrow in blocks]


def _digest(number: int, arrow: bytes) -> int:
    return int.from_bytes(hashlib.sha256(number.to_bytes(8, signed=True) + arrow).digest())


def _sum(digests: Iterable[int]) -> str:
    """A sum, so that one block can change without the others being read."""
    return f"{sum(digests) % 2**256:064x}"
