"""What nearkin raises and warns with."""

import contextlib
import contextvars
import difflib
import operator
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import SupportsIndex

_PACKAGE = str(Path(__file__).parent / "_")[:-1]
_MOST_LISTED = 12


class InputError(ValueError):
    """The caller's data or settings cannot be used. The message names the cause."""


class FileError(InputError):
    """A file cannot be loaded or written. The message names it."""

    @classmethod
    def loading(cls, path: object, error: Exception) -> FileError:
        """Say what went wrong. An error that nobody foresaw means damage."""
        is_foreseen = isinstance(error, InputError | OSError)
        cause = getattr(error, "strerror", None) or str(error)
        cause = cause.rstrip(".") if is_foreseen else f"It is damaged ({cause})"
        return cls(f"Cannot load {path}. {cause}.")


def check_version(version: int, newest: int) -> None:
    """Refuse a file from a later release."""
    if version > newest:
        raise InputError(
            f"Its format is version {version}, and this nearkin reads up to {newest}. "
            "Upgrade nearkin."
        )


class BadCell(InputError):
    """A value that cannot be used. Whoever knows where its row came from renumbers it."""

    def __init__(self, column: str, row: int, fault: str, cure: str = "Mend the value") -> None:
        super().__init__(column, row, fault, cure)

    def __str__(self) -> str:
        column, row, fault, cure = self.args
        return f"Column {column!r} has {fault} in data row {row + 1:,}. {cure}, or empty the cell."


@contextlib.contextmanager
def renumbered(place_of: Callable[[int], SupportsIndex]) -> Iterator[None]:
    """Name any bad cell by its row in the caller's own table."""
    try:
        yield
    except BadCell as error:
        column, row, *rest = error.args
        raise BadCell(column, operator.index(place_of(row)), *rest) from None


class NearkinWarning(UserWarning):
    """Something was set aside or assumed on the caller's behalf."""


# Where notes are collected instead. They can quote cells, which a service must not log.
notebook: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("notes", default=None)


def note(message: str) -> None:
    """Warn, pointing at the line of the caller's own code."""
    if (notes := notebook.get()) is not None:
        notes.append(message)
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, NearkinWarning, stacklevel=level)


def noted[Result](work: Callable[[], Result]) -> tuple[Result, list[str]]:
    """Also give the notes that the work made."""
    token = notebook.set(notes := list[str]())
    try:
        return work(), list(dict.fromkeys(notes))
    finally:
        notebook.reset(token)


def shortened(text: str, most: int) -> str:
    """Cut text to so many characters."""
    return text if len(text) <= most else text[: most - 1] + "…"


def printable(text: str) -> str:
    """A file's text must not reach the terminal as commands."""
    return "".join(each if each.isprintable() else " " for each in text)


def listed(values: Iterable[object]) -> str:
    """Quote values for a message, or the first few of many."""
    quoted = [repr(value) for value in values]
    more = f" and {len(quoted) - _MOST_LISTED:,} more" if len(quoted) > _MOST_LISTED else ""
    return ", ".join(quoted[:_MOST_LISTED]) + more


def choices(wanted: object, known: Iterable[str], lead: str = "Choose from") -> str:
    """Say what an unknown name could have been."""
    known = list(known)
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(str(wanted).lower(), by_lower_case, n=1, cutoff=0.75)
    guess = f"Did you mean {by_lower_case[close[0]]!r}? " if close else ""
    return f"{guess}{lead} {listed(known)}."


def require_among(what: str, value: object, known: Iterable[str]) -> None:
    """Refuse a name that is not one of these."""
    if value not in (known := tuple(known)):
        raise InputError(f"Unknown {what} {value!r}. {choices(value, known)}")
