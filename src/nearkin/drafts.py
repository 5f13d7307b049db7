"""Write a file so that it appears whole or not at all."""

import contextlib
import glob
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from nearkin.errors import FileError


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a new file beside `path`, which takes its place if the block ends well."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        if target.exists() and not target.is_file():
            raise OSError("It is not a plain file")
        clear_drafts(target)
        with draft.open("xb") as held:
            _claim(held)
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            os.fsync(held.fileno())
            if os.name == "posix":  # The claim must last until the draft is gone.
                draft.replace(target)
                os.fsync(folder := os.open(target.parent, os.O_RDONLY))  # as must the new name
                os.close(folder)
        if draft.exists():
            draft.replace(target)
    except OSError as error:
        raise FileError(f"Cannot write {path}. {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def clear_drafts(target: Path) -> None:
    """Delete any that a killed process left, as they hold rows that may since have been removed."""
    for draft in target.parent.glob(f".{glob.escape(target.name[:100])}.{'[0-9a-f]' * 8}.part"):
        with contextlib.suppress(OSError):
            with draft.open("rb") as held:
                is_abandoned = draft.stat().st_size > 0 and _claim(held)
            if is_abandoned:
                draft.unlink()


def _claim(file: IO[bytes]) -> bool:
    """Windows needs no lock, as it will not delete an open file."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True
