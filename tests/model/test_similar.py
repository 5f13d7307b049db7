"""Recommending."""

import dataclasses
import uuid
from typing import Annotated

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import all_distances

import nearkin
from nearkin import Feature, InputError

ARTICLES = [
    (1, 1, 1, 1, 1),
    (2, 1, 1, 2, 1),
    (3, 2, 1, 3, 2),
    (4, 2, 2, 4, 2),
    (5, 2, 3, 6, 2),
    (6, 1, 1, 3, 3),
]


@pytest.mark.parametrize(
    ("mark", "ids", "distances"),
    [(Feature(), [2, 3], [1, 2.4495]), ("category", [2, 6], [1, 1.4142])],
)
def test_the_articles(mark, ids, distances):
    @dataclasses.dataclass
    class Article:
        id: int
        platform: Annotated[int, mark]
        category: Annotated[int, mark]
        subcategory: Annotated[int, mark]
        language: Annotated[int, mark]
        handle: object = dataclasses.field(default_factory=object)

    articles = [Article(*values) for values in ARTICLES]
    model = nearkin.fit(articles, scale="none")
    for subject in 1, articles[0], Article(*ARTICLES[0]):
        matches = model.similar(subject, k=2)
        assert all(match.item is articles[id_ - 1] for match, id_ in zip(matches, ids, strict=True))
        assert [match.distance for match in matches] == pytest.approx(distances, abs=1e-4)
    assert model.similar(k=2)[0] == matches


def test_marks_give_roles_and_weights():
    @dataclasses.dataclass
    class Home:
        parcel: Annotated[str, "id"]
        rooms: Annotated[int | None, Feature(weight=4)]
        price: Annotated[float, "target"]
        floor: int = 0

    model = nearkin.fit([Home("a", 1, 0.5, 9), Home("b", 4, 2.5)], k=1, scale="none")
    assert model.explain([Home("new", 2, 0)]).select("id", "distance").rows() == [("a", 2)]
    assert model.predict_one(Home("new", 3, 0))["prediction"] == 2.5


def test_a_row_is_left_out_by_its_id():
    model = nearkin.fit({"x": [5, 5, 5, 9]})
    assert model.similar(1, k=2).select("id", "distance").rows() == [(0, 0), (2, 0)]
    assert len(model.similar(1, k=10)) == 3


@pytest.mark.parametrize("levels", [2, 5, 1000])
def test_every_row_and_liked_rows_equal_a_plain_ranking(levels):
    random = np.random.default_rng(levels)
    rows, ids = random.integers(levels, size=(700, 3)), random.permutation(700) * 3
    model = nearkin.fit(pl.DataFrame(rows).with_columns(key=ids), id="key", scale="none")
    distances = all_distances(rows, rows) + np.diag([np.inf] * 700)
    found = model.similar(k=4)
    assert found["query"].to_list() == np.repeat(ids, 4).tolist()
    assert found["id"].to_list() == [
        id_ for own in distances for id_ in ids[np.lexsort((ids, own))[:4]]
    ]
    nearest = np.append([np.inf] * 3, distances[:3, 3:].min(axis=0))
    liked = model.similar(list(ids[:3]), k=9)
    assert liked["id"].to_list() == ids[np.lexsort((ids, nearest))[:9]].tolist()
    places = np.argsort(ids)
    assert (
        distances[places[liked["liked"] // 3], places[liked["id"] // 3]].tolist()
        == liked["distance"].to_list()
    )


def test_the_stored_columns_come_back_as_they_went_in():
    table = pd.DataFrame({"sku": ["007", "7", "x"], "distance": [1.0, 2, 9], "note": list("abc")})
    model = nearkin.fit(table, id="sku", ignore="note", scale="none")
    assert model.similar("007", k=1).to_dict("records") == [
        {"id": "7", "distance": 1, "sku": "7", "distance_stored": 2, "note": "b"}
    ]
    with pytest.raises(InputError, match="no stored row with the id '07'"):
        model.similar("07")
    with pytest.raises(InputError, match="fit it with a target"):
        model.predict(table)


@pytest.mark.parametrize("kind", ["text", "category"])
def test_rows_that_share_nothing_go_by_id_and_cost_little(kind):
    count = 60_000  # Listing every tie would take billions of steps.
    ids = np.random.default_rng(0).permutation(count)
    table = {"key": ids, "word": [f"w{each // 2}" for each in ids]}
    found = nearkin.fit(table, id="key", kinds={"word": kind}).similar(k=3, columns=[])
    expected = [[each ^ 1, *((2, 3) if each < 2 else (0, 1))] for each in ids]
    np.testing.assert_array_equal(found["id"].to_numpy().reshape(-1, 3), expected)


def test_a_table_that_carries_ids_leaves_those_rows_out():
    keys = [uuid.UUID(int=each) for each in range(3)]
    model = nearkin.fit({"key": keys, "x": [1, 2, 9]}, id="key")
    assert model.similar(pl.DataFrame({"key": [str(keys[0])], "x": [1]}), k=1)["x"].item() == 2
    assert model.similar(keys[0], k=1)["x"].item() == 2
