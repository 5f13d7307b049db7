"""Raise lanes to any power. The C library's `pow` takes one number at a time."""

import math

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import inline
from nearkin.kernels.lanes import (
    Lanes,
    exponent_of,
    maximum,
    minimum,
    nearest_whole,
    power_of_two,
    root,
    where,
)

_MOST_MULTIPLIED = 16
_LIFT = 200  # doublings that make any subnormal number normal
# Series for log2((1 + s) / (1 - s)) / s in s², and for 2**x, with the highest power first.
_LOGARITHM = np.array([2 / (2 * n + 1) / math.log(2) for n in reversed(range(12))])
_EXPONENTIAL = np.array([math.log(2) ** n / math.factorial(n) for n in reversed(range(16))])


@inline
def raised(base: Lanes, power: float) -> Lanes:
    """Give base**power, where the base is finite and not negative, and the power above 0.

    Small whole powers are exact where they can be. Others are right to about 15 digits, less one
    for each digit in the result's exponent.
    """
    whole = int(min(power, _MOST_MULTIPLIED))
    if power - whole != 0 and power - whole != 0.5:
        return where(base > 0, _two_to_the(_log2(base) * power), 0.0)
    result = base if power == whole else root(base)
    for _ in range(whole - (power == whole)):
        result = result * base
    return result


@inline
def _log2(number: Lanes) -> Lanes:
    lifted = number * 2.0**_LIFT
    exponent = exponent_of(lifted * math.sqrt(2))
    near_one = lifted * power_of_two(0.0 - exponent)
    step = (near_one - 1) / (near_one + 1)
    return exponent - _LIFT + _series(_LOGARITHM, step * step) * step


@inline
def _two_to_the(exponent: Lanes) -> Lanes:
    exponent = minimum(maximum(exponent, -1022.0), 1023.0)
    whole = nearest_whole(exponent)
    return _series(_EXPONENTIAL, exponent - whole) * power_of_two(whole)


@inline
def _series(terms: NDArray[np.float64], x: Lanes) -> Lanes:
    """Take four terms at a step, so that fewer operations wait for each other."""
    square, result = x * x, x * 0
    for n in range(0, len(terms), 4):
        four = (x * terms[n] + terms[n + 1]) * square + (x * terms[n + 2] + terms[n + 3])
        result = result * (square * square) + four if n else four
    return result
