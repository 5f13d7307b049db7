"""Slow, plain answers that share no code with nearkin, and the comparison with them."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances


def all_distances(queries, rows, metric="euclidean", p=2, w=None):
    queries, rows = np.asarray(queries, np.float64), np.asarray(rows, np.float64)
    if metric == "cosine":
        left, right = _unit(queries), _unit(rows)
        distances = cdist(left, right, "sqeuclidean") / 2
        distances[~left.any(axis=1)] = 1
        distances[:, ~right.any(axis=1)] = 1
        return distances
    if metric == "inner_product":
        return -np.array([(rows * query).sum(axis=1) for query in queries])
    weights = np.ones(rows.shape[1]) if w is None else w
    if metric == "correlation":
        centred = (each - each[:, :1] for each in (queries, rows))
        return all_distances(*(each - each.mean(axis=1)[:, None] for each in centred), "cosine")
    if metric in ("haversine", "great_circle"):
        if metric == "haversine":
            return haversine_distances(queries, rows)
        return 6371.0088 * haversine_distances(np.radians(queries), np.radians(rows))
    if metric in ("chi2", "nan_euclidean", "braycurtis"):
        with np.errstate(invalid="ignore"):
            return np.array([_by_formula(metric, query, rows, weights) for query in queries])
    parameters = {} if w is None else {"w": w}
    if metric == "minkowski":
        parameters["p"] = p
    if metric == "seuclidean":
        parameters["V"] = rows.var(axis=0, ddof=1)
    if metric == "mahalanobis":
        parameters["VI"] = np.linalg.inv(np.cov(rows.T))
    if metric in ("jaccard", "dice", "sokalsneath", "rogerstanimoto", "russellrao", "yule"):
        return np.nan_to_num(cdist(queries != 0, rows != 0, metric, **parameters))
    return cdist(queries, rows, {"manhattan": "cityblock"}.get(metric, metric), **parameters)


def _by_formula(metric, query, rows, weights):
    squares = (query - rows) ** 2
    if metric == "chi2":
        return np.nan_to_num(squares / (query + rows)) @ weights
    if metric == "braycurtis":
        return np.nan_to_num(abs(query - rows) @ weights / ((abs(query) + abs(rows)) @ weights))
    return np.sqrt(
        np.nan_to_num(squares) @ weights / (~np.isnan(squares) @ weights) * weights.sum()
    )


def assert_exact(hits, queries, rows, metric="euclidean", ids=None, eligible=None):
    """Require the right hits, to within the rounding that the metric's formula allows."""
    tolerances = {}
    if metric == "cosine":  # Rounding a unit vector moves the root of a distance by about 1e-16.
        tolerances = {"rtol": 1e-9, "atol": 1e-20}
    if metric == "inner_product":  # Its terms cancel, so the error follows their sizes.
        sizes = np.abs(np.float64(queries)) @ np.abs(np.float64(rows)).T
        places = (
            hits.ids if ids is None else np.argsort(ids)[np.searchsorted(np.sort(ids), hits.ids)]
        )
        tolerances = {"atol": 1e-14 * np.take_along_axis(sizes, places, axis=1)[hits.ids >= 0]}
    assert_nearest(hits, all_distances(queries, rows, metric), ids, eligible, **tolerances)


def _unit(vectors):
    largest = np.abs(vectors).max(axis=1, keepdims=True)
    vectors = np.ldexp(vectors, -np.frexp(largest)[1])
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def assert_nearest(hits, distances, ids=None, eligible=None, rtol=1e-12, atol=0.0):
    """Require that the hits are the nearest eligible rows, in order of distance and then of id.

    Rows whose distances differ only by rounding may come in either order.
    """
    ids = np.arange(distances.shape[1]) if ids is None else np.asarray(ids)
    eligible = np.broadcast_to(True if eligible is None else eligible, distances.shape)
    by_id, k = np.argsort(ids), hits.ids.shape[1]
    assert (hits.ids.dtype, hits.distances.dtype) == (np.int64, np.float64)
    np.testing.assert_array_equal(hits.counts, np.minimum(eligible.sum(axis=1), k))
    filled = np.arange(k) < hits.counts[:, None]
    assert (hits.ids[~filled] == -1).all()
    assert (hits.distances[~filled] == np.inf).all()
    assert np.isin(hits.ids[filled], ids).all()

    queries = np.nonzero(filled)[0]
    rows = by_id[np.searchsorted(ids[by_id], hits.ids[filled])]
    assert eligible[queries, rows].all()
    assert len(np.unique(queries * len(ids) + rows)) == len(rows)
    assert np.isclose(hits.distances[filled], distances[queries, rows], rtol, atol).all()
    best = np.sort(np.where(eligible, distances, np.inf), axis=1)[:, :k]
    assert np.isclose(hits.distances[filled], best[filled[:, : len(ids)]], rtol, atol).all()

    earlier, later = hits.distances[:, :-1], hits.distances[:, 1:]
    in_order = (earlier < later) | ((earlier == later) & (hits.ids[:, :-1] < hits.ids[:, 1:]))
    assert in_order[filled[:, 1:]].all()


def assert_same(hits, others):
    for mine, theirs in zip(hits, others, strict=True):
        np.testing.assert_array_equal(mine, theirs)


def shared_votes(distances, k, weights="uniform"):
    """Give every row's vote for one query, with the k-th's ties sharing what is left."""
    kth = np.sort(distances)[min(k, len(distances)) - 1]
    tied = np.isclose(distances, kth, rtol=1e-9, atol=0)
    nearer = (distances < kth) & ~tied
    votes = nearer + tied * min((k - nearer.sum()) / tied.sum(), 1)
    if weights == "distance":
        votes = votes * (distances == 0) if (distances == 0).any() else votes / distances
    return votes / votes.sum()


def recall_of(hits, distances, eligible=None):
    """Give the share of the k nearest eligible rows that were found. Ids are row numbers.

    At any recall it requires k distinct eligible rows, in order, at true distances.
    """
    eligible = np.broadcast_to(True if eligible is None else eligible, distances.shape)
    k, queries = hits.ids.shape[1], np.arange(len(distances))[:, None]
    assert (hits.counts == k).all()
    assert eligible[queries, hits.ids].all()
    assert (np.diff(np.sort(hits.ids)) > 0).all()
    assert (np.diff(hits.distances) >= 0).all()
    found = distances[queries, hits.ids]
    np.testing.assert_allclose(hits.distances, found, 1e-9, 1e-14 * abs(found).max())
    kth = np.partition(np.where(eligible, distances, np.inf), k - 1)[:, k - 1, None]
    return np.mean(found <= kth + 1e-12 * abs(kth))
