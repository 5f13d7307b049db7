"""An index and estimators on real worker processes, beside one machine's answers."""

import os
import re
import signal
import time
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from oracles import all_distances, assert_exact, assert_same, recall_of
from patterns import embeddings

import nearkin
from nearkin import InputError
from nearkin.dask import KNeighborsClassifier, KNeighborsRegressor, ShardedIndex

RANDOM = np.random.default_rng(0)
ROWS, QUERIES = RANDOM.integers(0, 3, (3000, 5)) * 1.0, RANDOM.integers(0, 3, (60, 5)) * 1.0
IDS = RANDOM.permutation(9000)[:3000]


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    """So that even the targets are cut up."""
    monkeypatch.setattr("nearkin.dask.shards._MOST_BYTES", 20_000)


def chunked(values):
    return da.from_array(values, chunks=(700, 3)[: values.ndim])


@pytest.mark.parametrize(("ids", "shards"), [(None, 2), (IDS, 5), (IDS, 1)])
def test_answers_are_one_machines_ties_included(client, ids, shards):
    sharded, whole = ShardedIndex(chunked(ROWS), ids, shards=shards), nearkin.Index(ROWS, ids)
    assert (len(sharded), sharded.columns) == (3000, 5)
    assert_exact(sharded.search(QUERIES, 30), QUERIES, ROWS, ids=ids)
    for options in (
        {"k": 30},
        {"k": 3005},
        {"allow": whole.ids[1495:1502], "exclude": np.full(60, whole.ids[1500])},
        {"allow": []},
        {"metric": "manhattan"},
    ):
        assert_same(sharded.search(QUERIES, **options), whole.search(QUERIES, **options))
    assert_same(sharded.search(QUERIES[:0]), whole.search(QUERIES[:0]))
    for radius in 1, np.arange(60) / 40:
        mine, theirs = (each.within(QUERIES, radius, whole.ids[::2]) for each in (sharded, whole))
        assert_same([mine.ids.values, mine.distances.values, mine.counts],
                    [theirs.ids.values, theirs.distances.values, theirs.counts])  # fmt: skip


@pytest.mark.parametrize("shards", [1, 3])
def test_many_batches_are_put_together(client, shards):
    queries, exclude = np.tile(QUERIES, (700, 1)), np.arange(42_000) % 3000
    indexes = ShardedIndex(ROWS, shards=shards), nearkin.Index(ROWS)
    mine, theirs = (each.search(queries, 30, None, exclude) for each in indexes)
    assert_same(mine, theirs)


def test_rows_are_made_and_kept_on_the_workers(client):
    def made(block, client_process=os.getpid()):  # noqa: B008
        assert os.getpid() != client_process
        return block

    rows = chunked(ROWS).map_blocks(made, meta=ROWS[:0])
    index = ShardedIndex(rows[rows[:, 0] < 2])  # Its chunks have unknown sizes.
    assert_exact(index.search(QUERIES), QUERIES, ROWS[ROWS[:, 0] < 2])
    assert all(any("made" in str(key) for key in keys) for keys in client.has_what().values())


def test_a_parquet_folder(client, tmp_path):
    table = pl.DataFrame({"key": IDS, "a": ROWS[:, 0], "rest": ROWS[:, 1:].tolist()})
    for number, part in enumerate([*table.iter_slices(260), table.clear()]):
        part.write_parquet(tmp_path / f"part.{number}.parquet")
    index = ShardedIndex.from_parquet(tmp_path, id="key")
    assert_same(index.search(QUERIES), nearkin.Index(ROWS, IDS).search(QUERIES))
    index = ShardedIndex.from_parquet(tmp_path, "rest", metric="cosine")
    hits = nearkin.Index(ROWS[:, 1:], metric="cosine").search(QUERIES[:, 1:])
    assert_same(index.search(QUERIES[:, 1:]), hits)
    with pytest.raises(InputError, match="Did you mean 'rest'"):
        ShardedIndex.from_parquet(tmp_path, "rests")
    table.head(9).with_columns(a=None).write_parquet(tmp_path / "part.20.parquet")
    with pytest.raises(InputError, match=r"'a' in .*part\.20\.parquet has no value at row 0"):
        ShardedIndex(tmp_path)


def test_parquet_from_pandas_keeps_later_fractions_and_leaves_out_the_index(client, tmp_path):
    rows = ROWS + (np.arange(3000)[:, None] >= 1000) * 0.4
    for number, part in enumerate([rows[:1000].astype(int), rows[1000:]]):
        pd.DataFrame(part, pd.Index(IDS[: len(part)], name="key")).to_parquet(
            tmp_path / f"{number}.parquet"
        )
    assert_exact(ShardedIndex(tmp_path, shards=1).search(QUERIES), QUERIES, rows)


@pytest.mark.parametrize("kind", ["Int64", "str", "category"])
def test_rows_meet_their_own_targets_and_ids_after_a_shuffle(client, kind):
    rows = embeddings(300, columns=4)
    table = pd.DataFrame({"vector": list(rows), "y": IDS[:300] % 9, "key": IDS[:300]})
    with dask.config.set({"dataframe.convert-string": False}):
        parts = dd.from_pandas(table := table.astype({"y": kind}), npartitions=3)
        parts = parts.map_partitions(lambda part: part.sample(frac=1))
        for X, y in (parts[["vector"]], parts["y"]), (rows, table["y"]):
            assert KNeighborsClassifier(1).fit(X, y).predict(rows).tolist() == table["y"].tolist()
        index = ShardedIndex(parts["vector"], parts["key"])
    assert index.search(rows, 1).ids[:, 0].tolist() == IDS[:300].tolist()


def test_a_recall(client):
    rows, queries = embeddings(6000), embeddings(1000, seed=1) * 1.5
    index = ShardedIndex(rows, recall=0.9, method="cells", shards=2)
    index.calibrate(queries[500:])
    assert index.plan.method == "cells"
    assert 0.895 <= recall_of(index.search(queries[:500]), all_distances(queries[:500], rows)) < 1


@pytest.mark.parametrize(
    ("name", "targets", "options"),
    [
        ("KNeighborsClassifier", np.array(["a", "bb", "c"])[IDS % 3], {"tie_break": "nearest"}),
        ("KNeighborsClassifier", np.arange(3000) // 1400, {"class_weight": "balanced"}),
        ("KNeighborsRegressor", IDS / 7, {"weights": "distance", "n_neighbors": 30}),
    ],
)
def test_estimators_answer_as_on_one_machine(client, name, targets, options):
    sharded = getattr(nearkin.dask, name)(**options).fit(chunked(ROWS), chunked(targets))
    whole = getattr(nearkin.neighbors, name)(**options).fit(ROWS, targets)
    for method in {"predict", "predict_proba"} & set(dir(whole)):
        assert_same([getattr(sharded, method)(QUERIES)], [getattr(whole, method)(QUERIES)])


def test_estimators_take_dataframes(client):
    table = pd.DataFrame(ROWS, columns=list("abcde")).assign(y=np.where(IDS % 2, "odd", "even"))
    parts, features = dd.from_pandas(table, npartitions=3), list("abcde")
    sharded = KNeighborsClassifier().fit(parts[features], parts["y"])
    whole = nearkin.neighbors.KNeighborsClassifier().fit(table[features], table["y"])
    assert_same([sharded.predict(parts[features])], [whole.predict(table[features])])
    with pytest.raises(ValueError, match="same order"):
        sharded.predict(table[features[::-1]])


def test_bad_input_is_named(client):
    holed = np.where(np.arange(3000)[:, None] == 2000, np.nan, ROWS)
    for call, cause in (
        (lambda: ShardedIndex(holed, shards=2), "from row 1,500: There is NaN at row 500"),
        (lambda: ShardedIndex(ROWS, np.arange(3000) % 1500), "0 is repeated"),
        (lambda: ShardedIndex(ROWS, IDS[:9]), "ids have the shape"),
        (lambda: ShardedIndex(ROWS, metric="mahalanobis"), "metric_params"),
        (lambda: ShardedIndex(ROWS, shards=0), "shards must"),
        (lambda: ShardedIndex(ROWS, recall=2), "recall"),
        (lambda: ShardedIndex(ROWS[0]), "2-D"),
        (lambda: ShardedIndex(ROWS).search(holed), "NaN at row 2000"),
        (lambda: KNeighborsRegressor().fit(ROWS, IDS[:9]), "y has the shape"),
        (lambda: KNeighborsRegressor().fit(ROWS, holed[:, 0]), "y contains NaN"),
    ):
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")
def test_the_guides_example(client, data, tmp_path, monkeypatch):
    text = (Path(__file__).parents[1] / "docs" / "dask.md").read_text(encoding="utf-8")
    (code,) = [
        each for each in re.findall(r"```python\n(.*?)```", text, re.DOTALL) if "map_" in each
    ]
    for file in data.iterdir():
        (tmp_path / file.name).symlink_to(file.resolve())
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    assert names["rows"].npartitions > 1
    expected = names["model"].predict(names["rows"].compute())
    pd.testing.assert_frame_equal(names["answers"].compute(), expected)


def test_a_worker_that_dies_during_a_search_changes_no_answer(client, tmp_path):
    def fatal(one, other, mark):
        if one[0] == 9 and other[0] == 7 and not Path(mark).exists():
            Path(mark).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return abs(one - other).sum()

    rows, queries = np.vstack([ROWS[:200], [[7] * 5]]), np.vstack([QUERIES[:9], [[9] * 5]])
    index = ShardedIndex(
        rows, shards=2, metric=fatal, metric_params={"mark": str(tmp_path / "died")}
    )
    assert_exact(index.search(queries), queries, rows, "manhattan")
    assert (tmp_path / "died").exists()


def test_a_shard_that_comes_back_changed_is_refused(client):
    client.wait_for_workers(2)
    index = ShardedIndex(chunked(ROWS).map_blocks(lambda block: block + time.time() % 1))
    client.restart_workers(list(client.nthreads())[:1])
    with pytest.raises(InputError, match="source now gives other rows"):
        index.search(QUERIES)
