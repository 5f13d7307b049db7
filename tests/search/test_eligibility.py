"""Rules apply before ranking: the answer is that of an index of the eligible rows alone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import all_distances, assert_exact, assert_nearest
from patterns import rows_and_queries

from nearkin.search.protocol import Eligibility
from nearkin.search.ties import nearest_with_ties


@pytest.mark.parametrize("pattern", ["normal", "repeats", "small integers", "mostly zero"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@settings(max_examples=20)
@given(
    seed=st.integers(0, 2**32),
    rows=st.integers(1, 5000),
    k=st.integers(1, 40),
    share=st.sampled_from([None, 0, 0.01, 0.5]),
    by_group=st.booleans(),
    by_span=st.booleans(),
)
def test_any_mixture_of_rules(build, pattern, metric, seed, rows, k, share, by_group, by_span):
    stored, asked = rows_and_queries(pattern, seed, rows, 12, 30)
    random, rules, eligible = np.random.default_rng(seed), {}, np.ones((30, rows), bool)
    if share is not None:
        rules["allowed"] = random.random(rows) < share
        eligible &= rules["allowed"]
    if by_group:
        rules |= {"groups": random.integers(3, size=rows), "left_out": random.integers(4, size=30)}
        eligible &= rules["groups"] != rules["left_out"][:, None]
    if by_span:
        keys, (starts, stops) = random.integers(50, size=rows), random.integers(50, size=(2, 30))
        rules |= {"keys": keys, "starts": starts, "stops": stops}
        eligible &= (starts[:, None] <= keys) & (keys < stops[:, None])
    hits = build(stored, metric=metric).search_eligible(asked, k, Eligibility(**rules))
    assert_exact(hits, asked, stored, metric, None, eligible)


def test_allow_and_exclude_take_ids(build):
    stored, asked = rows_and_queries("repeats", 0, 3000, 20, 50)
    ids = np.random.default_rng(0).permutation(3000) * 10**12
    index = build(stored, ids)
    excluded, allowed = index.search(asked, 1).ids[:, 0], [*ids[::2], 5]
    eligible = np.isin(ids, allowed) & (ids != excluded[:, None])
    hits = index.search(asked, 10, allow=allowed, exclude=excluded)
    assert_nearest(hits, all_distances(asked, stored), ids, eligible)


def test_an_empty_allow_allows_nothing(build):
    assert build([[0], [1]]).search([0], 1, allow=[]).counts.tolist() == [0]


@pytest.mark.parametrize("k", [1, 7, 600])
def test_ties_with_the_kth_are_all_found(build, k):
    stored, asked = rows_and_queries("small integers", 0, 500, 5, 40)
    distances, seen = all_distances(asked, stored), []
    for queries, hits in nearest_with_ties(build(stored), asked, k):
        seen += queries.tolist()
        for query, ids in zip(queries, hits.ids, strict=True):
            kth = np.sort(distances[query])[min(k, 500) - 1]
            assert set(np.flatnonzero(distances[query] <= kth)) <= set(ids)
    assert sorted(seen) == list(range(40))
