"""A recall below 1 in the table model, the estimators and the command line."""

import numpy as np
import polars as pl
import pytest
from oracles import all_distances, recall_of
from patterns import embeddings
from typer.testing import CliRunner

import nearkin
from nearkin import Hits, InputError, neighbors
from nearkin.cli.commands import app

ROWS, QUERIES = embeddings(40_000), embeddings(400, seed=1)
PLAIN = {"k": 10, "scale": "standard", "weights": "uniform", "learn": False}


def table(rows):
    """It has gaps and a category, so that the screen is not the distance."""
    random = np.random.default_rng(len(rows))
    holed = np.where(random.random(rows.shape) < 0.01, np.nan, rows)
    kind = random.choice(["a", "b", "c"], len(rows))
    return pl.DataFrame(holed).with_columns(kind=kind, y=rows[:, 0] + random.normal(size=len(rows)))


def test_a_table_model_meets_its_recall_whatever_the_batch(tmp_path):
    stored, asked = table(ROWS), table(QUERIES)
    model = nearkin.fit(stored, "y", recall=0.8, **PLAIN)
    exact = nearkin.fit(stored, "y", metric="euclidean", **PLAIN)
    lone = model.predict(asked[:3])
    for where in None, "kind <> 'a'":
        found, true = (each.explain(asked, where) for each in (model, exact))
        both = found.join(true, on=["query", "id"])
        assert 0.795 <= len(both) / len(true) < 1
        assert both["distance"].equals(both["distance_right"])
    answers = model.predict(asked)
    assert lone.equals(answers[:3])
    model.save(tmp_path / "model")
    loaded = nearkin.load(tmp_path / "model")
    assert (loaded.info()["recall"], loaded.metric) == (0.8, "euclidean")
    assert loaded.predict(asked).equals(answers)


def test_the_command_line_takes_a_recall_and_learning_keeps_to_euclidean_distance(tmp_path):
    table(ROWS[:200, :4]).write_csv(file := tmp_path / "rows.csv")
    arguments = ["fit", str(file), "--target", "y", "-o", str(tmp_path / "model"), "--recall"]
    assert CliRunner().invoke(app, [*arguments, "0.9"]).exit_code == 0
    assert nearkin.load(tmp_path / "model").metric == "euclidean"
    assert CliRunner().invoke(app, [*arguments, "90"]).exit_code == 2
    with pytest.raises(InputError, match="'gower' has no approximate form"):
        nearkin.fit(file, "y", metric="gower", recall=0.9)


def test_an_estimator_meets_its_recall():
    fitted = neighbors.KNeighborsRegressor(10, recall=0.8).fit(ROWS, ROWS[:, 0])
    distances, ids = fitted.kneighbors(QUERIES)
    assert (
        0.795 <= recall_of(Hits(ids, distances, np.full(400, 10)), all_distances(QUERIES, ROWS)) < 1
    )
    np.testing.assert_allclose(fitted.predict(QUERIES), ROWS[ids, 0].mean(axis=1, dtype=float))
    for options in {"recall": 0}, {"recall": 0.9, "p": 1}, {"recall": 0.9, "metric": "precomputed"}:
        with pytest.raises(ValueError, match="recall"):
            neighbors.NearestNeighbors(**options).fit(np.eye(9))
