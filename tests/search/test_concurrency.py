"""Threads, forks, limits and Ctrl-C."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from oracles import assert_same
from patterns import rows_and_queries
from processes import run_python

from nearkin import InputError, thread_limit
from nearkin.kernels.threads import run_tasks

SETUP = """
        import os, signal, threading, time
        import numpy as np, nearkin
        rows = np.random.default_rng(0).standard_normal((60_000, 200), np.float32)
        def helpers():
            return sum(thread.name == "nearkin" for thread in threading.enumerate())
"""
posix_only = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")


def test_many_callers_at_once(build):
    stored, asked = rows_and_queries("normal", 0, 30_000, 200, 200)
    index = build(stored)
    expected = index.search(asked)
    sizes = [1, 200, 3, 60] * 8
    with ThreadPoolExecutor(8) as pool:
        for size, hits in zip(
            sizes, pool.map(lambda m: index.search(asked[:m]), sizes), strict=True
        ):
            assert_same(hits, expected.of_queries(slice(size)))


@posix_only
def test_a_forked_child_can_search_and_build():
    code = """
        with nearkin.thread_limit(2):
            index = nearkin.Index(rows)
            expected = index.search(rows[:300]).ids
            if not (child := os.fork()):
                signal.alarm(120)
                indexes = index, nearkin.Index(rows)
                same = [(each.search(rows[:300]).ids == expected).all() for each in indexes]
                os._exit(0 if all(same) and helpers() else 1)
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(SETUP + code) == "0"


@pytest.mark.parametrize("variable", ["NEARKIN_THREADS", "OMP_NUM_THREADS"])
def test_a_limit_of_one_starts_no_thread_and_one_query_uses_more(variable):
    code = """
        index = nearkin.Index(rows)
        index.search(rows[:300])
        before = helpers()
        with nearkin.thread_limit(2):
            index.search(rows[0])
        print(before, helpers() > 0)
    """
    assert run_python(SETUP + code, **{variable: "1"}) == "0 True"


def test_a_limit_below_one_is_refused():
    with pytest.raises(InputError, match="at least 1"), thread_limit(0):
        pass


@posix_only
@pytest.mark.parametrize("threads", ["1", "2"])
def test_ctrl_c_stops_a_search_that_would_take_minutes(threads):
    code = """
        index = nearkin.Index(rows)
        expected = index.search(rows[:500]).ids
        endless = np.broadcast_to(np.ones(200, np.int8), (5_000_000, 200))
        threading.Timer(3, os.kill, (os.getpid(), signal.SIGINT)).start()
        signal.alarm(45)
        try:
            index.search(endless, 1)
        except KeyboardInterrupt:
            print((index.search(rows[:500]).ids == expected).all())
    """
    assert run_python(SETUP + code, NEARKIN_THREADS=threads) == "True"


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
def test_working_threads_may_use_all_of_the_callers_cores():
    cores, seen, both = os.sched_getaffinity(0), [], threading.Barrier(2)

    def task(*_):
        both.wait(30)
        seen.append(os.sched_getaffinity(0))

    for _ in range(3):
        time.sleep(0.05)  # so that the helper is asleep, and is steered
        run_tasks(task, 2, 2, 0)
    assert seen == [cores] * 6
