"""A recall below 1: it is met, and all else that an index promises still holds."""

import functools
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from oracles import all_distances, assert_exact, assert_same, recall_of
from patterns import PATTERNS, embeddings, rows_and_queries

import nearkin
from nearkin import Index, InputError
from nearkin.search import storing

ROWS, QUERIES = embeddings(10_000), embeddings(800, seed=1)
SLACK = 0.005


@functools.cache
def truth(metric="euclidean"):
    return all_distances(QUERIES, ROWS, metric)


def cells(rows=ROWS, recall=0.9, **options):
    return Index(rows, recall=recall, method="cells", **options)


@pytest.fixture(scope="module")
def index():
    return cells()


@pytest.mark.parametrize("recall", [0.5, 0.9, 0.99])
def test_the_recall_is_met_at_each_k_and_not_by_exact_search(recall):
    index = cells(recall=recall)
    assert (index.recall, index.plan.method) == (recall, "cells")
    for k in 1, 7, 100:
        assert (
            recall - SLACK
            <= recall_of(index.search(QUERIES, k), truth())
            <= 1 - (recall < 0.99) / 100
        )


@pytest.mark.parametrize("metric", ["cosine", "inner_product"])
def test_each_metric(metric):
    assert 0.9 - SLACK <= recall_of(cells(metric=metric).search(QUERIES), truth(metric)) < 1


@pytest.mark.parametrize("pattern", PATTERNS)
def test_awkward_rows(pattern):
    both = PATTERNS[pattern](np.random.default_rng(0), (4400, 40))
    rows, queries = both[np.arange(4400) % 11 > 0], both[::11]
    index = cells(rows)
    assert recall_of(index.search(queries), all_distances(queries, rows)) >= 0.9 - SLACK
    # Queries far from all rows have no promised recall, but still a whole and true answer.
    queries = rows_and_queries(pattern, 0, 100, 40, 40)[1]
    recall_of(index.search(queries), all_distances(queries, rows))


@pytest.mark.parametrize("share", [0.9, 0.3, 0.05, 0.004])
def test_a_filter_keeps_the_recall_and_k_rows(index, share):
    allowed = np.random.default_rng(0).random(len(ROWS)) < share
    hits = index.search(QUERIES, allow=np.flatnonzero(allowed))
    assert recall_of(hits, truth(), allowed) >= 0.9 - SLACK


def test_a_filter_that_follows_the_rows_positions(index):
    allowed = ROWS[:, 0] > np.quantile(ROWS[:, 0], 0.7)
    hits = index.search(QUERIES, allow=np.flatnonzero(allowed))
    assert recall_of(hits, truth(), allowed) >= 0.9 - SLACK
    assert index.search(QUERIES, allow=[3, 5]).counts.tolist() == [2] * len(QUERIES)


def test_a_row_finds_itself_unless_excluded(index):
    own = np.arange(800)
    assert (index.search(ROWS[own], 1).ids[:, 0] == own).all()
    hits, others = index.search(ROWS[own], exclude=own), own[:, None] != np.arange(len(ROWS))
    assert recall_of(hits, all_distances(ROWS[own], ROWS), others) >= 0.9 - SLACK


def test_copies_do_no_harm():
    rows = np.vstack([ROWS[:4000], np.zeros((3000, 48)), ROWS[:2000], ROWS[:2000] * (1 + 1e-6)])
    index = cells(rows)
    assert recall_of(index.search(QUERIES), all_distances(QUERIES, rows)) >= 0.9 - SLACK
    assert (index.search(rows, 1).distances == 0).all()
    assert index.search(np.zeros(48), 3).ids.tolist() == [[4000, 4001, 4002]]


@pytest.mark.parametrize(
    ("size", "noise", "metric"),
    [(2, 0.6, "euclidean"), (5, 0.3, "inner_product"), (5, 1, "cosine"), (20, 0.4, "euclidean")],
)
def test_rows_that_come_in_groups_keep_the_recall_for_strangers(size, noise, metric):
    rows = np.repeat(ROWS[: 10_000 // size], size, axis=0)
    rows += noise * np.random.default_rng(0).standard_normal(rows.shape)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) / 30
    index, distances = cells(rows, metric=metric), all_distances(QUERIES, rows, metric)
    for k in 1, 3, 10:
        assert recall_of(index.search(QUERIES, k), distances) >= 0.9 - SLACK


def test_searching_a_changed_index_changes_no_answer():
    (index := cells(ROWS[:2000])).add(ROWS[2000:2010])
    first = index.search(QUERIES)
    for _ in range(9):
        assert_same(index.search(QUERIES), first)


@pytest.mark.parametrize("gone", [0.45, 0.9, 0.999])
def test_removal_keeps_the_recall(gone):
    index, stays = cells(), np.random.default_rng(0).random(len(ROWS)) >= gone
    stays[:10] = True
    for ids in np.array_split(np.flatnonzero(~stays), 3):
        index.remove(ids)
    assert recall_of(index.search(QUERIES), truth(), stays) >= 0.9 - SLACK


def test_rows_that_drift_keep_the_recall():
    moved = embeddings(4500, seed=2)[:, ::-1] * 3 + 5
    index, rows, queries = cells(), np.vstack([ROWS, moved[:4000]]), moved[4000:]
    for batch in np.split(moved[:4000], 4):
        index.add(batch)
        hits = index.search(queries)
        assert recall_of(hits, all_distances(queries, rows[: len(index)])) >= 0.9 - SLACK


def test_calibration_serves_queries_unlike_the_rows(tmp_path):
    unlike = np.random.default_rng(0).standard_normal((1600, 48)) * 6
    index, distances = cells(recall=0.95), all_distances(unlike[800:], ROWS)
    index.calibrate(unlike[:800])
    hits = index.search(unlike[800:])
    assert recall_of(hits, distances) >= 0.95 - SLACK
    index.save(tmp_path / "index")
    assert_same(Index.load(tmp_path / "index").search(unlike[800:]), hits)
    index.remove(np.arange(6000))  # The rest are built again.
    assert recall_of(index.search(unlike[800:]), distances, np.arange(10_000) >= 6000) >= 0.945


def test_neither_batch_nor_threads_change_an_answer(index):
    for allow in None, np.arange(0, len(ROWS), 3):
        hits = index.search(QUERIES, allow=allow)
        with nearkin.thread_limit(1):
            assert_same(cells().search(QUERIES, allow=allow), hits)
        for query in range(0, 800, 20):
            assert_same(index.search(QUERIES[query], allow=allow), hits.of_queries([query]))


def test_a_radius_and_another_metric_are_exact(index):
    found = index.within(QUERIES[:50], radius := np.quantile(truth(), 0.002))
    assert found.counts.tolist() == (truth()[:50] <= radius).sum(axis=1).tolist()
    assert_exact(index.search(QUERIES[:50], metric="manhattan"), QUERIES[:50], ROWS, "manhattan")


def test_exact_search_is_used_where_it_is_as_fast():
    for rows in ROWS[:500], np.tile(ROWS[:, :2], (9, 1)) + np.arange(90_000)[:, None] * 1e-5:
        index = Index(rows, recall=0.5)
        assert "as fast" in index.plan.reason
        assert_exact(index.search(rows[:40] + 0.1), rows[:40] + 0.1, rows)
    assert Index(embeddings(60_000, columns=64), recall=0.9).plan.method == "cells"


def test_a_saved_or_pickled_index_gives_the_same_answers(tmp_path):
    index = cells(metric="cosine", ids=np.arange(len(ROWS)) * 3)
    index.add(QUERIES[:20] + 1)
    index.remove(np.arange(0, 900, 3))
    index.save(path := tmp_path / "index")
    assert ROWS[0].tobytes() not in path.read_bytes()
    for other in Index.load(path), Index.load(path, mmap=True), pickle.loads(pickle.dumps(index)):
        assert other.recall == 0.9
        assert_same(other.search(QUERIES, 20), index.search(QUERIES, 20))


@pytest.mark.parametrize("name", ["origin", "matrix", "centres", "homes", "truth"])
def test_a_file_whose_cells_do_not_fit_is_refused(name, tmp_path):
    cells(ROWS[:1200]).save(path := tmp_path / "index")
    plain, arrays = storing.load(path, False)
    whole = arrays[f"cells 0 {name}"]
    for wrong in whole[1:], np.full(whole.shape, np.nan if name == "origin" else 2.0**50):
        storing.save(path, plain, arrays | {f"cells 0 {name}": wrong})
        with pytest.raises(InputError, match="damaged"):
            Index.load(path)


def test_a_file_of_format_2_still_opens():
    index = Index.load(Path(__file__).with_name("format-2.index"))
    assert (len(index), index.recall, index.plan.method) == (1100, 0.9, "cells")
    queries = index.rows[:300] + 0.5
    assert recall_of(index.search(queries), all_distances(queries, index.rows)) >= 0.9 - SLACK


def test_chunks_and_mapped_files_give_the_same_answers(index, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    file = np.load(tmp_path / "rows.npy", mmap_mode="r+")
    chunked = Index.from_chunks(iter(np.array_split(ROWS, 7)), recall=0.9, method="cells")
    mapped, narrow = cells(file), np.arange(0, len(ROWS), 200)
    file[:] = 0
    for other in chunked, mapped:
        assert_same(other.search(QUERIES), index.search(QUERIES))
        assert_same(other.search(QUERIES, allow=narrow), index.search(QUERIES, allow=narrow))
    chunked.add(QUERIES)
    chunked.remove(np.arange(7000))
    rows, stays = np.vstack([ROWS, QUERIES]), np.arange(10_800) >= 7000
    assert recall_of(chunked.search(ROWS[:500]), all_distances(ROWS[:500], rows), stays) >= 0.895


def test_rows_from_chunks_stay_on_disk(index):
    index.search(QUERIES)  # Compiling takes memory too.
    tracemalloc.start()
    try:
        chunks = (embeddings(10_000, seed, columns=256) for seed in range(5))
        held = Index.from_chunks(chunks, recall=0.9)
        held.search(held.rows[:100])
        assert tracemalloc.get_traced_memory()[0] < 0.5 * held.rows.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        *[(functools.partial(Index, ROWS, recall=each), "above 0 and at most 1")
          for each in (0, 95, -1, np.nan, "0.9", True, None)],
        (lambda: Index(ROWS[:9], metric="manhattan", recall=0.9), "'manhattan' has no approximate"),
        (lambda: Index(ROWS, method="cells"), "Give a recall below 1"),
        (lambda: Index(scipy.sparse.eye(9).tocsr(), recall=0.9), "Sparse rows"),
        (lambda: cells(ROWS[:9]).calibrate(ROWS[:0]), "no queries"),
        (lambda: cells(ROWS[:9]).calibrate(ROWS[:9] * np.nan), "NaN at row 0"),
        (lambda: Index.from_chunks([]), "no rows"),
        (lambda: Index.from_chunks([ROWS[:9], ROWS[:9, :5]]), "Chunk 1 has 5 columns"),
        (lambda: Index.from_chunks([ROWS[:9], ROWS[:9] * np.nan]), "NaN at row 9"),
    ],
)  # fmt: skip
def test_bad_input_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
