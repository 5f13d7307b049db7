"""Calibrated probabilities, sets of classes, and declining to answer."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import softmax

import nearkin

NAMES = ["p_a", "p_b", "p_c"]


def drawn(seed, rows):
    """Also give the true probabilities."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, 5))
    chances = softmax(np.column_stack([2 * x[:, 0], 2 * np.abs(x[:, 1]) - 1, x[:, 2] - 1]), axis=1)
    labels = (random.random((rows, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    return pl.DataFrame(x).with_columns(y=np.array(list("abc"))[labels]), chances


@pytest.fixture(scope="module")
def model():
    return nearkin.fit(drawn(0, 1500)[0], "y")


@pytest.mark.parametrize("options", [{}, {"k": 3, "weights": "uniform"}, {"metric": "cosine"}])
def test_probabilities_are_calibrated(options):
    stored, (asked, true) = drawn(0, 1500)[0], drawn(1, 4000)
    taught, plain = (
        nearkin.fit(stored, "y", learn=learn, **options).predict(asked)[NAMES].to_numpy()
        for learn in (True, False)
    )
    assert np.abs(taught - true).mean() < np.abs(plain - true).mean()
    assert taught.min() > 0
    np.testing.assert_allclose(taught.sum(axis=1), 1)
    for tenth in np.array_split(np.argsort(taught.ravel()), 10):
        assert taught.ravel()[tenth].mean() == pytest.approx(true.ravel()[tenth].mean(), abs=0.04)


def test_priors_survive_calibration():
    stored, (asked, true) = drawn(0, 1500)[0], drawn(1, 3000)
    model = nearkin.fit(stored, "y", class_weight={"c": 6})
    wanted = true * [1, 1, 6] / (true @ [1, 1, 6])[:, None]
    assert "calibration" in model.info()["learned"]
    assert model.predict(asked)["p_c"].mean() == pytest.approx(wanted[:, 2].mean(), abs=0.04)


def test_the_explanation_adds_up_to_the_probabilities(model, tmp_path):
    asked = drawn(1, 300)[0]
    answers, cases = model.predict(asked), model.explain(asked)
    sums = cases.group_by("query", "target").agg(
        p=(pl.col("weight") * (1 - pl.col("held_back"))).sum()
    )
    for query, name, chance in sums.rows():
        assert answers[f"p_{name}"][query] == pytest.approx(chance)
    best = sums.sort("query", "p").unique("query", keep="last", maintain_order=True)
    assert best["target"].to_list() == answers["prediction"].to_list()
    assert (cases["held_back"] > 0).any()
    unadjusted = (pl.col("weight") / pl.col("adjustment")).sum().over("query")
    np.testing.assert_allclose(cases.select(unadjusted), 1)
    model.save(tmp_path / "model")
    again = nearkin.fit(drawn(0, 1500)[0].reverse(), "y")
    for other in again, nearkin.load(tmp_path / "model"):
        assert_frame_equal(other.predict(asked), answers, check_exact=True)
    assert model.predict_one(asked.row(5, named=True)) == answers.row(5, named=True)


@pytest.mark.parametrize("where", [None, "column_0 < 0"])
@pytest.mark.parametrize("coverage", [0.9, 0.97])
def test_sets_of_classes(model, where, coverage):
    asked = drawn(1, 4000)[0]
    answers = model.predict(asked, where, coverage).with_columns(asked["y"])
    covered = answers.select(pl.col("classes").list.contains(pl.col("y"))).to_series().mean()
    assert coverage - 0.02 < covered < coverage + 0.03
    assert answers["classes"].list.first().to_list() == answers["prediction"].to_list()
    sizes, sure = answers["classes"].list.len(), answers[NAMES].max_horizontal()
    assert sizes.filter(sure < 0.5).mean() > sizes.filter(sure > 0.9).mean() + 0.8
    assert "classes" not in model.predict(asked[:1]).columns


def test_abstaining_gives_the_reason(model):
    asked, true = drawn(1, 2000)
    answers, always = model.predict(asked, abstain=True), model.predict(asked)
    is_right, declined = always["prediction"] == asked["y"], answers["prediction"].is_null()
    assert (declined == answers["reason"].is_not_null()).all()
    assert is_right.filter(~declined).mean() > is_right.filter(declined).mean() + 0.2
    assert_frame_equal(answers[NAMES], always[NAMES])
    assert 0 < answers["reason"].str.contains("far from all").sum() < 60
    sure = asked.row(int(true[:, 0].argmax()), named=True)
    # The column hardly counts in the learned distance, but nothing like this was ever stored.
    assert "far from all" in model.predict_one(sure | {"column_4": 50}, abstain=True)["reason"]
    assert "Too few" in model.predict_one(sure, "id < 3", abstain=True)["reason"]
    assert "No stored row" in model.predict_one(sure, "id < 0", abstain=True)["reason"]
    strict = model.predict(asked, abstain={"probability": 0.9})
    assert (strict["prediction"].is_null() == (always[NAMES].max_horizontal() < 0.9)).all()
    assert strict["reason"].drop_nulls().unique().to_list() == ["Its neighbours disagree."]


def test_a_regressor_abstains_where_its_neighbours_disagree():
    random = np.random.default_rng(0)
    x = random.random(600)
    model = nearkin.fit({"x": x, "y": x + (x > 0.8) * random.standard_normal(600)}, "y")
    for abstain in True, {"spread": 0.3}:
        reasons = model.predict({"x": [x[x < 0.5][0], 0.9]}, abstain=abstain)["reason"]
        assert reasons.to_list() == [None, "Its neighbours disagree."]


@pytest.mark.parametrize(
    ("abstain", "cause"),
    [("yes", "True or a dict"), ({"spread": 1}, "no limit 'spread'"), ({"far": 2}, "from 0 to 1")],
)
def test_bad_limits(model, abstain, cause):
    with pytest.raises(nearkin.InputError, match=cause):
        model.predict(drawn(1, 2)[0], abstain=abstain)
