"""Learned column weights and adjustments."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.optimize import approx_fprime

import nearkin
from nearkin.learning import emphasis


def made(formula, rows=700, seed=0):
    random = np.random.default_rng(seed)
    table = pl.DataFrame(random.random((rows, 8)), list("abcdefgh"))
    table = table.with_columns(kind=random.choice(["p", "q", "r"], rows))
    return table.with_columns(y=formula + pl.Series(random.normal(0, 0.05, rows)))


WAVE = (9 * pl.col("a")).sin() + (pl.col("kind") == "p")
PLANE = pl.sum_horizontal(list("abcdefgh")) + (pl.col("kind") == "p")


def error(model, table):
    return np.sqrt(((model.predict(table)["prediction"] - table["y"]) ** 2).mean())


@pytest.mark.parametrize("formula", [WAVE, PLANE], ids=["weights", "adjustment"])
def test_learning_halves_the_error_on_new_rows(formula):
    stored, asked = made(formula), made(formula, seed=1)
    taught, plain = (nearkin.fit(stored, "y", learn=learn) for learn in (True, False))
    assert error(taught, asked) < error(plain, asked) / 2
    assert (plain.info()["learned"], set(plain.column_weights.values())) == ([], {1})


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_the_columns_that_matter_get_the_weight(task):
    table = made(WAVE).with_columns(pl.col("y") > 0.5 if task == "classify" else "y")
    weights = nearkin.fit(table, "y").column_weights
    assert min(weights["a"], weights["kind"]) > 3 * max(weights[name] for name in "bcdefgh")


def test_what_the_user_sets_is_obeyed():
    options = {"k": 7, "weights": "uniform", "metric": "euclidean", "scale": "minmax"}
    model = nearkin.fit(made(PLANE), "y", column_weights={"b": 3}, **options)
    assert {name: getattr(model, name) for name in options} == options
    assert model.column_weights["b"] == pytest.approx(3 * model.column_weights["a"])


@pytest.mark.parametrize("log_target", [False, True])
def test_adjusted_neighbours_add_up_and_stay_within_the_stored_range(log_target):
    stored = made(PLANE)
    stored = pl.concat([stored, stored[[0] * 90].with_columns(y=pl.linear_space(4, 5, 90))])
    asked = pl.concat([stored[:20], stored[:20].with_columns(pl.col(list("abcdefgh")) + 50)])
    model = nearkin.fit(stored, "y", log_target=log_target)
    cases, predicted = model.explain(asked), model.predict(asked)["prediction"]
    adjusted = (pl.col("target").log() if log_target else pl.col("target")) + pl.col("adjustment")
    sums = cases.group_by("query", maintain_order=True).agg(adjusted.dot("weight"))["target"]
    np.testing.assert_allclose(sums.exp() if log_target else sums, predicted)
    assert cases["id"].has_nulls()
    assert predicted.max() == pytest.approx(stored["y"].max())


def test_it_is_the_same_in_any_order_and_after_loading(tmp_path):
    stored, asked = made(PLANE + WAVE), made(PLANE, 50, seed=1)
    model = nearkin.fit(stored, "y")
    model.save(tmp_path / "model")
    assert model.info()["learned"] == ["weights", "adjustment"]
    for other in nearkin.fit(stored.reverse(), "y"), nearkin.load(tmp_path / "model"):
        assert_frame_equal(other.predict(asked), model.predict(asked), check_exact=True)
    assert model.predict_one(asked.row(3, named=True)) == model.predict(asked).row(3, named=True)


def test_noise_mostly_keeps_the_plain_rule():
    tables = [made(pl.lit(0), 150, seed) for seed in range(12)]
    assert sum(bool(nearkin.fit(table, "y").info()["learned"]) for table in tables) <= 4


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("classes", [0, 3])
def test_the_slopes_are_the_losss(power, classes):
    random = np.random.default_rng(0)
    outcomes = random.integers(3, size=(30, 7)) if classes else random.random((30, 7))
    terms, votes = (
        random.random((30, 6, 4), np.float32),
        random.integers(3, size=(30, 6)) + np.eye(6)[0],
    )
    lists, start = (
        emphasis.Lists(terms, votes, outcomes[:, 1:], outcomes[:, 0], classes, power),
        random.random(4),
    )
    numerical = approx_fprime(start, lambda at: emphasis._loss(lists, np.exp(at))[0], 1e-3)
    np.testing.assert_allclose(emphasis._loss(lists, np.exp(start))[1], numerical, atol=5e-3)
