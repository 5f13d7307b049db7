"""The one place that decides how kernels are compiled and cached.

Nothing compiles at import. No kernel uses `fastmath`, so infinity keeps its meaning and a sum
has the same bits on every path. Threads come from `threads`, never from Numba's own pools,
which do not survive a fork or two callers at once.
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile

from nearkin.kernels.instructions import CHOSEN

Function = TypeVar("Function", bound=Callable[..., Any])

_COMPILED_PACKAGES = ("kernels", "metrics", "search", "voting")
_COMMON = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Without the runtime there is no reference counting, an atomic operation for each array passed.
# The price: such a function cannot allocate, and must not return an array to a `kernel`.
INNER_OPTIONS = {**_COMMON, "no_cpython_wrapper": True, "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = njit(nogil=True, **_COMMON)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in every process.
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inner(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return cast(Function, njit(**INNER_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Like `inner`, for a small function in a hot loop, where a call would cost too much."""
    return cast(Function, njit(forceinline=True, **INNER_OPTIONS)(function))


@functools.cache
def _source_stamp() -> bytes:
    """Digest all compiled source, as Numba's own stamp misses edits to a callee's file."""
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for package in _COMPILED_PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


class _FilePerSignature:
    """Numba numbers a function's signatures in one index, so two processes can swap them."""

    def __init__(self, folder: str, name: str) -> None:
        self._folder, self._name = folder, name

    def _file(self, key: object) -> IndexDataCacheFile:
        digest = hashlib.sha256(repr((key, CHOSEN.name)).encode()).hexdigest()[:16]
        return IndexDataCacheFile(self._folder, f"{self._name}-{digest}", _source_stamp())

    def load(self, key: object) -> object:
        return self._file(key).load(key)

    def save(self, key: object, compiled: object) -> None:
        with contextlib.suppress(OSError):  # A full disk must not fail a search.
            self._file(key).save(key, compiled)


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _FilePerSignature(self.cache_path, self._impl.filename_base)
