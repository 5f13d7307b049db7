"""The table model's answers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import all_distances, shared_votes
from polars.testing import assert_frame_equal

import nearkin
from nearkin import InputError, NearkinWarning
from nearkin.search.bytescan import ByteScan
from nearkin.search.scan import Scan

TEXTBOOK = {"metric": "euclidean", "weights": "uniform", "scale": "none", "learn": False}


def answer(x, y, query, **options):
    model = nearkin.fit({"x": x, "y": y}, "y", **TEXTBOOK | options)
    return model.predict({"x": [query]}, coverage=None).row(0, named=True)


def test_rows_tied_at_the_kth_distance_share_its_vote():
    assert answer([-1, 1], ["a", "b"], 0, k=1) == {"prediction": "a", "p_a": 0.5, "p_b": 0.5}


def test_ties_are_to_within_rounding():
    assert answer([0.1, 0.5], ["a", "b"], 0.3, k=1)["p_a"] == 0.5


def test_a_tied_vote_goes_to_the_nearest_then_the_commoner_class():
    assert answer([9, 1], ["a", "b"], 0, k=2)["prediction"] == "b"
    assert answer([-1, 1, 50], ["a", "b", "b"], 0, k=2)["prediction"] == "b"


def test_exact_matches_share_the_whole_vote():
    found = answer([1, 1, 4], [10, 20, 90], 1, k=3, weights="distance", task="regress")
    assert found == {"prediction": 15}


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    levels=st.sampled_from([2, 4, 1000]),
    k=st.integers(1, 30),
    weights=st.sampled_from(["uniform", "distance"]),
)
def test_votes_equal_a_plain_count(seed, levels, k, weights):
    random = np.random.default_rng(seed)
    rows, queries = random.integers(levels, size=(90, 3)), random.integers(levels, size=(15, 3))
    targets = random.integers(3, size=90)
    spread = rows.std(axis=0)
    distances = all_distances(queries / spread, rows / spread)
    votes = np.array([shared_votes(each, k, weights) for each in distances])
    table, options = np.column_stack([rows, targets]), {"k": k, "weights": weights, "learn": False}
    options |= {"metric": "euclidean", "scale": "standard"}
    classified = nearkin.fit(table, "column_4", task="classify", **options).predict(queries)
    np.testing.assert_allclose(classified[:, 1:], votes @ np.eye(3)[targets], atol=1e-12)
    estimated = nearkin.fit(table, "column_4", task="regress", **options).predict(queries)
    np.testing.assert_allclose(estimated["prediction"], votes @ targets, atol=1e-12)


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_row_order_changes_nothing(task):
    table = np.random.default_rng(0).integers(5, size=(400, 5))
    model, backwards = (nearkin.fit(rows, "column_5", task=task) for rows in (table, table[::-1]))
    assert_frame_equal(
        model.predict(table[:, :4]), backwards.predict(table[:, :4]), check_exact=True
    )
    with pytest.warns(nearkin.NearkinWarning, match="natural repeats"):
        reports = [each.evaluate().to_dict() | {"examples": None} for each in (model, backwards)]
    assert reports[0] == reports[1]  # Only the examples' row numbers may differ.


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
def test_units_change_nothing(scale):
    table = np.random.default_rng(0).standard_normal((200, 4))
    other = table * [1e-30, 1e6, 1, 1] + [0, 1e9, 0, 0]
    found = [
        nearkin.fit(t[20:], "column_4", scale=scale).predict(t[:20, :3]) for t in (table, other)
    ]
    assert_frame_equal(*found)


TABLE = {"a": [0, 1, 2, 8, 9], "b": [0.5, 1, 2, 7, 9], "y": ["lo", "lo", "lo", "hi", "hi"]}


@pytest.mark.parametrize(
    "form", [dict, pl.DataFrame, pl.LazyFrame, lambda table: pl.DataFrame(table).to_dicts()]
)
def test_tables_in_any_form_give_polars(form):
    queries = {"other": ["p", "q"], "b": [8, 0], "a": [9, 1]}
    found = nearkin.fit(form(TABLE), "y", k=1).predict(form(queries))
    assert found.to_dict(as_series=False) == {
        "prediction": ["hi", "lo"],
        "p_hi": [1, 0],
        "p_lo": [0, 1],
    }


def test_pandas_gives_pandas_with_the_same_index():
    frame = pd.DataFrame(TABLE, index=list("vwxyz")).astype({"a": "Int64", "y": "category"})
    found = nearkin.fit(frame, "y", k=1).predict(frame)
    assert found["prediction"].to_dict() == frame["y"].to_dict()


def test_no_queries_give_no_rows():
    assert nearkin.fit(TABLE, "y").predict(pl.DataFrame(TABLE).clear()).shape == (0, 3)


def test_editing_the_input_changes_no_answer():
    table = np.random.default_rng(0).standard_normal((50, 2))
    model = nearkin.fit(table, "column_2", scale="none")
    before = model.predict([[0.3]]), model.evaluate()
    table[:] = 0
    assert model.predict([[0.3]]).equals(before[0])
    assert model.evaluate() == before[1]


def test_the_id_and_ignored_columns_are_not_features():
    table = TABLE | {"key": range(5), "note": list("pqrst")}
    assert nearkin.fit(table, "y", id="key", ignore=["note"]).columns == ["a", "b"]


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (list("ab") * 20, "classify"),
        ([True, False] * 20, "classify"),
        (range(40), "regress"),
        ([0.5, 1] * 20, "regress"),
    ],
)
def test_the_task_follows_the_target(y, task):
    assert nearkin.fit({"x": range(40), "y": y}, "y").task == task


@pytest.mark.parametrize(
    ("change", "said", "rows"),
    [
        ({"y": [1, 1, 1, 2, 2]}, "taken as classes", 5),
        ({"c": [7] * 5}, "Set aside 'c'", 5),
        ({"y": [0.5, None, np.nan, 2, 3]}, "2 row.* no 'y'", 3),
        ({"y": ["same"] * 5}, "'same' in every row", 5),
    ],
)
def test_what_is_assumed_is_said(change, said, rows):
    with pytest.warns(NearkinWarning, match=said) as caught:
        assert len(nearkin.fit(TABLE | change, "y")) == rows
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({}, {"target": None, "task": "regress"}, "needs a target"),
        ({}, {"target": "Y"}, "no column 'Y'.*Did you mean 'y'"),
        ({}, {"ignore": ["c"]}, "no column 'c'"),
        ({}, {"ignore": ["a", "b"]}, "no columns to predict"),
        ({}, {"k": 0}, "at least 1"),
        ({}, {"k": 2.5}, "whole number"),
        ({}, {"k": 6}, "only 5"),
        ({}, {"k": []}, "empty"),
        ({}, {"weights": "near"}, "Unknown weights"),
        ({}, {"scale": "big"}, "Unknown scale"),
        ({}, {"metric": "far"}, "Unknown metric"),
        ({}, {"task": "regress"}, "text 'lo'"),
        ({"c": [1, 1, 2, 3, 4]}, {"id": "c"}, "repeats 1"),
        ({}, {"kinds": {"a": "colour"}}, "Unknown kind"),
        ({"c": list("pqpqp")}, {"kinds": {"c": "ordinal"}}, "Nothing shows the order"),
        ({"c": list("pqpqr")}, {"kinds": {"c": ["p", "q"]}}, "'r', which is not among .* row 5"),
        ({"c": list("pqpqr")}, {"kinds": {"c": "date"}}, "'p', not a date"),
        ({"c": [[1.0, 2]] * 4 + [[1.0]]}, {}, "1 numbers, not 2, in data row 5"),
        ({}, {"kinds": {"a": "place"}}, "a latitude and a longitude"),
        ({}, {"column_weights": {"a": -1}}, "weight of 'a'"),
        ({}, {"column_weights": {"y": 2}}, "not a feature"),
        ({}, {"pca": 3}, "2 number"),
        ({}, {"max_age": 3}, "needs time"),
        ({}, {"time": "a", "max_age": "3d"}, "its units"),
        ({}, {"same": "y"}, "cannot be same"),
        ({}, {"log_target": True, "task": "classify"}, "'regress'"),
        ({"y": [1.5, 2, 0, 4, 5]}, {"log_target": True}, "no logarithm, in data row 3"),
        ({}, {"class_weight": {"mid": 2}}, "no class 'mid'"),
        ({}, {"priors": {"lo": 0.5}}, "lacks 'hi'"),
        ({}, {"costs": [1, 2]}, "costs must be"),
        ({}, {"sample_weight": [1, 2]}, "2 values for 5 rows"),
        ({}, {"sample_weight": [1, 1, -1, 1, 1]}, "weight -1 in data row 3"),
        ({}, {"bandwidth": 1, "weights": "uniform"}, "kernel"),
        ({"a": [0, 1, 2, np.inf, 4]}, {}, "'a' has infinity in data row 4"),
        ({"a": ["0", "1", "2", "3", "4o"]}, {}, "'4o', not a number, in data row 5"),
        ({"y": [None] * 5}, {}, "missing in every row"),
        ({"a": [], "b": [], "y": []}, {}, "no rows"),
        ({"a": [1] * 5, "b": [2] * 5}, {}, "two different values"),
    ],
)
def test_a_bad_table_or_setting_names_its_cause(change, options, cause):
    with pytest.raises(InputError, match=cause):
        nearkin.fit(TABLE | change, **{"target": "y"} | options)


def test_one_typing_slip_does_not_turn_prices_into_classes():
    with pytest.raises(InputError, match="'12o'"):
        nearkin.fit({"x": range(50), "y": [*map(str, range(49)), "12o"]}, "y")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"a": [1], "B": [1]}, "no column 'b'.*Did you mean 'B'"),
        ([[1, 2, 3]], "3 columns"),
        ({"a": [1, 2], "b": ["3", "many"]}, "'many', not a number, in data row 2"),
    ],
)
def test_bad_queries_name_their_cause(rows, cause):
    with pytest.raises(InputError, match=cause):
        nearkin.fit(TABLE, "y").predict(rows)


def test_a_numpy_integer_does_not_round_the_rest_of_its_column():
    model = nearkin.fit({"a": [2, 2.9, 9], "y": ["two", "three", "nine"]}, "y", k=1)
    values = [np.int8(9), 2.9]
    for rows in (
        {"a": values},
        [[value] for value in values],
        [{"a": value} for value in values],
        pd.DataFrame({"a": values}, dtype=object),
        np.array(values, object)[:, None],
    ):
        assert list(model.predict(rows)["prediction"]) == ["nine", "three"]


def test_an_outlier_does_not_break_a_tie():
    options = {"k": 1, "task": "regress", "scale": "standard"}
    assert answer([0, 2, 7, 999_999_999], [0, 10, 3, 4], 1, **options)["prediction"] == 5


def test_what_may_be_a_slip_is_named():
    with pytest.warns(NearkinWarning, match="'NA' counted as a class"):
        answer([0, 1, 2], ["a", "b", "NA"], 1, k=1)
    with pytest.warns(NearkinWarning, match="each k above 3"):
        answer([0, 1, 2], ["a", "b", "a"], 1, k=[1, 1000])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([1.0], "put it in a list"),
        ([], "no rows"),
        (pd.Series({"x": 1}), "Series"),
        ({"x": 1}, "For one row"),
    ],
)
def test_what_is_not_a_table(rows, cause):
    with pytest.raises(InputError, match=cause):
        nearkin.fit({"x": [0, 1], "y": ["a", "b"]}, "y", k=1).predict(rows)


@pytest.mark.parametrize("separator", ";\t,")
def test_queries_are_read_with_the_fitted_files_decimal_mark(tmp_path, separator):
    stored = 'area|rooms|y\n950|"2,5"|small\n900|"2,0"|small\n1.200|"4,5"|big\n'
    (tmp_path / "stored.csv").write_text(stored.replace("|", separator))
    (tmp_path / "asked.csv").write_text("area|rooms\n1.250|5\n".replace("|", separator))
    model = nearkin.fit(tmp_path / "stored.csv", "y", k=1)
    assert model.predict(tmp_path / "asked.csv")["prediction"].to_list() == ["big"]


def test_the_target_can_be_given_beside_the_table():
    table = pl.DataFrame({"a": [0.0, 1, 2, 9], "y": ["p", "p", "q", "q"]})
    expected, frame = nearkin.fit(table, "y", k=3).predict(table), table.to_pandas()
    for rows, target in (frame[["a"]], frame["y"]), (table, table["y"]), (table[["a"]], [*"ppqq"]):
        model = nearkin.fit(rows, target, k=3)
        assert model.columns == ["a"]
        assert model.predict(table).equals(expected)
    with pytest.raises(nearkin.InputError, match="target has 2 values for 4 rows"):
        nearkin.fit(table, ["a", "y"])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_a_small_table_answers_alike_whether_or_not_its_scan_is_compiled(metric, monkeypatch):
    values = np.random.default_rng(0).standard_normal((2400, 8)).round(1)
    values[::9, 2], answers = np.nan, []
    for is_compiled in False, True:
        for scan in Scan, ByteScan:
            monkeypatch.setattr(scan, "is_compiled", lambda: is_compiled)  # noqa: B023
        model = nearkin.fit(values[:1200], "column_8", k=5, metric=metric, learn=False)
        answers.append(model.explain(values[1200:, :7]))
    assert answers[0].equals(answers[1])
