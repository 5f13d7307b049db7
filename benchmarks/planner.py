"""The planner's pick beside each of our own methods. At a ratio of 1, it picked the best."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks import data
from benchmarks.exact import GRADED, ours
from benchmarks.grading import grader
from benchmarks.harness import US, Case, Job

_MOST_VALUES = 50_000_000
_SLOWEST_WORTH_TIMING = {"tree": 64, "scan": np.inf, "sweep": 32}  # columns


def _case(load: Callable[[], Any], metric: str = "euclidean") -> Case:
    rows, queries = data.split(load(), queries=1000)
    contenders = {US: functools.partial(ours, rows, metric=metric)}
    for method, widest in _SLOWEST_WORTH_TIMING.items():
        if rows.shape[1] <= widest or len(rows) <= 1000:
            contenders[method] = functools.partial(ours, rows, metric=metric, method=method)
    grade = grader(cdist(queries[:GRADED], rows, metric), 10)
    return Case(contenders, {"k=10": Job(lambda search: search(queries, 10), grade)})


CASES = {
    f"normal, {rows:,} x {columns}": functools.partial(
        _case, functools.partial(data.made, "normal", rows, columns, 1000)
    )
    for rows in (1000, 30_000, 1_000_000)
    for columns in (2, 4, 6, 8, 12, 32, 1000)
    if rows * columns <= _MOST_VALUES
} | {
    f"{name.split('.')[0]}, {'standardised' if scaled else 'raw'}, {metric}": functools.partial(
        _case, functools.partial(data.table, name, scaled), metric
    )
    for name in ("kc_house_data.csv.gz", "california_housing.csv.gz", "letter-recognition.data")
    for scaled in (False, True)
    for metric in ("euclidean", "cityblock")
}
