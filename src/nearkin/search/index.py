"""`Index`: the checked, public door to the search methods."""

import itertools
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.errors import FileError, InputError
from nearkin.metrics import Choice, Metric, metric_named
from nearkin.search import approximation, checks, states
from nearkin.search.cells.holder import CellsHolder
from nearkin.search.holders import Array, Holder
from nearkin.search.pieces import WORTH_BUILDING
from nearkin.search.protocol import EVERY_ROW, Eligibility, Hits, Plan, padded_hits
from nearkin.search.radius import Neighbours, within
from nearkin.search.segments import Segments
from nearkin.search.spooling import spooled
from nearkin.search.states import State, holder_of

MetricName = str | Callable[..., float]
_NO_RULES = itertools.repeat(EVERY_ROW)


class Index:
    """Nearest-neighbour search over rows of numbers: exact, unless a lower recall is asked for.

    Exact neighbours are those of a float64 computation, whatever the input's type, the batch, the
    number of threads or the method. Any number of threads may use an index at once,
    and a search sees it as it was before a change or after.

    Args:
        X: The rows, (n, columns): floats or integers, in any memory order, or sparse.
        ids: A distinct non-negative integer for each row. By default, row numbers.
        metric: A name from docs/metrics.md, or a function of two vectors.
        p: The power, if `metric` is "minkowski".
        recall: The share of the true neighbours to find, on average. See docs/approximate.md.
        weights: A weight for each column.
        metric_params: The metric's other parameters, such as V or VI.
        method: "tree", "scan", "sweep" or (for a recall below 1) "cells", to overrule the planner.
        copy: If False, borrow `X`, which must then stay unchanged (and, if mapped, open).
    """

    def __init__(
        self,
        X: Any,
        ids: ArrayLike | None = None,
        metric: MetricName = "euclidean",
        p: float = 2,
        recall: float = 1.0,
        *,
        weights: ArrayLike | None = None,
        metric_params: dict[str, Any] | None = None,
        method: str = "auto",
        copy: bool = True,
    ) -> None:
        choice, holder = Choice.of(metric, p, weights, metric_params), _holder_for(X, recall)
        rows = holder.as_numbers(X, "rows")
        checks.check_shape(rows)
        checks.check_size(rows.shape[0], rows.shape[1], holder.most_columns)
        self._begin(_completed(choice, holder, rows), holder, method, rows)
        self._store(rows, ids, copy)

    @classmethod
    def from_chunks(cls, chunks: Iterable[ArrayLike], **options: Any) -> Index:
        """Build from arrays of rows, read once, and keep the rows in a temporary file.

        The options are `Index`'s. TMPDIR names the file's folder.
        """
        checks.as_recall(options.get("recall", 1.0))
        options["copy"] = False
        return cls(spooled(checks.as_chunks(chunks)), **options)

    def _begin(self, choice: Choice, holder: Holder, method: str, rows: Array) -> None:
        self._choice, self._columns = choice, int(rows.shape[1])
        self._held = Segments(holder, _created(choice, rows), method)
        checks.check_approximation(holder.recall, self._held.metric, choice.name, method)
        self._locks: dict[int, threading.Lock] = {}
        self._other: tuple[Any, ...] = ()  # see `_under`
        self._dues = 0  # see `_tidied`

    def __len__(self) -> int:
        return self._held.size

    def __contains__(self, id: object) -> bool:
        if not isinstance(id, int | np.integer) or not 0 <= id < 2**63:
            return False
        return any(len(part.places(np.array([id], np.int64))) for part in self._held.parts)

    def __repr__(self) -> str:
        return f"<nearkin.Index: {len(self):,} rows, {self.columns:,} columns, {self.metric}>"

    def __getstate__(self) -> State:
        # A method's layout suits this machine and holds addresses, so it is built anew.
        held, kept = self._held, None
        if held.holder.recall < 1:
            with self._changing():  # Centres are means of rows, and must forget removed ones.
                held = self._held = self._held.purged()
            kept = approximation.kept_of(held)
        rows = held.rows(self._columns)
        return State(self._choice, held.wanted, rows, held.ids(), held.next_id, kept)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        choice, method, rows, ids, next_id, kept = State(*state)
        holder = _holder_for(rows, kept.recall if kept else 1.0)
        self._begin(choice, holder, method, rows)
        self._held = self._held._replace(next_id=next_id)
        if kept:
            self._held = approximation.restored(self._held, rows, ids, kept)
        elif rows.shape[0]:
            self._store(holder.as_numbers(rows, "rows"), ids, copy=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rows and the settings to one file, which is replaced at once or not at all."""
        states.write(path, self.__getstate__())

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        mmap: bool = False,
        metric: Callable[..., float] | None = None,
        metric_params: dict[str, Any] | None = None,
    ) -> Index:
        """Read a saved index. No code in the file is run.

        Args:
            path: The file.
            mmap: Leave dense rows in the file, which may be replaced but not changed meanwhile.
            metric: The function that the index was built with, if it had one.
            metric_params: That function's.
        """
        state, index = states.read(path, mmap, metric, metric_params), cls.__new__(cls)
        try:
            index.__setstate__(state)
        except (ValueError, TypeError, LookupError) as error:
            raise FileError.loading(path, error) from error
        return index

    @property
    def columns(self) -> int:
        """The width of the rows."""
        return self._columns

    @property
    def metric(self) -> MetricName:
        """The metric, as it was given."""
        return self._choice.name

    @property
    def recall(self) -> float:
        """The share of the true neighbours that was asked for."""
        return self._held.holder.recall

    @property
    def plan(self) -> Plan:
        """The method that searches the rows, or the oldest of them, and the reason for it."""
        parts = self._held.parts
        return parts[0].method.plan if parts else Plan("sweep", "There are no rows.")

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
        if not rows.shape[0]:
            return checks.as_ids(ids, 0, 0)
        return self._store(rows, ids, copy=True).copy()

    def remove(self, ids: ArrayLike) -> None:
        """Remove the rows with these ids. The others keep theirs. If any id is absent, none go."""
        distinct = np.unique(checks.as_id_list(ids, "ids"))
        with self._changing():
            self._held, self._other = self._held.without(distinct), ()

    def calibrate(self, queries: ArrayLike) -> None:
        """Keep the recall for queries like these, rather than for queries like the rows.

        Up to 4,000 of them are kept, and saved with the index. An exact index needs none.
        """
        vectors = self._as_vectors(queries, "queries")
        if not vectors.shape[0]:
            raise InputError("There are no queries to calibrate on.")
        with self._changing():
            self._held.holder.check_values(vectors, self._held.metric, "queries")
            if self.recall < 1:
                self._held = approximation.calibrated(self._held, vectors)

    def search(
        self,
        Q: ArrayLike,
        k: int = 10,
        allow: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
        metric: MetricName | None = None,
        p: float = 2,
    ) -> Hits:
        """Find each query's k nearest rows.

        Args:
            Q: The queries, (m, columns), or a single vector.
            k: How many neighbours. With fewer eligible rows, `Hits.counts` says how many.
            allow: The ids that may be returned. By default, all.
            exclude: For each query, one id that it may not be given; -1 for none.
            metric: Another metric for this call, with none of the index's weights or parameters.
            p: Its power, if it is "minkowski".
        """
        queries = self._as_vectors(Q, "queries")
        held = self._under(metric, p, queries)
        if allow is None and exclude is None:
            return _search(held, queries, k, _NO_RULES)
        return _search(held, queries, k, _rules(held, queries.shape[0], allow, exclude))

    def within(
        self,
        Q: ArrayLike,
        radius: ArrayLike,
        allow: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
        metric: MetricName | None = None,
        p: float = 2,
    ) -> Neighbours:
        """Find every row at `radius` or less from each query. The rest is as in `search`.

        The radius is one distance for all queries, or one for each.
        """
        queries = self._as_vectors(Q, "queries")
        held = self._under(metric, p, queries)
        radii = checks.as_radii(radius, queries.shape[0], held.metric)
        rules = [its._replace(radii=radii) for its in _rules(held, len(radii), allow, exclude)]
        held.holder.check_values(queries, held.metric, "queries")

        def search(chosen: NDArray[np.intp], k: int) -> Hits:
            return held.nearest(queries[chosen], k, (its.of_queries(chosen) for its in rules))

        return within(search, radii, held.size)

    def search_eligible(self, Q: ArrayLike, k: int, rules: Eligibility) -> Hits:
        """Like `search`, under any rules for `rows`. For nearkin's own upper layers."""
        held, queries = self._held, self._as_vectors(Q, "queries")
        return _search(
            held, queries, k, held.deal(checks.as_rules(rules, held.size, queries.shape[0]))
        )

    def _changing(self) -> threading.Lock:
        """Each process has its own lock, as a fork can copy one that is held."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def _as_vectors(self, values: ArrayLike, name: str) -> Array:
        return checks.as_matrix(self._held.holder.as_numbers(values, name), self._columns, name)

    def _store(self, rows: Array, ids: ArrayLike | None, copy: bool) -> NDArray[np.int64]:
        with self._changing():
            held, count = self._held, rows.shape[0]
            checks.check_size(held.size + count, self._columns, held.holder.most_columns)
            numbered, rows = checks.as_ids(ids, count, held.next_id), held.holder.keep(rows, copy)
            held.holder.check_values(rows, held.metric, "rows")
            self._held, self._other = held.added(rows, numbered), ()
        return numbered

    def _tidied(self, held: Segments, queries: Array) -> Segments:
        """Make one segment of several, once that is paid for, unless a change is under way."""
        self._dues += held.dues(queries.shape[0])
        if held.is_paid_for(self._dues) and (lock := self._changing()).acquire(blocking=False):
            try:
                self._held, self._dues = (
                    (held := self._held.united() if self._held.changes else self._held),
                    0,
                )
            finally:
                lock.release()
        return held

    def _under(self, metric: MetricName | None, p: float, queries: Array) -> Segments:
        """Give the rows under another metric. The last such is kept, until the rows change."""
        if metric is None and p == 2:
            return held if not (held := self._held).changes else self._tidied(held, queries)
        if metric is None:
            raise InputError(f"p={p!r} needs metric='minkowski' in the same call.")
        held, kept, choice = self._held, self._other, Choice.of(metric, p, None, None)
        is_few = queries.shape[0] < WORTH_BUILDING and not checks.is_sparse(queries)
        if kept and kept[0] is held and kept[1] == choice and (is_few or not kept[2]):
            return kept[3]
        rows = held.rows(self._columns) if _is_estimated(choice) else queries
        created = _created(_completed(choice, held.holder, rows), rows)
        other = held.under(created, "sweep" if is_few else "auto")
        if not callable(metric):  # A function may read global variables that have changed.
            self._other = held, choice, is_few, other
        return other


def _holder_for(rows: Any, recall: float) -> Holder:
    is_sparse = checks.is_sparse(rows)
    if (recall := checks.as_recall(recall)) == 1:
        return holder_of(is_sparse)
    if is_sparse:
        raise InputError("Sparse rows have no approximate search. Leave recall at 1.")
    return CellsHolder(recall)


def _is_estimated(choice: Choice) -> bool:
    return metric_named(choice.name).is_estimated


def _completed(choice: Choice, holder: Holder, rows: Array) -> Choice:
    if not _is_estimated(choice) or checks.is_sparse(rows):
        return choice
    if not rows.shape[0]:
        raise InputError(f"The metric {choice.name!r} needs rows to estimate its parameters from.")
    holder.check_values(rows, Metric(), "rows")
    return choice.completed(rows)


def _created(choice: Choice, rows: Array) -> Metric:
    is_sparse = checks.is_sparse(rows)
    if not is_sparse or metric_named(choice.name).allows_sparse:
        metric = choice.create(rows.shape[1])
        if not is_sparse or metric.allows_sparse:
            return metric
    raise InputError(f"The metric {choice.name!r} needs dense rows, such as X.toarray().")


def _rules(
    held: Segments, queries: int, allow: ArrayLike | None, exclude: ArrayLike | None
) -> list[Eligibility]:
    """Give each segment's."""
    rules = [EVERY_ROW] * len(held.parts)
    if allow is not None:
        allowed = checks.as_id_list(allow, "allow")
        rules = [Eligibility(allowed=part.mask_of(allowed)) for part in held.parts]
    if exclude is None:
        return rules
    left_out = checks.as_id_list(exclude, "exclude")
    if len(left_out) != queries:
        raise InputError(
            f"exclude must hold one id for each query, "
            f"but there are {len(left_out):,} for {queries:,} queries."
        )
    return [
        its._replace(groups=part.ids, left_out=left_out)
        for part, its in zip(held.parts, rules, strict=True)
    ]


def _search(held: Segments, queries: Array, k: int, rules: Iterable[Eligibility]) -> Hits:
    k = checks.as_k(k, held.size)
    held.holder.check_values(queries, held.metric, "queries")
    hits = held.nearest(queries, min(k, held.size), rules)
    is_full = rules is _NO_RULES and not held.metric.allows_missing and k <= held.size
    return hits if is_full else padded_hits(hits, k)
