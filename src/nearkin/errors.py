"""What nearkin raises and warns with."""

import difflib
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).parent / "_")[:-1]
_MOST_LISTED = 12


class InputError(ValueError):
    """The caller's data or settings cannot be used. The message names the cause."""


class NearkinWarning(UserWarning):
    """Something was set aside or assumed on the caller's behalf."""


def note(message: str) -> None:
    """Warn, pointing at the line of the caller's own code."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, NearkinWarning, stacklevel=level)


def listed(values: Iterable[object]) -> str:
    """Quote values for a message, or the first few of many."""
    quoted = [repr(value) for value in values]
    more = f" and {len(quoted) - _MOST_LISTED:,} more" if len(quoted) > _MOST_LISTED else ""
    return ", ".join(quoted[:_MOST_LISTED]) + more


def choices(wanted: object, known: Iterable[str]) -> str:
    """Say what an unknown name could have been."""
    known = list(known)
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(str(wanted).lower(), by_lower_case, n=1, cutoff=0.75)
    guess = f"Did you mean {by_lower_case[close[0]]!r}? " if close else ""
    return f"{guess}Choose from {listed(known)}."
