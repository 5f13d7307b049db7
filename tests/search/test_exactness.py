"""The search equals a float64 computation, whatever the data looks like."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import all_distances, assert_exact, assert_same
from patterns import PATTERNS, rows_and_queries

from nearkin import Index, thread_limit

METRICS = ["euclidean", "cosine", "inner_product"]
SEEDS = st.integers(0, 2**32)


def check(build, rows, queries, k, metric="euclidean"):
    assert_exact(build(rows, metric=metric).search(queries, k), queries, rows, metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("pattern", PATTERNS)
@settings(max_examples=15)
@given(
    seed=SEEDS,
    rows=st.integers(1, 40) | st.integers(41, 6000),
    columns=st.integers(1, 20) | st.integers(21, 300),
    queries=st.integers(1, 70),
    k=st.integers(1, 12) | st.integers(13, 400),
    power=st.sampled_from([0, 0, -100, -20, 20, 100]),
)
def test_any_shape_and_magnitude(build, metric, pattern, seed, rows, columns, queries, k, power):
    stored, asked = rows_and_queries(pattern, seed, rows, columns, queries)
    check(build, stored * 10.0**power, asked * 10.0**power, k, metric)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_many_blocks_and_batches(build, pattern):
    stored, asked = rows_and_queries(pattern, 1, 20_000, 100, 150)
    check(build, stored.astype(np.float32), asked, 10)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_rows_that_are_worth_rotating(build, offset):
    random = np.random.default_rng(0)
    mixing = np.linalg.qr(random.standard_normal((130, 130))).Q
    both = random.standard_normal((17_300, 130)) * np.repeat([1, 0.4], [50, 80]) @ mixing
    both[100:600] = both[100] + 1e-7 * both[600:1100]
    both[700] *= 1e8
    rows, queries = both[200:] + offset, both[:300] + offset
    assert len(Index(rows)._held.parts[0].method._method._layout.grid.axes.panels)
    check(build, rows, queries, 10)


@pytest.mark.parametrize("columns", [16, 200])
def test_rounding_errors_that_all_point_one_way(build, columns):
    """Every value lies just short of halfway between codes, so the error bound is nearly met."""
    random = np.random.default_rng(0)
    rows = random.integers(-3, 4, (1500, columns)) + random.choice([-0.499, 0.499], (1500, 1))
    rows[:, 0] = 127
    rows = np.vstack([rows, -rows])
    check(build, rows, rows[::20] + np.sign(rows[::20] % 1 - 0.5) * 0.99, 5)


def test_very_wide_rows(build):
    random = np.random.default_rng(0)
    rows = random.choice([-1.0, 1.0], (12, 1)) + 0.01 * random.standard_normal((12, 300_000))
    check(build, rows, rows[:3] * 1.01, 4)


@given(seed=SEEDS, rows=st.integers(1, 3000), columns=st.integers(1, 40), k=st.integers(1, 60))
@settings(max_examples=40)
def test_equal_distances_go_to_the_lower_id(build, seed, rows, columns, k):
    random = np.random.default_rng(seed)
    stored, asked = random.integers(0, 2, (rows, columns)), random.integers(0, 2, (20, columns))
    ids = random.permutation(rows) * 7
    distances = all_distances(asked, stored)
    expected = ids[np.lexsort((np.broadcast_to(ids, distances.shape), distances))][:, :k]
    np.testing.assert_array_equal(build(stored, ids).search(asked, k).ids[:, :rows], expected)


def test_k_can_be_every_row(build):
    stored, asked = rows_and_queries("repeats", 0, 5000, 20, 9)
    check(build, stored, asked, 5000)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("pattern", ["normal", "small integers", "clusters"])
def test_batch_threads_and_k_change_nothing(build, metric, pattern):
    # The others need wide rows to share one query among threads. On those a tree rules nothing out.
    columns = 12 if build.keywords.get("method") == "tree" else 300
    stored, asked = rows_and_queries(pattern, 2, 40_000, columns, 120)
    index = build(stored, metric=metric)
    together = index.search(asked, 10)
    for threads in (1, 2, 5):
        with thread_limit(threads):
            assert_same(index.search(asked[::-1], 10), together.of_queries(slice(None, None, -1)))
            for query in range(10):
                assert_same(index.search(asked[query], 10), together.of_queries([query]))
    np.testing.assert_array_equal(index.search(asked, 5).ids, together.ids[:, :5])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_row_is_at_zero_from_itself(build, metric):
    rows = np.random.default_rng(0).standard_normal((500, 37)).astype(np.float32) + 50
    hits = build(rows, metric=metric).search(rows, 1)
    np.testing.assert_array_equal(hits.ids[:, 0], np.arange(500))
    assert not hits.distances.any()
