"""What a fit worked out from its rows, by name, so that it can outlast those rows."""

from collections.abc import Callable
from typing import Any

from nearkin.errors import InputError

type Entry = tuple[Any, ...]  # NumPy arrays and Polars series


def require_sound(is_sound: Any, name: str) -> None:
    """Kernels check no bounds, and anyone can give a file the right checksums."""
    if not is_sound:
        raise InputError(f"It is damaged: its {name} do not fit its rows.")


class Ledger:
    """The first to ask for a name works its entry out, and all others recall that.

    Model files hold the entries, so a name must keep its meaning.
    """

    def __init__(self, entries: dict[str, Entry] | None = None) -> None:
        self.entries, self._made = dict(entries or {}), dict[str, Any]()

    def __contains__(self, name: str) -> bool:
        return name in self.entries

    def __call__(self, name: str, work: Callable[[], Entry]) -> Entry:
        if name not in self.entries:
            self.entries[name] = work()
        return self.entries[name]

    def made[Made](self, name: str, make: Callable[..., Made], work: Callable[[], Entry]) -> Made:
        """Give an object that is made from an entry, just once."""
        if name not in self._made:
            self._made[name] = make(*self(name, work))
        return self._made[name]
