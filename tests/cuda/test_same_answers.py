"""A card gives the processor's answers, bit for bit, by each of its paths."""

import numpy as np
import pytest
from oracles import assert_same
from patterns import PATTERNS, rows_and_queries

import nearkin
from nearkin import Index
from nearkin.search.protocol import EVERY_ROW, Eligibility

METRICS = ["euclidean", "cosine", "inner_product"]

# The interpreter computes in NumPy, which warns where a GPU quietly gives infinity.
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered:RuntimeWarning")


def compare(rows, queries, k, metric="euclidean", rules=EVERY_ROW):
    ids = np.random.default_rng(0).permutation(len(rows)) * 5
    found, expected = (
        Index(rows, ids, metric, device=device).search_eligible(queries, k, rules)
        for device in ("cuda", "cpu")
    )
    assert_same(found, expected)


@pytest.fixture
def listed(card, monkeypatch):
    """How many rows were within each query's limit, in each round."""
    from nearkin.search.cuda import screen

    rounds, list_rows = [], screen.list_rows

    def watched(*arguments):
        lists, sizes = list_rows(*arguments)
        rounds.append(sizes.tolist())
        return lists, sizes

    monkeypatch.setattr(screen, "list_rows", watched)
    return rounds


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_each_pattern(card, pattern, metric):
    turn = list(PATTERNS).index(pattern) + METRICS.index(metric)
    columns, scale = (3, 27, 45, 155)[turn % 4], (1, 1e-100, 1e100)[turn % 3]
    rows, queries = rows_and_queries(pattern, turn, 120, columns, 4)
    compare(rows * scale, queries * scale, 3, metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("rows", "queries"), [(1e-170, 1e-170), (1e-320, 1e100), (1e140, 1e-200)])
def test_values_whose_squares_underflow(card, metric, rows, queries):
    stored, asked = rows_and_queries("mostly zero", 0, 60, 20, 3)
    compare(stored * rows, asked * queries, 2, metric)


def test_cosine_at_any_length(card):
    rows, queries = rows_and_queries("normal", 0, 50, 5, 4)
    compare(rows * np.logspace(-322, 307, 50)[:, None], queries * 1e300, 50, "cosine")


@pytest.mark.parametrize(("rows", "columns"), [(1600, 8), (3100, 64)])
def test_larger_blocks_rule_out_nearly_every_row(listed, rows, columns):
    compare(*rows_and_queries("normal", 0, rows, columns, 3), 1)
    assert len(listed) == 1
    assert max(listed[0]) <= 3


def test_a_guess_that_is_too_low_is_not_trusted(listed, monkeypatch):
    from nearkin.search.cuda.sieve import Sieve

    monkeypatch.setattr(Sieve, "guess", lambda self, batch, least, k: least.amin(0))
    compare(*rows_and_queries("normal", 0, 200, 50, 3), 2)
    assert listed[0] == [1, 1, 1]


def test_a_list_that_overflows_is_made_again(listed):
    rows = np.vstack([np.eye(40), -np.eye(40)])
    compare(rows, np.zeros((1, 40)), 2)
    assert listed == [[80], [80]]


@pytest.mark.parametrize(("metric", "columns"), [("euclidean", 5), *((m, 50) for m in METRICS)])
def test_rows_that_float16_cannot_tell_apart_are_screened_in_float64(listed, metric, columns):
    rows, queries = rows_and_queries("normal", 0, 900, columns, 3)
    rows = rows * 1e-3 + np.resize([10, -10], (900, 1))
    compare(rows, queries * 1e-3 + [[10], [-10], [10]], 2, metric, Eligibility(np.arange(900) > 9))
    assert min(listed[0]) > 384
    assert max(listed[-1]) < 9


def test_rounding_errors_that_all_point_one_way(card):
    """The nearest row's coordinates all round down by half a step, and the other rows' round up."""
    signs = np.resize([1.0, -1.0], 64)
    down = np.append(signs[:-1] * (1 + 0.99 * 2**-11), 0)
    up = np.append(signs[:-1] * (1 + 1.01 * 2**-11), 0)
    down[-1], up[-1] = (np.sqrt(64 - each @ each) for each in (down, up))
    compare(np.vstack([[up] * 20, down]), down, 1, "inner_product")


@pytest.mark.parametrize(
    "names",
    [
        "allowed",
        "groups left_out",
        "keys starts stops",
        "allowed groups left_out keys starts stops",
    ],
)
def test_rules_among_many_copies(card, names):
    random = np.random.default_rng(0)
    rows = random.standard_normal((5, 6))[random.integers(5, size=200)]
    rules = {
        "allowed": random.random(200) < 0.5,
        "groups": random.integers(2, size=200) << 40,
        "left_out": np.arange(4) % 2 << 40,
        "keys": random.integers(9, size=200),
        "starts": np.array([0, 3, 8, 5]),
        "stops": np.array([9, 4, 9, 5]),
    }
    compare(rows, rows[:4], 4, rules=Eligibility(**{name: rules[name] for name in names.split()}))


def test_copies_are_not_all_measured(listed):
    index = Index(np.ones((300, 4)), device="cuda")
    assert index.search(np.ones((2, 4)), 2, exclude=[0, 7]).ids.tolist() == [[1, 2], [0, 1]]
    assert np.max(listed, axis=0).tolist() == [2, 3]


def test_rows_that_do_not_fit_are_streamed(card, monkeypatch):
    spare = iter([1 << 23] * 3)  # enough calls to keep one chunk
    monkeypatch.setattr(card, "spare_bytes", lambda: next(spare, 0))
    monkeypatch.setattr("nearkin.search.cuda.method._CHUNK_BYTES", (1, 50_000))
    rows, queries = rows_and_queries("repeats", 0, 300, 7, 9)
    on_card, on_processor = Index(rows, device="cuda"), Index(rows)
    filters = {"allow": np.arange(0, 300, 2), "exclude": on_processor.search(queries).ids[:, 0]}
    assert_same(on_card.search(queries, 6, **filters), on_processor.search(queries, 6, **filters))
    method = on_card._held.parts[0].method
    assert len(method._resident) == 1 < len(method._spans) - 1


def test_a_search_gives_up_chunks_when_memory_runs_out(card, monkeypatch):
    import torch

    rows, queries = rows_and_queries("normal", 0, 100, 5, 2)
    index = Index(rows, device="cuda")

    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(index._held.parts[0].method._resident[0], "nearest", exhausted)
    assert_same(index.search(queries, 2), Index(rows).search(queries, 2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_kth_least(card, dtype):
    from nearkin.search.cuda.ranks import kth_least

    values = np.random.default_rng(0).standard_cauchy((150, 19)).astype(dtype)
    values[::7], values[::11] = np.inf, values[1]
    for k in 1, 40, 150:
        (found,) = card.download(kth_least(card.upload(values), k))
        np.testing.assert_array_equal(found, np.sort(values, axis=0)[k - 1])


def test_a_list_too_long_to_rank_by_counting(card):
    compare(*rows_and_queries("small integers", 0, 520, 3, 1), 240)


def test_a_table_model_says_when_its_metric_stays_on_the_processor(card):
    table = {"x": [1.0, 2, 4], "y": [1.5, 2, 3]}
    with pytest.warns(nearkin.NearkinWarning, match="'manhattan', this model searches on the"):
        assert nearkin.fit(table, "y", k=1, metric="manhattan", device="cuda").device == "cuda"
    nearkin.fit(table, "y", k=1, metric="euclidean", device="cuda")


def test_adding_and_removing(card):
    rows, queries = rows_and_queries("normal", 0, 110, 5, 3)
    indexes = [Index(rows[:100], device=device) for device in ("cuda", "cpu")]
    for index in indexes:
        index.add(rows[100:].astype(np.float32))
        index.remove(index.search(queries, 2).ids.ravel())
    assert_same(*(index.search(queries, 12) for index in indexes))
