"""What test_durability.py runs in a process of its own."""

import itertools
import multiprocessing
import os
import random
import resource
import signal
import time
import warnings
from pathlib import Path

import numpy as np
import pytest

import nearkin
from nearkin.kernels.moments import moments_of
from nearkin.search.twins import digests_of

warnings.simplefilter("ignore", nearkin.NearkinWarning)
CONTEXT = multiprocessing.get_context("forkserver")
PLAIN = {"k": 1, "metric": "euclidean", "scale": "none", "weights": "uniform", "learn": False}
# Each writer is forked with these loaded. Polars must not run here, as its threads would not be.
moments_of(np.zeros((2, 8)))
digests_of(np.zeros((2, 8)))
nearkin.Index(np.arange(50.0)[:, None])


def rows(ids):
    ids = list(ids)
    return {"id": ids, "x": [each + 0.5 for each in ids], "note": [f"{each} " * 40 for each in ids]}


def begin(folder):
    CONTEXT.set_forkserver_preload(["mishaps", "nearkin.model"])
    nearkin.fit(rows(range(50)), id="id", ignore="note", **PLAIN).save(
        path := Path(folder) / "model"
    )
    nearkin.Index(np.arange(50.0)[:, None]).save(path.with_name("index"))
    return path


def stored(model):
    table = model.cleaned({"id": [], "problem": [], "nearest": []})
    assert table.to_dict(as_series=False) == rows(table["id"])
    return set(table["id"])


def write_for_ever(path, pipe):
    """Say what each change will lead to, before it is made. So the one before was acknowledged."""
    model = nearkin.open(path)
    ids = stored(model)
    for step in itertools.count():
        kind = (
            "add" if len(ids) < 50 else random.choice(["remove"] * 4 + ["forget", "save", "index"])
        )
        changed = set(range(max(ids) + 1, max(ids) + 9)) if kind == "add" else set(sorted(ids)[:5])
        ids = ids if kind == "index" else ids ^ changed
        pipe.send(ids)
        if kind == "add":
            model.add(rows(changed))
        elif kind == "index":
            nearkin.Index(np.arange(50.0)[:, None] + step).save(path.with_name("index"))
        elif kind == "save":
            (copy := nearkin.load(path)).remove(changed)
            copy.save(path)
        else:
            getattr(model, kind)(changed)


def kills(folder):
    path, unfinished, count = begin(folder), 0, 200
    journal, known = path.with_name("model-journal"), set(range(50))
    for turn in range(count):
        ours, theirs = CONTEXT.Pipe(duplex=False)
        (writer := CONTEXT.Process(target=write_for_ever, args=(path, theirs))).start()
        theirs.close()
        states = [known, *(ours.recv() for _ in range(1 + turn % 3))]
        deadline = time.monotonic() + random.random() / 30
        while time.monotonic() < deadline and not (turn % 2 and journal.exists()):
            pass
        time.sleep(random.random() / 2000)
        writer.kill()
        writer.join()
        assert writer.exitcode == -signal.SIGKILL
        unfinished += journal.exists()
        with pytest.raises(EOFError):  # noqa: PT012
            while True:
                states.append(ours.recv())
        known = stored(nearkin.load(path))
        assert known in states[-2:]
        assert len(nearkin.Index.load(path.with_name("index"))) == 50
    print(count, unfinished)


def full_disk(folder):
    """A limit on the size of files fails a write at any chosen byte, as a full disk does."""
    path = begin(folder)
    model, ids, refused = nearkin.open(path), set(range(50)), 0
    index, unlimited = nearkin.Index(np.zeros((9000, 9))), resource.getrlimit(resource.RLIMIT_FSIZE)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    for turn, limit in enumerate(range(0, 200_000, 3000)):
        new = set(range(1000 * (turn + 1), 1000 * (turn + 1) + 100))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, unlimited[1]))
        for call, change in (
            (model.add, new),
            (model.remove, {turn % 50}),
            (model.forget, {50 - turn}),
        ):
            try:
                if call == model.add or change <= ids:
                    call(rows(change) if call == model.add else change)
                    ids ^= change
            except nearkin.InputError as error:
                refused += 1
                assert str(error).startswith(f"Cannot write {path}")  # noqa: PT017
        with pytest.raises(nearkin.InputError, match="Cannot write"):
            index.save(path.with_name("index"))
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        assert stored(model) == stored(nearkin.load(path)) == ids
        assert len(nearkin.Index.load(path.with_name("index"))) == 50
    assert refused > 30
    assert len(ids) > 100
    assert sorted(os.listdir(folder)) == ["index", "model"]  # noqa: PTH208
    print("survived")


def add_some(path, first):
    model = nearkin.open(path)
    for id in range(first, first + 20):
        model.add(rows([id]))
        if id % 2:
            (model.forget if id % 10 == 5 else model.remove)(id - 1)


def rivals(folder):
    watcher = nearkin.open(path := begin(folder))
    writers = [CONTEXT.Process(target=add_some, args=(path, first)) for first in (100, 200, 300)]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        assert watcher.similar(7, 1)["id"].to_list() == [6]
    assert [writer.exitcode for writer in writers] == [0] * 3
    added = {first + id for first in (100, 200, 300) for id in range(1, 20, 2)}
    assert stored(watcher) == stored(nearkin.load(path)) == {*range(50), *added}
    print(len(watcher))
