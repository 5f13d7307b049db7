"""Tell whoever is listening how far long work has come."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

type Advance = Callable[[float], object]
type Listener = Callable[[str, float | None], contextlib.AbstractContextManager[Advance]]

listener: contextvars.ContextVar[Listener | None] = contextvars.ContextVar("listener", default=None)


@contextlib.contextmanager
def working(name: str, steps: float | None) -> Iterator[Advance]:
    """Announce work of this many steps, if known, and give a function to count them with."""
    if (listen := listener.get()) is None:
        yield lambda _: None
        return
    with listen(name, steps) as advance:
        yield advance
