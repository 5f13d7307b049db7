"""Share work among threads: safe under many callers and after a fork, and stopped by Ctrl-C."""

import contextlib
import contextvars
import operator
import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.kernels.lanes import Lowering
from nearkin.kernels.placement import Placement

type StopFlag = NDArray[np.uint8]
type Task = Callable[[int, StopFlag], object]

# Work is estimated in processor cycles.
_WORTH_A_THREAD = 250_000  # waking one costs about this much
_BRIEF = 400_000_000  # Ctrl-C can wait this long for a kernel to return
_LIMIT_VARIABLES = ("NEARKIN_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
_CORES = os.cpu_count() or 1  # Asking takes as long as a small search.
NEVER_STOPPED: StopFlag = np.zeros(1, np.uint8)

_limit: contextvars.ContextVar[int | None] = contextvars.ContextVar("threads", default=None)


@contextlib.contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    """Use at most this many threads for calls made in the block. None changes nothing."""
    if threads is not None and operator.index(threads) < 1:
        raise InputError(f"The thread limit must be at least 1, not {threads}.")
    token = _limit.set(threads or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def thread_count() -> int:
    """Give the number of threads that a call made now may use."""
    if limit := _limit.get():
        return limit
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _CORES
    for name in _LIMIT_VARIABLES:
        value = os.environ.get(name, "").split(",")[0].strip()
        if value.isdecimal() and int(value) > 0:
            return min(int(value), cores)
    return cores


def threads_for(cycles: float) -> int:
    """Give the number of threads that this much work can keep busy."""
    useful = int(cycles // _WORTH_A_THREAD)
    return min(useful, thread_count()) if useful > 1 else 1


@intrinsic
def stopped(_: Any, flag: Any) -> Lowering:
    """Tell compiled code whether its result is no longer wanted."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(flag)(context, builder, values[0]).data
        value = builder.load_atomic(data, "monotonic", 1)
        return builder.icmp_unsigned("!=", value, value.type(0))

    return types.boolean(flag), lower


class _Job:
    """Tasks that threads claim one at a time, so nobody waits for a helper that has not begun."""

    def __init__(self, task: Task, count: int) -> None:
        self.stop: StopFlag = np.zeros(1, np.uint8)
        self._task: Task | None = task
        self._count, self._claimed = count, 0
        self._guard = threading.Lock()
        self._outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def work(self) -> None:
        while True:
            with self._guard:
                task, number = self._task, self._claimed
                if task is None or number == self._count:
                    return
                self._claimed += 1
            try:
                task(number, self.stop)
            except BaseException as error:  # The caller raises it.
                self._outcomes.put(error)
                return
            del task  # An idle helper must not keep the caller's arrays alive.
            self._outcomes.put(None)

    def wait(self) -> None:
        waiting = self._count
        while waiting:
            # The time limit is for Windows, where an endless wait ignores Ctrl-C.
            with contextlib.suppress(queue.Empty):
                if error := self._outcomes.get(timeout=0.1):
                    raise error
                waiting -= 1

    def end(self) -> None:
        self.stop[0] = 1
        self._task = None


class _Pool:
    """Daemon threads. An executor would refuse work once the main thread has returned."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._guard = threading.Lock()
        self._size = 0
        self.placement = Placement()

    def offer(self, job: _Job, helpers: int) -> None:
        with self._guard:
            # One for each core even under a limit, as several callers may each have their own.
            while self._size < max(helpers, min(self._jobs.qsize() + 1, _CORES)):
                threading.Thread(target=self._serve, name="nearkin", daemon=True).start()
                self._size += 1
        for _ in range(helpers):
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            with self.placement.asleep():
                job = self._jobs.get()
            job.work()
            del job  # An idle helper must not keep anything of the caller's alive.


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def run_tasks(task: Task, count: int, threads: int, cycles: float) -> None:
    """Call `task(number, stop)` for each number below `count`, on at most `threads` threads.

    `cycles` estimates the whole job. A task may outlive an interrupted call, so it must itself
    hold every array that it touches, and should give up soon after `stopped(stop)`.
    """
    threads = min(threads, count)
    # Python handles signals only on the main thread, and not while that is inside a kernel.
    caller_works = (
        cycles < _BRIEF * count or threading.current_thread() is not threading.main_thread()
    )
    if threads <= 1 and caller_works:
        for number in range(count):
            task(number, NEVER_STOPPED)
        return
    job = _Job(task, count)
    try:
        if caller_works:
            _pool.placement.keep_off_this_core()
        _pool.offer(job, threads - caller_works)
        if caller_works:
            job.work()
        job.wait()
    finally:
        job.end()


def run_batches(
    task: Callable[[int, int, StopFlag], object], size: int, count: int, threads: int, cycles: float
) -> None:
    """Call `task(first, last, stop)` on `count` equal ranges that cover `range(size)`."""
    run_tasks(
        lambda at, stop: task(at * size // count, (at + 1) * size // count, stop),
        count,
        threads,
        cycles,
    )


def run_ranges(task: Callable[[int, int], object], size: int, cycles: float) -> None:
    """Call `task(start, stop)` on brief ranges that cover `range(size)`."""
    if size and cycles < _WORTH_A_THREAD:
        task(0, size)
        return
    threads = threads_for(cycles)
    count = min(size, max(1 if threads == 1 else 4 * threads, int(4 * cycles // _BRIEF)))
    run_batches(lambda start, stop, _: task(start, stop), size, count, threads, cycles)


def map_on_threads(work: Callable[[Any], Any], items: Sequence[Any], most: int) -> list[Any]:
    """Do up to `most` long pieces of work at once, each with its share of the threads."""
    threads, context = min(thread_count(), len(items), most), contextvars.copy_context()
    if threads < 2:
        return list(map(work, items))
    results, share = [None] * len(items), thread_count() // threads

    def limited(number: int) -> None:
        with thread_limit(share):
            results[number] = work(items[number])

    run_tasks(lambda number, _: context.copy().run(limited, number), len(items), threads, 0)
    return results
