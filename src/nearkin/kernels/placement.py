"""Have Linux wake helper threads on other cores than their caller's.

In a virtual machine an idle core looks unavailable, so a helper is queued behind the thread that
woke it. The two then share a core for some 50 ms, which is longer than most searches.
"""

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Iterator


class Placement:
    """Bars sleeping helpers from one core. Each lifts its own bar on waking."""

    def __init__(self) -> None:
        self._barred: dict[int, int | None] = {}  # for each sleeping thread, the core
        self._cores: set[int] = set()
        self._this_core = ctypes.PyDLL(None).sched_getcpu if sys.platform == "linux" else None

    def keep_off_this_core(self) -> None:
        """Call before waking helpers, on a thread that will work beside them."""
        if self._this_core is None:
            return
        core, self._cores = self._this_core(), os.sched_getaffinity(0)
        for thread, barred in self._barred.copy().items():
            if barred != core:
                self._barred[thread] = core
                _allow(thread, self._cores - {core})

    @contextlib.contextmanager
    def asleep(self) -> Iterator[None]:
        """Mark the block in which a helper waits for work."""
        thread = threading.get_native_id()
        self._barred.setdefault(thread, None)
        yield
        if self._barred.pop(thread) is not None:
            _allow(thread, self._cores)


def _allow(thread: int, cores: set[int]) -> None:
    with contextlib.suppress(OSError):  # No other core, or a sandbox: only speed is at stake.
        os.sched_setaffinity(thread, cores)
