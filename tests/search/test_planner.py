"""The planner's picks where they are plain, and its ways round a narrow filter."""

import numpy as np
import pytest
from oracles import assert_same
from patterns import rows_and_queries

from nearkin import Index


@pytest.mark.parametrize(
    ("pattern", "columns", "metric", "method"),
    [
        ("normal", 3, "euclidean", "tree"),
        ("normal", 40, "euclidean", "scan"),
        ("normal", 40, "manhattan", "scan"),
        ("normal", 40, "canberra", "sweep"),
        ("flat", 12, "canberra", "tree"),
        ("normal", 3, "braycurtis", "sweep"),
    ],
)
def test_picks(pattern, columns, metric, method):
    plan = Index(rows_and_queries(pattern, 0, 40_000, columns, 1)[0], metric=metric).plan
    assert plan.method == method
    assert plan.reason.endswith(".")


@pytest.mark.parametrize("columns", [3, 80])
@pytest.mark.parametrize("queries", [2, 3000])
@pytest.mark.parametrize("share", [0, 0.0002, 0.02, 0.6])
def test_a_filter_gives_the_answer_of_its_rows_alone(columns, queries, share):
    rows, asked = rows_and_queries("repeats", 0, 30_000, columns, queries)
    allowed = np.flatnonzero(np.random.default_rng(0).random(30_000) < share)
    alone = Index(rows[[0, *allowed]], [10**6, *allowed])
    alone.remove([10**6])
    excluded = alone.search(asked, 1).ids[:, 0]
    hits = Index(rows).search(asked, allow=allowed, exclude=excluded)
    assert_same(hits, alone.search(asked, exclude=excluded))


@pytest.mark.parametrize("pattern", ["sorted", "constant", "mostly zero", "signs"])
def test_no_order_or_repetition_of_rows_harms_the_tree(pattern):
    rows, queries = rows_and_queries(pattern, 0, 200_000, 3, 200)
    tree = Index(rows, method="tree")._held.parts[0].method._method
    assert tree.leaves_visited(queries[::5], 10) < 40  # of some 9,000
