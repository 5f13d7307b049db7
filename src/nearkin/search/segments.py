"""Gain and lose rows on any method, by keeping them in a few parts that are each built once.

New rows make a new segment, which takes in any newer ones that are not much larger. So segments
are few, and a row is rebuilt a number of times that is logarithmic in the rows. A removed row is
masked until half of its segment has gone. Once changes and searches have cost enough to pay for it,
the segments become one again.

Nothing that a search reads is ever changed, so one that has begun needs no lock.
"""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.metrics import Metric
from nearkin.search.holders import Array, Arrays, Holder, Piece
from nearkin.search.protocol import Eligibility, Hits, PlannedMethod
from nearkin.search.ranking import merged

_GROWTH = 4  # a segment is more than this many times the size of the next
_TAIL_VALUES, _TAIL_ROWS = 1 << 14, 128  # A last segment within either is swept, and takes in more.
_SPARE = 4  # hits, to stand in for removed rows
_ROWS_A_HIT = 500  # Masking this many costs as much as checking one hit.
# Towards making one segment, in rows rebuilt: for a row that changes, a query, and a call.
_CHANGE_DUES, _QUERY_DUES, _CALL_DUES = 40, 4, 100
_LEAST_PRICE = 8000  # Building costs this much however few the rows.
_KEPT = np.iinfo(np.int32).max


class _Register:
    """What all states of a segment share, so that a removal copies nothing."""

    def __init__(self, ids: NDArray[np.int64]) -> None:
        self._ids = ids
        self._latest = np.empty(0, np.intp), 0

    @functools.cached_property
    def removed_at(self) -> NDArray[np.int32]:
        """For each row, how many had gone once it had."""
        return np.full(len(self._ids), _KEPT, np.int32)

    def strike(self, places: NDArray[np.intp], before: int) -> None:
        """Record the removal of rows, after this many others."""
        latest, reached = self._latest
        if reached > before:  # That removal was interrupted, and never took effect.
            self.removed_at[latest] = _KEPT
        self._latest = places, before + len(places)
        self.removed_at[places] = before + len(places)

    @functools.cached_property
    def _by_id(self) -> NDArray[np.intp] | None:
        """None for a run of consecutive ids, such as row numbers."""
        return None if (np.diff(self._ids) == 1).all() else np.argsort(self._ids)

    def places_of(self, ids: NDArray[np.int64]) -> NDArray[np.intp]:
        """Give the place of each id that is here, and some place for any other."""
        if self._by_id is None:
            return np.minimum((ids - self._ids[0]).view(np.uint64), len(self._ids) - 1).view(
                np.intp
            )
        return self._by_id.take(np.searchsorted(self._ids, ids, sorter=self._by_id), mode="clip")

    def places(self, wanted: NDArray[np.int64]) -> NDArray[np.intp]:
        """Give the places of those of the wanted ids that are here."""
        if self._by_id is not None:
            wanted = np.sort(wanted)  # Searches in order stay in the cache.
        places = self.places_of(wanted)
        return places[self._ids[places] == wanted]


@dataclasses.dataclass(frozen=True)
class Segment:
    """Rows that one method searches, as they stood at one time."""

    rows: Array
    ids: NDArray[np.int64]
    method: PlannedMethod
    register: _Register
    removed: int = 0

    def __len__(self) -> int:
        return len(self.ids) - self.removed

    @functools.cached_property
    def present(self) -> NDArray[np.bool_] | None:
        """Which rows remain, or None if all do."""
        return self.register.removed_at > self.removed if self.removed else None

    @property
    def piece(self) -> Piece:
        """The rows, and which of them remain."""
        return self.rows, self.present

    def remaining(self, values: Array) -> Array:
        """Given something for each row, give it for those that remain."""
        return values if self.present is None else values[self.present]

    def places(self, ids: NDArray[np.int64]) -> NDArray[np.intp]:
        """Give the places of the remaining rows that have any of these ids."""
        found = self.register.places(ids)
        return found[self.register.removed_at[found] > self.removed] if self.removed else found

    def mask_of(self, ids: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Mark the remaining rows that have any of these ids."""
        mask = np.zeros(len(self.ids), np.bool_)
        mask[self.places(ids)] = True
        return mask

    def without(self, places: NDArray[np.intp]) -> Segment:
        """Give the segment's next state, which voids any other made from this one."""
        if not len(places):
            return self
        self.register.strike(places, self.removed)
        return dataclasses.replace(self, removed=self.removed + len(places))

    def nearest(self, queries: Array, k: int, rules: Eligibility) -> Hits:
        """Search the remaining rows. The rules cover removed rows too."""
        is_brief = queries.shape[0] * (k + _SPARE) * _ROWS_A_HIT < len(self.ids) > 16 * self.removed
        is_exact = self.method.plan.method != "cells"  # Its answers would depend on the batch.
        if self.removed and is_brief and is_exact and (hits := self._unmasked(queries, k, rules)):
            return hits
        if (present := self.present) is not None:
            rules = rules._replace(
                allowed=rules.allowed & present if len(rules.allowed) else present
            )
        return self.method.nearest(queries, min(k, len(self)), rules)

    def _unmasked(self, queries: Array, k: int, rules: Eligibility) -> Hits | None:
        """Drop removed rows from a few more hits, to spare a mask, if that leaves enough."""
        ids, distances, counts = self.method.nearest(queries, width := k + _SPARE, rules)
        is_out = self.register.removed_at[self.register.places_of(ids)] <= self.removed
        if not is_out[:, :k].any():
            return Hits(ids[:, :k].copy(), distances[:, :k].copy(), np.minimum(counts, k))
        is_out |= np.arange(width) >= counts[:, None]
        if ((left := width - is_out.sum(axis=1)) < np.where(counts == width, k, 0)).any():
            return None
        at = np.arange(len(ids))[:, None], np.argsort(is_out, kind="stable")[:, :k]
        return Hits(ids[at], distances[at], np.minimum(left, k))


class Segments(NamedTuple):
    """An index's rows at one time, oldest first. A change gives a new one."""

    holder: Holder
    metric: Metric
    wanted: str  # the method
    parts: tuple[Segment, ...] = ()
    size: int = 0
    next_id: int = 0  # above every id that was ever held
    changes: int = 0  # rows added or removed since there was one whole segment

    def added(self, rows: Array, ids: NDArray[np.int64]) -> Segments:
        """Give these rows and some new ones."""
        for part in self.parts:
            if len(taken := part.places(ids)):
                raise InputError(f"The id {part.ids[taken[0]]} is in use. Remove its row first.")
        if self.parts:  # One row from a list must not widen all those that it joins.
            rows = self.holder.like(rows, self.parts[0].rows)
        older, size = len(self.parts), len(ids)
        tail = max(_TAIL_VALUES // rows.shape[1], _TAIL_ROWS) * (self.wanted == "auto")
        while older and len(self.parts[older - 1]) <= max(_GROWTH * size, tail * (older > 1)):
            older -= 1
            size += len(self.parts[older])
        if absorbed := self.parts[older:]:
            rows = self.holder.gather([*(part.piece for part in absorbed), (rows, None)])
            ids = np.concatenate([*(part.remaining(part.ids) for part in absorbed), ids])
        is_tail = older and size <= tail
        last = self._built(rows, ids, self.holder.unplanned if is_tail else None)
        grown = self._holding([*self.parts[:older], last])
        return grown._replace(next_id=max(self.next_id, int(ids.max()) + 1))

    def without(self, ids: NDArray[np.int64]) -> Segments:
        """Give these rows but for some, whose ids are distinct."""
        found = [(part, part.places(ids)) for part in self.parts]
        if sum(len(places) for _, places in found) < len(ids):
            absent = np.setdiff1d(ids, self.ids())
            raise InputError(f"There is no row with the id {absent[0]}. Nothing was removed.")
        changes = []  # All building comes first, so that a failure in it leaves no mark.
        for part, places in found:
            if 2 * (len(part) - len(places)) >= len(part.ids):
                changes.append((part, places))
            elif len(places) < len(part):
                stays = part.mask_of(np.setdiff1d(part.ids, ids, assume_unique=True))
                rows = self.holder.gather([(part.rows, stays)])
                changes.append((self._built(rows, part.ids[stays]), places[:0]))
        return self._holding([part.without(places) for part, places in changes])

    def dues(self, queries: int) -> int:
        """Give what a search pays towards making one segment: nothing, if that changes answers."""
        return (_CALL_DUES + _QUERY_DUES * queries) * (self.holder.recall == 1)

    def is_paid_for(self, dues: int) -> bool:
        """Tell whether making one segment would add only a fixed cost to each change and search."""
        price = (self.size + _LEAST_PRICE) * self.holder.build_cost
        return dues + _CHANGE_DUES * self.changes >= price and self.size > _TAIL_ROWS

    def united(self) -> Segments:
        """Give the same rows in one segment."""
        rows = self.holder.gather([part.piece for part in self.parts])
        return self._holding([self._built(rows, self.ids())])

    def purged(self) -> Segments:
        """Give the same rows, in segments that were built from no others."""
        return self._holding([self._rebuilt(part) if part.removed else part for part in self.parts])

    def restored(
        self, rows: Array, ids: NDArray[np.int64], found: list[tuple[int, Arrays]], changes: int
    ) -> Segments:
        """Give rows in segments of known sizes, each with what its method had found."""
        parts, start = [], 0
        for size, its in found:
            own, start = slice(start, start + size), start + size
            parts.append(self._built(rows[own], ids[own], found=its))
        return self._holding(parts)._replace(changes=changes)

    def nearest(self, queries: Array, k: int, rules: Iterable[Eligibility]) -> Hits:
        """Search each segment under its own rules, where k is at most the row count."""
        if len(self.parts) == 1:
            return self.parts[0].nearest(queries, k, next(iter(rules)))
        each = zip(self.parts, rules, strict=False)
        return merged((part.nearest(queries, k, its) for part, its in each), queries.shape[0], k)

    def deal(self, rules: Eligibility) -> Iterator[Eligibility]:
        """Given rules for the remaining rows in order, give each segment its own."""
        start = 0
        for part in self.parts:
            # A removed row takes its neighbour's values, which nothing will read.
            places = slice(start, start + len(part))
            present = part.present
            yield rules.of_rows(places if present is None else start + np.cumsum(present) - 1)
            start += len(part)

    def ids(self) -> NDArray[np.int64]:
        """Give the remaining rows' ids."""
        return np.concatenate([np.empty(0, np.int64), *(p.remaining(p.ids) for p in self.parts)])

    def rows(self, columns: int) -> Any:
        """Give the remaining rows."""
        return self.holder.shown([part.piece for part in self.parts], columns)

    def under(self, metric: Metric, wanted: str) -> Segments:
        """Give the same rows under another metric, to be searched exactly but not changed."""
        holder = self.holder if self.holder.recall == 1 else Holder()
        other, parts = self._replace(holder=holder, metric=metric, wanted=wanted), []
        for part in self.parts:
            holder.check_values(rows := self.holder.gather([part.piece]), metric, "rows")
            parts.append(other._built(rows, part.remaining(part.ids)))
        return other._replace(parts=tuple(parts))

    def _rebuilt(self, part: Segment) -> Segment:
        return self._built(self.holder.gather([part.piece]), part.remaining(part.ids))

    def _built(
        self,
        rows: Array,
        ids: NDArray[np.int64],
        wanted: str | None = None,
        found: Arrays | None = None,
    ) -> Segment:
        method = self.holder.method(self.metric, rows, ids, wanted or self.wanted, found)
        return Segment(rows, ids, method, _Register(ids))

    def _holding(self, parts: list[Segment]) -> Segments:
        size, is_whole = sum(map(len, parts)), len(parts) < 2 and not any(p.removed for p in parts)
        changes = 0 if is_whole else self.changes + abs(size - self.size)
        return self._replace(parts=tuple(parts), size=size, changes=changes)
