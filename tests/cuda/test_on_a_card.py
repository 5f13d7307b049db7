"""What only a real GPU can show: its arrays, its memory, its arithmetic, and large inputs."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from oracles import assert_same
from patterns import PATTERNS, rows_and_queries

import nearkin
from nearkin import Index, InputError
from nearkin.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

ROWS, QUERIES = rows_and_queries("normal", 0, 3000, 48, 40)


@pytest.fixture
def torch(gpu):
    return pytest.importorskip("torch")


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_large_inputs_give_the_processors_bits(gpu, pattern, metric):
    turn = list(PATTERNS).index(pattern) + len(metric)
    rows, queries = rows_and_queries(pattern, turn, 70_000, (5, 64, 100, 272)[turn % 4], 300)
    on_card, on_processor = (Index(rows, metric=metric, device=each) for each in (gpu, "cpu"))
    for k in 1, 10, 100:
        assert_same(on_card.search(queries, k), on_processor.search(queries, k))


@pytest.mark.parametrize("columns", [1, 42, 43, 128, 768, 20_000])
@pytest.mark.parametrize("kind", ["normal", "positive", "one large", "worst rounding"])
@pytest.mark.parametrize("precision", ["coarse", "fine"])
def test_the_tensor_cores_keep_to_the_bound(torch, precision, kind, columns):
    """A query's bound in each block of copies of one row is set against the float64 score."""
    from nearkin.search.cuda import codes, screen
    from nearkin.search.cuda.vectors import vectors_of

    both = torch.from_numpy(np.random.default_rng(0).standard_normal((64, columns))).cuda()
    if kind != "normal":  # Errors of one sign cannot cancel.
        both = both.abs()
    if kind == "one large":  # Each small product is just under the last digit of the sum.
        both = 2.0**-12 * (1 + both / 10)
        both[:, 0] = 1
    if kind == "worst rounding":
        both[:, 1:] = 2.0 ** -np.ceil(np.log2(columns) / 2) * (1 + 0.99 * 2**-11)
        both[:, 0] = (1 - both[:, 1:].square().sum(1)).abs().sqrt()
    both /= both.norm(dim=1, keepdim=True)
    order, centre = torch.arange(64).repeat_interleave(16).int().cuda(), both[0] * 0
    precision = getattr(codes, precision)(columns)
    rows = codes.encode(precision, vectors_of(both), centre, order[::16].contiguous())
    ones = torch.ones(1024, dtype=precision.scores).cuda()
    stored = screen.Stored(rows.codes[order], ones, 0 * ones, order)
    queries = codes.encode(precision, vectors_of(both), centre).codes
    asked = screen.Asked(queries, ones[:64] / codes.CODE_LENGTH**2, 0 * ones[:64])
    products = -screen.least_bounds(stored, asked, screen.tile_for(queries, 0), 16)
    assert (products - both @ both.T).abs().max() < precision.product_error


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float32", "float64", "uint8", "int64", "uint16", "bool"]
)
def test_tensors_of_any_type(torch, dtype):
    rows = torch.from_numpy(np.abs(ROWS) * 20 // 3).cuda().to(getattr(torch, dtype))
    plain = rows.double().cpu().numpy()
    index = Index(rows, device="cuda")
    assert_same(index.search(rows[:30]), Index(plain).search(plain[:30]))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(index)).rows, plain)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_arrays_on_the_card_are_read_where_they_lie(torch, library):
    module = pytest.importorskip(library)
    put = (lambda values: torch.tensor(values).cuda()) if library == "torch" else module.asarray
    rows, queries, allow = put(ROWS.T.copy()).T[::2], put(QUERIES), np.arange(0, 1500, 3)
    index = Index(rows, put(np.arange(1500)), copy=False, device="cuda")
    chunk = index._held.parts[0].method._resident[0]
    assert chunk._rows.data.data_ptr() == torch.from_dlpack(rows).data_ptr()
    expected = Index(ROWS[::2]).search(QUERIES, allow=allow)
    assert_same(index.search(queries, allow=put(allow)), expected)
    assert_same(index.search(queries[3], allow=allow), expected.of_queries([3]))


def test_an_array_that_runs_backwards(gpu):
    rows = pytest.importorskip("cupy").asarray(ROWS)[::-1]
    assert_same(Index(rows, device=gpu).search(QUERIES), Index(ROWS[::-1]).search(QUERIES))


def test_tensors_are_copied_by_default_and_can_be_added(torch):
    rows = torch.tensor(ROWS, requires_grad=True).cuda()
    index, expected = Index(rows[:500], device="cuda"), Index(ROWS)
    index.add(rows[500:2000])
    index.add(ROWS[2000:2900])
    index.add(rows[2900:])
    rows.detach().zero_()
    for each in index, expected:
        each.remove(np.arange(2950)[np.arange(2950) % 5 > 0])
    assert_same(index.search(QUERIES), expected.search(QUERIES))


def test_bad_tensors_name_their_cause(torch):
    rows = torch.tensor(ROWS).cuda()
    with pytest.raises(InputError, match="Use the device 'cuda'"):
        Index(rows)
    with pytest.raises(InputError, match="real numbers"):
        Index(rows * 1j, device="cuda")
    with pytest.raises(InputError, match="no device 'cuda:99'"):
        Index(rows, device="cuda:99")
    rows[17, 4] = np.nan
    with pytest.raises(InputError, match="NaN at row 17, column 4 of the rows"):
        Index(rows.half(), device="cuda")


def test_rows_beyond_the_cards_memory(torch):
    rows = np.random.default_rng(0).standard_normal((2_000_000, 64), np.float32)
    queries = rows[::4000] + 0.1
    expected, total = Index(rows, copy=False).search(queries), torch.cuda.mem_get_info()[1]
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 400e6) / total)
    try:
        assert_same(Index(rows, copy=False, device="cuda").search(queries), expected)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("columns", [64, 128, 200])
def test_the_tiles_of_smaller_cards(card, gpu, monkeypatch, columns):
    monkeypatch.setattr(card, "shared_bytes", 99 * 1024)
    rows, queries = rows_and_queries("normal", 0, 40_000, columns, 200)
    assert_same(Index(rows, device=gpu).search(queries), Index(rows).search(queries))


def test_estimators(torch):
    labels = (ROWS[:, 0] > 0) * 1
    rows, queries, answers = (torch.tensor(each).cuda() for each in (ROWS, QUERIES, labels))
    for kind in KNeighborsClassifier, KNeighborsRegressor:
        expected = kind(weights="distance").fit(ROWS, labels).predict(QUERIES)
        on_card = kind(weights="distance", device="cuda")
        np.testing.assert_array_equal(on_card.fit(ROWS, labels).predict(QUERIES), expected)
        np.testing.assert_array_equal(on_card.fit(rows, answers).predict(queries), expected)
    finders = NearestNeighbors(device="cuda").fit(rows), NearestNeighbors().fit(ROWS)
    assert_same(*(each.kneighbors() for each in finders))


def test_a_file_is_the_same_from_either_device_and_loads_on_either(torch, tmp_path):
    Index(torch.tensor(ROWS).cuda(), device="cuda").save(tmp_path / "card")
    Index(ROWS).save(tmp_path / "host")
    assert (tmp_path / "card").read_bytes() == (tmp_path / "host").read_bytes()
    assert Index.load(tmp_path / "card").device == "cpu"
    Index(ROWS, method="sweep").save(tmp_path / "host")
    loaded = Index.load(tmp_path / "host", mmap=True, device="cuda")
    assert loaded.plan.method == "gpu"
    assert_same(loaded.search(QUERIES), Index(ROWS).search(QUERIES))


def test_what_a_card_cannot_do_is_named(gpu):
    for options in {"metric": "manhattan"}, {"weights": np.arange(48)}, {"metric": max}:
        with pytest.raises(InputError, match="only unweighted"):
            Index(ROWS, device=gpu, **options)
    with pytest.raises(InputError, match="Sparse rows"):
        Index(scipy.sparse.csr_array(ROWS), device=gpu)
    with pytest.raises(InputError, match="one method"):
        Index(ROWS, method="tree", device=gpu)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_table_model(gpu, metric, tmp_path, monkeypatch):
    from nearkin.search.cuda.method import CardScan

    asked, nearest = [], CardScan.nearest
    monkeypatch.setattr(CardScan, "nearest", lambda *given: asked.append(1) or nearest(*given))
    rows = np.random.default_rng(0).standard_normal((12_500, 6)).round(1)
    table = dict(zip("abcdef", rows.T, strict=True))
    if metric == "euclidean":
        table |= {"f": np.where(rows[:, 5] > 1, np.nan, rows[:, 5]), "g": rows[:, 4].astype(str)}
    table = pytest.importorskip("polars").DataFrame({**table, "y": rows[:, 0] + rows[:, 1] > 0})
    stored, queries, options = table[500:], table[:500], {"metric": metric, "learn": False}
    on_processor = nearkin.fit(stored, "y", **options)
    on_processor.save(tmp_path / "host")
    expected = on_processor.explain(queries)
    assert not asked
    (on_card := nearkin.fit(stored, "y", device=gpu, **options)).save(tmp_path / "card")
    assert (tmp_path / "card").read_bytes() == (tmp_path / "host").read_bytes()
    for model in on_card, nearkin.open(tmp_path / "host", device=gpu):
        asked.clear()
        assert model.explain(queries).equals(expected)
        assert asked
    for model in on_card, on_processor:
        model.remove(list(range(50)))
        model.add(queries[:100])
    assert on_card.predict(queries, "a > 0").equals(on_processor.predict(queries, "a > 0"))
