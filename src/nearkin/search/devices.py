"""Where an index keeps its rows and does its work."""

import importlib.util
import re
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.metrics import Metric
from nearkin.search import checks
from nearkin.search.protocol import Method
from nearkin.search.scan import Scan

Array: TypeAlias = Any  # NumPy's, or a tensor if it was given to us on a card


class Device:
    """The processor. A card extends it to arrays in the card's memory."""

    name = "cpu"

    def as_numbers(self, values: Any, name: str) -> Array:
        """Give an array that this device can read, without a copy if it already is one."""
        return checks.as_numbers(values, name)

    def check_values(self, array: Array, largest: float, name: str) -> None:
        """Refuse NaN, infinity and values whose distances could overflow."""
        checks.check_values(array, largest, name)

    def keep(self, rows: Array, copy: bool) -> Array:
        """Give the rows as the index will hold them."""
        kept = np.array(rows, order="C") if copy else rows.view()
        kept.flags.writeable = False
        return kept

    def fetch(self, queries: Array) -> Array:
        """Bring queries to where they will be read."""
        return queries

    def on_host(self, array: Array) -> NDArray[Any]:
        """Give an array in the processor's memory."""
        return array

    def like(self, rows: Array, others: Array) -> Array:
        """Put rows where others are, and in their type if that changes no value."""
        if rows.dtype == others.dtype:
            return rows
        with np.errstate(all="ignore"):
            cast = rows.astype(others.dtype)
        return cast if np.array_equal(cast.astype(np.float64), rows) else rows

    def join(self, parts: list[Array]) -> Array:
        """Stack rows in a new array, whose type changes no value as float64 would read it."""
        return self.keep(np.concatenate(parts), copy=False)

    def method(self, metric: Metric, rows: Array, ids: NDArray[np.int64]) -> Method:
        """Build a way of searching the rows."""
        return Scan(metric, rows, ids)


def open_device(name: Any) -> Device:
    """Find the device that a user names, or say what it lacks."""
    if (name := str(name)) == "cpu":  # `torch.device` reads as its name too.
        return Device()
    if not (match := re.fullmatch(r"cuda(?::([0-9]{1,2}))?", name)):
        raise InputError(f"Unknown device {name!r}. Use 'cpu', 'cuda', or a card such as 'cuda:1'.")
    if missing := [each for each in ("torch", "triton") if not importlib.util.find_spec(each)]:
        raise InputError(
            f"The device {name!r} needs {' and '.join(missing)}. "
            "Install nearkin's extra 'gpu', or use the device 'cpu'."
        )
    from nearkin.search.cuda import card, device  # PyTorch takes seconds to import.

    return device.CardDevice(name, card.open_card(int(match[1]) if match[1] else None))
