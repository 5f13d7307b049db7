"""Time contenders in alternating rounds, so that a noisy machine is as unkind to each."""

import contextlib
import ctypes
import gc
import platform
import statistics
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import psutil

from benchmarks.peak import peak_products_per_second

US = "nearkin"
HEADER = (
    "| Case | Job | nearkin | Fastest peer | Ratio | Other peers | Of peak | MB, ours / theirs |\n"
    "|---|---|--:|---|--:|---|--:|--:|"
)
_SETTLE = 0.15  # seconds for a peer's idle threads to stop spinning
_OUT_OF_THE_RACE = 2.0  # a peer this much slower than the best peer is not timed again


class Job(NamedTuple):
    """Something to time. `run` takes what a contender built, and `grade` what `run` gave."""

    run: Callable[[Any], Any]
    grade: Callable[[Any], float]  # the share of the answer that is right
    calls: int = 1  # the time is divided by this
    products: float = 0  # that a plain scan would need for one call


class Case(NamedTuple):
    """Each contender's way to build, and the jobs to give what they built."""

    contenders: dict[str, Callable[[], Any]]
    jobs: dict[str, Job]


class Unavailable(Exception):
    """This machine lacks a case's data."""


def run_case(name: str, make: Callable[[], Case], rounds: int) -> None:
    """Print a table row for each job. A wrong answer of ours ends the run."""
    try:
        case = make()
    except Unavailable as reason:
        print(f"| {name} | skipped: {reason} |")
        return
    first = next(iter(case.jobs.values()))
    first.run(case.contenders[US]())  # Compiling is not part of any figure.
    built, memory = {}, {}
    for contender, build in case.contenders.items():
        with PeakMemory() as peak:
            built[contender] = build()
            first.run(built[contender])
        memory[contender] = peak.megabytes
    for title, job in case.jobs.items():
        seconds, grades = race(job, built, rounds)
        if grades[US] < 1:
            raise SystemExit(f"{name}, {title}: only {grades[US]:.2%} of our answer is right")
        ours = seconds.pop(US)
        peers = sorted(seconds, key=seconds.__getitem__)
        described = [
            f"{peer} {duration(seconds[peer])}"
            + f" ({grades[peer]:.1%} right)" * (grades[peer] < 0.999)
            for peer in peers
        ]
        cells = [
            name,
            title,
            duration(ours),
            described[0],
            f"**{seconds[peers[0]] / ours:.1f}x**",
            ", ".join(described[1:]),
            f"{job.products / ours / peak_products_per_second():.0%}" if job.products else "",
            f"{memory[US]:.0f} / {memory[peers[0]]:.0f}" if job is first else "",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def race(job: Job, built: dict[str, Any], rounds: int) -> tuple[dict[str, float], dict[str, float]]:
    """Give each contender's median seconds for a call, and its grade."""
    times: dict[str, list[float]] = {contender: [] for contender in built}
    grades: dict[str, float] = {}
    for round_ in range(rounds):
        best = min(min(each, default=0) for contender, each in times.items() if contender != US)
        for contender, each in times.items():
            if round_ and contender != US and min(each) > max(_OUT_OF_THE_RACE * best, 0.3):
                continue
            time.sleep(_SETTLE)
            if each and min(each) < _SETTLE:  # Wake its threads and fill the caches again.
                job.run(built[contender])
            start = time.perf_counter()
            answer = job.run(built[contender])
            each.append(time.perf_counter() - start)
            if not round_:
                grades[contender] = job.grade(answer)
    return {name: statistics.median(each) / job.calls for name, each in times.items()}, grades


def duration(seconds: float) -> str:
    """Write a time with three digits."""
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


class PeakMemory:
    """Watches how far the resident memory of the process and its children rises."""

    def __enter__(self) -> PeakMemory:
        gc.collect()
        if platform.libc_ver()[0] == "glibc":  # Freed memory that it kept would be reused unseen.
            ctypes.CDLL(None).malloc_trim(0)
        self._process, self._done = psutil.Process(), threading.Event()
        self._start, self.megabytes = self._resident(), 0.0
        self._watcher = threading.Thread(target=self._watch)
        self._watcher.start()
        return self

    def _resident(self) -> int:
        total = self._process.memory_info().rss
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(child.memory_info().rss for child in self._process.children())
        return total

    def _watch(self) -> None:
        while not self._done.wait(0.001):
            rise = (self._resident() - self._start) / 1e6
            self.megabytes = max(self.megabytes, rise)

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._watcher.join()
