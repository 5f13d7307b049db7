"""Sums and products over whole float64 vectors of any length."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import inline
from nearkin.kernels.lanes import DOUBLES, filled, load, pairwise_total

Vector: TypeAlias = NDArray[np.float64]


def sum_of(term: Callable[[Any, Any], Any]) -> Callable[[Vector, Vector], float]:
    """Compile the sum over columns of `term`, which serves both lanes and single numbers.

    The order is NumPy's for up to 128 columns, so that there even near ties fall the same way.
    """
    compiled = inline(term)

    @inline
    def summed(left: Vector, right: Vector) -> float:
        whole = len(left) & -DOUBLES
        sums = filled(0.0)
        for start in range(0, whole, DOUBLES):
            sums += compiled(load(left, start), load(right, start))
        result: float = pairwise_total(sums)
        for column in range(whole, len(left)):
            result += compiled(left[column], right[column])
        return result

    return summed


dot = sum_of(lambda left, right: left * right)


@inline
def multiply(vector: Vector, factor: float) -> None:
    """Scale a vector in place."""
    for column in range(len(vector)):
        vector[column] *= factor
