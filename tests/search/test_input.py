"""What an index accepts, what it refuses, and what it leaves alone."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from oracles import all_distances, assert_nearest, assert_same

from nearkin import Index, InputError
from nearkin.search.protocol import Eligibility

ROWS = np.random.default_rng(0).integers(0, 100, (700, 19))
QUERIES = np.random.default_rng(1).integers(0, 100, (30, 19))
DTYPES = ["f2", "f4", "f8", "g", ">f4", ">i8", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "O"]


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(np.repeat(array, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned and read-only": unaligned,
    "frame": pd.DataFrame,
    "lists": np.ndarray.tolist,
}


@pytest.mark.parametrize("dtype", DTYPES)
def test_any_type_of_number(build, dtype):
    hits = build(ROWS.astype(dtype)).search(QUERIES.astype(dtype))
    assert_nearest(hits, all_distances(QUERIES, ROWS), rtol=0)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u4", "i8", "u8"])
def test_the_ends_of_an_integer_type(build, dtype):
    ends = [0, 1] if dtype == "?" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    rows = np.array(ends, dtype)[ROWS % 2]
    assert_nearest(build(rows).search(rows[:20]), all_distances(rows[:20], rows))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize("copy", [True, False])
def test_any_memory_order(build, layout, dtype, copy):
    hits = build(layout(ROWS.astype(dtype)), copy=copy).search(layout(QUERIES.astype(dtype)))
    assert_nearest(hits, all_distances(QUERIES, ROWS), rtol=0)


def test_a_mapped_file(build, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS.astype(np.float32))
    index = build(np.load(tmp_path / "rows.npy", mmap_mode="r"), copy=False)
    assert_nearest(index.search(QUERIES), all_distances(QUERIES, ROWS))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_callers_data_is_neither_changed_nor_followed(build, metric):
    rows, queries, ids = ROWS * 1.0, ROWS[:30] * 1.001, np.arange(700)
    index = build(rows, ids, metric)
    before = index.search(queries)
    assert (rows == ROWS).all()
    assert (queries == ROWS[:30] * 1.001).all()
    rows[:], ids[:] = 0, 0
    assert_same(index.search(queries), before)


def test_borrowing_leaves_the_array_writable(build):
    rows = ROWS * 1.0
    assert np.shares_memory(build(rows, copy=False).rows, rows)
    assert rows.flags.writeable


def test_pickling(build):
    index = build(ROWS, np.arange(700)[::-1], "cosine")
    assert_same(pickle.loads(pickle.dumps(index)).search(QUERIES), index.search(QUERIES))


def test_no_queries(build):
    assert build(ROWS).search(np.empty((0, 19)), 3).ids.shape == (0, 3)


@pytest.mark.parametrize("columns", [64, 256])
def test_memory_is_under_half_of_the_rows(columns):
    rows = np.random.default_rng(0).standard_normal((12_000_000 // columns, columns), np.float32)
    Index(rows[:20_000]).search(rows[:2000])  # Compiling takes memory too.
    tracemalloc.start()
    try:
        Index(rows, copy=False).search(rows[:2000])
        assert tracemalloc.get_traced_memory()[1] < rows.nbytes / 2
    finally:
        tracemalloc.stop()


def spoiled(value):
    rows = ROWS.astype(np.float64)
    rows[17, 4] = value
    return rows


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda build: build(spoiled(np.nan)), "NaN at row 17, column 4 of the rows"),
        (lambda build: build(spoiled(-np.inf), metric="cosine"), "infinity at row 17, column 4"),
        (lambda build: build(spoiled(1e200)), "too large"),
        (
            lambda build: build(ROWS).search(spoiled(np.nan)),
            "NaN at row 17, column 4 of the queries",
        ),
        (lambda build: build(ROWS).search(QUERIES[:, 1:]), "18 columns, but the index has 19"),
        (lambda build: build(ROWS).search(QUERIES[None]), "2-D"),
        (lambda build: build(np.empty((0, 3))), "no rows"),
        (lambda build: build([]), "no rows"),
        (lambda build: build(np.empty((3, 0))), "no columns"),
        (lambda build: build([1, 2, 3]), "2-D"),
        (lambda build: build([[1, 2], [3]]), "rectangular"),
        (lambda build: build([["a"]]), "real numbers"),
        (lambda build: build([[1j]]), "real numbers"),
        (lambda build: build(np.ma.masked_equal(ROWS, 3)), "masked"),
        (lambda build: build(np.broadcast_to(0.0, (2**31, 1))), "at most"),
        (lambda build: build(ROWS, metric="nearness"), "Unknown metric 'nearness'"),
        (lambda build: build(ROWS, ids=[1, 2]), "2 ids for 700 rows"),
        (lambda build: build(ROWS[:2], ids=[1, 1]), "1 is repeated"),
        (lambda build: build(ROWS[:2], ids=[1, -1]), "negative"),
        (lambda build: build(ROWS[:2], ids=[0.5, 1]), "whole-number"),
        (lambda build: build(ROWS).search(QUERIES, 0), "at least 1"),
        (lambda build: build(ROWS).search(QUERIES, 2.5), "whole number"),
        (lambda build: build(ROWS).search(QUERIES, 10**12), "only 700 rows"),
        (lambda build: build(ROWS).search(QUERIES, exclude=[1, 2]), "one id for each query"),
        (lambda build: build(ROWS).search(QUERIES, allow=ROWS[:, 0] > 5), "flatnonzero"),
        (
            lambda build: build(ROWS).search_eligible(QUERIES, 1, Eligibility(np.ones(3))),
            "700 values",
        ),
    ],
)
def test_bad_input_names_its_cause(build, attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt(build)
