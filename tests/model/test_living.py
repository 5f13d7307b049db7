"""Adding, removing and forgetting rows, in memory and in a live file."""

import dataclasses
import datetime
import pickle
import struct
import tempfile
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from oracles import all_distances, shared_votes
from polars.testing import assert_frame_equal
from table_oracle import KINDS, messy_table

import nearkin
from nearkin import InputError
from nearkin.model import holdings, layout

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")
TEXTBOOK = {"k": 4, "metric": "euclidean", "weights": "uniform", "scale": "none", "learn": False}


@pytest.fixture(autouse=True)
def _small_tables_behave_as_large(monkeypatch):
    monkeypatch.setattr(holdings, "_GATHERING", -(10**9))
    monkeypatch.setattr(holdings, "_UNSEARCHED", 4)
    monkeypatch.setattr(layout, "BLOCK_BYTES", 400)
    monkeypatch.setattr(layout, "_FEWEST_BLOCK_ROWS", 3)


def messy(seed, rows):
    table = messy_table(seed, rows).select(list(KINDS))
    return table.with_columns(
        y=pl.col("coarse").fill_null(0) + np.random.default_rng(seed).random(rows)
    )


class Living(RuleBasedStateMachine):
    """Two live models on one file and one in memory, beside a dict."""

    def __init__(self):
        super().__init__()
        self.folder, self.random, self.made = (
            tempfile.TemporaryDirectory(),
            np.random.default_rng(0),
            0,
        )
        self.path, first = Path(self.folder.name) / "model", self.new(30)
        self.rows = {row["id"]: row for row in first}
        self.memory = nearkin.fit(
            first, "y", id="id", kinds={"a": "number", "b": "number"}, **TEXTBOOK
        )
        self.memory.save(self.path)
        self.live = [nearkin.open(self.path), nearkin.open(self.path)]

    def teardown(self):
        self.folder.cleanup()

    def new(self, count):
        cells, self.made = self.random.integers(6, size=(count, 2)).tolist(), self.made + count
        return [
            {"id": f"r{self.made - place:04}", "a": a, "b": b, "y": self.random.random()}
            for place, (a, b) in enumerate(cells)
        ]

    @rule(
        count=st.sampled_from([1, 1, 2, 9, 60]), replaced=st.integers(0, 2), who=st.integers(0, 1)
    )
    def add(self, count, replaced, who):
        rows = self.new(count)
        for row, id in zip(rows[:replaced], self.rows, strict=False):
            row["id"] = id
        for model in self.memory, self.live[who]:
            assert model.add(rows, replace=bool(replaced)) == [row["id"] for row in rows]
        self.rows |= {row["id"]: row for row in rows}

    @rule(
        share=st.sampled_from([0, 0.2, 0.7]),
        who=st.integers(0, 1),
        how=st.sampled_from(["remove"] * 4 + ["forget"]),
    )
    def remove(self, share, who, how):
        ids = self.random.permutation(list(self.rows))[: int(share * len(self.rows)) + 1].tolist()
        if len(self.rows) - len(ids) >= 8:
            for model in self.memory, self.live[who]:
                getattr(model, how)(ids)
            self.rows = {id: row for id, row in self.rows.items() if id not in ids}

    @rule(a=st.integers(0, 5), who=st.integers(0, 1))
    def remove_where(self, a, who):
        kept = {id: row for id, row in self.rows.items() if row["a"] != a}
        if len(kept) >= 8 and len({row["a"] for row in kept.values()}) > 2:
            for model in self.memory, self.live[who]:
                assert set(model.remove(where=f"a = {a}")) == self.rows.keys() - kept.keys()
            self.rows = kept

    @rule(over=st.booleans())
    def save_and_load(self, over):
        if over:
            self.memory.save(self.path)
        self.memory = nearkin.load(self.path)

    @invariant()
    def answers_agree(self):
        table = pl.DataFrame(list(self.rows.values())).sort("id")
        points, queries = table["a", "b"].to_numpy(), self.random.integers(6, size=(3, 2))
        votes = np.array(
            [shared_votes(each, 4, "uniform") for each in all_distances(queries, points)]
        )
        own = int(self.random.integers(len(table)))
        order = np.argsort(all_distances(points[[own]], points)[0], kind="stable")
        for model in self.memory, *self.live:
            assert len(model) == len(table)
            found = model.predict(pl.DataFrame(queries, ["a", "b"], orient="row"))["prediction"]
            np.testing.assert_allclose(found, votes @ table["y"].to_numpy())
            assert model.similar(table["id"][own], 3)["id"].equals(
                table["id"].gather(order[order != own][:3])
            )


TestLiving = Living.TestCase
TestLiving.settings = settings(max_examples=10, stateful_step_count=20)


@pytest.mark.parametrize(
    "options",
    [
        {"target": "y"},
        {"target": "label", "class_weight": "balanced", "same": "shelf"},
        {"target": "y", "pca": 2, "time": "day", "learn": False},
    ],
)
def test_shelves_answer_as_the_whole_does_and_as_the_file_does(options, tmp_path):
    """The later rows bring new levels, words and tags."""
    table = pl.concat([messy(0, 150), messy(1, 150)]).with_row_index("day")
    table = table.with_columns(label=pl.col("y") > pl.col("y").median(), shelf=pl.col("day") % 2)
    is_late = pl.col("day") >= 150
    novel = [
        name
        for name, kind in KINDS.items()
        if kind in ("category", "text") and table.schema[name] == pl.String
    ]
    table = table.with_columns(
        pl.when(is_late).then(pl.col(name) + " new").otherwise(name).alias(name) for name in novel
    )
    model = nearkin.fit(
        table[:150], kinds=KINDS, ignore={"y", "label"} - {options["target"]}, **options
    )
    before = model.similar(149, 200)
    for start in range(150, 280, 13):
        model.add(table[start : start + 13])
    model.remove(range(0, 270, 7))
    asked = table[270:]
    gathered = [
        pl.concat(call(row) for row in asked.iter_slices(1))
        for call in (model.predict, model.explain)
    ]
    after, like = model.similar(149, 100), model.similar(275, shares=True)
    both = before.join(after, "id")
    np.testing.assert_array_equal(both["distance"], both["distance_right"])  # The scales stood.
    assert not model._held.is_whole
    model.save(tmp_path / "model")
    for other in nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_frame_equal(other.predict(asked), gathered[0])
        assert_frame_equal(other.explain(asked).drop("query"), gathered[1].drop("query"))
        assert_frame_equal(other.similar(275, shares=True), like)


def test_new_levels_and_words_are_told_apart():
    table = {"colour": ["red", "blue"] * 3, "about": ["old words here", "other words there"] * 3}
    model = nearkin.fit(table, kinds={"about": "text"})
    ids = model.add(
        {"colour": ["green", "pink", "green"], "about": ["fresh one", "novel two", "novel two"]}
    )
    for id, row in zip(ids, [("green", "fresh one"), ("pink", "novel two")], strict=False):
        found = model.similar(dict(zip(table, row, strict=True)), 2)
        assert (found["id"][0], found["distance"].to_list()) == (id, pytest.approx([0, 2**0.5]))


def test_a_new_class_and_a_larger_target_can_be_answered():
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.random((200, 2)), ["a", "b"]).with_columns(
        y=pl.col("a") * 2 + pl.col("b")
    )
    later = table[:60].with_columns(pl.col("a") + 1, pl.col("y") + 2)
    model = nearkin.fit(table, "y")
    model.add(later)
    assert model.predict_one({"a": 1.6, "b": 0.5})["prediction"] == pytest.approx(3.7, abs=0.2)
    model = nearkin.fit(
        table.with_columns(y=pl.when(pl.col("a") > 0.5).then(pl.lit("q")).otherwise(pl.lit("r"))),
        "y",
    )
    with pytest.warns(nearkin.NearkinWarning, match="new class 'a'"):
        ids = model.add(later.with_columns(y=pl.lit("a")))
    answer = model.predict_one({"a": 1.6, "b": 0.5}, coverage=0.9)
    assert (answer["prediction"], answer["classes"], model.classes) == ("a", ["a"], list("aqr"))
    model.remove(ids)
    assert list(model.predict_one({"a": 1.6, "b": 0.5})) == ["prediction", "p_q", "p_r"]


SMALL = {
    "id": [1, 2, 3],
    "x": [0, 10, 20],
    "size": list("SML"),
    "y": [1.5, 2.5, 3.5],
    "n": [7, 8, 9],
}
GOOD = {"id": 4, "x": 5, "size": "S", "y": 1.0}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"id": 2}, "id 2 is in use"),
        ({"id": 4}, "repeats"),
        ({"id": "five"}, "whole numbers"),
        ({"id": None}, "missing in data row 2"),
        ({"x": "ten"}, "'x'.*data row 2"),
        ({"x": np.inf}, "infinity"),
        ({"size": "XL"}, "not among its levels"),
        ({"y": None}, "row 2 has no 'y'"),
        ({"y": -1}, "no logarithm"),
        ({"n": "many"}, "'n'"),
    ],
)
def test_one_bad_row_changes_nothing(change, cause, tmp_path):
    model = nearkin.fit(SMALL, "y", ignore="n", kinds={"size": list("SML")}, log_target=True)
    model.save(path := tmp_path / "model")
    before = path.read_bytes()
    for each in model, nearkin.open(path):
        with pytest.raises(InputError, match=cause):
            each.add([GOOD, GOOD | {"id": 5} | change])
        for ids, refusal in ([1, 99], "id 99"), ([1, 2, 3], "every row"), (None, "Say which"):
            with pytest.raises(InputError, match=refusal):
                each.remove(ids)
        assert (len(each), 4 in each, 1 in each) == (3, False, True)
    assert path.read_bytes() == before


def test_ids_are_never_used_again_and_values_keep_their_digits(tmp_path):
    nearkin.fit(
        {"x": np.array([0, 10, 20], np.int8), "tags": [["a"], ["b"], ["a"]]}, scale="none"
    ).save(tmp_path / "m")
    live = nearkin.open(tmp_path / "m")
    live.remove([0, 2])
    (tmp_path / "more.csv").write_text('x,tags\n20.5,"a, c"\n1000,\n')
    assert live.add(tmp_path / "more.csv") == [3, 4]
    live.forget(4)
    assert nearkin.open(tmp_path / "m").add({"x": 300, "tags": ["c"]}) == [5]
    assert live.similar({"x": 20, "tags": ["a"]})["id", "x", "tags"].rows() == [
        (3, 20.5, ["a", "c"]),
        (1, 10, ["b"]),
        (5, 300, ["c"]),
    ]


@pytest.mark.parametrize(
    ("stored", "added"),
    [
        ([2**60 + 1] * 2, 0.5),
        ([{"a": 1}] * 2, {"a": 1.5}),
        (["p", "q"], {"a": 1}),
        ([datetime.time(1)] * 2, "noon"),
    ],
)
def test_a_value_that_would_be_altered_is_refused(stored, added):
    with pytest.raises(InputError, match="'other'"):
        nearkin.fit({"x": [0, 1], "other": stored}, ignore="other").add([{"x": 2, "other": added}])


def test_other_rows_cannot_stop_one_being_forgotten(tmp_path):
    levels = pl.Enum(["p", "SECRET"])
    table = {
        "x": [0, 1, 2],
        "flat": [1.0] * 3,
        "kind": pl.Series(["p", "SECRET", "p"], dtype=levels),
    }
    table["tags"] = pl.Series([["p"], ["SECRET"], []], dtype=pl.List(levels))
    nearkin.fit(table).save(tmp_path / "model")
    (model := nearkin.open(tmp_path / "model")).add(
        {"x": 3, "flat": np.inf, "kind": "new", "tags": ["p"]}
    )
    with pytest.warns(nearkin.NearkinWarning, match="kept their kinds.*infinity"):
        model.forget(1)
    assert nearkin.load(tmp_path / "model").row(3)["kind"].item() == "new"
    assert b"SECRET" not in (tmp_path / "model").read_bytes()


def test_the_callers_rows_may_change_afterwards():
    model, rows = nearkin.fit(np.eye(3), scale="none"), np.full((1, 3), 7.0)
    model.add(rows)
    rows[:] = 0
    assert model.row(3).row(0) == (3, 7, 7, 7)


def test_records_stay_the_callers_own():
    @dataclasses.dataclass
    class Point:
        x: float

    model, late = nearkin.fit([Point(0.5), Point(9.5)]), Point(8.5)
    model.add(late)
    assert model.similar(1, 1)[0].item is late


def test_removal_by_age():
    today = datetime.date.today()
    days = [today - datetime.timedelta(age) for age in (0, 30, 31, 400)]
    model = nearkin.fit({"x": [1, 2, 3, 4], "day": days, "y": list("abab")}, "y", time="day")
    assert model.remove(older_than="1y") == [3]
    assert model.remove(older_than=30, where="x < 3") == []
    assert model.remove(older_than=30) == [2]
    assert model.remove(older_than="1w", now=str(today + datetime.timedelta(1))) == [1]
    model = nearkin.fit({"x": [1, 2, 3], "year": [1990, 2000, 2001]}, time="year")
    assert model.remove(older_than=5) == [0]


@pytest.mark.parametrize(
    "form", [pl.DataFrame, lambda table: pd.DataFrame(table.to_dict(as_series=False))]
)
@pytest.mark.parametrize("options", [{"target": "y"}, {"target": "label", "priors": "equal"}, {}])
def test_forgetting_equals_a_fresh_fit(form, options, tmp_path):
    table = messy(0, 140).with_row_index("key")
    rare = pl.when(pl.col("key") == 5).then(pl.lit("rare"))
    table = table.with_columns(
        label=rare.otherwise((pl.col("y") > pl.col("y").median()).cast(str)),
        once=(pl.col("key") == 5) * 1.5,
    )
    options = options | {
        "id": "key",
        "kinds": KINDS,
        "ignore": {"y", "label"} - {options.get("target")},
    }
    nearkin.fit(form(table[:120]), **options).save(path := tmp_path / "model")
    memory, live = nearkin.load(path), nearkin.open(path)
    fresh = nearkin.fit(form(table.filter(~pl.col("key").is_in([5, 6, 130]))), **options)
    for model in memory, live:
        model.add(form(table[120:]))
        model.remove(6)
        receipt = model.forget([130, 5])
        assert (receipt.ids, receipt.file) == ([5, 130], str(path) if model is live else None)
        assert {"scaling", "vocabulary", "categories"} <= set(receipt.refitted)
        assert receipt.digest_before != receipt.digest_after
    for model in memory, live, nearkin.load(path):
        assert model.info() == fresh.info()
        assert_frame_equal(
            model.similar(as_polars=True), fresh.similar(as_polars=True), check_exact=True
        )
        if model.target:
            assert_frame_equal(model.predict(table), fresh.predict(table), check_exact=True)


@pytest.mark.parametrize("is_live", [True, False])
def test_markers_are_gone(is_live, tmp_path):
    random = np.random.default_rng(0)
    table = pl.DataFrame({"x": random.random(400), "y": random.random(400)}).with_row_index("n")
    table = table.with_columns(
        id=pl.format("ID-{}-END", "n"),
        note=pl.format("NOTE-{}-END", "n"),
        kind=pl.when(pl.col("n") == 7)
        .then(pl.lit("LONE"))
        .otherwise(pl.format("k{}", pl.col("n") % 3))
        .cast(pl.Enum(["LONE", "k0", "k1", "k2"])),
        about=pl.format("common word{}end", "n"),
        y=pl.col("x") + pl.col("y") / 9,
    )
    options = {"id": "id", "ignore": ["n", "note"], "kinds": {"about": "text", "kind": "category"}}
    nearkin.fit(table[:200], "y", **options).save(path := tmp_path / "model")
    model = nearkin.open(path) if is_live else nearkin.load(path)
    (tmp_path / ".model.0123abcd.part").write_bytes(
        path.read_bytes()
    )  # from a save that was killed

    def on_disk():
        model.save(path)
        return b"".join(each.read_bytes() for each in tmp_path.iterdir())

    def own(row):
        return [
            row["id"].encode(),
            row["note"].encode(),
            row["about"].encode(),
            struct.pack("d", row["x"]),
            struct.pack("d", row["y"]),
        ]

    gone = [
        table["x"].arg_min(),
        table["y"].arg_max(),
        *random.permutation(200)[:60].tolist(),
        250,
        399,
    ]
    gone = table[list(dict.fromkeys(each for each in gone if each != 7))]
    for row in table[200:].iter_slices(20):
        model.add(row)
    content = on_disk()
    assert all(each in content for row in gone.to_dicts() for each in own(row))
    for id in gone["id"]:
        model.remove(id)
    content = on_disk()
    assert not [each for row in gone.to_dicts() for each in own(row) if each in content]
    assert b"LONE" in content
    model.forget("ID-7-END")
    words = [f"word{each}end".encode() for each in (7, *gone["n"])]
    content = on_disk()
    assert not [
        each for each in (b"LONE", *words, *own(table.row(7, named=True))) if each in content
    ]
    assert [each.name for each in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("is_live", [True, False])
def test_a_reader_sees_a_change_whole_or_not_at_all(is_live, tmp_path):
    model = nearkin.fit(
        {"x": range(40), "y": [0.0] * 40}, "y", task="regress", **TEXTBOOK | {"k": 2}
    )
    model.save(tmp_path / "model")
    model, seen, done = (
        nearkin.open(tmp_path / "model") if is_live else model,
        set(),
        threading.Event(),
    )

    def read():
        while not done.is_set():
            seen.add(model.predict_one({"x": 100})["prediction"])

    (reader := threading.Thread(target=read)).start()
    for turn in range(15):
        ids = model.add({"x": [99, 101], "y": [10, 30]})
        model.forget(ids) if turn % 5 == 0 else model.remove(ids)
    alive = reader.is_alive()
    done.set()
    reader.join()
    assert alive
    assert seen == {0, 20}
