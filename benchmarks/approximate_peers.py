"""The approximate peers: how each is built, and the settings that trade its recall for speed."""

import importlib.util
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.threads import thread_count

K = 10
Search = Callable[[NDArray[np.float32]], NDArray[Any]]  # gives ids


class Dial(NamedTuple):
    """Turning it up raises the recall. A peer with two settings has a dial for each of one."""

    least: int
    most: int
    search_at: Callable[[int], Search]


_THREADS = thread_count()


def _threads(queries: NDArray[np.float32]) -> int:
    return _THREADS if len(queries) > 1 else 1


def symphony(rows: NDArray[np.float32], bits: int) -> list[Dial]:
    """With 8 bits it keeps no full rows, and gives estimates for distances."""
    from rabitqlib import SymqgIndex

    index = SymqgIndex(rows.shape[1], nbits=bits, seed=0)
    index.add(rows, num_threads=thread_count())

    def search_at(breadth: int) -> Search:
        return lambda queries: index.search(queries, K, breadth, num_threads=_threads(queries))[0]

    return [Dial(K, 1000, search_at)]


def hnsw(rows: NDArray[np.float32]) -> list[Dial]:
    """At its authors' suggested settings."""
    import hnswlib

    index = hnswlib.Index("l2", rows.shape[1])
    index.init_index(len(rows), M=16, ef_construction=200)
    index.add_items(rows, num_threads=thread_count())

    def search_at(breadth: int) -> Search:
        index.set_ef(breadth)
        return lambda queries: index.knn_query(queries, K, num_threads=_threads(queries))[0]

    return [Dial(K, 1000, search_at)]


def scann_tree(rows: NDArray[np.float32]) -> list[Dial]:
    """Leaves, asymmetric hashing, and exact reordering."""
    import scann

    leaves = int(2 * math.sqrt(len(rows)))
    builder = scann.scann_ops_pybind.builder(rows, K, "squared_l2")
    builder = builder.tree(leaves, 10, training_sample_size=min(len(rows), 250_000))
    searcher = builder.score_ah(2).reorder(100).set_n_training_threads(thread_count()).build()
    searcher.set_num_threads(thread_count())

    def dial(reordered: int) -> Dial:
        def search_at(visited: int) -> Search:
            options = {"leaves_to_search": visited, "pre_reorder_num_neighbors": reordered}
            return lambda queries: (
                searcher.search_batched_parallel(queries, **options)[0]
                if len(queries) > 1
                else searcher.search(queries[0], **options)[0]
            )

        return Dial(1, leaves // 2, search_at)

    return [dial(each) for each in (20, 30, 60, 150)]


def faiss_fast_scan(rows: NDArray[np.float32]) -> list[Dial]:
    """Inverted lists of 4-bit product codes, refined from the full rows."""
    import faiss

    lists, columns = int(2 * math.sqrt(len(rows))), rows.shape[1]
    index = faiss.index_factory(columns, f"IVF{lists},PQ{columns // 2}x4fs,RFlat")
    index.train(rows[:: len(rows) // 250_000 + 1])
    index.add(rows)

    def dial(factor: int) -> Dial:
        def search_at(visited: int) -> Search:
            probes = faiss.SearchParametersIVF(nprobe=visited)
            options = faiss.IndexRefineSearchParameters(k_factor=factor, base_index_params=probes)
            return lambda queries: index.search(queries, K, params=options)[1]

        return Dial(1, lists // 2, search_at)

    return [dial(each) for each in (2, 3, 6, 15)]


PEERS: dict[str, Callable[[NDArray[np.float32]], list[Dial]]] = {
    "SymphonyQG": lambda rows: symphony(rows, 32),
    "SymphonyQG, 8 bits": lambda rows: symphony(rows, 8),
    "ScaNN": scann_tree,
    "FAISS": faiss_fast_scan,
    "hnswlib": hnsw,
}
# ScaNN has no build for Python 3.15, so the extra does not install it.
AT_HAND = [name for name in PEERS if name != "ScaNN" or importlib.util.find_spec("scann")]
