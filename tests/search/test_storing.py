"""An index's file."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from oracles import all_distances

from nearkin import Index, InputError

ROWS = np.random.default_rng(0).random((60, 4))


class Stored(RuleBasedStateMachine):
    """An index beside a dict."""

    @initialize(method=st.sampled_from(["auto", "tree", "scan", "sweep", "sparse"]))
    def begin(self, method):
        self.random, self.folder = np.random.default_rng(0), tempfile.TemporaryDirectory()
        self.rows, self.next_id = dict(enumerate(rows := self.random.integers(4, size=(20, 3)))), 20
        is_sparse = method == "sparse"
        self.index = (
            Index(scipy.sparse.csr_array(rows)) if is_sparse else Index(rows, method=method)
        )

    @rule(count=st.sampled_from([1, 7, 90]))
    def add(self, count):
        ids = self.index.add(rows := self.random.integers(4, size=(count, 3))).tolist()
        assert ids == list(range(self.next_id, self.next_id + count))
        self.rows, self.next_id = self.rows | dict(zip(ids, rows, strict=True)), ids[-1] + 1

    @rule(share=st.sampled_from([0.1, 0.6, 1]))
    def remove(self, share):
        self.index.remove(ids := [id for id in self.rows if self.random.random() < share])
        self.rows = {id: row for id, row in self.rows.items() if id not in ids}

    @rule(mmap=st.booleans())
    def save_and_load(self, mmap):
        self.index.save(path := Path(self.folder.name) / "index")
        self.index = Index.load(path, mmap=mmap)

    @invariant()
    def answers_agree(self):
        queries, ids = self.random.integers(4, size=(4, 3)), np.array(list(self.rows), int)
        distances = all_distances(queries, np.reshape(list(self.rows.values()), (-1, 3)))
        hits, order = self.index.search(queries, 5), np.argsort(distances, kind="stable")[:, :5]
        np.testing.assert_array_equal(hits.ids[:, : len(ids)], ids[order])

    def teardown(self):
        if hasattr(self, "folder"):
            self.folder.cleanup()


TestStored = Stored.TestCase
TestStored.settings = settings(max_examples=25, stateful_step_count=20)


def assert_alike(one, other):
    for mine, theirs in zip(one.search(ROWS[:5]), other.search(ROWS[:5]), strict=True):
        np.testing.assert_array_equal(mine, theirs)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "minkowski", "p": 3, "weights": [1, 2, 0, 4]},
        {"metric": "minkowski", "p": np.inf},
        {"metric": "mahalanobis"},
        {"metric": "cosine", "method": "sweep", "ids": np.arange(60)[::-1] * 2**50},
    ],
)
def test_settings_are_kept(options, tmp_path):
    index = Index(np.asfortranarray(ROWS, np.float32), copy=False, **options)
    index.remove(index.ids[:9])
    index.save(tmp_path / "index")
    loaded = Index.load(tmp_path / "index", mmap=True)
    assert (loaded.metric, loaded.rows.dtype) == (index.metric, np.float32)
    for other in loaded, pickle.loads(pickle.dumps(loaded)):
        assert_alike(other, index)


def test_a_function_is_asked_for_again(tmp_path):
    def first(one, other, power):
        return abs(one[0] - other[0]) ** power

    options = {"metric": first, "metric_params": {"power": 2}}
    (index := Index(ROWS, **options)).save(tmp_path / "index")
    with pytest.raises(InputError, match="Give it again"):
        Index.load(tmp_path / "index")
    assert_alike(Index.load(tmp_path / "index", **options), index)


def test_a_removed_rows_bytes_are_gone(tmp_path):
    (index := Index(ROWS)).save(path := tmp_path / "index")
    assert ROWS[7].tobytes() in path.read_bytes()
    index.remove([7])
    index.save(path)
    assert not any(each.tobytes() in path.read_bytes() for each in ROWS[7])


def test_every_flipped_byte_and_other_file_is_refused(tmp_path):
    Index(ROWS[:3]).save(path := tmp_path / "index")
    whole = np.fromfile(path, np.uint8)
    for place in range(len(whole)):
        (whole ^ (np.arange(len(whole)) == place).astype(np.uint8)).tofile(path)
        with pytest.raises(InputError, match=r"Cannot load .*index\. It"):
            Index.load(path)
    newer = whole[:16].tobytes() + b"\x09" + whole[17:].tobytes()
    for content, cause in (newer, "version 9"), (whole[:-9].tobytes(), "damaged"), (b"", "not a"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            Index.load(path, mmap=True)


def test_a_file_of_each_format_still_opens():
    index = Index.load(Path(__file__).with_name("format-1.index"))
    hits = index.search([0, 0], 3)
    assert (hits.ids.tolist(), hits.distances.tolist()) == ([[9, 5, -1]], [[3, 11, np.inf]])
    assert index.add([1, 1]).tolist() == [71]
