"""Turn vectors so that the columns that tell them apart come first, and tiles can stop early.

Turning keeps distances. It is a reordering of the columns or, where that pays, a rotation.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.blas import one_blas_thread
from nearkin.kernels.compiling import allocating, inner
from nearkin.kernels.lanes import DOUBLES, load, store
from nearkin.kernels.matrix import aligned_rows
from nearkin.kernels.products import TOGETHER, as_panels, multiply_by

AT_ONCE = 32  # enough vectors to turn at one time
_PANEL = 2 * DOUBLES
_ROTATED_WIDTHS = range(128, 2049)
_ROWS_PER_COLUMN = 128  # with fewer, rotating a query costs more than it saves
_SAMPLE_PER_COLUMN = 4
_WORTHWHILE_SHIFT = 0.15  # of the variance, into the first third of the columns


class Axes(NamedTuple):
    """Either the columns' order, or a rotation about an origin."""

    columns: NDArray[np.int32]
    origin: NDArray[np.float64]  # [padded column]
    panels: NDArray[np.float64]  # [new column // 16, old column, new column % 16], or empty


def sample_to_rotate(rows: int, width: int, sketched_share: float) -> int:
    """Give how many rows to fit a rotation to; none if it cannot pay.

    Where a sketch holds much of the variance, the tree already spares most of the work, and a
    rotation would only crowd that variance into a few coarse codes.
    """
    hopeful = width in _ROTATED_WIDTHS and rows >= _ROWS_PER_COLUMN * width and sketched_share < 0.5
    return _SAMPLE_PER_COLUMN * width if hopeful else 0


def fit_axes(
    sample: NDArray[np.float64], origin: NDArray[np.float64], width: int, may_rotate: bool
) -> Axes:
    """Choose the axes from some typical embedded rows."""
    offsets = (sample - origin)[:, :width]
    offsets /= max(offsets.max(), -offsets.min()) or 1
    spreads = np.einsum("ij,ij->j", offsets, offsets)
    columns = np.argsort(-spreads, kind="stable").astype(np.int32)
    rotation = _rotation(offsets, columns) if may_rotate else None
    panels = as_panels(np.empty((width, 0)) if rotation is None else rotation)
    return Axes(columns, origin, panels)


def _rotation(
    offsets: NDArray[np.float64], columns: NDArray[np.int32]
) -> NDArray[np.float64] | None:
    """Give the principal axes, if they beat the widest columns on rows that did not shape them."""
    (trial, fitted), width = np.split(offsets, [len(offsets) // 16]), len(columns)
    with one_blas_thread():
        axes = np.linalg.eigh(fitted.T @ fitted).eigenvectors[:, ::-1].copy()
        shift = np.sum((trial @ axes[:, : width // 3]) ** 2) - np.sum(
            trial[:, columns[: width // 3]] ** 2
        )
        if shift <= _WORTHWHILE_SHIFT * np.sum(trial**2):
            return None
        # No tile stops within the first axes, so mix them: a row's largest value sets its step.
        mixed = width // 4
        axes[:, :mixed] @= np.linalg.qr(np.random.default_rng(0).standard_normal((mixed, mixed))).Q
    return axes


@allocating
def vectors_to_turn(axes: Axes, count: int) -> NDArray[np.float64]:
    """Allocate zeroed vectors, with the spare rows and columns that `turn` needs."""
    width = len(axes.columns)
    return aligned_rows(-(-count // TOGETHER) * TOGETHER, -(-width // _PANEL) * _PANEL, np.float64)


@inner
def turn(axes: Axes, vectors: NDArray[np.float64], count: int, copies: NDArray[np.float64]) -> None:
    """Turn `vectors[:count]` in place. The more `copies` holds, the less the rotation is read."""
    if not len(axes.panels):
        for row in range(count):
            vector, copy = vectors[row], copies[0]
            for start in range(0, len(vector), DOUBLES):
                store(copy, start, load(vector, start))
            for place in range(len(axes.columns)):
                vector[place] = copy[np.uint32(axes.columns[place])]
        return
    for first in range(0, count, len(copies)):
        size = min(count - first, len(copies))
        for row in range(size):
            for start in range(0, len(axes.origin), DOUBLES):
                store(
                    copies[row], start, load(vectors[first + row], start) - load(axes.origin, start)
                )
        multiply_by(axes.panels, copies, size, vectors[first:])
