"""Keep BLAS to one thread.

On our small matrices its threads cost more than they gain, they spin beside ours, and their
number changes the rounding.
"""

import contextlib
import os
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController


class _Limit:
    """Some libraries have one setting for the process, and some have one for each thread.

    threadpoolctl lets only the thread that changed the first kind change it back. So a thread of
    our own holds it, from the first caller in to the last out.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._guard, self._callers, self._held = threading.Lock(), 0, contextlib.ExitStack()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._guard:
            if not self._callers:
                self._blas = ThreadpoolController().select(user_api="blas")
                self._held.enter_context(_held_elsewhere(self._blas))
            self._callers += 1
        try:
            with self._blas.limit(limits=1):
                yield
        finally:
            with self._guard:
                self._callers -= 1
                if not self._callers:
                    self._held.close()


@contextlib.contextmanager
def _held_elsewhere(blas: ThreadpoolController) -> Iterator[None]:
    begun, ended = threading.Event(), threading.Event()

    def hold() -> None:
        try:
            with blas.limit(limits=1):
                begun.set()
                ended.wait()
        finally:
            begun.set()

    (holder := threading.Thread(target=hold, daemon=True)).start()
    try:
        begun.wait()
        yield
    finally:
        ended.set()
        holder.join()


one_blas_thread = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=one_blas_thread.reset)
