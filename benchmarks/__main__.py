"""Run nearkin and its peers in turn, check the answers, and print the ratios."""

import argparse
import importlib
import re

from benchmarks.machine import describe_machine, set_up_libraries

SUITES = ("exact", "shapes", "estimators", "planner", "tables")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; by default all")
    parser.add_argument("--only", default="", help="run the cases whose names match this pattern")
    parser.add_argument("--rounds", type=int, default=5, help="timings to take the median of")
    parser.add_argument("--avx2", action="store_true", help="hold every contender to AVX2")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite named {unknown.pop()}")

    set_up_libraries(options.avx2)  # They read their settings when first imported.
    from benchmarks.harness import HEADER, run_case

    for suite in options.suites or SUITES:
        print(f"\n## {suite}\n\n{HEADER}")
        for name, make in importlib.import_module(f"benchmarks.{suite}").CASES.items():
            if re.search(options.only, name):
                run_case(name, make, options.rounds)
    print(f"\n{describe_machine()}")


main()
