"""Race approximate search against peers that are tuned to the same recall, and plot the curves."""

import argparse
import bisect
import functools
import time
from collections.abc import Callable
from typing import Any

from benchmarks.machine import describe_machine, set_up_libraries

set_up_libraries(avx2_alone=False)  # They read their settings when first imported.

import numpy as np  # noqa: E402

import nearkin  # noqa: E402
from benchmarks import data  # noqa: E402
from benchmarks.approximate_peers import AT_HAND, PEERS, Dial, K, Search  # noqa: E402
from benchmarks.harness import US, Job, duration, race  # noqa: E402

MARK, RECALLS = 0.95, (0.8, 0.9, 0.95, 0.98, 0.99)
_LONE_QUERIES = 1000
Grade = Callable[[Any], float]
Curves = dict[str, list[tuple[float, float]]]  # each contender's recalls and queries a second


def grader(rows: Any, queries: Any) -> Grade:
    """A row counts if it is as near as the true k-th, so a tie may fall either way."""
    kth = nearkin.Index(rows, copy=False).search(queries, K).distances[:, -1:]

    def grade(ids: Any) -> float:
        ids = np.sort(np.asarray(ids, np.int64))
        is_new = (np.diff(ids, prepend=-1) > 0) & (ids < len(rows))
        apart = rows.take(ids, axis=0, mode="clip") - queries[:, None]
        return float(np.mean(is_new & (np.linalg.norm(apart, axis=2) <= kth * (1 + 1e-6))))

    return grade


def tuned(dials: list[Dial], recall: float, queries: Any, grade: Grade) -> Search | None:
    """Give the fastest setting that reaches a recall on the very queries that are timed."""
    options = []
    for dial in dials:

        def is_enough(setting: int, dial: Dial = dial) -> bool:
            return grade(dial.search_at(setting)(queries)) >= recall

        low = high = dial.least
        while high <= dial.most and not is_enough(high):
            low, high = high + 1, 2 * high
        if high <= dial.most:
            setting = bisect.bisect_left(range(high), True, low, key=is_enough)
            search = dial.search_at(setting)
            options.append(
                (min(_timed(search, queries)[1] for _ in range(3)), len(options), search)
            )
    return min(options)[-1] if options else None


def _timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def _ours(rows: Any, recall: float) -> Search:
    index = nearkin.Index(rows, recall=recall)
    return lambda queries: index.search(queries, K).ids


def run_set(name: str, peers: list[str], recalls: tuple[float, ...], rounds: int) -> Curves:
    """Print a row for each contender at the mark, and give the curves."""
    rows, queries = data.vector_set(name)
    grade, curves = grader(rows, queries), Curves()
    _ours(rows, MARK)(queries)  # Compiling is not part of any figure.
    built = {peer: _timed(PEERS[peer], rows) for peer in peers}
    builds = {peer: seconds for peer, (_, seconds) in built.items()}
    for recall in recalls:
        searches = {US: None} | {
            peer: tuned(dials, recall, queries, grade) for peer, (dials, _) in built.items()
        }
        searches[US], builds[US] = _timed(_ours, rows, recall)
        searches = {contender: search for contender, search in searches.items() if search}
        job = Job(lambda search: search(queries), grade, len(queries))
        seconds, grades = race(job, searches, rounds if recall == MARK else 3)
        for contender, each in seconds.items():
            curves.setdefault(contender, []).append((grades[contender], 1 / each))
        if recall != MARK:
            continue
        job = Job(functools.partial(_one_by_one, queries), len, _LONE_QUERIES)
        lone = race(job, searches, 5)[0]
        for contender, each in seconds.items():
            print(
                f"| {name} | {contender} | {grades[contender]:.3f} | {1 / each:,.0f} | "
                f"{each / seconds[US]:.1f}x | {duration(lone[contender])} | "
                f"{duration(builds[contender])} |",
                flush=True,
            )
    return curves


def _one_by_one(queries: Any, search: Search) -> list[Any]:
    return [search(queries[place : place + 1]) for place in range(_LONE_QUERIES)]


def plot(by_set: dict[str, Curves], path: str) -> None:
    """Draw a panel for each set."""
    from matplotlib import figure, rcParams, ticker

    rcParams["svg.fonttype"] = "none"
    drawing = figure.Figure((3.4 * len(by_set) + 1.6, 3.6), layout="constrained")
    panels = drawing.subplots(1, len(by_set), sharey=True, squeeze=False)[0]
    for panel, (name, curves) in zip(panels, by_set.items(), strict=True):
        for contender, points in curves.items():
            colour, width = f"C{[US, *PEERS].index(contender)}", 2.5 if contender == US else 1.2
            along = zip(*sorted(points), strict=True)
            panel.plot(*along, ".-", color=colour, linewidth=width, label=contender)
        panel.set(title=name, xlabel=f"Recall at k={K}", yscale="log")
        panel.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_major_formatter("{x:,.0f}")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Queries a second")
    drawing.legend(*panels[0].get_legend_handles_labels(), loc="outside right", frameon=False)
    drawing.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.approximate", description=__doc__)
    parser.add_argument("sets", nargs="*", default=["fashion", "glosses", "patches"])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=AT_HAND)
    parser.add_argument("--rounds", type=int, default=11, help="timings to take the median of")
    parser.add_argument("--plot", help="also race at other recalls, and draw them in this file")
    options = parser.parse_args()
    print("| Set | Contender | Recall | Queries a second | Our lead | One query | Build |")
    print("|---|---|--:|--:|--:|--:|--:|")
    recalls = RECALLS if options.plot else (MARK,)
    curves = {name: run_set(name, options.peers, recalls, options.rounds) for name in options.sets}
    if options.plot:
        plot(curves, options.plot)
    print(f"\n{describe_machine()}")


if __name__ == "__main__":
    main()
