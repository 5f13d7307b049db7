"""Keep pieces of data on the workers, and put questions to all of them.

The scheduler knows how each piece was made, so it makes a lost one again. A checksum then shows
whether the source still gave the same values.
"""

import dataclasses
import itertools
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from distributed import Client, Future, get_client, get_worker
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.kernels.threads import thread_limit

_MOST_BYTES = 2 << 30  # of rows in a shard
_MEMORY_SHARE = 8  # Building a shard takes several times the size of its rows.


@dataclasses.dataclass(frozen=True)
class Shard:
    """What a worker holds."""

    content: Any
    checksum: int
    size: int

    def __sizeof__(self) -> int:
        """By this the scheduler sends questions to a shard, and not the shard to them."""
        return self.size


def current_client() -> Client:
    """Give the client that the user started."""
    try:
        return get_client()
    except ValueError:
        raise InputError("There is no Dask client. Start one: distributed.Client().") from None


def _layout(client: Client, size: int, shards: int | None) -> tuple[int, list[str]]:
    """Give the number of shards, and the workers.

    Half the rows take more than half the time to search. So shards are as few as memory allows, and
    the workers that are left hold copies.
    """
    client.wait_for_workers(1)
    limits = client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit or np.inf)
    needed = int(size // min(_MOST_BYTES, min(limits.values()) / _MEMORY_SHARE)) + 1
    workers = len(limits)
    even = workers // (workers // needed) if needed <= workers else -(-needed // workers) * workers
    return shards or even, sorted(limits)


class Shards:
    """`make(first row, *pieces)` gives each one's content, from its pieces of some Dask arrays."""

    def __init__(
        self,
        client: Client,
        make: Callable[..., Any],
        arrays: Sequence[Any],
        shards: int | None = None,
    ) -> None:
        count, workers = _layout(client, arrays[0].nbytes, shards)
        count = min(count, len(arrays[0]))
        self.client, self.copies = client, max(len(workers) // count, 1)
        self.starts = np.arange(count + 1) * len(arrays[0]) // count  # and last, the end
        sizes, places = tuple(np.diff(self.starts).tolist()), itertools.cycle(workers)
        # The peer-to-peer method would begin again on every worker if it lost one.
        cut = [each.rechunk((sizes, *each.shape[1:]), method="tasks") for each in arrays]
        pieces = zip(*(client.compute(list(each.to_delayed().flat)) for each in cut), strict=True)
        self._futures = [
            self._submit(_made, make, int(first), *own, on=next(places))
            for first, own in zip(self.starts, pieces, strict=False)
            for _ in range(self.copies)
        ]
        self._checksums = self._checksums_of(self._futures)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getstate__(self) -> None:
        raise TypeError("Shards lie on a cluster's workers, so they cannot be pickled.")

    def ask(
        self, number: int, question: Callable[..., Any], *arguments: Any, turn: int = 0
    ) -> Future:
        """Begin `question(content, *arguments)` on the copy of a shard whose turn it is."""
        first = number * self.copies
        shard, checksum = self._futures[first + turn % self.copies], self._checksums[first]
        return self._submit(_answer, shard, checksum, question, *arguments)

    def ask_all(self, question: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Give every shard's answer, or raise."""
        return self.client.gather([self.ask(at, question, *arguments) for at in range(len(self))])

    def change(self, changed: Callable[..., Any], *arguments: Any) -> None:
        """Replace every content by `changed(content, *arguments)`, or none."""
        futures = [self._submit(_changed, each, changed, *arguments) for each in self._futures]
        self._checksums_of(futures)
        self._futures = futures

    def shared(self, value: Any) -> Future:
        """Send a value once for all shards. Unlike one that is scattered, it cannot be lost."""
        return self._submit(_same, value)

    def _checksums_of(self, futures: list[Future]) -> list[int]:
        """Wait until they are made."""
        return self.client.gather([self._submit(_checksum, each) for each in futures])

    def _submit(self, task: Callable[..., Any], *arguments: Any, on: str | None = None) -> Future:
        return self.client.submit(
            task, *arguments, pure=False, workers=on, allow_other_workers=on is not None
        )


def _threads() -> Any:
    """Dask sets OMP_NUM_THREADS to 1, but a worker with one shard should use all its threads."""
    return thread_limit(get_worker().state.nthreads)


def _made(make: Callable[..., Any], first: int, *pieces: NDArray[Any]) -> Shard:
    checksum = 0
    for each in pieces:
        values = np.ravel(each.astype(str) if each.dtype.hasobject else each)
        checksum = zlib.crc32(values.view(np.uint8).data, checksum)
    with _threads():
        return Shard(make(first, *pieces), checksum, sum(each.nbytes for each in pieces))


def _changed(shard: Shard, changed: Callable[..., Any], *arguments: Any) -> Shard:
    with _threads():
        return dataclasses.replace(shard, content=changed(shard.content, *arguments))


def _answer(shard: Shard, checksum: int, question: Callable[..., Any], *arguments: Any) -> Any:
    if shard.checksum != checksum:
        raise InputError(
            "A lost shard was built again, and its source now gives other rows. Build a new index."
        )
    with _threads():
        return question(shard.content, *arguments)


def _checksum(shard: Shard) -> int:
    return shard.checksum


def _same(value: Any) -> Any:
    return value
