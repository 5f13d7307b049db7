"""Open a model's file, and read or replace the whole of it."""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from nearkin.drafts import clear_drafts, replacing
from nearkin.errors import FileError, InputError
from nearkin.model import layout
from nearkin.model.holdings import Holdings
from nearkin.voting import Weighting

_PATIENCE = 3600  # seconds: another writer may be refitting
# Another tool may have left the file in WAL mode, where erased rows linger. macOS needs fullfsync.
_FOR_WRITING = (
    "PRAGMA journal_mode = DELETE; PRAGMA secure_delete = ON; "
    "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON"
)
_FAULTS = OSError, sqlite3.Error, zlib.error, MemoryError, pl.exceptions.PolarsError
_MISREAD = ValueError, TypeError, LookupError, AttributeError


def located(path: str | os.PathLike[str]) -> Path:
    """Give a path that a change of folder cannot redirect."""
    return Path(path).expanduser().resolve()


@contextlib.contextmanager
def transaction(path: Path, is_writing: bool = False) -> Iterator[sqlite3.Connection]:
    """Writers queue. A journal undoes an unfinished change, and is deleted with the old bytes.

    Nothing else in this process may open the file meanwhile, as closing it would drop the locks.
    """
    # Even a reader may have to undo a change whose writer was killed.
    address = f"{path.as_uri()}?mode=rw"
    with contextlib.closing(
        sqlite3.connect(address, timeout=_PATIENCE, isolation_level=None, uri=True)
    ) as file:
        if is_writing:
            file.executescript(_FOR_WRITING)
        file.execute("BEGIN IMMEDIATE" if is_writing else "BEGIN")
        yield file
        file.commit()


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong."""
    try:
        path.stat()
        yield
    except FileError:
        raise
    except (*_FAULTS, *_MISREAD) as error:
        if getattr(error, "sqlite_errorname", None) == "SQLITE_NOTADB" or path.is_dir():
            raise FileError.loading(path, InputError("It is not a nearkin model.")) from error
        raise FileError.loading(path, error) from error


@contextlib.contextmanager
def writing(path: Path) -> Iterator[sqlite3.Connection]:
    """A transaction that names the file if it cannot be written."""
    try:
        with transaction(path, is_writing=True) as file:
            yield file
    except sqlite3.Error as error:
        raise FileError(f"Cannot write {path}. {str(error).capitalize()}.") from error


def load(path: Path, function: Weighting | None) -> Holdings:
    """Read a file of any format."""
    with reading(path), transaction(path) as file:
        if layout.version_of(file) == 1:
            return layout.read_first_format(file, function)
        return layout.read(file, function)[0]


def save(path: Path, held: Holdings) -> None:
    """Replace the file at once, or leave it as it was."""
    if _is_sound(path):  # Others may have it open, so it must stay the same file.
        with writing(path) as file:
            layout.write(file, held)
        clear_drafts(path)
        return
    with replacing(path) as draft, contextlib.closing(sqlite3.connect(draft)) as file:
        try:
            file.execute("PRAGMA journal_mode = OFF")  # Nobody sees the draft until it is whole.
            layout.create(file)
            layout.write(file, held)
            file.commit()
        except sqlite3.Error as error:
            raise OSError(str(error).capitalize()) from error
        # It would be taken for the new file's own.
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)


def digest_of(held: Holdings) -> str:
    """Give the digest that a file of this model would have."""
    with contextlib.closing(sqlite3.connect(":memory:")) as file:
        layout.create(file)
        return layout.write(file, held)[0].digest


def looks_like_model(path: Path) -> bool:
    """Tell whether a file is marked as one, though it may be damaged or of a later format."""
    with contextlib.suppress(sqlite3.Error), transaction(located(path)) as file:
        return layout.is_marked(file)
    return False


def _is_sound(path: Path) -> bool:
    with contextlib.suppress(sqlite3.Error, ValueError), contextlib.ExitStack() as stack:
        if path.is_file() and layout.version_of(file := stack.enter_context(transaction(path))) > 1:
            return file.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    return False
