"""Set two one-thread Dask workers beside one, and kill one of the two during a search."""

import argparse
import os
import signal
import statistics
import threading
import time
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import nearkin
from benchmarks import data
from nearkin.dask import ShardedIndex

_CHUNK = 250_000


def _seconds(index: Any, queries: Any, threads: int) -> float:
    start = time.perf_counter()
    with nearkin.thread_limit(threads):
        index.search(queries)
    return time.perf_counter() - start


def compare(
    clients: list[Client], rows: Any, recall: float, count: int, shards: int | None
) -> None:
    """Print both speeds, and whether a death changes an answer."""
    queries, indexes = data.mixture(count, 1), []
    for client, own in zip(clients, (None, shards), strict=True):
        client.wait_for_workers(len(client.cluster.workers))
        with client.as_current():
            indexes.append(ShardedIndex(rows, recall=recall, shards=own))
    # What a second core is worth on this machine, with no Dask, is timed in the same rounds.
    local = nearkin.Index(rows.compute(scheduler="sync"), recall=recall, copy=False)
    turns = (indexes[0], 1), (indexes[1], 1), (local, 1), (local, 2)
    rounds = [[_seconds(each, queries, threads) for each, threads in turns] for _ in range(8)][1:]
    one, two, alone, paired = map(statistics.median, zip(*rounds, strict=True))
    before, victim = indexes[1].search(queries), min(clients[1].run(os.getpid).values())
    threading.Timer(two / 3, os.kill, (victim, signal.SIGKILL)).start()
    start, after = time.perf_counter(), indexes[1].search(queries)
    is_same = all(map(np.array_equal, before, after, strict=True))
    print(
        f"| {recall} | {count:,} | {'Halves' if shards else 'Copies'} | "
        f"{count / one:,.0f} | {count / two:,.0f} | {one / two:.2f}x | {alone / paired:.2f}x | "
        f"{'The same' if is_same else 'CHANGED'}, in {time.perf_counter() - start:.1f} s |"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sharded", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    seeds = range(2, 2 + parser.parse_args().rows // _CHUNK)
    chunks = (dask.delayed(data.mixture)(_CHUNK, seed) for seed in seeds)
    rows = da.concatenate([da.from_delayed(each, (_CHUNK, 96), np.float32) for each in chunks])
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    print("| Recall | Queries | Two hold | One, a second | Two | Ratio | Threads' | One dies |")
    print("|--:|--:|---|--:|--:|--:|--:|---|")
    with (
        LocalCluster(n_workers=1, memory_limit="10GB", **options) as one,
        LocalCluster(n_workers=2, memory_limit="10GB", **options) as two,
        Client(one) as first,
        Client(two) as second,
    ):
        for shards in None, 2:
            compare([first, second], rows, 1.0, data.QUERIES, shards)
            compare([first, second], rows, 0.95, 25 * data.QUERIES, shards)


if __name__ == "__main__":
    main()
