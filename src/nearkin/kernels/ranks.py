"""Replace values by their ranks among stored ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import kernel
from nearkin.kernels.vectors import Vector


class Steps(NamedTuple):
    """The stored values of some columns, end to end, each with its rank."""

    sources: NDArray[np.int64]  # [column]: its place in a row
    targets: NDArray[np.int64]  # [column]: where its rank goes
    starts: NDArray[np.int64]  # [column + 1]
    levels: Vector
    shares: Vector


@kernel
def write_ranks(steps: Steps, values: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    """Interpolate between the stored values, and hold level beyond them. NaN stays NaN."""
    levels, shares = steps.levels, steps.shares
    for column in range(len(steps.sources)):
        first, last = steps.starts[column], steps.starts[column + 1] - 1
        for row in range(len(values)):
            value, low, size = values[row, steps.sources[column]], first, last + 1 - first
            while size > 1:
                low += (size >> 1) * (levels[low + (size >> 1)] <= value)
                size -= size >> 1
            rank = shares[low] + 0 * value
            if low < last and value > levels[low]:
                slope = (shares[low + 1] - rank) / (levels[low + 1] - levels[low])
                rank = min(rank + slope * (value - levels[low]), shares[low + 1])
            out[row, steps.targets[column]] = rank
