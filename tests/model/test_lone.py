"""A few plain records take a shorter way, which must give what a table of them does."""

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin import InputError

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")
RANDOM = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "size": RANDOM.lognormal(size=300),
        "rooms": RANDOM.integers(1, 9, 300),
        "is_new": RANDOM.random(300) < 0.3,
        "colour": RANDOM.choice(["red", "green", None], 300).tolist(),
        "flag": RANDOM.choice(["yes", None], 300).tolist(),
        "zip": RANDOM.integers(100, 105, 300),
        "grade": RANDOM.choice(["low", "high"], 300),
        "lat": RANDOM.uniform(40, 41, 300),
        "lon": RANDOM.uniform(-3, 3, 300),
    }
).with_columns(price=pl.col("size") * pl.col("rooms"), sold=pl.col("size") > pl.col("lon"))
KINDS = {"zip": "category", "grade": ["low", "high"]}
ODD = None, np.nan, True, 0, -0.0, 102, 102.0, np.float32(0.1), 1e139, 1e141, np.inf, 10**400, 91
ODD += "7", "", "NA", "red", "blue", "yes", [1]


def outcome(call):
    try:
        return call()
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("target", ["price", "sold"])
def test_any_value_in_any_column_is_read_as_a_table_would_read_it(target, monkeypatch):
    model = nearkin.fit(TABLE, target, ignore={"price", "sold"} - {target}, kinds=KINDS)
    first = TABLE.row(0, named=True)
    records = [first | {name: value} for name in model.columns for value in ODD]
    records += [*TABLE.head(20).to_dicts(), {name: first[name] for name in model.columns[1:]}]

    def answers():
        lone = [outcome(lambda each=each: model.predict_one(each)) for each in records]
        return lone, model.predict(records[-21:-1]).to_dicts()

    with monkeypatch.context() as patch:
        patch.setattr("nearkin.model.asking.Reader.batches", None)
        model.predict_one(first)  # It needs no table.
    quick = answers()
    monkeypatch.setattr("nearkin.tables.plain.PlainEncoder.encode", lambda *_: None)
    assert quick == answers()
    assert quick[0][-21:-1] == quick[1]
