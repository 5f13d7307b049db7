"""How commands talk: results on standard output, notes and errors on standard error."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import typer

from nearkin.errors import InputError, NearkinWarning

BAD_INPUT = 2


def tell(message: str) -> None:
    """Write a line to standard error. A file's text must not reach the terminal as commands."""
    print("".join(each if each.isprintable() else " " for each in message), file=sys.stderr)


@contextlib.contextmanager
def speaking(subject: object) -> Iterator[None]:
    """Turn warnings into notes, and bad input into one message about `subject` and exit code 2."""

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        tell(f"Note: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", NearkinWarning)
        warnings.showwarning = show
        try:
            yield
        except InputError as error:
            tell(
                f"Error: {error}"
                if f" {subject}. " in str(error)
                else f"Error in {subject}: {error}"
            )
            raise typer.Exit(BAD_INPUT) from None
