"""`Index`: the checked, public door to the search methods."""

import itertools
import os
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.errors import InputError, note
from nearkin.metrics import resolve_metric
from nearkin.search import checks
from nearkin.search.devices import Array, open_device
from nearkin.search.protocol import EVERY_ROW, Eligibility, Hits
from nearkin.search.segments import Segments

_NO_RULES = itertools.repeat(EVERY_ROW)


class Index:
    """Exact nearest-neighbour search over rows of numbers.

    The neighbours are those of a float64 computation, whatever the input's type, the batch, the
    number of threads or the device. Any number of threads may use an index at once, and a search
    sees it as it was before a change or after.

    Args:
        X: The rows, (n, columns): floats or integers, in any memory order.
        ids: A distinct non-negative integer for each row. By default, row numbers.
        metric: "euclidean", "cosine" or "inner_product".
        p: The power, if `metric` is "minkowski". It must be 2.
        copy: If False, borrow `X`, which must then stay unchanged (and, if mapped, open).
        device: "cpu", or "cuda" for an NVIDIA GPU, which also takes arrays that are on it.
    """

    def __init__(
        self,
        X: ArrayLike,
        ids: ArrayLike | None = None,
        metric: str = "euclidean",
        p: float = 2,
        *,
        copy: bool = True,
        device: str = "cpu",
    ) -> None:
        self._begin(metric, p, device)
        rows = self._held.device.as_numbers(X, "rows")
        checks.check_shape(rows)
        self._columns = int(rows.shape[1])
        self._store(rows, ids, copy)

    def _begin(self, metric: str, p: float, device: str) -> None:
        self._metric_name, self._p = metric, p
        self._locks: dict[int, threading.Lock] = {}
        self._held = Segments(metric=resolve_metric(metric, p), device=open_device(device))

    def __len__(self) -> int:
        return self._held.size

    def __contains__(self, id: object) -> bool:
        if not isinstance(id, int | np.integer) or not 0 <= id < 2**63:
            return False
        return any(len(part.places(np.array([id], np.int64))) for part in self._held.parts)

    def __repr__(self) -> str:
        where = "" if self.device == "cpu" else f", on {self.device}"
        return (
            f"<nearkin.Index: {len(self):,} rows, {self.columns:,} columns, {self.metric}{where}>"
        )

    def __getstate__(self) -> tuple[Any, ...]:
        # A method's layout suits this machine and holds addresses, so it is built anew.
        held, settings = self._held, (self._metric_name, self._p, self.device)
        return settings, held.rows(self._columns), held.ids(), held.next_id

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        (metric, p, device), rows, ids, next_id = state
        try:
            self._begin(metric, p, device)
        except InputError as lack:
            self._begin(metric, p, "cpu")
            note(f"The index will search on the processor, with the same answers. {lack}")
        self._held, self._columns = self._held._replace(next_id=next_id), rows.shape[1]
        self.add(rows, ids)

    @property
    def columns(self) -> int:
        """The width of the rows."""
        return self._columns

    @property
    def metric(self) -> str:
        """The name of the metric."""
        return self._metric_name

    @property
    def device(self) -> str:
        """The name of the device that searches."""
        return self._held.device.name

    @property
    def rows(self) -> NDArray[Any]:
        """The stored rows, read-only, in the order given."""
        return self._held.rows(self._columns)

    @property
    def ids(self) -> NDArray[np.int64]:
        """The id of each of `rows`."""
        return self._held.ids()

    def add(self, X: ArrayLike, ids: ArrayLike | None = None) -> NDArray[np.int64]:
        """Store a copy of more rows, and give their ids. If any row is refused, all are.

        Args:
            X: The rows, (n, columns), or a single vector.
            ids: Their ids, none of them in use. By default, they follow the highest ever held.
        """
        rows = self._as_vectors(X, "rows")
        if not len(rows):
            return checks.as_ids(ids, 0, 0)
        return self._store(rows, ids, copy=True).copy()

    def remove(self, ids: ArrayLike) -> None:
        """Remove the rows with these ids. The others keep theirs. If any id is absent, none go."""
        distinct = np.unique(checks.as_id_list(ids, "ids"))
        with self._changing():
            self._held = self._held.without(distinct)

    def search(
        self,
        Q: ArrayLike,
        k: int = 10,
        allow: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
    ) -> Hits:
        """Find each query's k nearest rows.

        Args:
            Q: The queries, (m, columns), or a single vector.
            k: How many neighbours. With fewer eligible rows, `Hits.counts` says how many.
            allow: The ids that may be returned. By default, all.
            exclude: For each query, one id that it may not be given; -1 for none.
        """
        held, queries = self._held, self._as_vectors(Q, "queries")
        if allow is None and exclude is None:
            return _search(held, queries, k, _NO_RULES)
        rules = [EVERY_ROW] * len(held.parts)
        if allow is not None:
            allowed = checks.as_id_list(allow, "allow")
            rules = [Eligibility(allowed=part.mask_of(allowed)) for part in held.parts]
        if exclude is not None:
            left_out = checks.as_id_list(exclude, "exclude")
            if len(left_out) != len(queries):
                raise InputError(
                    f"exclude must hold one id for each query, "
                    f"but there are {len(left_out):,} for {len(queries):,} queries."
                )
            rules = [
                its._replace(groups=part.ids, left_out=left_out)
                for part, its in zip(held.parts, rules, strict=True)
            ]
        return _search(held, queries, k, rules)

    def search_eligible(self, Q: ArrayLike, k: int, rules: Eligibility) -> Hits:
        """Like `search`, under any rules for `rows`. For nearkin's own upper layers."""
        held, queries = self._held, self._as_vectors(Q, "queries")
        return _search(held, queries, k, held.deal(checks.as_rules(rules, held.size, len(queries))))

    def _changing(self) -> threading.Lock:
        """Each process has its own lock, as a fork can copy one that is held."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def _as_vectors(self, values: ArrayLike, name: str) -> Array:
        return checks.as_matrix(self._held.device.as_numbers(values, name), self._columns, name)

    def _store(self, rows: Array, ids: ArrayLike | None, copy: bool) -> NDArray[np.int64]:
        with self._changing():
            held = self._held
            checks.check_size(held.size + len(rows), self._columns)
            numbered, rows = (
                checks.as_ids(ids, len(rows), held.next_id),
                held.device.keep(rows, copy),
            )
            held.device.check_values(rows, held.metric.largest_value, "rows")
            self._held = held.added(rows, numbered)
        return numbered


def _search(held: Segments, queries: Array, k: int, rules: Iterable[Eligibility]) -> Hits:
    k, queries = checks.as_k(k, held.size), held.device.fetch(queries)
    held.device.check_values(queries, held.metric.largest_value, "queries")
    hits = held.nearest(queries, min(k, held.size), rules)
    if rules is not _NO_RULES and (hits.counts < hits.ids.shape[1]).any():
        unfilled = np.arange(hits.ids.shape[1]) >= hits.counts[:, None]
        hits.ids[unfilled], hits.distances[unfilled] = -1, np.inf
    if k <= held.size:
        return hits
    spare = (0, 0), (0, k - held.size)
    return Hits(
        np.pad(hits.ids, spare, constant_values=-1),
        np.pad(hits.distances, spare, constant_values=np.inf),
        hits.counts,
    )
