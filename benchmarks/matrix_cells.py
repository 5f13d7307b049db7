"""The jobs of the matrix: ours, and a peer's way to the same end."""

import contextlib
import functools
import http.client
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import faiss
import joblib
import numpy as np
import pandas as pd
import sklearn.neighbors
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin
from benchmarks import data, service

_PLAIN = {"k": 10, "weights": "uniform", "metric": "euclidean", "scale": "standard", "learn": False}
_CALLS = 50
_SCRIPT = """
import sys, pandas as pd; from sklearn.neighbors import KNeighborsClassifier
t = pd.read_csv(sys.argv[1]); X = t.drop(columns="y")
print(KNeighborsClassifier().fit(X, t["y"]).predict(X))
"""


class Cell(NamedTuple):
    """One job at one size."""

    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    calls: int = 1  # the time is divided by this
    is_long: bool = False  # and so is timed once


Cells = Iterator[tuple[str, Cell]]


def _each(ours: Any, theirs: Any, items: Any, their_items: Any = None) -> Cell:
    others = items if their_items is None else their_items
    return Cell(lambda: list(map(ours, items)), lambda: list(map(theirs, others)), len(items))


def _table(rows: int, seed: int, is_mixed: bool = True) -> pd.DataFrame:
    """Nine skewed numbers that go together; if mixed, with gaps and three categories."""
    random = np.random.default_rng(seed)
    causes = random.standard_normal((rows, 5))
    values = causes @ np.random.default_rng(0).standard_normal((5, 9)) / 3
    table = pd.DataFrame(np.exp(values + random.normal(0, 0.2, values.shape)).round(3))
    table = table.add_prefix("n")
    if is_mixed:
        table = table.mask(random.random(table.shape) < 0.01)
        for name, levels in ("a", 3), ("b", 8), ("c", 25):
            table[name] = [f"{name}{each}" for each in random.integers(levels, size=rows)]
    score = causes[:, 0] + causes[:, 1] * causes[:, 2] + random.normal(0, 0.5, rows)
    return table.assign(y=np.array(["low", "middle", "high"])[np.digitize(score, [-0.6, 0.6])])


def _pipeline(last: Any = None) -> Any:
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), [f"n{each}" for each in range(9)]
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False), list("abc")
    return make_pipeline(
        make_column_transformer(numbers, levels), last or sklearn.neighbors.KNeighborsClassifier(10)
    )


def _index(size: int, folder: Path) -> Cells:
    rows, queries = (data.mixture(count, 7 + count)[:, :80].copy() for count in (size, 1000))

    def flat() -> Any:
        (built := faiss.IndexFlatL2(80)).add(rows)
        return built

    ours, theirs, lone = nearkin.Index(rows), flat(), list(queries[:_CALLS, None])
    radius = float(np.median(ours.search(queries).distances[:, -1]))
    yield (
        "build, and 1,000 queries",
        Cell(lambda: nearkin.Index(rows).search(queries), lambda: flat().search(queries, 10)),
    )
    yield "one query", _each(ours.search, lambda one: theirs.search(one, 10), lone)
    yield (
        "a radius",
        Cell(lambda: ours.within(queries, radius), lambda: theirs.range_search(queries, radius**2)),
    )
    path = str(folder / "index")
    yield (
        "save and load",
        Cell(
            lambda: (ours.save(path), nearkin.Index.load(path)),
            lambda: (faiss.write_index(theirs, f"{path}2"), faiss.read_index(f"{path}2")),
        ),
    )
    yield (
        "add a row, and query",
        _each(
            lambda one: (ours.add(one), ours.search(one)),
            lambda one: (theirs.add(one), theirs.search(one, 10)),
            lone,
        ),
    )


def _estimators(size: int, folder: Path) -> Cells:
    table, homes = _table(size, 1, False), (nearkin.neighbors, sklearn.neighbors)
    X, y, asked = table.drop(columns="y"), table["y"], _table(size, 2, False).drop(columns="y")

    def both(job: Callable[[Any], Any]) -> Cell:
        return Cell(*(functools.partial(job, home) for home in homes))

    yield "fit and predict", both(lambda home: home.KNeighborsClassifier().fit(X, y).predict(asked))
    yield "outlier scores", both(lambda home: home.LocalOutlierFactor().fit_predict(X))
    fitted = [home.KNeighborsClassifier().fit(X.to_numpy(), y).predict for home in homes]
    yield "one row", _each(*fitted, list(asked.to_numpy()[:_CALLS, None]))
    fitted = [home.KNeighborsClassifier().fit(X, y).predict for home in homes]
    yield "one row of a DataFrame", _each(*fitted, [asked[at : at + 1] for at in range(_CALLS)])


def _model(size: int, folder: Path) -> Cells:
    table, asked = _table(size, 1), _table(size, 2).drop(columns="y")
    y, records = table["y"], asked[:_CALLS].to_dict("records")
    frames = [pd.DataFrame([each]) for each in records]
    model, plain = nearkin.fit(table, "y"), nearkin.fit(table, "y", **_PLAIN)
    pipeline, grid = _pipeline().fit(table, y), {"n_neighbors": range(1, 30, 4), "p": [1, 2]}
    searched = _pipeline(GridSearchCV(sklearn.neighbors.KNeighborsClassifier(), grid, n_jobs=-1))

    def cases(rows: pd.DataFrame) -> Any:
        distances, ids = pipeline[-1].kneighbors(pipeline[0].transform(rows))
        return table.iloc[ids.ravel()].assign(distance=distances.ravel())

    yield (
        "fit and predict at a fixed k",
        Cell(
            lambda: nearkin.fit(table, "y", **_PLAIN).predict(asked),
            lambda: _pipeline().fit(table, y).predict_proba(asked),
        ),
    )
    yield (
        "the default fit",
        Cell(lambda: nearkin.fit(table, "y"), lambda: searched.fit(table, y), 1, size > 5000),
    )
    for name, own in ("at a fixed k", plain), ("by default", model):
        yield f"`predict_one` {name}", _each(own.predict_one, pipeline.predict, records, frames)
    yield (
        "`predict` by default",
        Cell(lambda: model.predict(asked), lambda: pipeline.predict_proba(asked)),
    )
    yield "`explain`", Cell(lambda: plain.explain(asked), lambda: cases(asked))
    yield "`similar`", _each(lambda at: plain.similar(at, 10), cases, range(_CALLS), frames)
    yield (
        "`evaluate` at a fixed k",
        Cell(
            plain.evaluate, lambda: cross_val_predict(_pipeline(), table, y, cv=10), 1, size > 5000
        ),
    )
    path, row = folder / "model", table[:1]
    yield (
        "save and load",
        Cell(
            lambda: (plain.save(path), nearkin.load(path)),
            lambda: (joblib.dump(pipeline, f"{path}2"), joblib.load(f"{path}2")),
        ),
    )
    yield (
        "add a row, and predict",
        Cell(
            lambda: (plain.add(row), plain.predict_one(records[0])),
            lambda: _pipeline().fit(more := pd.concat([table, row]), more["y"]).predict(frames[0]),
        ),
    )


def _run(*arguments: Any, **variables: str) -> Any:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)


def _commands(size: int, folder: Path) -> Cells:
    _table(size, 1, False).to_csv(file := folder / "rows.csv", index=False)
    nearkin.fit(file, "y").save(model := folder / "model")
    ours = functools.partial(_run, "-m", "nearkin")
    script = functools.partial(_run, "-c", _SCRIPT, file)

    def cold() -> Any:
        cache = tempfile.mkdtemp(dir=folder)
        return ours("evaluate", file, "--target", "y", NUMBA_CACHE_DIR=cache)

    yield "`predict`", Cell(lambda: ours("predict", model, file), script)
    if size <= 5000:
        yield "`--help`", Cell(lambda: ours("--help"), script)
        yield "the first `evaluate`", Cell(cold, script, is_long=True)


def _service(size: int, folder: Path) -> Cells:
    nearkin.fit(table := _table(size, 1), "y").save(model := folder / "model")
    rows = json.loads(_table(1000, 2).drop(columns="y").to_json(orient="records"))

    def post(port: int, batches: list[Any]) -> Any:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for batch in batches:
                body = json.dumps({"rows": batch}).encode()
                connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
                answers = json.load(connection.getresponse())["rows"]
        return answers

    with (
        service.running(service.serve_ours, model) as ours,
        service.running(service.serve_theirs, table) as theirs,
    ):
        for job, batches in ("one row", [[row] for row in rows[:_CALLS]]), ("1,000 rows", [rows]):
            sides = (functools.partial(post, port, batches) for port in (ours, theirs))
            yield job, Cell(*sides, len(batches))


_TABLES = 200, 2000, 20_000
INTERFACES = {
    "Index": (_index, (200, 20_000, 200_000)),
    "Estimator": (_estimators, _TABLES),
    "Model": (_model, _TABLES),
    "Command": (_commands, _TABLES),
    "HTTP": (_service, _TABLES),
}
