"""Check the arrays that users give as a metric's parameters."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError

_LARGEST = 1e100  # and for a weight that is not zero, the inverse of the smallest


def as_parameter(values: Any, name: str, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Give a float64 copy of an array of finite numbers in this shape."""
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"The metric's {name} must be numbers: {error}") from error
    if array.shape != shape:
        raise InputError(
            f"The metric's {name} must have the shape {shape}, to suit the columns, "
            f"not {array.shape}."
        )
    if not (np.abs(array) <= _LARGEST).all():
        raise InputError(f"The metric's {name} must be finite, and at most {_LARGEST:g} in size.")
    return array


def as_weights(values: Any, columns: int) -> NDArray[np.float64]:
    """Give a weight for each column: by default, 1."""
    if values is None:
        return np.ones(columns)
    weights = as_parameter(values, "weights", (columns,))
    if (weights < 0).any() or not weights.any():
        raise InputError("The metric's weights must not be negative, nor all be zero.")
    if weights[weights > 0].min() < 1 / _LARGEST:
        raise InputError(f"The metric's weights must be 0, or at least {1 / _LARGEST:g}.")
    return weights


def check_spread(offsets: NDArray[np.float64]) -> None:
    """Require that each column that varies has a variance that could be a parameter."""
    sizes, most = np.abs(offsets).max(axis=0), _LARGEST**0.4
    if (beyond := (sizes > most) | ((sizes > 0) & (sizes < 1 / most))).any():
        raise InputError(
            f"Column {beyond.argmax()} varies by about {sizes[beyond.argmax()]:.0e}, but a "
            f"variance is estimated only from {1 / most:.0e} to {most:.0e}. Rescale it."
        )
