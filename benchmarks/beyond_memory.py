"""Build an index from chunks, search it, and give the times and the peak of private memory."""

import argparse
import re
import threading
import time
from pathlib import Path

import numpy as np

import nearkin
from benchmarks import data

_CHUNK = 100_000


def private_bytes() -> int:
    """Give Linux's count of resident memory that no file backs, for the whole process."""
    return 1024 * int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.beyond_memory", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    seeds, peaks = range(2, 2 + parser.parse_args().rows // _CHUNK), [0]

    def watch() -> None:
        while True:
            peaks[-1] = max(peaks[-1], private_bytes())
            time.sleep(0.002)

    def stage(name: str, seconds: float) -> None:
        print(f"{name}: {seconds:.3g} s, at most {peaks[-1] / 1e6:,.0f} MB", flush=True)
        peaks.append(0)

    threading.Thread(target=watch, daemon=True).start()
    start, queries = time.perf_counter(), data.mixture(data.QUERIES, 1)
    index = nearkin.Index.from_chunks((data.mixture(_CHUNK, seed) for seed in seeds), recall=0.95)
    stage("Making the rows, and building", time.perf_counter() - start)
    for name, call in {
        "The first batch": lambda: index.search(queries),
        f"A batch of {len(queries):,}": lambda: index.search(queries),
        "1,000 lone queries": lambda: [index.search(each) for each in queries[:1000]],
    }.items():
        start = time.perf_counter()
        call()
        stage(name, time.perf_counter() - start)
    print(f"Held: {private_bytes() / 1e6:,.0f} MB. {index.plan.reason}")
    print(f"The peak is {max(peaks) / index.rows.nbytes:.1%} of {index.rows.nbytes / 1e6:,.0f} MB.")
    kth = nearkin.Index(index.rows, copy=False).search(queries).distances[:, -1:]
    print(f"Recall: {np.mean(index.search(queries).distances <= kth):.3f}")


if __name__ == "__main__":
    main()
