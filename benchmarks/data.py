"""Rows and queries for the benchmarks: real sets where they are at hand, and made ones."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import nearkin
from benchmarks.harness import Unavailable

QUERIES = 4000
Split = tuple[NDArray[Any], NDArray[Any]]


def data_file(name: str, variable: str = "NEARKIN_DATA") -> Path:
    """Find a file in the folder that an environment variable names."""
    path = Path(os.environ.get(variable, "")) / name
    if not path.exists():
        raise Unavailable(f"{variable} does not name a folder with {name}")
    return path


def vectors(name: str) -> Split:
    """Load fashion or glosses."""
    rows, queries = (
        data_file(f"{name}-{part}.npy", "NEARKIN_VECTORS") for part in ("rows", "queries")
    )
    return np.load(rows), np.load(queries)[:QUERIES]


def split(
    both: NDArray[Any], dtype: type[np.generic] = np.float32, queries: int = QUERIES
) -> Split:
    """Take some rows, at random, as the queries."""
    shuffled = np.ascontiguousarray(np.random.default_rng(0).permutation(both), dtype)
    return shuffled[queries:], shuffled[:queries]


def table(name: str, standardised: bool = False) -> NDArray[np.float64]:
    """Load a real table's complete rows and number columns."""
    import polars.selectors

    with warnings.catch_warnings(action="ignore"):
        numbers = nearkin.read(data_file(name)).select(polars.selectors.numeric())
    values = numbers.drop_nulls().to_numpy().astype(np.float64)
    return (values - values.mean(axis=0)) / values.std(axis=0) if standardised else values


def made(kind: str, rows: int, columns: int, queries: int = QUERIES) -> NDArray[np.float64]:
    """Make normal noise, or one of the departures from it that break a single 8-bit grid."""
    random, rows = np.random.default_rng(0), rows + queries
    noise = random.standard_normal((rows, columns))
    if kind == "outliers":
        noise[random.random(rows) < 0.01] *= 1000
    elif kind == "clusters":
        noise = noise / 1000 + random.standard_normal((20, columns))[random.integers(20, size=rows)]
    elif kind == "unscaled":
        noise *= np.logspace(-2, 4, columns)
    elif kind == "heavy tails":
        noise = random.standard_cauchy((rows, columns))
    elif kind == "repeats":
        noise = noise[random.integers(rows // 20, size=rows)]
    return noise


def vector_set(name: str) -> Split:
    """Give one of the sets that approximate search is measured on."""
    made_here = {"patches": patches, "mixture": lambda: (mixture(10**6, 0), mixture(QUERIES, 1))}
    return made_here[name]() if name in made_here else vectors(name)


def patches() -> Split:
    """Cut a million 12 x 12 patches at random from fashion's rows, and others from its queries."""
    random = np.random.default_rng(0)

    def cut(images: NDArray[Any], count: int) -> NDArray[np.float32]:
        windows = sliding_window_view(images.reshape(-1, 28, 28), (12, 12), axis=(1, 2))
        places = random.choice(np.prod(windows.shape[:3]), count, replace=False)
        chosen = windows[np.unravel_index(places, windows.shape[:3])]
        return chosen.reshape(count, -1).astype(np.float32)

    rows, queries = vectors("fashion")
    return cut(rows, 1_000_000), cut(queries, QUERIES)


def mixture(rows: int, seed: int) -> NDArray[np.float32]:
    """Draw unit vectors of 96 columns from 256 overlapping clusters, each flat in its own way.

    The clusters are the same for any seed. Each spans 20 random directions, with noise in the rest.
    """
    shapes, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    fading = np.arange(1, 97, dtype=np.float32) ** -0.4
    centres = shapes.standard_normal((256, 96), np.float32) * fading
    spans = shapes.standard_normal((256, 20, 96), np.float32) * fading / 4
    drawn = random.standard_normal((rows, 96), np.float32) * fading / 5
    clusters = random.integers(256, size=rows)
    for cluster, (centre, span) in enumerate(zip(centres, spans, strict=True)):
        members = np.flatnonzero(clusters == cluster)
        drawn[members] += centre + random.standard_normal((len(members), 20), np.float32) @ span
    return drawn / np.linalg.norm(drawn, axis=1, keepdims=True)
