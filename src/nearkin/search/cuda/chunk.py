"""Search rows that are on the card, and certify each answer.

A query's *limit* is first guessed from the screen. The rows within it are measured, and the k-th
distance then shows what limit was needed. If the guess was no less, and every row within it was
listed, no other row can be in the answer. Otherwise the query goes again with the needed limit.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from nearkin.metrics.gauge import doubt_of
from nearkin.search.cuda import codes, confirm, screen
from nearkin.search.cuda.card import Card, pieces
from nearkin.search.cuda.crowds import Crowds
from nearkin.search.cuda.metrics import CardMetric
from nearkin.search.cuda.vectors import Vectors
from nearkin.search.protocol import Eligibility, Hits, blank_hits

# The screen works in float32, in units that make the longest row this long.
_LONGEST_ROW, _LONGEST_QUERY = 2.0**40, 2.0**60
_NO_LIMIT = float(np.finfo(np.float32).max)  # Infinity would let in ineligible rows.
_SINGLE_UNDERFLOW, _DOUBLE_UNDERFLOW = 2.0**-56, 2.0**-900
_SAMPLED_VALUES = 1 << 20
_MOST_QUERIES = 1 << 17  # in a batch, so that Ctrl-C is soon heard
_ROOM_GROWTH = 8


def bytes_per_row(rows: Any) -> int:
    """Bound what a chunk takes on the card for each of these rows."""
    copied = 0 if isinstance(rows, torch.Tensor) else rows.shape[1] * max(rows.itemsize, 4)
    return int(copied + 2 * codes.code_width(rows.shape[1]) + confirm.BYTES_PER_PLACE)


class _Batch(NamedTuple):
    """Queries on the card, with what turns a score into the screen's units."""

    vectors: Vectors
    asked: screen.Asked
    lengths: torch.Tensor  # in the screen's units
    halves: torch.Tensor
    units: torch.Tensor | float


class Chunk:
    """Rows, and their codes in a shuffled order that spreads neighbours over many groups."""

    def __init__(
        self, card: Card, metric: CardMetric, rows: Any, ids: NDArray[np.int64], workspace: int
    ) -> None:
        self._card, self._metric, self._workspace = card, metric, workspace
        self._rows, self._ids = metric.prepare(card.upload(rows)), card.upload(ids)
        count, self._columns = rows.shape
        self._tile = screen.tile_for(codes.code_width(self._columns), card.shared_bytes)
        self._crowds = Crowds(self._rows.data, self._ids, workspace)

        seeded = torch.Generator(card.place).manual_seed(0)
        self._order = torch.randperm(count, generator=seeded, dtype=torch.int32, device=card.place)
        self._centre = torch.zeros(self._columns, dtype=torch.float64, device=card.place)
        if metric.is_centred:  # The error grows with the lengths, which a centre shortens.
            sample = self._order[: min(max(_SAMPLED_VALUES // self._columns, 3), 1023)]
            self._centre = _robust_mean(codes.embedded(self._rows, sample))
        coded = codes.encode(self._rows, self._centre, self._order)
        halves = metric.halves(self._rows, coded.lengths)
        self._unit = max(float(coded.lengths.max()), float(halves.max()) ** 0.5) / _LONGEST_ROW
        lengths = (coded.lengths / self._unit).float()
        self._long_row = float(lengths.topk(min(count, 16)).values[-1])
        # Shrinking them covers each rounding that they meet.
        self._halves = (halves / self._unit / self._unit * (1 - 2.0**-21)).float()
        self._stored = screen.Stored(
            coded.codes,
            self._arranged(lengths, 0),
            self._arranged(self._halves, torch.inf),
            torch.nn.functional.pad(self._order, (0, -count % screen.PADDING)),
        )

    def nearest(self, queries: Any, k: int, rules: Eligibility) -> Hits:
        """Find the k nearest eligible rows for each query."""
        count, stored = len(self._ids), self._under(rules, k)
        group = screen.group_size(count, k, self._tile)
        hits, needed = blank_hits(len(queries), k), np.empty(len(queries), np.float32)
        waiting, room, guessing = np.arange(len(queries)), 2 * k + 44, True
        while len(waiting):
            room, settled = min(room, count), np.empty(len(waiting), np.bool_)
            each = 5 * len(stored.halves) // group + confirm.BYTES_PER_PLACE * room
            each += 10 * stored.codes.shape[1]
            for part in pieces(len(waiting), each, min(self._workspace, each * _MOST_QUERIES)):
                chosen = part if guessing else waiting[part]
                batch = self._batch(queries[chosen], rules.of_queries(chosen))
                least = screen.least_bounds(stored, batch.asked, self._tile, group)
                limits = (
                    self._guess(batch, least, k) if guessing else self._card.upload(needed[chosen])
                )
                lists, sizes = screen.list_rows(stored, batch.asked, least, limits, k, room)
                ids, distances = confirm.best_of(
                    self._metric.distance, batch.vectors, self._rows, self._ids, lists, sizes, k
                )
                enough = self._limit_for(batch, distances[:, -1])
                certain = sizes <= room
                if guessing:
                    certain &= enough <= limits
                else:
                    enough = enough.minimum(limits)
                (
                    hits.ids[chosen],
                    hits.distances[chosen],
                    hits.counts[chosen],
                    needed[chosen],
                    settled[part],
                ) = self._card.download(ids, distances, sizes.clamp(max=k), enough, certain)
                del batch, least, lists, ids, distances  # The next batch needs their memory.
            waiting, room, guessing = waiting[~settled], room * _ROOM_GROWTH, False
        return hits

    def _arranged(self, values: torch.Tensor, filler: float) -> torch.Tensor:
        """Put a value for each row in the screen's order."""
        padding = 0, -len(values) % screen.PADDING
        return torch.nn.functional.pad(values[self._order], padding, value=filler)

    def _uploaded(self, rules: Eligibility, *names: str) -> list[torch.Tensor | None]:
        given = (getattr(rules, name) for name in names)
        return [self._card.upload(rule) if len(rule) else None for rule in given]

    def _under(self, rules: Eligibility, k: int) -> screen.Stored:
        """Give the rows with the rules' side of them."""
        allowed, groups, keys = self._uploaded(rules, "allowed", "groups", "keys")
        halves = self._halves if allowed is None else self._halves.where(allowed, torch.inf)
        if keys is None and (needless := self._crowds.needless(k, allowed, groups)) is not None:
            halves = halves.index_fill(0, needless, torch.inf)
        stored = self._stored
        return stored._replace(
            halves=stored.halves if halves is self._halves else self._arranged(halves, torch.inf),
            groups=None if groups is None else self._arranged(groups, 0),
            keys=None if keys is None else self._arranged(keys, 0),
        )

    def _batch(self, queries: Any, rules: Eligibility) -> _Batch:
        vectors = self._metric.prepare(self._card.upload(queries))
        coded = codes.encode(vectors, self._centre)
        units = self._unit if self._metric.is_centred else coded.lengths
        lengths = coded.lengths / units
        capped = lengths.clamp(max=_LONGEST_QUERY).float()
        asked = screen.Asked(
            coded.codes,
            capped / codes.CODE_LENGTH**2,
            capped * codes.product_error(self._columns),
            *self._uploaded(rules, "left_out", "starts", "stops"),
        )
        return _Batch(vectors, asked, lengths, self._metric.halves(vectors, coded.lengths), units)

    def _guess(self, batch: _Batch, least: torch.Tensor, k: int) -> torch.Tensor:
        """Give limits a little above the k-th lower bound. Only speed depends on them."""
        folds = max(len(least) // (16 * k), 1)
        folded = least[: len(least) // folds * folds].view(folds, -1, least.shape[1]).amin(0)
        if len(folded) < k:
            return torch.full_like(least[0], _NO_LIMIT)
        kth = folded.T.contiguous().kthvalue(k).values.double()
        half, longest = batch.halves / batch.units / self._unit, self._long_row
        if self._metric.is_centred:  # No neighbour is longer than the query and its distance.
            longest = (batch.lengths + (2 * (kth + half)).clamp(min=0).sqrt()).clamp(max=longest)
        margin = 1.25 * batch.asked.errors * longest + 2.0**-19 * (kth.abs() + half)
        return (
            (kth + margin + 2 * _SINGLE_UNDERFLOW)
            .nan_to_num(_NO_LIMIT)
            .clamp(max=_NO_LIMIT)
            .float()
        )

    def _limit_for(self, batch: _Batch, distances: torch.Tensor) -> torch.Tensor:
        """Give limits that take in every row measured at no more than these distances."""
        doubt = doubt_of(self._columns)
        scores = self._metric.reach(distances, doubt) - batch.halves * (1 - doubt)
        limits = (scores + _DOUBLE_UNDERFLOW) / batch.units / self._unit + _SINGLE_UNDERFLOW
        # A query too long for float32 has bounds that mean nothing.
        limits = limits.where(batch.lengths <= _LONGEST_QUERY, _NO_LIMIT)
        return limits.clamp(max=_NO_LIMIT).float()


def _robust_mean(sample: torch.Tensor) -> torch.Tensor:
    """Average the points, but for any far from the rest."""
    middle = sample.sort(0).values[len(sample) // 2]
    offsets = sample - middle
    sizes = offsets.abs().amax(1)
    return middle + offsets[sizes <= 4 * sizes.sort().values[3 * len(sizes) // 4]].mean(0)
