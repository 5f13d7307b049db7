"""Sums and products over whole float64 vectors of any length."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import inline
from nearkin.kernels.lanes import DOUBLES, filled, load_doubles, pairwise_total

type Vector = NDArray[np.float64]
type Row = NDArray[np.floating]  # may be the caller's own memory, so it is only read


NUMPY_BLOCK = 128


def sum_of(term: Callable[[Any, Any], Any]) -> Callable[[Row, Row], float]:
    """Compile the sum over columns of `term`, which serves both lanes and single numbers.

    The order is NumPy's for up to 128 columns, so that there even near ties fall the same way.
    """
    compiled = inline(term)

    @inline
    def summed(left: Row, right: Row) -> float:
        whole = len(left) & -DOUBLES
        paired = whole & -2 * DOUBLES if len(left) > NUMPY_BLOCK else 0
        sums = others = filled(0.0)
        for start in range(0, paired, 2 * DOUBLES):  # Two chains of additions overlap.
            sums += compiled(load_doubles(left, start), load_doubles(right, start))
            others += compiled(
                load_doubles(left, start + DOUBLES), load_doubles(right, start + DOUBLES)
            )
        for start in range(paired, whole, DOUBLES):
            sums += compiled(load_doubles(left, start), load_doubles(right, start))
        result: float = pairwise_total(sums + others)
        for column in range(whole, len(left)):
            result += compiled(np.float64(left[column]), np.float64(right[column]))
        return result

    return summed


dot = sum_of(lambda left, right: left * right)


@inline
def multiply(vector: Row, factor: float, out: Vector) -> None:
    """Scale a vector, which may be `out` itself."""
    for column in range(len(vector)):
        out[column] = vector[column] * factor
