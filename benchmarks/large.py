"""Fit a made CSV file of 30 mixed columns with the defaults, and give the time and peak memory."""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import nearkin

_LEVELS = 2, 3, 5, 8, 12, 30, 50, 100, 300, 1000, 5000, 20_000


def _write(path: Path, rows: int) -> None:
    random, columns = np.random.default_rng(0), {}
    for place in range(16):
        values = pl.Series(random.lognormal(0, 0.5, rows).round(3))
        columns[f"n{place}"] = values.set(pl.Series(random.random(rows) < 0.03 * (place % 3)), None)
    for place, levels in enumerate(_LEVELS):
        codes = levels ** random.random(rows) - 1 if place % 2 else levels * random.random(rows)
        columns[f"c{place}"] = "x" + pl.Series(codes.round().astype(int)).cast(pl.String)
    columns["day"] = pl.Series(random.integers(18_000, 20_000, rows)).cast(pl.Date)
    columns["flag"] = pl.Series(random.random(rows) < 0.5)
    target = columns["n0"] * columns["n3"] + columns["flag"] + pl.Series(random.random(rows))
    pl.DataFrame(columns | {"y": target}).write_csv(path)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.large", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--learn", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        # Another process makes it, so that its memory is not counted.
        maker = multiprocessing.get_context("spawn").Process(
            target=_write, args=(path, options.rows)
        )
        maker.start()
        maker.join()
        start = time.perf_counter()
        nearkin.fit(path, "y", learn=options.learn)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{options.rows:,} rows: {time.perf_counter() - start:.1f} s, {peak:.2f} GB")


if __name__ == "__main__":
    main()
