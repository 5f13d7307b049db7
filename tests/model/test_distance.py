"""Every kind of column gives the distances that its description promises, on every path."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import shared_votes
from polars.testing import assert_frame_equal
from table_oracle import KINDS, messy_table, table_terms

import nearkin
from nearkin import InputError, NearkinWarning
from nearkin.search.mixed import method

METRICS = st.sampled_from(["euclidean", "manhattan", "gower"])


def fit(table, names, target=None, **options):
    return nearkin.fit(
        table,
        target,
        kinds={name: KINDS[name] for name in names},
        ignore=set(table.columns) - {*names, target},
        **options,
    )


def distances_to(model, record):
    return model.similar(record, k=len(model)).sort("id")["distance"].to_list()


@settings(max_examples=70)
@given(
    seed=st.integers(0, 2**32),
    names=st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=6, unique=True),
    metric=METRICS,
    scale=st.sampled_from(["standard", "minmax", "robust", "rank", "none"]),
    gaps=st.sampled_from([0, 0.1, 0.6]),
    k=st.integers(1, 12),
    is_screened=st.booleans(),
)
def test_neighbours_votes_and_shares_are_the_plain_ones(
    seed, names, metric, scale, gaps, k, is_screened
):
    if metric == "gower":
        scale = "standard"
    table, weights = messy_table(seed, 1030, gaps), {names[0]: 2.5}
    stored, asked = table[:1000], table[990:]
    terms, power = table_terms(stored, asked, names, metric, scale, weights)
    distances = terms.sum(axis=0) ** (1 / power)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(method, "_WORTH_AN_INDEX", 0 if is_screened else np.inf)
        patch.setattr(method, "_SMALL_TABLE", 0 if is_screened else np.inf)
        patch.setattr(method, "_FEW_PAIRS", 0)
        patch.setattr(method, "_FEW_ROWS", 0)
        patch.setattr(method, "_SINGLE_RANGE", (0, seed % 2 * 1e15))
        options = {"metric": metric, "scale": scale, "column_weights": weights}
        model = fit(stored, names, "amount", k=k, weights="uniform", learn=False, **options)
        near, explained = model.similar(asked, k), model.explain(asked).drop_nulls("id")
        predicted = model.predict(asked)["prediction"]
    close = {"rtol": 1e-8, "atol": 1e-7}
    np.testing.assert_allclose(near["distance"], np.sort(distances)[:, :k].ravel(), **close)
    np.testing.assert_allclose(near["distance"], distances[near["query"], near["id"]], **close)
    votes = np.array([shared_votes(each, k, "uniform") for each in distances])
    np.testing.assert_allclose(predicted, votes @ stored["amount"].to_numpy(), rtol=1e-9)
    shares = explained.select(f"share_{name}" for name in names).to_numpy()
    parts = shares * explained["distance"].to_numpy()[:, None] ** power
    np.testing.assert_allclose(parts.T, terms[:, explained["query"], explained["id"]], **close)


@pytest.mark.parametrize("metric", ["euclidean", "gower"])
def test_neither_row_order_nor_company_changes_an_answer(metric):
    table = messy_table(1, 1500)
    stored, asked = table[:1200], table[1200:]
    model, backwards = (
        fit(rows, list(KINDS), "amount", metric=metric) for rows in (stored, stored.reverse())
    )
    answers = model.predict(asked)
    assert_frame_equal(answers, backwards.predict(asked), check_exact=True)
    assert_frame_equal(
        answers[:5], pl.concat(model.predict(asked[row]) for row in range(5)), check_exact=True
    )


def test_gower():
    model = nearkin.fit({"age": [10, 20, 50], "colour": ["red", "blue", "red"]}, metric="gower")
    assert distances_to(model, {"age": 20, "colour": "red"}) == pytest.approx([1 / 8, 1 / 2, 3 / 8])


def test_rows_that_share_no_column_with_a_query_still_answer():
    table = {"a": [1, None, None], "b": [None, 2, 3], "y": [10, 20, 30]}
    with pytest.warns(NearkinWarning, match="Set aside 'a'"):
        model = nearkin.fit(table, "y", task="regress")
    assert 10 <= model.predict_one({"a": 2, "b": None})["prediction"] <= 30


@pytest.mark.parametrize("options", [{}, {"metric": "gower"}, {"pca": 2}, {"scale": "rank"}])
def test_an_empty_row_is_close_to_nothing(options):
    table = messy_table(2, 300, gaps=0).drop("label", "amount")
    stored = pl.concat([table, table.clear(1)])
    model = fit(stored, list(KINDS), **options)
    assert model.similar(table, k=1)["id"].to_list() == list(range(300))
    assert model.similar(table.clear(1), k=1)["distance"][0] > model.similar(k=1)["distance"].min()


def test_a_level_is_equal_or_not_and_an_unseen_one_differs_from_all():
    model = nearkin.fit({"zip": [1, 2, 900]}, kinds={"zip": "category"}, scale="none")
    assert distances_to(model, {"zip": 2}) == distances_to(model, {"zip": "02"}) == [1, 0, 1]
    assert distances_to(model, {"zip": 3}) == distances_to(model, {"zip": 2.5}) == [1, 1, 1]


def test_a_column_of_yes_or_nothing_is_a_flag():
    model = nearkin.fit({"pool": ["yes", None, None]}, scale="none")
    assert distances_to(model, {"pool": None}) == [1, 0, 0]


def test_places_are_apart_by_the_great_circle():
    table = {"lat": [60, 62], "lon": [103, 100]}
    model = nearkin.fit(table, kinds={"lon": "place", "lat": "place"}, scale="none")
    assert distances_to(model, {"lat": 60, "lon": 100}) == pytest.approx([166.8, 222.4], abs=0.05)
    with pytest.raises(InputError, match="impossible latitude 100"):
        model.similar({"lat": 100, "lon": 60})


def test_text_is_scikit_learns_tf_idf():
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = ["The cat sat on the mat.", "A dog, a CAT!", "Crème brûlée for the dog", "on and on"]
    vectors = TfidfVectorizer().fit_transform(texts).toarray()
    model = nearkin.fit({"note": texts}, kinds={"note": "text"}, metric="cosine")
    assert distances_to(model, {"note": texts[0]}) == pytest.approx(
        1 - vectors @ vectors[0], abs=1e-12
    )


@pytest.mark.parametrize(("pca", "count"), [(2, 2), (0.99, 4)])
def test_pca_is_fitted_on_the_stored_rows(pca, count):
    from sklearn.decomposition import PCA

    table = np.random.default_rng(0).standard_normal((101, 6)) * [9, 7, 5, 3, 0.1, 0.1]
    reduced = PCA(count).fit(table[1:]).transform(table)
    found = nearkin.fit(table[1:], pca=pca, scale="none").similar(table[:1], k=100).sort("id")
    np.testing.assert_allclose(found["distance"], np.linalg.norm(reduced[1:] - reduced[0], axis=1))


def test_a_metric_on_whole_rows():
    vectors = np.random.default_rng(0).standard_normal((50, 8)) + 1
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    found = nearkin.fit({"embedding": vectors}).similar(0, k=49, metric="cosine").sort("id")
    np.testing.assert_allclose(found["distance"], 1 - units[1:] @ units[0])
    with pytest.raises(InputError, match="'cosine' needs numbers, but 'few'"):
        fit(messy_table(0, 50, 0), ["number", "few"], metric="cosine")
    with pytest.raises(InputError, match="'number' has a missing value"):
        fit(messy_table(0, 50), ["number", "coarse"], metric="chebyshev")


def test_a_tie_survives_scaling_far_from_the_middle():
    far = 1e12
    table = {"x": [0, 1, 2, 3, 4, far, far + 2], "y": [0, 0, 0, 0, 0, 10, 20.5]}
    assert nearkin.fit(table, "y", k=1).predict_one({"x": far + 1})["prediction"] == 15.25
