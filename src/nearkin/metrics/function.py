"""A user's own function of two vectors."""

import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types

from nearkin.errors import InputError
from nearkin.kernels.linking import Socket
from nearkin.kernels.vectors import Row, Vector, multiply
from nearkin.metrics.protocol import Metric

_VECTOR = types.Array(types.float64, 1, "C", readonly=True)
_SOCKET = Socket(types.float64, _VECTOR, _VECTOR)
_call = _SOCKET.call
NOT_A_DISTANCE = "The metric function must give a finite number: not NaN, infinity or an array."


class Function(Metric):
    """Nothing is known of it, so every row is measured. With no `address`, Python calls it."""

    can_be_negative = True
    suits_tables = False
    has_keys = False
    is_euclidean = False
    is_monotone = False
    allows_missing = True
    function: Callable[[Vector, Vector], float]

    @classmethod
    def of(cls, function: Callable[..., Any], keywords: dict[str, Any]) -> Function:
        """Compile the function if Numba can. It sees global variables as they are now."""
        compiled = None if keywords else _compiled(function)
        metric = cls(address=_SOCKET.address_of(compiled, _VECTOR) if compiled else 0)
        metric.function = compiled or functools.partial(function, **keywords)
        return metric

    @property
    def largest_value(self) -> float:
        return sys.float_info.max

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        multiply(row, 1.0, scratch)
        distance = _call(self.address, (query, scratch))
        if not abs(distance) < np.inf:
            raise InputError(NOT_A_DISTANCE)
        return distance


def _compiled(function: Callable[..., Any]) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            plain = getattr(function, "py_func", function)
            compiled = numba.njit(boundscheck=True, error_model="numpy")(plain)
            compiled.compile(types.float64(_VECTOR, _VECTOR))
            return compiled
    except Exception:  # Numba has no one type for all that it cannot compile.
        return None
