"""Kernels, row and class weights, costs and averages; and explanations that reproduce them."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import all_distances, shared_votes

import nearkin
from nearkin.voting import WEIGHTINGS

LINE = {"x": [0, 1, 2], "y": [0, 0, 1]}


def shares(**options):
    answer = nearkin.fit(LINE, "y", task="classify", k=3, weights="uniform", **options).predict_one(
        {"x": 0}
    )
    return pytest.approx([answer["p_0"], answer["p_1"]]), answer["prediction"]


def test_row_weights_class_weights_and_priors():
    assert shares(sample_weight=[1, 1, 4]) == ([1 / 3, 2 / 3], 1)
    assert shares(class_weight="balanced") == ([1 / 2, 1 / 2], 0)
    assert shares(class_weight={1: 4}) == ([1 / 3, 2 / 3], 1)
    assert shares(priors={0: 0.1, 1: 0.9}) == ([0.1, 0.9], 1)


def test_costs_change_the_answer_but_not_the_shares():
    assert shares(costs={(1, 0): 3}) == ([2 / 3, 1 / 3], 1)
    assert shares(costs={1: {0: 2}}) == ([2 / 3, 1 / 3], 0)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"average": "median"}, 55),
        ({"average": "median", "sample_weight": [1, 1, 1, 9]}, 1000),
        ({"log_target": True}, 10**1.5),
    ],
)
def test_averages(options, expected):
    table = {"x": [0, 1, 2, 3], "y": [1, 10, 100, 1000]}
    model = nearkin.fit(table, "y", k=4, weights="uniform", **options)
    assert model.predict_one({"x": 0})["prediction"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("weights", "formula"),
    [
        ("gaussian", lambda u: np.exp(-(u**2) / 2)),
        ("exponential", lambda u: np.exp(-u)),
        ("triangular", lambda u: 1 - u),
        ("epanechnikov", lambda u: 1 - u**2),
        ("biweight", lambda u: (1 - u**2) ** 2),
        ("tricube", lambda u: (1 - u**3) ** 3),
    ],
)
@pytest.mark.parametrize("bandwidth", [None, 7])
def test_kernels(weights, formula, bandwidth):
    table = {"x": [1, 2, 6], "y": [0.5, 1, 2]}
    model = nearkin.fit(table, "y", k=3, weights=weights, bandwidth=bandwidth, scale="none")
    expected = formula(
        np.array(table["x"]) / (bandwidth or (3 if weights in ("gaussian", "exponential") else 8))
    )
    np.testing.assert_allclose(model.explain({"x": [0]})["weight"], expected / expected.sum())


def test_far_beyond_the_bandwidth():
    table, options = {"x": [1, 2], "y": [0.5, 1]}, {"k": 2, "bandwidth": 1, "scale": "none"}
    assert nearkin.fit(table, "y", **options).predict_one({"x": 1e6})["prediction"] == 1
    answer = nearkin.fit(table, "y", weights="tricube", **options).predict_one(
        {"x": 1e6}, coverage=None
    )
    assert answer == {"prediction": None, "reason": "Every neighbour has a weight of 0."}


@settings(max_examples=120)
@given(
    seed=st.integers(0, 2**32),
    levels=st.sampled_from([2, 4, 1000]),
    k=st.integers(1, 12),
    weights=st.sampled_from(WEIGHTINGS),
    options=st.sampled_from(
        [{"task": "classify"}, {"task": "regress"}, {"task": "regress", "log_target": True}]
    ),
    ties=st.sampled_from([0, 3, 1000]),
    where=st.sampled_from([None, "w > 0.5"]),
)
def test_the_explanation_reproduces_the_prediction(seed, levels, k, weights, options, ties, where):
    random = np.random.default_rng(seed)
    table = pl.DataFrame(random.integers(levels, size=(240, 2)), ["a", "b"])
    table = table.with_columns(y=random.integers(1, 4, 240), w=random.random(240))
    stored, asked = table[:200], table[200:]
    plain = {"metric": "euclidean", "scale": "none", "learn": False}
    model = nearkin.fit(stored, "y", k=k, weights=weights, sample_weight="w", **plain, **options)
    cases, predicted = model.explain(asked, where, ties), model.predict(asked, where)
    by_query = cases.group_by("query", maintain_order=True)
    assert by_query.len()["query"].to_list() == list(range(40))
    assert by_query.agg(pl.col("id").count())["id"].max() <= k + ties
    np.testing.assert_allclose(by_query.agg(pl.col("weight", "votes").sum())[:, 1:], [[1, k]] * 40)
    target = pl.col("target").log() if "log_target" in options else pl.col("target")
    value = target == 2 if model.classes else target
    sums = by_query.agg(sum=(value * pl.col("weight")).sum())["sum"]
    np.testing.assert_allclose(
        sums.exp() if "log_target" in options else sums,
        predicted["p_2" if model.classes else "prediction"],
        atol=1e-12,
    )
    listed = cases.drop_nulls("id")
    assert listed["target"].to_list() == stored["y"].gather(listed["id"]).to_list()
    if weights == "uniform":
        distances = all_distances(asked[:, :2].to_numpy(), stored[:, :2].to_numpy())
        distances[:, (stored["w"] <= 0.5).to_numpy() & bool(where)] = np.inf
        votes = (
            np.array([shared_votes(each, k, weights) for each in distances])
            * stored["w"].to_numpy()
        )
        votes /= votes.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(listed["weight"], votes[listed["query"], listed["id"]])


def test_a_classifier_shows_its_vote_counts():
    table = {"p": [1, 1, 2, 6, 7, 6], "q": [1, 2, 1, 6, 6, 7], "y": list("AAABBB")}
    cases = nearkin.fit(table, "y", k=5, scale="none").explain({"p": [3], "q": [3]})
    assert set(cases.select("target", "class_votes").rows()) == {("A", 3), ("B", 2)}


def test_a_vast_tie_is_summed():
    table = {"x": [0, 1] * 50_000, "y": np.arange(100_000.0)}
    cases = nearkin.fit(table, "y", k=5).explain({"x": [0] * 1000})
    assert len(cases) == 26 * 1000
    assert cases[:26]["id"].to_list() == [*range(0, 50, 2), None]
    assert cases["rows"][25] == 50_000 - 25


def test_leaving_out_a_weighted_row_among_twins():
    random = np.random.default_rng(0)
    rows, targets, weights = random.integers(3, size=(60, 1)), random.random(60), random.random(60)
    options = {
        "k": 4,
        "weights": "uniform",
        "twins": "apart",
        "sample_weight": weights,
        "learn": False,
    }
    report = nearkin.fit({"x": rows[:, 0], "y": targets}, "y", **options).evaluate()
    votes = (rows == rows.T) * (1 - np.eye(60)) * weights
    errors = votes @ targets / votes.sum(axis=1) - targets
    assert {point.k: point.score for point in report.curve}[4] == pytest.approx(
        np.sqrt(np.mean(errors**2))
    )
