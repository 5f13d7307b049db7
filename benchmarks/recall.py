"""Ask for each recall at each k, also under filters and after removal, and give what was found."""

import argparse
import time
from typing import Any

import numpy as np

import nearkin
from benchmarks import data

RECALLS, KS = (0.9, 0.95, 0.99), (1, 10, 100)


def _filters(rows: Any) -> dict[str, Any]:
    chance = np.random.default_rng(0).random(len(rows))
    along = rows @ np.random.default_rng(0).standard_normal(rows.shape[1], np.float32)
    shares = {f"{share:.0%} allowed": np.flatnonzero(chance < share) for share in (0.5, 0.1, 0.01)}
    return {"all rows": None, **shares, "one side": np.flatnonzero(along > np.quantile(along, 0.7))}


def run_set(name: str, recalls: list[float]) -> None:
    """Print a row for each recall and case: what each k found, and the lead over exact search."""
    rows, queries = data.vector_set(name)
    exact, filters = nearkin.Index(rows, copy=False), _filters(rows)
    truths = {case: exact.search(queries, max(KS), allow) for case, allow in filters.items()}
    truths["90% removed"] = truths["10% allowed"]
    for recall in recalls:
        index = nearkin.Index(rows, recall=recall, copy=False)
        for case, truth in truths.items():
            if case not in filters:
                gone = np.setdiff1d(index.ids, filters["10% allowed"])
                index.remove(gone)
                exact = nearkin.Index(index.rows)
            allow = filters.get(case)
            found = [
                np.mean(index.search(queries, k, allow).distances <= truth.distances[:, k - 1 : k])
                for k in KS
            ]
            ours, theirs = (_seconds(each, queries, allow) for each in (index, exact))
            cells = " | ".join(f"{each:.3f}" for each in found)
            print(f"| {name} | {recall} | {case} | {cells} | {theirs / ours:.1f}x |", flush=True)
        exact = nearkin.Index(rows, copy=False)


def _seconds(index: nearkin.Index, queries: Any, allow: Any) -> float:
    start = time.perf_counter()
    index.search(queries, 10, allow)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.recall", description=__doc__)
    parser.add_argument("sets", nargs="*", default=["fashion", "glosses", "patches"])
    parser.add_argument("--recalls", nargs="+", type=float, default=RECALLS)
    options = parser.parse_args()
    print(f"| Set | Asked | Case | {' | '.join(f'k={k}' for k in KS)} | Lead over exact, k=10 |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for name in options.sets:
        run_set(name, options.recalls)


if __name__ == "__main__":
    main()
