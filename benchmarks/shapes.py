"""Few columns, other metrics, filters, sparse rows and radii, each beside its own best peers."""

import functools
import gzip
from collections.abc import Callable
from typing import Any

import faiss
import numpy as np
import scipy.sparse
import sklearn.neighbors
from numpy.typing import NDArray
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances

import nearkin
from benchmarks import data
from benchmarks.exact import GRADED, Search, estimator, ours
from benchmarks.grading import grader
from benchmarks.harness import US, Case, Job

_THEIRS = sklearn.neighbors.NearestNeighbors
_FAISS_METRICS = {
    "manhattan": faiss.METRIC_L1,
    "chebyshev": faiss.METRIC_Linf,
    "minkowski": faiss.METRIC_Lp,
    "canberra": faiss.METRIC_Canberra,
    "braycurtis": faiss.METRIC_BrayCurtis,
    "nan_euclidean": faiss.METRIC_NaNEuclidean,
    "inner_product": faiss.METRIC_INNER_PRODUCT,
}


def _nearest(queries: Any, distances: NDArray[np.float64]) -> dict[str, Job]:
    return {"k=10": Job(lambda search: search(queries, 10), grader(distances, 10))}


def _scipy(rows: Any, p: float = 2) -> Search:
    tree = cKDTree(rows)
    return lambda queries, k: tree.query(queries, k, p=p, workers=-1)[1]


def _pykdtree(rows: Any) -> Search:
    tree = KDTree(rows)
    return lambda queries, k: tree.query(queries, k)[1]


def _faiss(rows: Any, metric: int = faiss.METRIC_L2, p: float = 0) -> Search:
    index = faiss.IndexFlat(rows.shape[1], metric)
    index.metric_arg = p
    index.add(rows)
    return lambda queries, k: index.search(queries, k)[1]


def _tree(points: Callable[[], NDArray[Any]], count: int) -> Case:
    rows, queries = data.split(points(), np.float64, count)
    builders = {US: ours, "pykdtree": _pykdtree, "SciPy": _scipy}
    grade = grader(cdist(queries[:GRADED], rows), 10)
    jobs = {
        "k=10": Job(lambda built: built[0](queries, 10), grade),
        "build": Job(
            lambda built: built[1](rows), lambda search: grade(search(queries[:GRADED], 10))
        ),
    }
    return Case(
        {name: lambda build=build: (build(rows), build) for name, build in builders.items()}, jobs
    )


def _uniform(rows: int, columns: int, queries: int) -> tuple[str, Callable[[], Case]]:
    points = functools.partial(np.random.default_rng(0).random, (rows + queries, columns))
    return f"tree, uniform, {rows:,} x {columns}", lambda: _tree(points, queries)


def _lidar() -> NDArray[np.float64]:
    records = gzip.decompress(data.data_file("autzen_trim.las.gz").read_bytes())[2038:]
    return np.frombuffer(records, [("place", "<i4", 3), ("rest", "V22")])["place"] / 100


def _cities() -> Case:
    with gzip.open(data.data_file("cities15000.txt.gz"), "rt", encoding="utf-8") as lines:
        places = np.radians([[float(each) for each in line.split("\t")[4:6]] for line in lines])
    rows, queries = data.split(places, np.float64)
    contenders = {
        US: lambda: ours(rows, metric="haversine"),
        "scikit-learn": lambda: estimator(_THEIRS, rows, metric="haversine"),
    }
    distances = pairwise_distances(queries[:GRADED], rows, "haversine")
    return Case(contenders, _nearest(queries, distances))


def _metric(load: Callable[[], data.Split], metric: str, p: float = 2) -> Case:
    rows, queries = load()
    queries, options = queries[:400], {"metric": metric}
    if metric in ("hamming", "jaccard", "dice", "yule"):
        rows, queries = (each > np.median(rows, axis=0) for each in (rows, queries))
    if metric == "nan_euclidean":
        rows[np.random.default_rng(0).random(rows.shape) < 0.1] = np.nan
    if metric == "seuclidean":
        options["metric_params"] = {"V": rows.var(axis=0, dtype=np.float64)}
    if metric == "mahalanobis":
        options["metric_params"] = {"VI": np.linalg.inv(np.cov(rows.T))}
    contenders = {US: lambda: ours(rows, p=p, **options)}
    if metric in _FAISS_METRICS:
        contenders["FAISS"] = lambda: _faiss(rows, _FAISS_METRICS[metric], p)
    if metric == "hamming" and rows.shape[1] % 8 == 0:
        contenders["FAISS on bits"] = lambda: _faiss_on_bits(rows)
    if metric == "chi2":
        contenders["scikit-learn's kernel"] = lambda: (
            lambda asked, k: np.argpartition(_chi2(asked, rows), k)[:, :k]
        )
    elif metric != "inner_product":
        contenders["scikit-learn"] = lambda: estimator(
            _THEIRS, rows, p=p, algorithm="brute", **options
        )
    if metric in ("manhattan", "chebyshev") and rows.shape[1] <= 20:
        contenders["SciPy"] = lambda: _scipy(rows, 1 if metric == "manhattan" else np.inf)

    some, wide = (
        each if each.dtype == bool else each.astype(np.float64) for each in (queries[:GRADED], rows)
    )
    parameters = {"p": p} if metric == "minkowski" else options.get("metric_params", {})
    if metric in ("chi2", "inner_product"):
        distances = _chi2(some, wide) if metric == "chi2" else -some @ wide.T
    else:
        distances = pairwise_distances(some, wide, metric, **parameters)
    return Case(contenders, _nearest(queries, distances))


def _chi2(queries: Any, rows: Any) -> Any:
    return -sklearn.metrics.pairwise_kernels(queries, rows, "additive_chi2", n_jobs=-1)


def _faiss_on_bits(rows: NDArray[np.bool_]) -> Search:
    index = faiss.IndexBinaryFlat(rows.shape[1])
    index.add(np.packbits(rows, axis=1))
    return lambda queries, k: index.search(np.packbits(queries, axis=1), k)[1]


def _filtered(load: Callable[[], data.Split], share: float) -> Case:
    rows, queries = load()
    mask = np.random.default_rng(0).random(len(rows)) < share
    allowed, queries = np.flatnonzero(mask), queries[:1000]

    def with_allow() -> Search:
        index = nearkin.Index(rows)
        return lambda asked, k: index.search(asked, k, allow=allowed).ids

    def with_selector() -> Search:
        index, bits = faiss.IndexFlatL2(rows.shape[1]), np.packbits(mask, bitorder="little")
        index.add(rows)
        chosen = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))
        return lambda asked, k: index.search(asked, k, params=chosen)[1]

    def on_a_copy(asked: Any, k: int) -> Any:
        return allowed[_faiss(rows[allowed])(asked, k)]

    contenders = {
        US: with_allow,
        "FAISS's selector": with_selector,
        "FAISS on a copy": lambda: on_a_copy,
    }
    return Case(
        contenders, _nearest(queries, np.where(mask, cdist(queries[:GRADED], rows), np.inf))
    )


def _sparse(metric: str) -> Case:
    """Documents of about 40 words, from 50,000 whose frequencies follow Zipf's law."""
    random, (count, words) = np.random.default_rng(0), (51_000, 50_000)
    places = np.repeat(np.arange(count), 40), (words ** random.random(count * 40)).astype(int) - 1
    counts = scipy.sparse.csr_matrix((np.ones(count * 40), places), (count, words))
    both = counts.multiply(np.log(count / (1 + counts.getnnz(axis=0)))).tocsr()
    rows, queries = both[1000:], both[:1000]
    contenders = {
        US: lambda: ours(rows, metric=metric),
        "scikit-learn": lambda: estimator(_THEIRS, rows, metric=metric),
    }
    return Case(contenders, _nearest(queries, pairwise_distances(queries[:GRADED], rows, metric)))


def _radius(load: Callable[[], data.Split]) -> Case:
    rows, queries = load()
    distances = cdist(queries[:GRADED], rows)
    radius = float(np.quantile(distances, 50 / len(rows))) * (1 + 1e-6)  # 50 rows each, on average

    def with_faiss() -> Callable[[], Any]:
        index = faiss.IndexFlatL2(rows.shape[1])
        index.add(rows)

        def search() -> Any:
            starts, _, ids = index.range_search(queries, radius**2)
            return np.split(ids[: starts[GRADED]], starts[1:GRADED].astype(int))

        return search

    def with_ours() -> Callable[[], Any]:
        index = nearkin.Index(rows)
        return lambda: index.within(queries, radius).ids

    def with_theirs() -> Callable[[], Any]:
        fitted = _THEIRS(n_jobs=-1).fit(rows)
        return lambda: fitted.radius_neighbors(queries, radius)[1]

    def grade(lists: Any) -> float:
        truth = (set(np.flatnonzero(each <= radius)) for each in distances)
        return float(np.mean([set(ids) == its for ids, its in zip(lists, truth, strict=False)]))

    contenders = {US: with_ours, "scikit-learn": with_theirs}
    if rows.shape[1] <= 8:
        contenders["SciPy"] = lambda: functools.partial(
            cKDTree(rows).query_ball_point, queries, radius, workers=-1
        )
    else:
        contenders["FAISS"] = with_faiss
    return Case(contenders, {"radius": Job(lambda search: search(), grade)})


def _letters() -> data.Split:
    return data.split(data.table("letter-recognition.data"))


def _noise() -> data.Split:
    return data.split(np.abs(data.made("normal", 20_000, 64)))


_SETS = {"fashion": lambda: data.vectors("fashion"), "letters": _letters, "noise": _noise}
_OTHERS = "chebyshev canberra braycurtis chi2 correlation seuclidean mahalanobis inner_product"
_OTHERS += " nan_euclidean hamming jaccard dice yule"
CASES: dict[str, Callable[[], Case]] = dict(
    [
        ("tree, lidar, 80,000 x 3", lambda: _tree(_lidar, 30_000)),
        _uniform(1_000_000, 2, 100_000),
        _uniform(1_000_000, 3, 100_000),
        _uniform(20_000, 3, 20_000),
        _uniform(200_000, 5, 30_000),
        _uniform(200_000, 8, 10_000),
        ("haversine, cities", _cities),
        *(
            (f"manhattan, {name}", functools.partial(_metric, load, "manhattan"))
            for name, load in _SETS.items()
        ),
        *(
            (f"minkowski p={p}, noise", functools.partial(_metric, _noise, "minkowski", p))
            for p in (0.5, 1.7, 3)
        ),
        *((f"{name}, noise", functools.partial(_metric, _noise, name)) for name in _OTHERS.split()),
        *(
            (f"filter {share:.0%}, {name}", functools.partial(_filtered, load, share))
            for name, load in [("glosses", lambda: data.vectors("glosses")), ("noise", _noise)]
            for share in (0.01, 0.5)
        ),
        *((f"sparse {name}", functools.partial(_sparse, name)) for name in ("cosine", "euclidean")),
        ("radius, lidar", lambda: _radius(lambda: data.split(_lidar(), np.float64, 30_000))),
        *(
            (f"radius, {name}", functools.partial(_radius, _SETS[name]))
            for name in ("letters", "noise")
        ),
    ]
)
