"""Search rows that are on the card, and certify each answer.

A query's *limit* is first guessed from the screen. The rows within it are measured, and the k-th
distance then shows what limit was needed. If the guess was no less, and every row within it was
listed, no other row can be in the answer. Otherwise the query goes again with the needed limit or,
if float16 left it too many rows to measure, through a screen in float64.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from nearkin.search.cuda import codes, confirm, screen
from nearkin.search.cuda.card import Card, pieces, sent_type
from nearkin.search.cuda.crowds import Crowds
from nearkin.search.cuda.metrics import CardMetric
from nearkin.search.cuda.sieve import Rule, Sieve
from nearkin.search.protocol import Eligibility, Hits, blank_hits

_SAMPLED_VALUES = 1 << 20  # to find the centre from
_MOST_QUERIES = 1 << 17  # in a batch, so that Ctrl-C is soon heard
_SCREENED_FOR_ONE_MEASURED = 128  # rows, at about the same cost, when the screen is in float64


def bytes_per_row(rows: Any) -> int:
    """Bound what a chunk takes on the card for each of these rows, while it is searched."""
    columns = rows.shape[1]
    copied = 0 if isinstance(rows, torch.Tensor) else columns * sent_type(rows).itemsize
    coded = 2 * codes.coarse(columns).width + 8 * codes.fine(columns).width
    return int(copied + coded + confirm.BYTES_PER_PLACE)


class _Round(NamedTuple):
    """An attempt on some of the queries."""

    queries: NDArray[np.intp]
    room: int  # in each one's list
    limits: NDArray[np.floating] | None = None  # known to be enough; None if they must be guessed


class _Search(NamedTuple):
    """A call's queries and rules, and the hits that are filled in."""

    queries: Any
    rules: Eligibility
    row_rules: tuple[Rule, Rule, Rule]
    hits: Hits


class Chunk:
    """Rows, and their codes in a shuffled order that spreads neighbours over many blocks."""

    def __init__(
        self, card: Card, metric: CardMetric, rows: Any, ids: NDArray[np.int64], workspace: int
    ) -> None:
        self._card, self._metric, self._workspace = card, metric, workspace
        self._rows, self._ids = metric.prepare(card.upload(rows)), card.upload(ids)
        self._crowds = Crowds(self._rows.data, self._ids, workspace)
        (count, columns), seeded = rows.shape, torch.Generator(card.place).manual_seed(0)
        self._order = torch.randperm(count, generator=seeded, dtype=torch.int32, device=card.place)
        self._centre = torch.zeros(columns, dtype=torch.float64, device=card.place)
        if metric.is_centred:  # The error grows with the lengths, which a centre shortens.
            sample = self._order[: min(max(_SAMPLED_VALUES // columns, 3), 1023)]
            self._centre = _robust_mean(codes.embedded(self._rows, sample))
        self._coarse = self._sieve(codes.coarse(columns))

    def nearest(self, queries: Any, k: int, rules: Eligibility) -> Hits:
        """Find the k nearest eligible rows for each query."""
        allowed, groups, keys = self._uploaded(rules.allowed, rules.groups, rules.keys)
        if keys is None:
            allowed = self._crowds.narrowed(allowed, groups, k)
        search = _Search(queries, rules, (allowed, groups, keys), blank_hits(len(queries), k))
        count, room = len(self._ids), min(2 * k + 44, len(self._ids))
        most = max(count // _SCREENED_FOR_ONE_MEASURED, 8 * room)
        left = self._settle(search, self._coarse, _Round(np.arange(len(queries)), room), most)
        if len(left):  # These codes are large and quick to make, so they are not kept.
            fine = self._sieve(codes.fine(len(self._centre)))
            self._settle(search, fine, _Round(left, room), count)
        return search.hits

    def _settle(self, search: _Search, sieve: Sieve, first: _Round, most: int) -> NDArray[np.intp]:
        """Certify queries, and give back those that would have more than `most` rows to measure."""
        stored, rounds, left = sieve.stored(*search.row_rules), [first], [first.queries[:0]]
        while rounds:
            round_ = rounds.pop()
            certain, sizes, limits = self._attempt(search, sieve, stored, round_, most)
            left.append(round_.queries[sizes > most])
            again = np.flatnonzero(~certain & (sizes <= most))
            # Queries with lists of like length go together.
            rooms = 4 ** np.ceil(np.log2(np.maximum(sizes[again], first.room)) / 2)
            for room in np.unique(rooms):
                alike, enough = again[rooms == room], min(int(room), len(self._ids))
                rounds.append(_Round(round_.queries[alike], enough, limits[alike]))
        return np.sort(np.concatenate(left))

    def _attempt(
        self, search: _Search, sieve: Sieve, stored: screen.Stored, round_: _Round, most: int
    ) -> tuple[NDArray[np.bool_], NDArray[np.int32], NDArray[np.float64]]:
        """Write hits. Give whether each is certain, its list's size, and a limit that is enough."""
        hits, count, room = search.hits, len(round_.queries), round_.room
        k = hits.ids.shape[1]
        outcome = np.empty(count, np.bool_), np.empty(count, np.int32), np.empty(count)
        block = screen.block_size(len(self._ids), k, sieve.tile)
        each = 2 * stored.halves.nbytes // block + 2 * stored.codes[0].nbytes
        each += confirm.BYTES_PER_PLACE * room + 8 * len(self._centre)
        is_everyone = count == len(search.queries)  # Then a slice saves copying them.

        def attempt(part: slice) -> None:
            chosen = part if is_everyone else round_.queries[part]
            rules = search.rules.of_queries(chosen)
            batch = sieve.batch(
                self._card.upload(search.queries[chosen]),
                *self._uploaded(rules.left_out, rules.starts, rules.stops),
            )
            least = screen.least_bounds(stored, batch.asked, sieve.tile, block)
            if round_.limits is None:
                limits = sieve.guess(batch, least, k)
            else:
                limits = self._card.upload(round_.limits[part]).to(least.dtype)
            lists, sizes = screen.list_rows(stored, batch.asked, least, limits, k, room, most)
            ids, distances = confirm.best_of(
                self._metric.distance, batch.vectors, self._rows, self._ids, lists, sizes, k
            )
            needed = sieve.limits_for(batch, distances[:, -1])
            if round_.limits is not None:
                needed = needed.minimum(limits)
            certain = (sizes <= room) & (needed <= limits)
            found = self._card.download(ids, distances, certain, sizes, needed)
            hits.ids[chosen], hits.distances[chosen] = found[:2]
            hits.counts[chosen] = np.minimum(found[3], k)
            outcome[0][part], outcome[1][part], outcome[2][part] = found[2:]

        for part in pieces(count, each, min(self._workspace, each * _MOST_QUERIES)):
            attempt(part)
        return outcome

    def _sieve(self, precision: codes.Precision) -> Sieve:
        shared = self._card.shared_bytes
        return Sieve(precision, self._metric, self._rows, self._centre, self._order, shared)

    def _uploaded(self, *rules: NDArray[Any]) -> list[Rule]:
        return [self._card.upload(rule) if len(rule) else None for rule in rules]


def _robust_mean(sample: torch.Tensor) -> torch.Tensor:
    """Average the points, but for any far from the rest."""
    middle = sample.sort(0).values[len(sample) // 2]
    offsets = sample - middle
    sizes = offsets.abs().amax(1)
    return middle + offsets[sizes <= 4 * sizes.sort().values[3 * len(sizes) // 4]].mean(0)
