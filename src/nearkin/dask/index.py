"""`ShardedIndex`: an `Index` on each worker, and the merging of their answers."""

import copy
import functools
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.dask.shards import Shards, current_client
from nearkin.dask.sources import as_arrays, read_parquet
from nearkin.errors import InputError
from nearkin.metrics import metric_named
from nearkin.search import checks
from nearkin.search.cells.trials import some_of
from nearkin.search.index import Index, MetricName
from nearkin.search.protocol import Hits, Plan, padded_hits
from nearkin.search.radius import Lists, Neighbours
from nearkin.search.ranking import merged

_BATCH_BYTES = 8 << 20  # of queries, or of one shard's hits; Dask warns of much more
_INLINE_BYTES = 1 << 20  # Sending so little to each shard costs less than one more task.
_FEWEST_QUERIES = 16  # that are worth a task
_IDS_AT_ONCE = 1 << 25


class ShardedIndex:
    """An index whose rows lie on the workers of the current Dask client.

    Exact answers are those of one `Index`, ties included. A lost worker's shards are built again,
    and a search gives a whole answer or raises.

    Args:
        X: A Dask array or DataFrame of rows, or the path of a Parquet folder.
        ids: A distinct non-negative integer for each row, as a Dask or NumPy array.
            By default, row numbers.
        metric: As for `Index`, as are `p`, `recall` and the other options.
        shards: How many parts to cut the rows into. By default, as few as memory allows.
    """

    def __init__(
        self,
        X: Any,
        ids: Any = None,
        metric: MetricName = "euclidean",
        p: float = 2,
        recall: float = 1.0,
        *,
        shards: int | None = None,
        **options: Any,
    ) -> None:
        client = current_client()
        if shards is not None and not (isinstance(shards, int | np.integer) and shards > 0):
            raise InputError(f"shards must be a whole number of at least 1, not {shards!r}.")
        rows = read_parquet(X) if isinstance(X, str | os.PathLike) else X
        arrays = as_arrays(rows) if ids is None else as_arrays(rows, ids)
        checks.check_shape(rows := arrays[0])
        _refuse_estimates(metric, options.get("metric_params"))
        options |= {"metric": metric, "p": p, "recall": recall}
        # An empty index checks each call here, where its errors can name the caller's own rows.
        self._empty = Index(np.zeros((1, rows.shape[1])), **options)
        self._empty.remove([0])
        if ids is not None and arrays[1].shape != rows.shape[:1]:
            raise InputError(f"The ids have the shape {arrays[1].shape}, for {len(rows):,} rows.")
        self._shards = Shards(client, functools.partial(_built, options), arrays, shards)
        self._turns = itertools.count()
        self._id_ranges = np.array(self._shards.ask_all(_id_range))
        self._check_distinct()

    @classmethod
    def from_parquet(
        cls,
        path: str | os.PathLike[str],
        columns: str | Sequence[str] | None = None,
        id: str | None = None,
        **options: Any,
    ) -> Self:
        """Index columns of numbers or of vectors: by default, all but the one that holds ids."""
        names = [columns] if isinstance(columns, str) else columns
        rows = read_parquet(path, names, [] if id is None else [id])
        return cls(rows, None if id is None else read_parquet(path, id), **options)

    def __len__(self) -> int:
        return int(self._shards.starts[-1])

    def __repr__(self) -> str:
        size = f"{len(self):,} rows in {len(self._shards):,} shard(s), {self.columns:,} columns"
        return f"<nearkin.dask.ShardedIndex: {size}, {self.metric}>"

    @property
    def columns(self) -> int:
        """The width of the rows."""
        return self._empty.columns

    @property
    def metric(self) -> MetricName:
        """The metric, as it was given."""
        return self._empty.metric

    @property
    def recall(self) -> float:
        """The share of the true neighbours that was asked for."""
        return self._empty.recall

    @property
    def plan(self) -> Plan:
        """The first shard's."""
        return self._shards.ask(0, getattr, "plan").result()

    def calibrate(self, queries: ArrayLike) -> None:
        """As for `Index`."""
        self._empty.calibrate(vectors := self._as_vectors(queries))
        if self.recall < 1:
            self._shards.change(_calibrated, self._shards.shared(some_of(vectors)))

    def search(
        self,
        Q: ArrayLike,
        k: int = 10,
        allow: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
        metric: MetricName | None = None,
        p: float = 2,
    ) -> Hits:
        """As for `Index`."""
        queries, k = self._as_vectors(Q), checks.as_k(k, len(self))
        self._empty.search(queries, 1, None, exclude, _refuse_estimates(metric), p)
        width = min(k, len(self))
        asked = self._asked(
            _search, queries, 16 * width, allow, exclude, k=width, metric=metric, p=p
        )
        batches = [merged(parts, len(parts[0].counts), width) for parts in asked]
        return padded_hits(Hits(*map(np.concatenate, zip(*batches, strict=True))), k)

    def within(
        self,
        Q: ArrayLike,
        radius: ArrayLike,
        allow: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
        metric: MetricName | None = None,
        p: float = 2,
    ) -> Neighbours:
        """As for `Index`."""
        queries = self._as_vectors(Q)
        self._empty.within(queries, radius, None, exclude, _refuse_estimates(metric), p)
        radii = np.broadcast_to(np.asarray(radius, np.float64), len(queries))
        asked = self._asked(Index.within, queries, 0, allow, exclude, radii, metric=metric, p=p)
        ids, distances, counts = map(np.concatenate, zip(*map(_joined, asked), strict=True))
        starts = np.concatenate([[0], np.cumsum(counts)])
        return Neighbours(Lists(ids, starts), Lists(distances, starts), counts)

    def _as_vectors(self, values: ArrayLike) -> NDArray[Any]:
        return checks.as_matrix(checks.as_numbers(values, "queries"), self.columns, "queries")

    def _asked(
        self,
        call: Callable[..., Any],
        queries: NDArray[Any],
        answer_bytes: int,
        allow: ArrayLike | None,
        exclude: ArrayLike | None,
        radii: NDArray[np.float64] | None = None,
        **options: Any,
    ) -> Iterator[list[Any]]:
        """Yield all shards' answers to each batch of queries, while they work on the next."""
        shards, waiting = self._shards, deque[list[Any]]()
        each_has = {"Q": queries} | ({} if radii is None else {"radius": radii})
        if exclude is not None:
            each_has["exclude"] = checks.as_id_list(exclude, "exclude")
        most = max(_BATCH_BYTES // max(queries[:1].nbytes + 16, answer_bytes), 1)
        batches = -(-len(queries) // (most * shards.copies)) * shards.copies
        step = max(-(-len(queries) // max(batches, 1)), min(_FEWEST_QUERIES, most))
        allowed, question = self._allowed(allow), functools.partial(_call, call, options)
        for start in range(0, max(len(queries), 1), step):
            batch: Any = {name: each[start : start + step] for name, each in each_has.items()}
            if batch["Q"].nbytes * (len(shards) - 1) > _INLINE_BYTES:
                batch = shards.shared(batch)
            turn = next(self._turns)
            waiting.append(
                [shards.ask(at, question, batch, own, turn=turn) for at, own in enumerate(allowed)]
            )
            if len(waiting) == 2 * shards.copies:
                yield shards.client.gather(waiting.popleft())
        yield from map(shards.client.gather, waiting)

    def _allowed(self, allow: ArrayLike | None) -> list[Any]:
        """Give each shard the allowed ids that it may have."""
        if allow is None:
            return [None] * len(self._shards)
        ids = checks.as_id_list(allow, "allow")
        own = (ids[(low <= ids) & (ids <= high)] for low, high in self._id_ranges)
        return [self._shards.shared(each) if each.nbytes > _INLINE_BYTES else each for each in own]

    def _check_distinct(self) -> None:
        """Each shard has checked its own. Workers compare the rest, a share at a time."""
        shards, ranges = self._shards, self._id_ranges[np.argsort(self._id_ranges[:, 0])]
        if (ranges[1:, 0] > ranges[:-1, 1]).all():
            return
        shares = len(self) // _IDS_AT_ONCE + 1
        for share in range(shares):
            ids = [shards.ask(at, _share_of_ids, share, shares) for at in range(len(shards))]
            shards.client.submit(_check_ids, ids).result()


def _refuse_estimates(metric: Any, parameters: Any = None) -> Any:
    if metric is not None and metric_named(metric).is_estimated and not parameters:
        raise InputError(
            f"Each shard would estimate its own parameters for the metric {metric!r}. "
            "Build the index with metric_params."
        )
    return metric


def _built(options: dict[str, Any], first: int, rows: NDArray[Any], ids: Any = None) -> Index:
    try:
        return Index(rows, np.arange(first, first + len(rows)) if ids is None else ids, **options)
    except InputError as error:
        raise InputError(f"Counting from row {first:,}: {error}" if first else str(error)) from None


def _calibrated(index: Index, queries: NDArray[Any]) -> Index:
    other = copy.copy(index)  # A task must leave its input alone.
    other.calibrate(queries)
    return other


def _id_range(index: Index) -> tuple[int, int]:
    return int(index.ids.min()), int(index.ids.max())


def _share_of_ids(index: Index, share: int, shares: int) -> NDArray[np.int64]:
    ids = index.ids
    mixed = ids.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    return ids[mixed % np.uint64(shares) == share]


def _check_ids(parts: list[NDArray[np.int64]]) -> None:
    checks.as_ids(ids := np.concatenate(parts), len(ids), 0)


def _call(
    call: Callable[..., Any], options: dict[str, Any], index: Index, batch: Any, allow: Any
) -> Any:
    return call(index, **batch, allow=allow, **options)


def _search(index: Index, k: int, **arguments: Any) -> Hits:
    return index.search(k=min(k, len(index)), **arguments)


def _joined(parts: list[Neighbours]) -> tuple[NDArray[Any], ...]:
    """Give the ids and distances of the same queries from every shard, in order, and the counts."""
    queries = np.concatenate([np.repeat(np.arange(len(its.counts)), its.counts) for its in parts])
    ids = np.concatenate([its.ids.values for its in parts])
    distances = np.concatenate([its.distances.values for its in parts])
    order = np.lexsort((ids, distances, queries))
    return ids[order], distances[order], np.sum([its.counts for its in parts], axis=0)
