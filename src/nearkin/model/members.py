"""From cases back to the rows that they stand for."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Members(NamedTuple):
    """Each case's examples, end to end, in order of id."""

    starts: NDArray[np.int64]  # [case + 1]
    examples: NDArray[np.intp]
    ranks: NDArray[np.int64] | None = (
        None  # [case]: its place in order of first id, if all are here
    )

    @classmethod
    def of(cls, cases: NDArray[np.int64], ranks: NDArray[np.int64]) -> Members:
        """List them all, given each example's case and the rank of its id."""
        starts = np.append(0, np.cumsum(np.bincount(cases)))
        examples = np.argsort(cases * len(ranks) + ranks, kind="stable")
        return cls(starts, examples, np.argsort(np.argsort(ranks[examples[starts[:-1]]])))

    def among(self, allowed: NDArray[np.bool_] | None) -> Members:
        """Keep the allowed examples."""
        if allowed is None:
            return self
        kept = allowed[self.examples]
        return Members(np.append(0, np.cumsum(kept))[self.starts], self.examples[kept])

    def first(
        self, cases: NDArray[np.int64], most: int
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """List up to so many examples of each of these cases, with the case's place among them."""
        starts = self.starts[cases]
        places, offsets = spread(np.minimum(self.starts[cases + 1] - starts, most))
        return places, self.examples[starts[places] + offsets]


def spread(sizes: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For runs of these sizes, give each item's run and its place in that."""
    runs = np.repeat(np.arange(len(sizes)), sizes)
    return runs, np.arange(len(runs)) - (np.cumsum(sizes) - sizes)[runs]


def repeated(
    queries: NDArray[np.intp], places: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Given results in order of distinct query, list those of each asked row, with its position."""
    starts = np.searchsorted(queries, places)
    asked, offsets = spread(np.searchsorted(queries, places, "right") - starts)
    return asked, starts[asked] + offsets
