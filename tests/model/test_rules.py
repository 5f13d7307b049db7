"""`where`, `same`, `time` and `max_age` apply before ranking."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import all_distances, shared_votes

import nearkin
from nearkin import InputError, NearkinWarning

SALES = {
    "area": [50, 60, 70, 80],
    "Town Name": ["Ayr", "Ayr", "O'Neil", None],
    "sold": [datetime.date(2024, month, 1) for month in (1, 2, 3, 4)],
    "new": [True, False, None, True],
    "price": [1.5, 2, 3, 4],
}


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    towns=st.sampled_from([1, 3, 500]),
    levels=st.sampled_from([3, 10_000]),
    time=st.sampled_from([{}, {"time": "day"}, {"time": "day", "max_age": 20}]),
    least=st.sampled_from([0, 0.5, 0.99]),
)
def test_the_answer_is_that_of_the_eligible_rows_alone(seed, towns, levels, time, least):
    random = np.random.default_rng(seed)
    table = pl.DataFrame(
        random.integers([levels, levels, towns, 2, 90], size=(3300, 5)),
        ["a", "b", "town", "kind", "day"],
    )
    table = table.with_columns(y=random.random(3300))
    stored, asked = table[:3000], table[3000:]
    model = nearkin.fit(
        stored,
        "y",
        k=5,
        weights="uniform",
        scale="none",
        metric="euclidean",
        same=["town", "kind"],
        ignore="day",
        learn=False,
        **time,
    )
    distances = all_distances(asked[:, :2].to_numpy(), stored[:, :2].to_numpy())
    town, kind, age = (
        np.subtract.outer(asked[name].to_numpy(), stored[name].to_numpy())
        for name in ("town", "kind", "day")
    )
    eligible = (town == 0) & (kind == 0) & (stored["y"].to_numpy() > least)
    eligible &= (age > 0) & (age <= time.get("max_age", np.inf)) if time else True
    expected = [
        shared_votes(own[its], min(5, its.sum()), "uniform") @ stored["y"].to_numpy()[its]
        if its.any()
        else np.nan
        for own, its in zip(distances, eligible, strict=True)
    ]
    answers = model.predict(asked, f"y > {least}")
    np.testing.assert_allclose(answers["prediction"], expected)
    assert answers["reason"].is_null().to_list() == eligible.any(axis=1).tolist()
    near = model.similar(asked, 5, f"y > {least}")
    assert eligible[near["query"], near["id"]].all()
    assert len(near) == np.minimum(eligible.sum(axis=1), 5).sum()


@pytest.mark.parametrize("age", [31, "31d", datetime.timedelta(days=31)])
def test_a_query_with_no_eligible_row_gets_a_reason(age):
    with pytest.warns(NearkinWarning, match="never eligible"):
        model = nearkin.fit(
            SALES, "price", k=2, same="Town Name", time="sold", max_age=age, ignore="new"
        )
    dates = ["2024-02-01", "2024-01-01", "2024-03-04", None, "2025-01-01"]
    answers = model.predict({"area": [55] * 5, "Town Name": ["Ayr"] * 4 + ["Rye"], "sold": dates})
    assert answers["prediction"].to_list() == [1.5, None, None, None, None]
    lacking = "No stored row has the same 'Town Name' and has an earlier 'sold' within max_age."
    assert answers["reason"].to_list() == [None, lacking, lacking, "It has no 'sold'.", lacking]


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("area < 70", [0, 1]),
        ("AREA between 60 and 70.5 or not (price <> 4)", [1, 2, 3]),
        ("\"Town Name\" = 'O''Neil'", [2]),
        ("`Town Name` != 'Ayr'", [2]),
        ('"Town Name" is null', [3]),
        ('"Town Name" is not null and "Town Name" not like \'A%\'', [2]),
        ("lower(\"Town Name\") in ('ayr', 'rye')", [0, 1]),
        ("\"Town Name\" ilike '_Y%'", [0, 1]),
        ("sold >= '2024-03-01'", [2, 3]),
        ("sold in ('2024-02-01') or sold > date '2024-03-15'", [1, 3]),
        ("extract(month from sold) = 2 and year(sold) == 2024", [1]),
        ("new", [0, 3]),
        ("new is not true", [1, 2]),
        ("price / area * 100 > 4 and area not in (-1, 80.0)", [2]),
        ("id in (0, 3)", [0, 3]),
        ("1 = 2", []),
        (" or ".join(f"area = {each}" for each in range(55, 3000)), [1, 2, 3]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_conditions(where, ids):
    model = nearkin.fit(SALES, ignore=["Town Name", "sold", "new", "price"])
    assert model.similar({"area": 0}, 4, where)["id"].to_list() == ids


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("area in (select area from read_csv('sales.csv'))", "not allowed"),
        ("exists (from 'sales.csv')", "not allowed|not SQL"),
        ("__import__('os').getcwd()", "not allowed"),
        ("area > 1; area < 9", "one condition"),
        ("area >", "not SQL"),
        ("", "one condition"),
        ("area", "not a condition"),
        ("aria > 1", "Did you mean 'area'"),
        ("sold >= 2024-02-01", "go in quotes"),
        ("sold in (2024)", "go in quotes"),
        ("area not in (1, null)", "IS NULL"),
        ("sold > 'soon'", "dates such as"),
        ('"Town Name" = 3', "compare"),
        ("(" * 5000 + "new" + ")" * 5000, "Cannot use"),
        (5, "must be text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_not_a_condition(where, cause):
    with pytest.raises(InputError, match=cause):
        nearkin.fit(SALES).similar(0, where=where)


def test_a_time_with_no_zone_is_on_the_stored_clock():
    times = pd.to_datetime(["2021-01-01 00:30", "2021-01-01 12:00"]).tz_localize("Asia/Tokyo")
    table = pd.DataFrame({"at": times, "x": [1, 2], "y": [0.5, 2]})
    model = nearkin.fit(table, "y", time="at", k=1)
    for at, expected in ("2021-01-01 09:00", 0.5), ("2021-01-01T09:00Z", 2):
        assert model.predict_one({"at": at, "x": 2})["prediction"] == expected
    found = model.similar(1, where="year(at) = 2021 and at >= '2021-01-01'")
    assert list(found["at"]) == [times[0]]
