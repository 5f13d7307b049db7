"""What each column is taken for, and how later rows are read."""

import datetime
import decimal
import enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal
from table_oracle import messy_table

import nearkin
from nearkin import NearkinWarning

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")
ROWS = range(40)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("price", [1000 + 7 * row for row in ROWS], "number"),
        ("stamp", [1_700_000_000 + row for row in ROWS], "number"),
        ("PassengerId", list(ROWS), None),
        ("ref", [f"A-{row}" for row in ROWS], None),
        ("store_id", [row % 4 for row in ROWS], "category"),
        ("zipcode", [98100 + row % 9 for row in ROWS], "category"),
        ("always", ["same"] * 40, None),
        ("quoted", [f"{row}.5" for row in ROWS], "number"),
        ("doors", ["2", "3", "4", "5more"] * 10, "category"),
        ("sold", [f"2024-01-{1 + row % 28:02}" for row in ROWS], "date"),
        ("genres", ["war|drama", "drama", "comedy|war", "comedy"] * 10, "tags"),
        ("lists", [["a", "b"], ["b"], [], None] * 10, "tags"),
        ("town", ["Salem, OR", "Bend, OR", "Reno, NV", "Provo, UT"] * 10, "category"),
        ("review", [f"It was good, for {row} days" for row in ROWS], "text"),
        ("embedding", [np.array([row, 0.5]) for row in ROWS], "vector"),
        ("written", [f"[{row}.5, -1e-3]" for row in ROWS], "vector"),
        ("home", ["Salem, OR", "Salem, MA", "Bend, OR", "Lynn, MA"] * 10, "category"),
        ("film", [f"Rocky {row}" for row in ROWS], "text"),
        ("cost", [decimal.Decimal(row) / 4 for row in ROWS], "number"),
        ("day", np.arange(40).astype("M8[s]"), "date"),
        ("month", list(pd.period_range("2020-01", periods=40, freq="M")), "date"),
        ("hue", [*enum.IntEnum("Hue", "RED GREEN")] * 20, "category"),
        ("things", [object() for _ in ROWS], None),
    ],
)
def test_a_columns_kind(name, values, kind):
    with pytest.warns(NearkinWarning, match=f"{name}|always"):
        model = nearkin.fit(
            {name: values, "x": np.arange(40.0), "always": values if name == "always" else [0] * 40}
        )
    assert model.kinds.get(name) == kind
    assert (name in model.info()["set_aside"]) == (kind is None)


def test_a_kind_overrules_the_guess():
    table = {"PassengerId": list(ROWS), "lat": np.arange(40.0), "lon": np.arange(40.0)}
    assert nearkin.fit(table).kinds == {"lat": "place", "lon": "place"}
    assert set(nearkin.fit(table, kinds=dict.fromkeys(table, "number")).kinds.values()) == {
        "number"
    }


def test_pandas_categories():
    sizes = pd.Categorical(list("SLML") * 10, list("SML"), ordered=True)
    table = pd.DataFrame(
        {"size": sizes, "shop": pd.Categorical([1, 5] * 20), "y": pd.Categorical(ROWS)}
    )
    model = nearkin.fit(table, "y")
    assert (model.kinds, model.task) == ({"size": "ordinal", "shop": "category"}, "classify")


def test_a_table_in_any_form_gives_the_same_answers(tmp_path):
    table = messy_table(0, 200).drop("amount", "place", "vector")
    table.write_csv(tmp_path / "t.csv")
    table.write_excel(tmp_path / "t.xlsx")
    table.write_parquet(tmp_path / "t.parquet")
    table.write_ndjson(tmp_path / "t.jsonl")
    frame = table.to_pandas()
    forms = [
        table,
        table.to_dicts(),
        table.to_arrow(),
        frame,
        frame.astype(object),
        frame.convert_dtypes(),
        *tmp_path.iterdir(),
    ]
    forms.append(pa.table(table).to_pandas(types_mapper=pd.ArrowDtype))
    expected = nearkin.fit(table, "label", k=5).predict(table)
    for stored in forms:
        model = nearkin.fit(stored, "label", k=5)
        for asked in forms:
            assert_frame_equal(pl.DataFrame(model.predict(asked)), expected)


def test_later_rows_are_read_with_the_stored_types(tmp_path):
    stored = "code,country,sold,y\nA1,NA,13/01/2024,p\n007,FR,01/02/2024,q\n1.10,NA,02/01/2024,r\n"
    (tmp_path / "stored.csv").write_text(stored)
    model = nearkin.fit(tmp_path / "stored.csv", "y", k=1)
    for line, label in ("01/02/2024,007,FR", "q"), ("02/01/2024,1.10,NA", "r"):
        (tmp_path / "asked.csv").write_text(f"sold,code,country,extra\n{line},x\n")
        assert model.explain(tmp_path / "asked.csv").select("target", "distance").rows() == [
            (label, 0)
        ]
    asked = {"code": "007", "country": "FR", "sold": datetime.datetime(2024, 2, 1)}
    assert model.explain([asked])["distance"].to_list() == [0]


def test_a_file_with_no_header_may_leave_its_target_out(tmp_path):
    (tmp_path / "stored.csv").write_text("a,1,10\nb,5,50\n")
    (tmp_path / "asked.csv").write_text("5,50\n")
    model = nearkin.fit(tmp_path / "stored.csv", "column_1", k=1)
    assert model.predict(tmp_path / "asked.csv")["prediction"].to_list() == ["b"]


@pytest.mark.parametrize(
    "form", [np.asarray, pl.DataFrame, lambda array: pd.DataFrame(array, copy=False)]
)
def test_the_stored_rows_are_a_copy(form):
    array = np.asfortranarray(np.random.default_rng(0).random((20, 2)))
    model = nearkin.fit(form(array))
    before = np.array(model.similar(0))
    array[:] = 0
    np.testing.assert_array_equal(model.similar(0), before)


@pytest.mark.parametrize(
    ("name", "target", "kinds", "beats"),
    [
        (
            "AmesHousing.txt",
            "SalePrice",
            {"Order": None, "PID": None, "MS SubClass": "category"},
            0.5,
        ),
        ("penguins_raw.csv", "Species", {"Date Egg": "date", "Region": None}, 0.1),
        ("adult.data.gz", "column_15", {"column_2": "category", "column_3": "number"}, 0.75),
        ("california_housing.csv.gz", "median_house_value", {"latitude": "place"}, 0.6),
        ("kc_house_data.csv.gz", "price", {"id": None, "column_1": None, "date": "date"}, 0.6),
        ("goodbooks_books.csv.gz", None, {"authors": "tags", "title": "text", "isbn": None}, None),
        ("cities15000.txt.gz", None, {"column_9": "category", "column_19": "date"}, None),
    ],
)
def test_real_tables_fit_as_they_are(data, name, target, kinds, beats):
    model = nearkin.fit(data / name, target, k=10, weights="distance", learn=False)
    assert {column: model.kinds.get(column) for column in kinds} == kinds
    assert len(model.similar(0)) == 5
    if target:
        report = model.evaluate(folds=2)
        errors = [1 - each if model.classes else each for each in (report.score, report.baseline)]
        assert errors[0] < beats * errors[1]


def test_the_fitted_spelling_gives_way_only_to_a_files_own(tmp_path):
    (tmp_path / "stored.csv").write_text("price;y\n1.250,5;dear\n1,5;cheap\n")
    model = nearkin.fit(tmp_path / "stored.csv", "y", k=1)
    pl.DataFrame({"price": [1.625]}).write_excel(tmp_path / "asked.xlsx")
    assert model.predict(tmp_path / "asked.xlsx")["prediction"].item() == "cheap"
    assert model.predict_one({"price": "1.625"})["prediction"] == "dear"
    with pytest.raises(nearkin.InputError, match="decimal mark"):
        model.predict({"price": ["1.625", "1.5"]})
    (tmp_path / "asked.csv").write_text("price\n1.625\n1.5\n")
    with pytest.warns(NearkinWarning, match="decimal='.'"):
        assert set(model.predict(tmp_path / "asked.csv")["prediction"]) == {"cheap"}


def test_levels_that_only_look_like_one_number(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,1.1\n2,1.10\n3,1.2\n")
    assert nearkin.fit(tmp_path / "t.csv", "y", task="classify").classes == ["1.1", "1.10", "1.2"]
    model = nearkin.fit({"c": ["2", "True", "X"]})
    assert model.similar(pd.DataFrame({"c": [2.0, True, "X"]}), k=1)["id"].tolist() == [0, 1, 2]
    assert model.similar({"c": True}, k=1)["id"].item() == 1
