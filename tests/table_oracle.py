"""A table's distances, worked out cell by cell from their description in docs/distance.md."""

import datetime
import math
import re
from collections import Counter

import numpy as np
import polars as pl

_KILOMETRES = 6371.0088


def messy_table(seed, rows, gaps=0.1):
    """Give a column of every kind, and a target of each."""
    random = np.random.default_rng(seed)

    def zipf(levels, size=rows):
        return (levels ** random.random(size)).astype(int)

    def phrases(levels, most, joiner):
        counts = random.integers(1, most, rows)
        return [joiner.join(f"w{each}" for each in zipf(levels, count)) for count in counts]

    columns = {
        "number": random.lognormal(0, 1, rows).round(2).tolist(),
        "coarse": random.integers(4, size=rows).tolist(),
        "few": random.choice(list("abc"), rows).tolist(),
        "many": [f"m{each}" for each in zipf(3000)],
        "even": [f"e{each}" for each in random.integers(150, size=rows)],
        "size": random.choice(["S", "M", "L"], rows).tolist(),
        "date": [datetime.date(2020, 1, 1) + datetime.timedelta(int(each)) for each in zipf(900)],
        "tags": phrases(40, 4, "|"),
        "text": phrases(2000, 7, " "),
        "vector": (random.standard_normal((rows, 5)) * [1, 2, 3, 4, 5]).tolist(),
        "place": (random.standard_normal((rows, 2)) * [10, 40] + [40, 170])
        .clip([-90, -360], [90, 360])
        .tolist(),
    }
    for name, values in columns.items():
        keeps = random.random(rows) >= gaps * (name != "place")
        columns[name] = [value if keep else None for value, keep in zip(values, keeps, strict=True)]
    targets = {"label": random.choice(list("xyz"), rows), "amount": random.lognormal(3, 1, rows)}
    return pl.DataFrame(columns | targets)


KINDS = {
    "number": "number",
    "coarse": "number",
    "few": "category",
    "many": "category",
    "even": "category",
    "size": ["S", "M", "L"],
    "date": "date",
    "tags": "tags",
    "text": "text",
    "vector": "vector",
    "place": "place",
}


def column_terms(stored, asked, kind, power, scale):
    """Give [query, row]."""
    present = [value for value in stored if value is not None]
    mismatch = (math.sqrt(2) if scale in ("standard", "robust") else 1.0) ** power
    if kind == "category":
        levels = {value: place for place, value in enumerate({*present, *asked})}
        left, right = (
            [levels.get(each, -1) for each in side] for side in (asked + present, present)
        )
        between = np.not_equal.outer(left, right) * mismatch
    elif kind in ("tags", "text"):
        likeness = _likeness(asked + present, present, kind)[: len(asked)]
        terms = np.ones((len(asked), len(stored)))
        terms[:, [each is not None for each in stored]] = 1 - likeness
        return np.where(terms < 1e-12, 0, terms) * mismatch
    elif kind == "place":
        between = _arcs(np.radians(asked + present), np.radians(present), scale) ** power
    else:
        left, right = (
            _coordinates(side, present, kind, scale) for side in (asked + present, present)
        )
        spreads = _spreads(right, "none" if scale == "rank" and kind != "vector" else scale)
        spread = np.sum(spreads**power) if scale != "none" else 1
        between = np.sum(np.abs(left[:, None] - right) ** power, axis=2) / (spread or 1)
    own, among = between[: len(asked)], between[len(asked) :]
    own[[each is None for each in asked]] = among.mean(axis=0)
    terms = np.repeat(own.mean(axis=1, keepdims=True), len(stored), axis=1)
    terms[:, [each is not None for each in stored]] = own
    return terms


def table_terms(stored, asked, names, metric, scale, weights=None):
    """Give [column, query, row], and the power whose root of their sum is the distance."""
    power, scale = 2 if metric == "euclidean" else 1, "minmax" if metric == "gower" else scale
    factors = np.array([(weights or {}).get(name, 1) for name in names], float)
    factors /= factors.sum() if metric == "gower" else 1
    terms = [
        column_terms(stored[name].to_list(), asked[name].to_list(), KINDS[name], power, scale)
        for name in names
    ]
    return np.array(terms) * factors[:, None, None], power


def _coordinates(values, present, kind, scale):
    def numbers(cells):
        cells = [present[0] if each is None else each for each in cells]
        convert = {"date": datetime.date.toordinal, "number": float, "vector": list}
        convert = kind.index if isinstance(kind, list) else convert[kind]
        return np.array(list(map(convert, cells)), float).reshape(len(cells), -1)

    if scale != "rank" or kind == "vector":
        return numbers(values)
    known = numbers(present).ravel()
    ranks = [np.mean(known < each) + np.mean(known == each) / 2 for each in np.unique(known)]
    return np.interp(numbers(values), np.unique(known), ranks)


def _spreads(points, scale):
    if scale == "none":
        return np.ones(points.shape[1])
    if scale in ("minmax", "rank"):
        return np.ptp(points, axis=0)
    quartiles = np.ptp(np.quantile(points, [0.25, 0.75], axis=0), axis=0) * (scale == "robust")
    return np.where(quartiles > 0, quartiles, points.std(axis=0))


def _arcs(left, right, scale):
    north, east = (np.subtract.outer(left[:, axis], right[:, axis]) for axis in (0, 1))
    halves = (
        np.sin(north / 2) ** 2
        + np.outer(np.cos(left[:, 0]), np.cos(right[:, 0])) * np.sin(east / 2) ** 2
    )
    cosines = np.cos(right[:, 0])
    axes = np.column_stack(
        [cosines * np.cos(right[:, 1]), cosines * np.sin(right[:, 1]), np.sin(right[:, 0])]
    )
    spread = 1 / _KILOMETRES if scale == "none" else np.linalg.norm(_spreads(axes, scale))
    return 2 * np.arcsin(np.sqrt(halves)) / spread


def _likeness(left, right, kind):
    def bag(cell):
        tokens = re.findall(r"\w+", cell or "none")
        return Counter(tokens if kind == "text" else set(tokens))

    holders = Counter(token for cell in right for token in bag(cell))
    places = {
        token: place for place, token in enumerate({each for cell in left for each in bag(cell)})
    }

    def units(cells):
        vectors = np.zeros((len(cells), len(places)))
        for vector, cell in zip(vectors, cells, strict=True):
            for token, count in bag(cell).items():
                rarity = 1 + math.log((1 + len(right)) / (1 + holders[token]))
                vector[places[token]] = count * (rarity if kind == "text" else 1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return units(left) @ units(right).T
