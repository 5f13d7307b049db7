"""Keep compiled kernels on disk, wherever Numba would, under a key that cannot go stale."""

import contextlib
import functools
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from nearkin.kernels.instructions import CHOSEN

_COMPILED_PACKAGES = ("kernels", "metrics", "search", "voting")


def cache_on_disk(dispatcher: Any) -> Any:
    """Give a Numba dispatcher our cache."""
    if not hasattr(dispatcher, "py_func"):
        raise ImportError("nearkin's kernels only run compiled. Unset NUMBA_DISABLE_JIT.")
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in every process.
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher


def is_compiled(dispatcher: Any) -> bool:
    """Tell whether a kernel is in memory, or seems to be on disk."""
    files = getattr(dispatcher._cache, "_cache_file", None)
    return bool(dispatcher.overloads or (files and files.exist()))


@functools.cache
def _source_stamp() -> bytes:
    """Digest all compiled source, as Numba's own stamp misses edits to a callee's file."""
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for package in _COMPILED_PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


@functools.cache
def _announce() -> None:
    logging.getLogger("nearkin").warning(
        "nearkin is compiling for this processor, which may take a minute. Later runs skip this."
    )


class _FilePerSignature:
    """Numba numbers a function's signatures in one index, so two processes can swap them."""

    def __init__(self, folder: str, name: str) -> None:
        # Numba writes an index before its data, so under an old name it could point at old code.
        stamp = hashlib.sha256(_source_stamp() + numba.__version__.encode()).hexdigest()[:8]
        self._folder, self._name = folder, f"{name}-{stamp}"

    def _file(self, key: object) -> IndexDataCacheFile:
        digest = hashlib.sha256(repr((key, CHOSEN.name)).encode()).hexdigest()[:16]
        return IndexDataCacheFile(self._folder, f"{self._name}-{digest}", _source_stamp())

    def exist(self) -> bool:
        return any(Path(self._folder).glob(f"{self._name}-*"))

    def load(self, key: object) -> object:
        if (found := self._file(key).load(key)) is None:
            _announce()
        return found

    def save(self, key: object, compiled: object) -> None:
        with contextlib.suppress(OSError):  # A full disk must not fail a search.
            self._file(key).save(key, compiled)


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _FilePerSignature(self.cache_path, self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that it needs to compile, which takes half a second."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
