"""Each metric gives SciPy's distances, and the same bits under each method that can serve it."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import all_distances, assert_nearest, assert_same
from patterns import PATTERNS, rows_and_queries

from nearkin import Index, InputError
from nearkin.metrics import METRICS, Choice
from nearkin.search.planner import suitable

KINDS = list({kind: name for name, kind in reversed(METRICS.items())}.values())
CHOICES = [(name, 2) for name in KINDS if name != "minkowski"]
CHOICES += [("minkowski", p) for p in (0.3, 0.5, 1, 1.5, 2.7, 3, 40, np.inf)]
UNWEIGHTED = "cosine inner_product correlation seuclidean mahalanobis haversine great_circle yule"
ROWS, QUERIES = rows_and_queries("normal", 0, 500, 6, 20)
every_metric = pytest.mark.parametrize(("metric", "p"), CHOICES)


def suited(metric, vectors, seed=0):
    """Bring vectors within the metric's domain."""
    if metric in ("haversine", "great_circle"):
        angles = np.sin(vectors[:, [0, -1]]) * [np.pi / 2, np.pi]
        return angles if metric == "haversine" else np.degrees(angles)
    if metric == "nan_euclidean":
        return np.where(np.random.default_rng(seed).random(vectors.shape) < 0.3, np.nan, vectors)
    return np.abs(vectors) if metric == "chi2" else vectors


def weights_for(metric, columns, seed):
    weights = np.random.default_rng(seed).choice([0, 0.1, 1, 7.3], columns)
    weights[0] = 2
    return None if seed % 2 or metric in UNWEIGHTED.split() else weights


@every_metric
@pytest.mark.parametrize(("seed", "columns"), [(0, 3), (1, 5), (2, 19), (3, 150)])
def test_distances_are_scipys(metric, p, seed, columns):
    random = np.random.default_rng(seed)
    both = random.standard_normal((430, columns)) * (random.random((430, columns)) < 0.7)
    both = suited(metric, both.round(1))
    rows, queries, weights = both[:400], both[390:], weights_for(metric, both.shape[1], seed)
    distances = all_distances(queries, rows, metric, p=p, w=weights)
    index = Index(rows, metric=metric, p=p, weights=weights)
    for searcher in index, pickle.loads(pickle.dumps(index)):
        hits = searcher.search(queries, 12)
        assert_nearest(hits, distances, None, ~np.isnan(distances), rtol=1e-11, atol=1e-11)


@every_metric
@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    pattern=st.sampled_from(list(PATTERNS)),
    rows=st.integers(3, 3000),
    columns=st.integers(1, 9) | st.integers(10, 70),
    k=st.integers(1, 50),
    scale=st.sampled_from([1, 1, 1e-30, 1e30]),
)
def test_no_bound_loses_a_row(metric, p, seed, pattern, rows, columns, k, scale):
    """With k at the row count, nothing can be ruled out, so that ranking is the reference."""
    stored, asked = (
        suited(metric, each * scale) for each in rows_and_queries(pattern, seed, rows, columns, 12)
    )
    options = {"metric": metric, "p": p, "weights": weights_for(metric, stored.shape[1], seed)}
    if metric in ("seuclidean", "mahalanobis"):
        mixing = np.random.default_rng(seed).standard_normal((columns, columns // 2 + 1))
        given = {"V": 10 ** mixing[:, 0]} if metric == "seuclidean" else {"VI": mixing @ mixing.T}
        options["metric_params"] = given
    sweep = Index(stored, method="sweep", **options)
    ranked = [sweep.search(query, max(rows, k)) for query in asked]
    ids, distances, counts = (np.concatenate(each) for each in zip(*ranked, strict=True))
    radii = np.nan_to_num(distances[:, k // 2], posinf=1)
    for method in suitable(sweep._held.metric):
        index = Index(stored, method=method, **options)
        assert_same(index.search(asked, k), (ids[:, :k], distances[:, :k], np.minimum(counts, k)))
        near = index.within(asked, radii)
        assert_same(
            near.ids, [its[own <= r] for its, own, r in zip(ids, distances, radii, strict=True)]
        )


@pytest.mark.parametrize("columns", [11, 64, 65, 700])
def test_two_valued_columns_are_searched_as_bits(columns):
    random = np.random.default_rng(columns)
    values = random.integers(-3, 4, (2, columns))  # Some columns have only one.
    rows = np.where(random.random((5000, columns)) < 0.3, *values)
    queries = np.where(random.random((40, columns)) < 0.1, 9, rows[:40])  # No row has a 9.
    index = Index(rows, metric="hamming")
    assert index.plan.method == "scan"
    assert_nearest(index.search(queries, 15), all_distances(queries, rows, "hamming"))
    rows[[-2, -1], 0] = 5, 6
    assert Index(rows, metric="hamming").plan.method != "scan"
    grown = Index(rows[:-2], metric="hamming", method="scan")
    grown.add(rows[-2:])
    hits = pickle.loads(pickle.dumps(grown)).search(queries, 15)
    assert_nearest(hits, all_distances(queries, rows, "hamming"))


@pytest.mark.parametrize(
    ("metric", "p"),
    [each for each in CHOICES if METRICS[each[0]].allows_sparse and each[1] != np.inf],
)
@pytest.mark.parametrize(("seed", "density"), [(0, 0.01), (1, 0.01), (2, 0.2), (3, 0.9)])
def test_sparse_rows(metric, p, seed, density):
    random = np.random.default_rng(seed)
    both = suited(metric, random.standard_normal((630, 60)) * (random.random((630, 60)) < density))
    both[::50] *= 1e4
    rows, queries, weights = both[:600], both[590:], weights_for(metric, 60, seed)
    index = Index(scipy.sparse.coo_matrix(rows[:550]), metric=metric, p=p, weights=weights)
    index.add(rows[550:])
    distances = all_distances(queries, rows, metric, p=p, w=weights)
    hits = index.search(scipy.sparse.csc_array(queries), 9)
    assert_nearest(hits, distances, rtol=1e-11, atol=1e-7 if metric == "inner_product" else 1e-13)
    assert_same([each[:, :9] for each in index.search(queries, 600)[:2]], hits[:2])
    assert index.plan.method == "sparse"


def test_sparse_rows_are_never_made_dense():
    rows = scipy.sparse.csr_array(([1, 2, 2, 5], [7, 2_000_000_000, 7, 8], [0, 2, 3, 4]))
    index = pickle.loads(pickle.dumps(Index(rows, metric="cosine")))
    index.remove([0])
    assert index.search(rows[[0]], 2).ids.tolist() == [[1, 2]]
    assert index.within(rows[[0]], 0.9).ids[0].tolist() == [1]
    assert index.search([], 2).ids.shape == (0, 2)
    assert (index.rows != rows[1:]).nnz == 0


def test_textbook_answers():
    rows = [[0, 0], [3, 3], [1, 4]]
    assert Index(rows, metric="manhattan").search([0, 2], 3).distances.tolist() == [[2, 3, 4]]
    assert Index([[3, 3], [0, 5]]).search([0, 0], 1, metric="manhattan").ids.tolist() == [[1]]
    hits = Index([[62, 100], [60, 103]], metric="great_circle").search([60, 100], 2)
    assert (hits.ids.tolist(), hits.distances.round(1).tolist()) == ([[1, 0]], [[166.8, 222.4]])


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_a_power_whose_sums_would_overflow_or_vanish(scale):
    hits = Index(ROWS * scale, metric="minkowski", p=5000).search(QUERIES * scale, 5)
    assert_nearest(hits, all_distances(QUERIES, ROWS, "chebyshev") * scale, rtol=1e-3)


@pytest.mark.parametrize("count", [3, 200])
@pytest.mark.parametrize("metric", ["cosine", "seuclidean", "chebyshev"])
def test_another_metric_for_one_call(metric, count):
    index, queries = Index(ROWS, weights=np.arange(6)), np.resize(QUERIES, (count, 6))
    before = index.search(queries)
    for _ in range(2):
        expected = Index(index.rows, index.ids, metric).search(queries, allow=range(0, 500, 2))
        assert_same(index.search(queries, allow=range(0, 500, 2), metric=metric), expected)
        index.remove(np.setdiff1d(expected.ids, before.ids))
    assert_same(index.search(queries), before)


def plain(left, right):
    return np.abs(left - right).sum()


def uncompilable(left, right, factor=1):
    return float(sum(map(abs, (left - right).tolist()), start=0)) * factor


@pytest.mark.parametrize(("function", "how"), [(plain, "compiled"), (uncompilable, "Python")])
def test_a_users_function(function, how):
    index = pickle.loads(pickle.dumps(Index(ROWS, metric=function)))
    eligible = np.arange(500) % 3 > 0
    hits = index.search(QUERIES, 7, allow=np.flatnonzero(eligible))
    assert_nearest(hits, all_distances(QUERIES, ROWS, "cityblock"), None, eligible)
    assert how in index.plan.reason


def test_a_compiled_function_divides_as_numpy_does():
    index = Index(ROWS, metric=lambda left, right: 1 / (1 + 1 / np.abs(left - right).sum()))
    assert index.search(ROWS[3], 1).distances.tolist() == [[0]]


def test_repeated_truths_in_a_sparse_matrix_are_one():
    rows = scipy.sparse.coo_array(([True] * 3, ([0, 0, 1], [0, 0, 1])))
    assert Index(rows).rows.toarray().tolist() == [[1, 0], [0, 1]]


def test_a_functions_own_errors_reach_the_caller():
    with pytest.raises(IndexError):
        Index(ROWS, metric=lambda left, right: left[99]).search(QUERIES)


def test_every_name_can_be_created():
    given = {"seuclidean": {"V": [1, 1]}, "mahalanobis": {"V": np.eye(2)}}
    assert all(Choice(name, given.get(name, {})).create(2).largest_value > 1e99 for name in METRICS)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "manhatan"}, "Did you mean 'manhattan'"),
        *(({"metric": "minkowski", "p": p}, "above 0") for p in (0, -1, np.nan, "3", None)),
        ({"metric": "minkowski", "p": 0.001}, "overflow"),
        ({"metric": "minkowski", "p": 1, "metric_params": {"p": 3}}, "p is 1, but"),
        ({"metric": plain, "weights": np.ones(6)}, "no column weights"),
        ({"metric": lambda left, right: left - right}, "not NaN, infinity or an array"),
        ({"X": ROWS * 1e-160, "metric": "mahalanobis"}, "Column 0 varies by"),
        ({"X": scipy.sparse.eye_array(6), "method": "tree"}, "have one method"),
        ({"p": 3}, "only under the metric 'minkowski'"),
        ({"metric": "chi2"}, "not negative, but row"),
        ({"metric": "haversine"}, "needs 2 columns"),
        ({"X": [[60, 100]], "metric": "haversine"}, "latitude 60 in row 0 .* radians"),
        ({"X": [[100, 60]], "metric": "great_circle"}, "latitude 100"),
        ({"weights": [1, 2]}, r"shape \(6,\)"),
        ({"weights": [1, 1, 1, 1, 1, -1]}, "not be negative"),
        ({"weights": np.ones(6), "metric": "cosine"}, "takes no column weights"),
        ({"metric_params": {"V": 1}}, "takes no 'V'"),
        ({"metric": "mahalanobis", "metric_params": {"VI": -np.eye(6)}}, "positive definite"),
        ({"metric": "seuclidean", "metric_params": {"V": np.zeros(6)}}, "above 0"),
        ({"metric": "jaccard", "method": "tree"}, "no method 'tree'"),
        ({"X": [[np.nan, np.inf]], "metric": "nan_euclidean"}, "infinity at row 0, column 1"),
        ({"X": scipy.sparse.eye_array(6), "metric": "correlation"}, "needs dense rows"),
        ({"X": scipy.sparse.diags_array([1, np.nan])}, "NaN at row 1, column 1"),
        ({"metric": lambda left, right: np.nan}, "must give a finite number"),
        ({"metric": uncompilable, "metric_params": {"factor": np.inf}}, "a finite number"),
    ],
)
def test_bad_choices_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        Index(**{"X": ROWS, **options}).search(QUERIES)
