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
