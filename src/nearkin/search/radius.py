"""Every row within a radius, and the uneven lists that hold them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import kernel
from nearkin.search.protocol import Hits
from nearkin.search.widening import Search, widening

_SCOUTS = 64  # queries that go first, to learn how many rows to ask for


class Lists(Sequence[NDArray[Any]]):
    """An array for each query. They lie end to end in `values`, divided at `starts`."""

    def __init__(self, values: NDArray[Any], starts: NDArray[np.int64]) -> None:
        self.values, self.starts = values, starts

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, query: Any) -> Any:
        if isinstance(query, slice):
            return [self[each] for each in range(len(self))[query]]
        query = range(len(self))[query]
        return self.values[self.starts[query] : self.starts[query + 1]]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self.values[start:stop] for start, stop in itertools.pairwise(self.starts.tolist()))

    def __repr__(self) -> str:
        return f"<{len(self):,} lists of {self.values.dtype}, {len(self.values):,} values in all>"


class Neighbours(NamedTuple):
    """Each query's rows within its radius, in the order of `Hits`, and with no padding."""

    ids: Lists
    distances: Lists
    counts: NDArray[np.int64]


def within(search: Search, radii: NDArray[np.float64], rows: int) -> Neighbours:
    """Gather each query's rows at its radius or less."""
    counts, parts = np.zeros(len(radii), np.int64), []

    def passes_radius(chosen: NDArray[np.intp], hits: Hits) -> NDArray[np.bool_]:
        return hits.distances[:, -1] > radii[chosen]

    def gather(queries: NDArray[np.intp], width: int) -> None:
        for chosen, hits in widening(search, queries, width, rows, passes_radius):
            parts.append((chosen, *_cut(hits, chosen, radii, counts)))

    is_scout = np.zeros(len(radii), np.bool_)
    is_scout[:: len(radii) // _SCOUTS + 1] = True
    if rows and len(radii):
        gather(np.flatnonzero(is_scout), 64)
        gather(np.flatnonzero(~is_scout), int(1.5 * np.quantile(counts[is_scout], 0.9)) + 16)
    starts = np.concatenate([[0], np.cumsum(counts)])
    ids, distances = np.empty(starts[-1], np.int64), np.empty(starts[-1])
    while parts:
        _spread(*parts.pop(), starts, ids, distances)
    return Neighbours(Lists(ids, starts), Lists(distances, starts), counts)


@kernel
def _cut(
    hits: Hits, chosen: NDArray[np.intp], radii: NDArray[np.float64], counts: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Count the chosen queries' hits that are within their radii, and give those end to end."""
    ids, distances, size = np.empty(hits.counts.sum(), np.int64), np.empty(hits.counts.sum()), 0
    for place, query in enumerate(chosen):
        count = 0
        while count < hits.counts[place] and hits.distances[place, count] <= radii[query]:
            ids[size + count] = hits.ids[place, count]
            distances[size + count] = hits.distances[place, count]
            count += 1
        counts[query], size = count, size + count
    return ids, distances


@kernel
def _spread(
    chosen: NDArray[np.intp],
    their_ids: NDArray[np.int64],
    their_distances: NDArray[np.float64],
    starts: NDArray[np.int64],
    ids: NDArray[np.int64],
    distances: NDArray[np.float64],
) -> None:
    taken = 0
    for query in chosen:
        for place in range(starts[query], starts[query + 1]):
            ids[place], distances[place] = their_ids[taken], their_distances[taken]
            taken += 1
