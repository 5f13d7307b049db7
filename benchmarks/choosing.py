"""Choose among 30 k, 2 weightings and 2 metrics, and fit the defaults, beside GridSearchCV."""

import argparse
import re
import statistics
import time
import warnings
from collections.abc import Callable

import pandas as pd

import nearkin
from benchmarks.accuracy import grid_search
from benchmarks.real_tables import DEVELOPMENT, HELD_OUT

_TABLES = "red wine", "California", "letters", "adult", "pendigits", "diamonds", "hotel rates"
_GRID = {"k": range(1, 31), "weights": ["uniform", "distance"], "scale": "standard"}


def _seconds(job: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _compare(frame: pd.DataFrame, rounds: int) -> str:
    classifies = not pd.api.types.is_numeric_dtype(frame["y"])
    task = "classify" if classifies else "regress"
    plain = _GRID | {"metric": ["euclidean", "manhattan"], "learn": False}
    jobs = [lambda own=own: nearkin.fit(frame, "y", task=task, **own) for own in (plain, {})]
    for job in jobs:  # Compiling, and starting the peer's workers, are not counted.
        job()
    grid_search(frame[:200], classifies)
    theirs = _seconds(lambda: grid_search(frame, classifies), 1)
    chosen, learned = (_seconds(job, rounds) for job in jobs)
    return f"{len(frame):,} | {theirs:.1f} s | {theirs / chosen:.0f}x | {theirs / learned:.1f}x"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.choosing", description=__doc__)
    parser.add_argument("--only", default="", help="run the tables whose names match this pattern")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", nearkin.NearkinWarning)
    print("| Table | Rows | GridSearchCV | The same grid | The default fit |")
    for name in (name for name in _TABLES if re.search(options.only, name)):
        frame = (DEVELOPMENT | HELD_OUT)[name]().sample(frac=1, random_state=0)[: options.rows]
        print(f"| {name} | {_compare(frame, options.rounds)} |", flush=True)


if __name__ == "__main__":
    main()
