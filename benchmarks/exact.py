"""Exact Euclidean and cosine search, beside FAISS, scikit-learn-intelex and scikit-learn."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import faiss
import numpy as np
import sklearn.neighbors
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

import nearkin
from benchmarks import data
from benchmarks.grading import grader
from benchmarks.harness import US, Case, Job

Search = Callable[[NDArray[Any], int], NDArray[np.int64]]

LONE_QUERIES = 50
GRADED = 50


def jobs_for(
    queries: NDArray[Any], distances: NDArray[np.float64], products: float = 0
) -> dict[str, Job]:
    """Give the usual jobs, for contenders that are a `Search`."""

    def one_by_one(search: Search) -> list[NDArray[np.int64]]:
        return [search(queries[place : place + 1], 10)[0] for place in range(LONE_QUERIES)]

    batch = products * len(queries)
    return {
        "k=10": Job(lambda search: search(queries, 10), grader(distances, 10), 1, batch),
        "one query": Job(one_by_one, grader(distances, 10), LONE_QUERIES, products),
        "k=100": Job(lambda search: search(queries, 100), grader(distances, 100), 1, batch),
    }


def ours(rows: Any, **options: Any) -> Search:
    """Build an `Index`."""
    index = nearkin.Index(rows, **options)
    return lambda queries, k: index.search(queries, k).ids


def estimator(kind: Any, rows: Any, **options: Any) -> Search:
    """Fit a `NearestNeighbors` on all cores."""
    fitted = kind(n_jobs=-1, **options).fit(rows)
    return lambda queries, k: fitted.kneighbors(queries, k)[1]


def _faiss(rows: NDArray[np.float32], metric: str) -> Search:
    def unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    cosine = metric == "cosine"
    index = (faiss.IndexFlatIP if cosine else faiss.IndexFlatL2)(rows.shape[1])
    index.add(unit(rows) if cosine else rows)
    return lambda queries, k: index.search(unit(queries) if cosine else queries, k)[1]


def _case(load: Callable[[], data.Split], metric: str = "euclidean") -> Case:
    rows, queries = load()
    kinds = {"scikit-learn": sklearn.neighbors.NearestNeighbors}
    if importlib.util.find_spec("sklearnex"):
        kinds["intelex"] = importlib.import_module("sklearnex.neighbors").NearestNeighbors
    contenders = {US: lambda: ours(rows, metric=metric), "FAISS": lambda: _faiss(rows, metric)}
    for name, kind in kinds.items():
        contenders[name] = functools.partial(estimator, kind, rows, metric=metric)
    if metric == "euclidean" and rows.shape[1] <= 32 and np.ptp(np.log10(rows.std(axis=0))) > 2:
        tree = functools.partial(estimator, kinds["scikit-learn"], rows, algorithm="kd_tree")
        contenders["scikit-learn's tree"] = tree  # With unscaled columns it beats their default.
    return Case(contenders, jobs_for(queries, cdist(queries[:GRADED], rows, metric), rows.size))


def _made(kind: str, rows: int, columns: int) -> tuple[str, Callable[[], Case]]:
    return f"{kind}, {rows:,} x {columns}", lambda: _case(
        lambda: data.split(data.made(kind, rows, columns))
    )


def _table(name: str, standardised: bool) -> Callable[[], Case]:
    return lambda: _case(lambda: data.split(data.table(name, standardised)))


CASES = dict(
    [
        ("fashion, 60,000 x 784", lambda: _case(lambda: data.vectors("fashion"))),
        ("glosses, 107,659 x 384", lambda: _case(lambda: data.vectors("glosses"))),
        ("glosses, cosine", lambda: _case(lambda: data.vectors("glosses"), "cosine")),
        ("letters, 16,000 x 16", _table("letter-recognition.data", False)),
        ("houses, unscaled", _table("kc_house_data.csv.gz", False)),
        ("houses, standardised", _table("kc_house_data.csv.gz", True)),
        _made("normal", 10_000, 16),
        _made("normal", 100_000, 64),
        _made("normal", 10_000, 256),
        _made("normal", 10_000, 1000),
        _made("normal", 10_000, 2000),
        _made("outliers", 50_000, 64),
        _made("clusters", 50_000, 64),
        _made("unscaled", 50_000, 32),
        _made("heavy tails", 50_000, 32),
        _made("repeats", 50_000, 32),
    ]
)
