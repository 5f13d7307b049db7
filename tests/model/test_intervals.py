"""Intervals cover what they promise, also where neighbours disagree."""

import numpy as np
import polars as pl
import pytest

import nearkin


def uneven(seed, rows):
    random = np.random.default_rng(seed)
    table = pl.DataFrame(random.random((rows, 3)), list("abc"))
    noise = pl.Series(random.standard_normal(rows)) * (0.05 + pl.col("b") ** 2 / 2)
    return table.with_columns(y=(pl.col("a") + noise).exp())


@pytest.mark.parametrize(
    ("options", "where"),
    [({}, None), ({"log_target": True}, None), ({"k": 10, "learn": False}, None), ({}, "a < 0.3")],
)
def test_coverage(options, where):
    model, asked = nearkin.fit(uneven(0, 2500), "y", **options), uneven(1, 4000)
    answers = model.predict(asked, where)
    is_covered = asked["y"].is_between(answers["low"], answers["high"])
    assert 0.87 < is_covered.mean() < 0.93
    if where is None:
        widths = answers["high"] - answers["low"]
        assert is_covered.filter(widths > widths.quantile(0.8)).mean() > 0.85
        assert widths.filter(asked["b"] > 0.8).mean() > 2 * widths.filter(asked["b"] < 0.2).mean()
    half = model.predict(asked, where, coverage=0.5)
    assert 0.45 < asked["y"].is_between(half["low"], half["high"]).mean() < 0.55


def test_too_few_rows_promise_nothing():
    model = nearkin.fit({"x": [0, 1, 2], "y": [0.5, 1, 2]}, "y", k=1)
    assert model.predict_one({"x": 0}) == {"prediction": 0.5, "low": -np.inf, "high": np.inf}
    assert model.predict_one({"x": 0}, coverage=None) == {"prediction": 0.5}
    with pytest.raises(nearkin.InputError, match="between 0 and 1"):
        model.predict_one({"x": 0}, coverage=90)


def test_a_condition_that_few_and_noisy_rows_meet():
    table = uneven(0, 20_000).with_columns(
        y=pl.col("a") + pl.col("y").log() * (pl.col("b") > 0.9) * 9
    )
    asked = table[400:].filter(pl.col("b") > 0.9)
    answers = nearkin.fit(table[:400], "y").predict(asked, "b > 0.9")
    assert asked["y"].is_between(answers["low"], answers["high"]).mean() > 0.8


def test_a_target_that_is_mostly_zero_and_rows_that_are_switched_off():
    table = uneven(0, 5000).with_columns(
        y=(pl.col("c") + pl.col("b") / 3 > 0.9) * pl.col("y") ** 3, w=1
    )
    off = table[-300:].with_columns(y=pl.col("y") + 500, w=0)
    model, asked = (
        nearkin.fit(pl.concat([table[:900], off]), "y", sample_weight="w"),
        table[900:-300],
    )
    answers = model.predict(asked)
    widths, is_covered = (
        answers["high"] - answers["low"],
        asked["y"].is_between(answers["low"], answers["high"]),
    )
    assert is_covered.filter(widths > widths.quantile(0.8)).mean() > 0.85
    assert widths.median() < 5
    assert model.evaluate(folds=2).scored_rows == 900
