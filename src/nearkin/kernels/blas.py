"""Keep BLAS to one thread.

On our small matrices its threads cost more than they gain, they spin beside ours, and their
number changes the rounding.
"""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any

from threadpoolctl import threadpool_limits


class _Limit:
    """The setting is the whole process's, so it lasts from the first caller in to the last out."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._guard, self._callers = threading.Lock(), 0
        self._limits: Any = None

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._guard:
            self._limits = self._limits or threadpool_limits(1, user_api="blas")
            self._callers += 1
        try:
            yield
        finally:
            with self._guard:
                self._callers -= 1
                if not self._callers:
                    self._limits.restore_original_limits()
                    self._limits = None


one_blas_thread = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=one_blas_thread.reset)
