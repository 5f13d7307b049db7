"""Saving and loading."""

import contextlib
import pickle
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from table_oracle import KINDS, messy_table

import nearkin
from nearkin import InputError
from nearkin.model import layout

SMALL = {"x": [0, 1, 5], "y": ["a", "a", "b"]}


@pytest.mark.parametrize(
    "options",
    [
        {
            "target": "label",
            "class_weight": "balanced",
            "costs": {("x", "y"): 3},
            "metric": "gower",
        },
        {"target": "amount", "log_target": True, "pca": 3, "weights": "gaussian", "bandwidth": 2},
        {"target": "amount", "average": "median", "time": "day", "max_age": 99, "same": "label"},
    ],
)
def test_a_loaded_model_gives_the_same_answers(tmp_path, monkeypatch, options):
    monkeypatch.setattr(layout, "BLOCK_BYTES", 5000)
    table = messy_table(0, 300).with_row_index("day")
    model = nearkin.fit(table[:250], kinds=KINDS, column_weights={"text": 3}, **options)
    model.save(tmp_path / "a #1?.nearkin")
    for other in nearkin.load(tmp_path / "a #1?.nearkin"), pickle.loads(pickle.dumps(model)):
        assert other.info() == model.info()
        assert other.evaluate(folds=2) == model.evaluate(folds=2)
        for call in "predict", "explain", "similar":
            assert_frame_equal(
                getattr(other, call)(table[240:]),
                getattr(model, call)(table[240:]),
                check_exact=True,
            )


@pytest.mark.filterwarnings("ignore:.*alone all but gives")
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("opener", [nearkin.load, nearkin.open])
def test_a_file_of_each_format_still_opens(version, opener, tmp_path):
    """Each holds made rows with a column of every kind. The second's have changed since the fit."""
    fixture = Path(__file__).with_name(f"format-{version}.nearkin")
    model = opener(shutil.copy(fixture, tmp_path))
    expected = pl.read_ndjson(fixture.with_suffix(".jsonl"))
    found = model.similar(k=1)
    assert_frame_equal(
        found.select("query", "id", "distance").hstack(model.predict(found)), expected
    )
    columns = model.columns
    assert model.forget(found["id"][0]).ids == [found["id"][0]]
    assert (len(model), model.columns) == (len(found) - 1, columns)


def test_a_flipped_byte_never_changes_an_answer(tmp_path):
    path, model = tmp_path / "model", nearkin.fit(SMALL, "y")
    model.save(path)
    whole, refused = np.fromfile(path, np.uint8), 0
    for place in [*range(110), *np.flatnonzero(whole)[::5]]:
        (whole ^ (np.arange(len(whole)) == place).astype(np.uint8) * 4).tofile(path)
        try:
            assert nearkin.load(path).explain(SMALL).equals(model.explain(SMALL))
        except InputError:
            refused += 1
    assert refused > 100


def test_what_is_not_a_model_is_refused_by_name(tmp_path):
    path = tmp_path / "model"
    with pytest.raises(InputError, match="No such file"):
        nearkin.load(path)
    nearkin.fit(SMALL, "y").save(path)
    whole = path.read_bytes()
    with contextlib.closing(sqlite3.connect(path)) as file:
        file.execute("PRAGMA user_version = 99")
    for content, cause in (
        (path.read_bytes(), "version 99"),
        (whole[:-5000], "damaged"),
        (b"x,y", "not a nearkin"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"model. It.*{cause}"):
            nearkin.load(path)


def test_a_function_is_asked_for_again(tmp_path):
    model = nearkin.fit(SMALL, "y", k=3, weights=np.exp)
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match="Give it again"):
        nearkin.load(tmp_path / "model")
    assert (
        nearkin.load(tmp_path / "model", weights=np.exp).predict(SMALL).equals(model.predict(SMALL))
    )


def test_an_interrupted_save_leaves_the_old_file(tmp_path, monkeypatch):
    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(layout, "total", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        nearkin.fit(SMALL, "y").save(tmp_path / "model")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("model", "old")]


def test_rows_that_were_set_aside_are_not_in_the_file(tmp_path):
    notes = ["a first long enough note", "a secret and long enough note", "a last long enough note"]
    with pytest.warns(nearkin.NearkinWarning):
        nearkin.fit({"x": [1, 2, 3], "note": notes, "y": ["a", None, "b"]}, "y").save(
            tmp_path / "model"
        )
    assert [note.encode() in (tmp_path / "model").read_bytes() for note in notes] == [
        True,
        False,
        True,
    ]
