"""Rows of a table as the search holds them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import inline, kernel
from nearkin.kernels.vectors import Vector


class Lines(NamedTuple):
    """Sparse vectors, end to end, each in order of key."""

    starts: NDArray[np.int64]  # [line + 1]
    keys: NDArray[np.int32]
    values: Vector

    @classmethod
    def of(
        cls, lines: NDArray[np.integer], keys: NDArray[np.integer], values: Vector, count: int
    ) -> Lines:
        """Gather entries by their lines. Those of one line keep their order."""
        order, starts = np.argsort(lines, kind="stable"), np.zeros(count + 1, np.int64)
        np.cumsum(np.bincount(lines, minlength=count), out=starts[1:])
        return cls(starts, keys[order].astype(np.int32), values[order])

    @property
    def owners(self) -> NDArray[np.int64]:
        """The line of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


NO_LINES = Lines(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0))


class Points(NamedTuple):
    """Stored rows, or queries."""

    values: NDArray[np.float64]  # [point, slot]
    extras: Vector  # [point]: a term that it adds to all its distances
    texts: NDArray[np.int64]  # [point, column of text or tags]: a line of `tokens`
    tokens: Lines


@inline
def product(left: Lines, first: int, right: Lines, second: int) -> float:
    """Give the dot product of two lines."""
    one, other, total = left.starts[first], right.starts[second], 0.0
    while one < left.starts[first + 1] and other < right.starts[second + 1]:
        order = left.keys[one] - right.keys[other]
        total += left.values[one] * right.values[other] if order == 0 else 0.0
        one, other = one + (order <= 0), other + (order >= 0)
    return total


@kernel
def postings_of(points: Points, tokens: int) -> Lines:
    """List for each token the points that have it."""
    lines, starts = points.tokens, np.zeros(tokens + 2, np.int64)
    for line in points.texts.ravel():
        for entry in range(lines.starts[line], lines.starts[line + 1]):
            starts[lines.keys[entry] + 2] += 1
    for token in range(tokens):
        starts[token + 2] += starts[token + 1]
    members, values = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    for point in range(len(points.texts)):
        for line in points.texts[point]:
            for entry in range(lines.starts[line], lines.starts[line + 1]):
                place = starts[lines.keys[entry] + 1]
                members[place], values[place] = point, lines.values[entry]
                starts[lines.keys[entry] + 1] += 1
    return Lines(starts[:-1], members, values)
