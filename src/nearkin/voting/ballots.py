"""Who may vote for each query, and with how many votes before distance is considered."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import kernel
from nearkin.search.protocol import Hits
from nearkin.search.ties import TIED


class Ballots(NamedTuple):
    """Every query's voters, end to end, and for each query the nearest first."""

    starts: NDArray[np.int64]  # [query + 1]
    voters: NDArray[np.int64]  # [ballot]: an id
    distances: NDArray[np.float64]  # [ballot]
    votes: NDArray[np.float64]  # [ballot]

    @property
    def queries(self) -> NDArray[np.int64]:
        """The query that each ballot is for."""
        sizes = self.starts[1:] - self.starts[:-1]
        return np.arange(len(sizes)).repeat(sizes)

    def counted(self) -> tuple[Ballots, NDArray[np.bool_]]:
        """Drop the queries that have no vote at all, and mark those that are left."""
        sizes = self.starts[1:] - self.starts[:-1]
        if np.count_nonzero(sizes) + np.count_nonzero(self.votes) == len(sizes) + len(self.votes):
            return self, sizes > 0
        answered = np.bincount(self.queries, self.votes, len(sizes)) > 0
        kept, starts = np.repeat(answered, sizes), np.cumsum(np.append(0, sizes[answered]))
        return Ballots(starts, self.voters[kept], self.distances[kept], self.votes[kept]), answered


def one_vote_each(hits: Hits) -> Ballots:
    """Give a vote to every hit. Each query must have one at least."""
    k = hits.ids.shape[1]
    if not np.count_nonzero(hits.counts - k):
        starts = np.arange(0, hits.ids.size + 1, k)
        return Ballots(starts, hits.ids.ravel(), hits.distances.ravel(), np.ones(hits.ids.size))
    starts, filled = np.cumsum([0, *hits.counts]), np.arange(k) < hits.counts[:, None]
    return Ballots(starts, hits.ids[filled], hits.distances[filled], np.ones(starts[-1]))


def first_k(hits: Hits, rows: NDArray[np.float64], k: int) -> Ballots:
    """Give k votes to each query's nearest rows. Those tied with the k-th share what is left.

    `rows` says how many identical rows each hit stands for. The hits must reach the tie's end.
    """
    size = hits.ids.size
    starts = np.zeros(len(hits.ids) + 1, np.int64)
    ballots = Ballots(starts, np.empty(size, np.int64), np.empty(size), np.empty(size))
    _deal(hits, rows, float(k), ballots)
    dealt = slice(starts[-1])
    return Ballots(starts, ballots.voters[dealt], ballots.distances[dealt], ballots.votes[dealt])


@kernel
def describe(ballots: Ballots, places: NDArray[np.intp], out: NDArray[np.float64]) -> None:
    """Write each query's votes, and their least and mean distance, to out[:, its place]."""
    for query in range(len(places)):
        start, stop, votes, total = ballots.starts[query], ballots.starts[query + 1], 0.0, 0.0
        for ballot in range(start, stop):
            votes += ballots.votes[ballot]
            total += ballots.votes[ballot] * ballots.distances[ballot]
        if votes > 0:
            out[0, places[query]], out[1, places[query]] = votes, ballots.distances[start]
            out[2, places[query]] = total / votes


@kernel
def _deal(hits: Hits, rows: NDArray[np.float64], k: float, out: Ballots) -> None:
    dealt = 0
    for query in range(len(hits.ids)):
        distances, count = hits.distances[query], hits.counts[query]
        kth, seen = 0.0, 0.0
        for place in range(count):
            kth, seen = distances[place], seen + rows[query, place]
            if seen >= k:
                break
        nearer, tied, stop = 0.0, 0.0, 0
        while stop < count and distances[stop] <= kth * TIED:
            if distances[stop] * TIED < kth:
                nearer += rows[query, stop]
            else:
                tied += rows[query, stop]
            stop += 1
        share = min((k - nearer) / tied, 1.0)
        for place in range(stop):
            out.voters[dealt], out.distances[dealt] = hits.ids[query, place], distances[place]
            out.votes[dealt] = rows[query, place] * (
                1.0 if distances[place] * TIED < kth else share
            )
            dealt += rows[query, place] > 0
        out.starts[query + 1] = dealt
