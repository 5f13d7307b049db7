"""Small searches whose answers are known, many of them wrong in other tools."""

import numpy as np
import pytest
from oracles import all_distances, assert_nearest, assert_same


def test_textbook_distances(build):
    assert build([[1, 1]]).search([4, 5], 1).distances[0, 0] == 5
    assert build([[1, 1], [4, 4], [1, 2]]).search([1, 1.5], 3).ids.tolist() == [[0, 2, 1]]
    distances = build([[0, 0], [3, 3], [1, 4]]).search([0, 2], 3).distances
    assert distances.round(2).tolist() == [[2, 2.24, 3.16]]
    assert build([[3, 3], [0, 5]]).search([0, 0], 1).ids[0, 0] == 0


def test_articles_as_numbers(build):
    articles = [[1, 1, 1, 1], [1, 1, 2, 1], [2, 1, 3, 2], [2, 2, 4, 2], [2, 3, 6, 2], [1, 1, 3, 3]]
    hits = build(articles, ids=range(1, 7)).search(articles[0], 2, exclude=1)
    assert hits.ids.tolist() == [[2, 3]]
    assert hits.distances.round(4).tolist() == [[1, 2.4495]]


def test_timestamps(build):
    hits = build(1.7e9 + np.array([[0], [3], [7], [12]])).search([1.7e9 + 8], 2)
    assert (hits.ids.tolist(), hits.distances.tolist()) == ([[2, 3]], [[1, 4]])


def test_one_column_of_timestamps_among_others(build):
    rows = np.random.default_rng(0).standard_normal((2000, 20))
    rows[:, 3] = 1.7e9 + np.arange(2000) // 50
    assert_nearest(build(rows).search(rows[::7] + 0.1), all_distances(rows[::7] + 0.1, rows))


def test_answers_do_not_change_with_the_size_of_the_batch(build):
    both = (5000 + np.random.default_rng(0).standard_normal((3001, 128))).astype(np.float32)
    index = build(both[1001:])
    assert_same(index.search(both[:999]), index.search(both[:1001]).of_queries(slice(999)))


def test_a_row_is_excluded_by_its_id(build):
    assert build([[1, 2]] * 3).search([1, 2], 2, exclude=[1]).ids.tolist() == [[0, 2]]


def test_too_few_rows_are_padded_and_counted(build):
    hits = build([[0], [1]]).search([0], 3)
    assert hits.ids.tolist() == [[0, 1, -1]]
    assert hits.distances.tolist() == [[0, 1, np.inf]]
    assert hits.counts.tolist() == [2]


@pytest.mark.parametrize("length", [1e-300, 1e-20, 1e20, 1e300])
def test_cosine_ignores_length(build, length):
    rows = np.random.default_rng(0).standard_normal((300, 9))
    hits = build(rows * length, metric="cosine").search(rows[:20] / length + 0.1 / length, 5)
    assert_nearest(hits, all_distances(rows[:20] + 0.1, rows, "cosine"), rtol=1e-9)


@pytest.mark.parametrize("length", [2.0**-600, 2.0**-200, 2.0**200, 2.0**600])
def test_cosine_at_the_lengths_where_vectors_are_rescaled(build, length):
    hits = build([[length, 0], [3, 4]], metric="cosine").search([[length, 0], [3, 4]], 2)
    np.testing.assert_allclose(hits.distances, [[0, 0.4], [0, 0.4]])


def test_a_zero_vector_is_at_one_from_all_under_cosine(build):
    hits = build([[1, 0], [0, 0], [-1, 0], [0, 0]], metric="cosine").search([[2, 0], [0, 0]], 4)
    assert hits.ids.tolist() == [[0, 1, 3, 2], [0, 1, 2, 3]]
    assert hits.distances.tolist() == [[0, 1, 1, 2], [1, 1, 1, 1]]


def test_the_largest_inner_product_is_the_nearest(build):
    index = build([[1, 0], [3, 3], [-2, 0], [0, 0]], metric="inner_product")
    hits = index.search([[2, 0], [0, 0], [-1e-200, 0]], 4)
    assert hits.ids.tolist() == [[1, 0, 3, 2], [0, 1, 2, 3], [2, 3, 0, 1]]
    assert hits.distances[:2].tolist() == [[-6, -2, 0, 4], [0, 0, 0, 0]]


def test_sift10k(build, data):
    rows, queries = np.load(data / "sift10k_base.npy"), np.load(data / "sift10k_query.npy")
    truth = np.load(data / "sift10k_groundtruth.npy")
    expected = np.take_along_axis(all_distances(queries, rows), truth, axis=1)
    hits = build(rows).search(queries, 100)
    np.testing.assert_array_equal(hits.distances, expected)
    assert (hits.ids == truth).mean() > 0.999
