"""Each feature through each interface, at three sizes, beside what a user would otherwise run."""

import argparse
import math
import re
import tempfile
import warnings
from pathlib import Path

from benchmarks.machine import describe_machine, set_up_libraries

set_up_libraries(avx2_alone=False)  # They read their settings when first imported.

import nearkin  # noqa: E402
from benchmarks.harness import US, Job, PeakMemory, duration, race  # noqa: E402
from benchmarks.matrix_cells import INTERFACES, Cell  # noqa: E402


def measured(cell: Cell, rounds: int) -> str:
    """Give our time, its ratio to the peer's, and how far each raises the memory in use."""
    sides, memory = {US: cell.ours, "peer": cell.theirs}, []
    for side in sides.values() if rounds > 1 else ():
        side()  # Compiling is not part of the figure.
        with PeakMemory() as peak:
            side()
        memory.append(f"{peak.megabytes:.0f}")
    seconds = race(Job(lambda side: side(), lambda _: math.nan, cell.calls), sides, rounds)[0]
    used = f", {' / '.join(memory)} MB" if memory else ""
    ratio = seconds["peer"] / seconds[US]
    return f"{duration(seconds[US])}, **{ratio:.{1 + (ratio < 0.2)}f}x**{used}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.matrix", description=__doc__)
    parser.add_argument("interfaces", nargs="*", help=f"of {', '.join(INTERFACES)}")
    parser.add_argument("--only", default="", help="run the rows whose names match this pattern")
    parser.add_argument("--rounds", type=int, default=3, help="timings to take the median of")
    options = parser.parse_args()
    warnings.simplefilter("ignore", nearkin.NearkinWarning)
    print("| Job | Tiny | Usual | Ten times that |\n|---|--:|--:|--:|")
    for interface, (cells_of, sizes) in INTERFACES.items():
        if interface not in (options.interfaces or INTERFACES):
            continue
        rows: dict[str, list[str]] = {}
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                for job, cell in cells_of(size, Path(folder)):
                    if re.search(options.only, name := f"{interface}: {job}"):
                        rounds = 1 if cell.is_long else options.rounds
                        rows.setdefault(name, []).append(measured(cell, rounds))
        for name, figures in rows.items():
            print(f"| {name} | {' | '.join(figures)} |", flush=True)
    print(f"\n{describe_machine()}")


if __name__ == "__main__":
    main()
