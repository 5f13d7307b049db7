"""Keep rows on disk: in a temporary file that has no name, and goes when its array does."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import FileError, InputError

_RUN_VALUES = 1 << 22


def is_mapped(array: Any) -> bool:
    """Tell whether an array's values lie in a file."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return isinstance(array, mmap.mmap)


def in_runs(rows: NDArray[Any], kept: NDArray[np.bool_] | None = None) -> Iterator[NDArray[Any]]:
    """Give the rows, or those marked, a few megabytes at a time."""
    step = _RUN_VALUES // rows.shape[1] + 1
    for start in range(0, len(rows), step):
        run = rows[start : start + step]
        yield run if kept is None else run[kept[start : start + step]]


def spooled(runs: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Write runs of rows, all of one type and width, and map them as one read-only array."""
    with tempfile.TemporaryFile(buffering=0) as file:
        for run in runs:
            left = np.ravel(run).view(np.uint8).data
            try:
                while left:
                    left = left[file.write(left) :]
            except OSError as error:
                raise FileError(
                    f"Cannot keep the rows in {tempfile.gettempdir()}. {error.strerror}. "
                    "Set TMPDIR to a folder with more room."
                ) from error
        if not file.tell():
            raise InputError("There are no rows to index.")
        whole = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return np.frombuffer(whole, run.dtype).reshape(-1, run.shape[1])
