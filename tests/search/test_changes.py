"""After any adds and removals, an index answers as one built from the rows that remain."""

import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_exact, assert_same
from patterns import rows_and_queries
from processes import run_python

from nearkin import Index, InputError
from nearkin.search import holders, segments
from nearkin.search.protocol import Eligibility


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("pattern", ["repeats", "outliers", "small integers"])
@settings(max_examples=5)
@given(seed=st.integers(0, 2**32), k=st.integers(1, 30))
def test_any_history(build, metric, pattern, seed, k):
    stored, asked = rows_and_queries(pattern, seed, 1500, 9, 12)
    random = np.random.default_rng(seed)
    ids, held = random.permutation(1500) * 3, list(range(700))
    index = build(stored[:700], ids[:700], metric)
    for _ in range(12):
        size = int(2 ** random.uniform(0, 9))
        if random.random() < 0.6:
            new = random.permutation(np.setdiff1d(np.arange(1500), held))[:size]
            index.add(stored[new], ids[new])
            held += new.tolist()
        else:
            gone = set(random.permutation(held)[: min(size, len(held) - 1)])
            index.remove(ids[list(gone)])
            held = [row for row in held if row not in gone]
        rows, names = stored[held], ids[held]
        assert len(index) == len(held)
        np.testing.assert_array_equal(index.rows, rows)
        np.testing.assert_array_equal(index.ids, names)
        hits = index.search(asked, k)
        assert_exact(hits, asked, rows, metric, names)

        fresh, filters = Index(rows, names, metric), {"allow": ids[::2], "exclude": hits.ids[:, 0]}
        assert_same(index.search(asked, k, **filters), fresh.search(asked, k, **filters))
        rules = Eligibility(names % 5 > 0, names % 4, np.arange(12) % 4)
        assert_same(index.search_eligible(asked, k, rules), fresh.search_eligible(asked, k, rules))


def test_ids_outlast_a_removal_and_are_not_given_again(build):
    index = build([[0], [10], [20]])
    index.remove(0)
    assert index.search([20], 1).ids.tolist() == [[2]]
    index.remove(iter([2, 2]))
    assert [each in index for each in (0, 1, 2, -1, 2**70, "1")] == [False, True] + [False] * 4
    assert index.add([]).tolist() == []
    assert pickle.loads(pickle.dumps(index)).add([30]).tolist() == [3]
    assert index.add([[30], [40]]).tolist() == [3, 4]


def test_an_index_can_be_emptied_and_filled_again(build):
    index = build([[0, 0], [1, 1]])
    index.remove([0, 1])
    index = pickle.loads(pickle.dumps(index))
    hits = index.search([0, 0], 2, exclude=[1])
    assert (len(index), hits.ids.tolist(), hits.counts.tolist()) == (0, [[-1, -1]], [0])
    assert index.rows.shape == (0, 2)
    index.add([3, 4], ids=[0])
    assert index.search([0, 0], 1).distances.tolist() == [[5]]


def test_added_rows_keep_their_digits_and_are_copied(build):
    index, more = build(np.float32([[0.5]])), np.array([[2**40 + 1]])
    index.add([0.25])
    assert index.rows.dtype == np.float32
    index.add(more)
    more[:] = 0
    assert index.search([2**40], 1).distances.tolist() == [[1]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda index: index.add([[5], [np.nan]], [8, 9]), "NaN at row 1"),
        (lambda index: index.add([[5, 5]]), "2 columns, but the index has 1"),
        (lambda index: index.add([[5], [6]], [9, 2]), "id 2 is in use"),
        (lambda index: index.add([[5], [6]], [9, 9]), "9 is repeated"),
        (lambda index: index.add([[5]]), "no ids left"),
        (lambda index: index.remove([1, 7]), "no row with the id 7"),
        (lambda index: index.remove([1, 0]), "no row with the id 0"),
        (lambda index: index.remove([True, False]), "flatnonzero"),
    ],
)
def test_a_refused_change_changes_nothing(build, change, cause):
    index = build([[0], [1], [2], [3]], [0, 1, 2, 2**63 - 1])
    index.remove([0])
    with pytest.raises(InputError, match=cause):
        change(index)
    assert index.search([0], 4).ids.tolist() == [[1, 2, 2**63 - 1, -1]]


def test_an_interrupted_removal_never_takes_effect(build, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    index = build(np.arange(10)[:, None])
    index.remove([0])
    with monkeypatch.context() as patch:
        patch.setattr(segments.Segments, "_holding", interrupt)
        with pytest.raises(KeyboardInterrupt):
            index.remove([5])
    index.remove([1])
    assert index.search([0], 8).ids.tolist() == [list(range(2, 10))]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_a_change_can_make_its_own():
    code = """
        import os, signal, nearkin
        index = nearkin.Index([[0], [1], [2]])
        with index._changing():
            if not (child := os.fork()):
                signal.alarm(30)
                index.remove([0])
                os._exit(len(index))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_python(code) == "2"


def test_a_search_sees_a_change_whole_or_not_at_all(build):
    index, done = build(np.full((200, 1), 9.0)), threading.Event()

    def watch():
        seen = set()
        while not done.is_set() or not seen:
            seen.add(int((index.search([0], 20).distances == 0).sum()))
        return seen

    with ThreadPoolExecutor(2) as pool:
        watchers = [pool.submit(watch) for _ in range(2)]
        try:
            for _ in range(60):
                index.remove(index.add(np.zeros((7, 1))))
        finally:
            done.set()
    assert set().union(*(each.result() for each in watchers)) <= {0, 7}


def test_a_small_index_is_not_rebuilt_at_every_turn(monkeypatch):
    index, built, scan = Index(np.arange(2000.0).reshape(200, 10)), [], holders.Planned
    monkeypatch.setattr(holders, "Planned", lambda *given: built.append(given[3]) or scan(*given))
    for number in range(40):
        index.add(row := np.full(10, number))
        index.search(row)
    assert set(built) == {"sweep"}


def test_small_changes_rebuild_few_rows(monkeypatch):
    index, built, scan = Index(np.arange(50_000.0)[:, None]), [], holders.Planned
    monkeypatch.setattr(segments, "_TAIL_VALUES", 0)
    monkeypatch.setattr(
        holders, "Planned", lambda *given: built.append((len(given[1]), given[3])) or scan(*given)
    )
    for number in range(500):
        index.add([number + 0.5])
        index.remove([number])
    assert sum(rows for rows, method in built if method != "sweep") < 20 * 500
    assert max(rows for rows, method in built if method == "sweep") <= 128  # These are only copied.
    assert len(index._held.parts) <= 6


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_lone_queries_among_many_rows_as_a_few_come_and_go(is_shuffled):
    """The nearest rows are removed, so the spare hits are used, and then run out."""
    random = np.random.default_rng(0)
    rows, count = random.random((40_030, 2)), 40_000
    ids = random.permutation(len(rows)) if is_shuffled else np.arange(len(rows))
    index, is_here = Index(rows[:count], ids[:count]), np.arange(len(rows)) < count
    order = np.argsort(np.hypot(*(rows - 0.5).T))
    for turn in range(30):
        index.remove([ids[gone := order[is_here[order]][turn % 3]]])
        index.add(rows[count + turn], [ids[count + turn]])
        is_here[[gone, count + turn]] = False, True
        wanted = ids[order[is_here[order]]]
        assert index.search([0.5, 0.5], 3).ids[0].tolist() == wanted[:3].tolist()
        few = index.search([0.5, 0.5], 3, allow=[ids[gone], wanted[9]])
        assert few.ids[0].tolist() == [wanted[9], -1, -1]
    assert len(index._held.parts) == 2
    index.search(rows[:10_000], 1)
    assert len(index._held.parts) == 1
    assert index.search([0.5, 0.5], 3).ids[0].tolist() == wanted[:3].tolist()
