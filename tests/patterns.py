"""Seeded rows in the awkward shapes that real data takes."""

import numpy as np


def _normal(random, shape):
    return random.standard_normal(shape)


def _outliers(random, shape):
    scales = np.where(random.random((shape[0], 1)) < 0.02, 10.0 ** random.integers(2, 14), 1)
    return _normal(random, shape) * scales


def _clusters(random, shape):
    centres = _normal(random, (random.integers(2, 30), shape[1]))
    spread = 10.0 ** -random.integers(1, 12)
    return centres[random.integers(len(centres), size=shape[0])] + _normal(random, shape) * spread


def _repeats(random, shape):
    distinct = _normal(random, (max(shape[0] // 20, 1), shape[1]))
    return distinct[random.integers(len(distinct), size=shape[0])]


def _flat(random, shape):
    return _normal(random, (shape[0], 2)) @ _normal(random, (2, shape[1]))


PATTERNS = {
    "normal": _normal,
    "outliers": _outliers,
    "clusters": _clusters,
    "repeats": _repeats,
    "flat": _flat,
    "unscaled": lambda r, shape: _normal(r, shape) * 10.0 ** r.uniform(-4, 6, shape[1]),
    "offset": lambda r, shape: _normal(r, shape) + 10.0 ** r.integers(3, 13),
    "heavy tails": lambda r, shape: r.standard_cauchy(shape),
    "all sizes": lambda r, shape: _normal(r, shape) * 10.0 ** r.uniform(-25, 15, (shape[0], 1)),
    "small integers": lambda r, shape: r.integers(0, 3, shape) * 1.0,
    "mostly zero": lambda r, shape: _normal(r, shape) * (r.random(shape) < 0.05),
    "signs": lambda r, shape: r.choice([-1.0, 1.0], shape),
    "sorted": lambda r, shape: np.cumsum(r.random(shape), axis=0),
    "constant": lambda r, shape: np.full(shape, 3.5),
}


def rows_and_queries(pattern, seed, rows, columns, queries):
    """The queries are a mixture: like the rows, equal to rows, beside rows, and far from all."""
    random = np.random.default_rng(seed)
    both = PATTERNS[pattern](random, (rows + queries, columns))
    stored, asked = both[:rows], both[rows:]
    chosen = stored[random.integers(rows, size=queries)]
    asked[1::5] = chosen[1::5]
    asked[2::5] = (chosen * (1 + 1e-6 * _normal(random, chosen.shape)))[2::5]
    asked[3::5] *= 10.0 ** random.uniform(0, 6, (len(asked[3::5]), 1))
    return stored, asked


def embeddings(count, seed=0, columns=48):
    """Draw from 40 overlapping clusters near 12 directions, which are the same for any seed."""
    shapes, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    latent = _normal(shapes, (40, 12))[random.integers(40, size=count)]
    latent += 0.7 * _normal(random, latent.shape)
    return np.float32(
        latent @ _normal(shapes, (12, columns)) + _normal(random, (count, columns)) / 2
    )
