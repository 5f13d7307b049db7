"""How commands talk: results on standard output; progress, notes and errors on standard error."""

import contextlib
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import typer
lazy from rich import progress as rich
lazy from rich.console import Console

from nearkin import progress
from nearkin.errors import InputError, NearkinWarning, printable

BAD_INPUT = 2
_PATIENCE = 0.5  # seconds before a bar appears


def tell(message: str) -> None:
    """Write a line to standard error."""
    print(printable(message), file=sys.stderr)


@contextlib.contextmanager
def speaking(subject: object) -> Iterator[None]:
    """Turn warnings into notes, and bad input into one message about `subject` and exit code 2."""
    told: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in told:  # Each batch of a file may bring the same one.
            told.add(str(message))
            tell(f"Note: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", NearkinWarning)
        warnings.showwarning = show
        try:
            with _bars() if sys.stderr.isatty() else contextlib.nullcontext():
                yield
        except InputError as error:
            names_file = str(error).startswith(("Cannot read", "Cannot load", "Cannot write"))
            tell(f"Error: {error}" if names_file else f"Error in {subject}: {error}")
            raise typer.Exit(BAD_INPUT) from None


@contextlib.contextmanager
def _bars() -> Iterator[None]:
    """Show the outermost work under way, once it has taken long enough to wonder about."""
    busy = threading.Lock()

    @contextlib.contextmanager
    def listen(name: str, steps: float | None) -> Iterator[progress.Advance]:
        if not busy.acquire(blocking=False):
            yield lambda _: None
            return
        done = rich.TaskProgressColumn(
            text_format_no_percentage="{task.completed:,.0f} rows" * (name != "Reading")
        )
        columns = (
            rich.TextColumn("{task.description}"),
            rich.BarColumn(),
            done,
            rich.TimeElapsedColumn(),
        )
        bar = rich.Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        )
        task, timer = bar.add_task(name, total=steps), threading.Timer(_PATIENCE, bar.start)
        timer.start()
        try:
            yield lambda count: bar.advance(task, count)
        finally:
            timer.cancel()
            timer.join()
            bar.live.stop()
            busy.release()

    token = progress.listener.set(listen)
    try:
        yield
    finally:
        progress.listener.reset(token)
