"""What every search method is given and what it answers.

A method may assume that its input is checked: `Index` is the only door to it.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, inline
from nearkin.kernels.lanes import LINE_BYTES, prefetch

_NO_NUMBERS = np.empty(0, np.int64)


class Hits(NamedTuple):
    """Each query's neighbours, nearest first, and at equal distances the lower id first.

    `ids` and `distances` are (queries, k). `counts` says how many of a query's places are
    filled; the rest hold id -1 at infinity.
    """

    ids: NDArray[np.int64]
    distances: NDArray[np.float64]
    counts: NDArray[np.int64]

    def of_queries(self, chosen: slice | NDArray[Any]) -> Hits:
        """Give the hits of some of the queries."""
        return Hits(self.ids[chosen], self.distances[chosen], self.counts[chosen])


def blank_hits(queries: int, k: int) -> Hits:
    """Allocate hits with no place filled. A method leaves the padding to `Index`."""
    both = np.empty((2, queries, k))  # One large allocation is reused; two are unmapped.
    return Hits(both[0].view(np.int64), both[1], np.zeros(queries, np.int64))


def padded_hits(hits: Hits, k: int) -> Hits:
    """Put id -1 at infinity in the places that are not filled, and widen the hits to k."""
    ids, distances, counts = hits
    if (counts < (width := ids.shape[1])).any():
        unfilled = np.arange(width) >= counts[:, None]
        ids[unfilled], distances[unfilled] = -1, np.inf
    if k == width:
        return hits
    spare = (0, 0), (0, k - width)
    return Hits(
        np.pad(ids, spare, constant_values=-1),
        np.pad(distances, spare, constant_values=np.inf),
        counts,
    )


@inline
def prefetch_hits(hits: Hits, query: int) -> None:
    """Start fetching where a query's first hits will go."""
    start = query * hits.ids.strides[0]
    for line in range(0, 3 * LINE_BYTES, LINE_BYTES):
        prefetch(as_int(hits.ids.ctypes.data) + start + line)
        prefetch(as_int(hits.distances.ctypes.data) + start + line)


class Eligibility(NamedTuple):
    """Which rows each query may be given. A rule whose arrays are empty is not in force.

    The rules apply before ranking. Leaving out one id is leaving out a group, with the ids as
    the groups. "Earlier than" and "same as" are spans of a key that sorts rows that way.
    """

    allowed: NDArray[np.bool_] = np.empty(0, np.bool_)  # [row], for every query alike
    groups: NDArray[np.int64] = _NO_NUMBERS  # [row]
    left_out: NDArray[np.int64] = _NO_NUMBERS  # [query]: the group that it may not be given
    keys: NDArray[np.int64] = _NO_NUMBERS  # [row]
    starts: NDArray[np.int64] = _NO_NUMBERS  # [query]: it may be given start <= key < stop
    stops: NDArray[np.int64] = _NO_NUMBERS  # [query]
    # [query]: no row farther than this is wanted. It only saves work, so a method may ignore it.
    radii: NDArray[np.float64] = np.empty(0)

    def of_queries(self, chosen: slice | NDArray[np.intp]) -> Eligibility:
        """Give the rules for some of the queries."""
        return self._taken(chosen, "left_out", "starts", "stops", "radii")

    def of_rows(self, chosen: slice | NDArray[np.intp]) -> Eligibility:
        """Give the rules for some of the rows."""
        return self._taken(chosen, "allowed", "groups", "keys")

    def _taken(self, chosen: slice | NDArray[np.intp], *names: str) -> Eligibility:
        taken = {name: rule[chosen] for name in names if len(rule := getattr(self, name))}
        return self._replace(**taken) if taken else self


EVERY_ROW = Eligibility()


@inline
def is_restricted(rules: Eligibility) -> bool:
    """Tell whether any rule is in force."""
    return len(rules.allowed) + len(rules.left_out) + len(rules.starts) > 0


@inline
def is_eligible(rules: Eligibility, query: int, row: int) -> bool:
    """Tell whether a query may be given a row."""
    if len(rules.allowed) and not rules.allowed[row]:
        return False
    if len(rules.left_out) and rules.groups[row] == rules.left_out[query]:
        return False
    return not len(rules.starts) or rules.starts[query] <= rules.keys[row] < rules.stops[query]


class Plan(NamedTuple):
    """Which method searches, and why."""

    method: str
    reason: str


class Method(Protocol):
    """A way of searching. Every exact method gives the same answers, bit for bit."""

    def nearest(self, queries: NDArray[Any], k: int, rules: Eligibility) -> Hits:
        """Find the k nearest eligible rows for each query."""


class PlannedMethod(Method, Protocol):
    """A method that can say why it was chosen."""

    plan: Plan
