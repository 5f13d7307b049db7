"""Multiply a few vectors by a matrix, in either float type, with the same sums for any batch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import inline
from nearkin.kernels.lanes import LINE_BYTES, Lanes, load, multiply_add, padded, store
from nearkin.kernels.matrix import aligned_zeros

TOGETHER = 4  # vectors


def as_panels(matrix: NDArray[Any]) -> NDArray[Any]:
    """Cut a matrix into [panel, row, column in panel], two vectors wide and padded with zeros."""
    (rows, columns), width = matrix.shape, 2 * LINE_BYTES // matrix.itemsize
    panels = aligned_zeros((padded(columns, width) // width, rows, width), matrix.dtype.type)
    whole = np.pad(matrix, ((0, 0), (0, -columns % width)))
    panels[:] = whole.reshape(rows, len(panels), width).swapaxes(0, 1)
    return panels


@inline
def multiply_by(panels: NDArray[Any], vectors: NDArray[Any], count: int, out: NDArray[Any]) -> None:
    """Write `vectors[:count] @ matrix`. Both arrays run on to a multiple of `TOGETHER` rows."""
    for panel in range(len(panels)):
        for row in range(0, count, TOGETHER):
            _multiply(panels[panel], vectors[row:], out[row:], panel * panels.shape[2])


@inline
def _multiply(panel: NDArray[Any], vectors: NDArray[Any], out: NDArray[Any], start: int) -> None:
    zeros, half = load(panel[0], 0) * 0.0, LINE_BYTES // panel.itemsize
    a = b = c = d = (zeros, zeros)
    for column in range(len(panel)):
        weights = load(panel[column], 0), load(panel[column], half)
        a, b = _add(a, weights, vectors[0, column]), _add(b, weights, vectors[1, column])
        c, d = _add(c, weights, vectors[2, column]), _add(d, weights, vectors[3, column])
    for row, (low, high) in enumerate((a, b, c, d)):
        store(out[row], start, low)
        store(out[row], start + half, high)


@inline
def _add(
    sums: tuple[Lanes, Lanes], weights: tuple[Lanes, Lanes], value: float
) -> tuple[Lanes, Lanes]:
    return multiply_add(weights[0], value, sums[0]), multiply_add(weights[1], value, sums[1])
