"""Check a contender's answers against true distances."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def grader(distances: NDArray[np.float64], k: int) -> Callable[[Any], float]:
    """Given the first queries' true distances, count the ids that are within the k-th's."""
    kth = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]

    def grade(ids: Any) -> float:
        ids = np.sort(np.asarray(ids[: len(distances)]), axis=1)
        near = np.take_along_axis(distances, ids, axis=1) <= kth + 1e-12 * np.abs(kth)
        return float(np.mean(near & (np.diff(ids, axis=1, prepend=-1) > 0)))

    return grade
