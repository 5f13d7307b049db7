"""Choosing k, and scores that do not flatter."""

import json

import numpy as np
import pandas as pd
import pytest
from oracles import all_distances, shared_votes

import nearkin

pytestmark = pytest.mark.filterwarnings("ignore:.*exact twin")


def curve(report):
    return {point.k: point.score for point in report.curve}


def test_textbook_leave_one_out():
    table = {"p": [0, 1, 5, 6], "q": [0, 1, 5, 5], "y": list("aabb")}
    report = nearkin.fit(table, "y", k=[1, 3], weights="uniform", scale="none").evaluate()
    assert (curve(report), report.k) == ({1: 1, 3: 0}, 1)


@pytest.mark.parametrize("twins", ["together", "apart"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("task", ["classify", "regress"])
def test_the_curve_equals_leaving_each_row_out(twins, weights, task):
    table = np.random.default_rng(0).integers(4, size=(150, 4))
    rows, targets, ks = table[:, :3], table[:, 3], [1, 2, 5, 20]
    options = {
        "k": ks,
        "weights": weights,
        "scale": "none",
        "metric": "euclidean",
        "twins": twins,
        "task": task,
        "learn": False,
    }
    distances = all_distances(rows, rows)
    distances[distances == 0 if twins == "together" else np.eye(150, dtype=bool)] = np.inf
    for point in nearkin.fit(table, "column_4", **options).evaluate().curve:
        votes = np.array([shared_votes(each, point.k, weights) for each in distances])
        if task == "regress":
            assert point.score == pytest.approx(np.sqrt(np.mean((votes @ targets - targets) ** 2)))
        else:
            truth = np.eye(4)[targets]
            assert point.brier == pytest.approx(((votes @ truth - truth) ** 2).sum(axis=1).mean())


def test_k_follows_the_noise():
    random = np.random.default_rng(0)
    x = random.random((600, 2))
    signal = np.sin(6 * x[:, 0]) + x[:, 1]
    clean, noisy = (
        nearkin.fit(
            np.column_stack([x, signal + noise * random.standard_normal(600)]),
            "column_3",
            learn=False,
        ).k
        for noise in (0, 2)
    )
    assert clean <= 8
    assert noisy >= 25


def test_choosing_among_many_settings_cannot_lift_the_score_of_noise():
    scores, best_tried = [], []
    for seed in range(25):
        random = np.random.default_rng(seed)
        table = np.column_stack([random.standard_normal((60, 4)), np.arange(60) % 2])
        report = nearkin.fit(table, "column_5", task="classify", k=range(1, 20)).evaluate(folds=3)
        scores.append(report.score)
        best_tried.append(max(curve(report).values()))
    assert np.mean(scores) < 0.53 < np.mean(best_tried)


def test_copied_rows_do_not_flatter():
    random = np.random.default_rng(0)
    table = np.column_stack([random.standard_normal((300, 4)), random.integers(2, size=300)])
    doubled = np.vstack([table, table])
    report = nearkin.fit(doubled, "column_5", task="classify").evaluate(folds=3)
    assert (report.twins, report.twin_rows, report.scored_rows) == ("together", 600, 600)
    assert report.score < 0.6
    assert nearkin.fit(doubled, "column_5", task="classify", twins="apart").evaluate().score > 0.85


@pytest.mark.parametrize("copies", [2, 3, 7])
def test_copies_of_coarse_rows_do_not_flatter(copies):
    random = np.random.default_rng(0)
    table = np.column_stack([random.integers(4, size=(400, 5)), random.integers(2, size=400)])
    assert nearkin.fit(table, "column_6", task="classify").evaluate(folds=3).twins == "apart"
    report = nearkin.fit(np.tile(table, (copies, 1)), "column_6", task="classify").evaluate(folds=3)
    assert report.twins == "together"
    assert report.score < 0.6


def test_a_few_combinations_repeat_naturally():
    size = np.random.default_rng(0).integers(8, size=1000)
    table = {"cores": 2**size, "disk": 50 * size, "cards": size // 2, "ports": size, "y": size % 2}
    report = nearkin.fit(table, "y", task="classify").evaluate(folds=3)
    assert (report.twins, report.score) == ("apart", 1)


def test_saved_row_numbers_do_not_give_a_sorted_target_away(tmp_path):
    noise = pd.DataFrame(np.random.default_rng(0).random((300, 2)), columns=["a", "b"])
    noise.assign(y=np.repeat(list("pqr"), 100)).to_csv(tmp_path / "saved.csv")
    loaded = pd.read_csv(tmp_path / "saved.csv")
    for table in (tmp_path / "saved.csv", loaded, loaded.rename(columns={"Unnamed: 0": "Id"})):
        with pytest.warns(nearkin.NearkinWarning, match="an identifier|the rows' ids"):
            report = nearkin.fit(table, "y").evaluate()
        assert report.columns == ("a", "b")
        assert report.score < 0.45


def test_natural_repeats_count_and_cost_little():
    rows = np.random.default_rng(0).integers(2, size=(200_000, 3))
    table = np.column_stack([rows, rows.sum(axis=1) % 2])
    report = nearkin.fit(table, "column_4", task="classify").evaluate(folds=3)
    assert (report.twins, report.score) == ("apart", 1)


def test_the_baselines():
    x = np.arange(100.0)
    report = nearkin.fit({"x": x, "y": ["a"] * 70 + ["b"] * 30}, "y").evaluate()
    assert report.baseline == 0.7
    report = nearkin.fit({"x": x, "y": x}, "y").evaluate()
    assert report.baseline == pytest.approx(x.std(), rel=0.01)
    assert report.score < 2


def test_two_rows_are_enough_for_a_report():
    report = nearkin.fit({"x": [0, 1], "y": [0.5, 2.5]}, "y").evaluate()
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["score"] == 2


def test_red_wine_and_its_twins(data):
    options = {"task": "classify", "k": range(1, 31), "weights": "uniform", "learn": False}
    options |= {"metric": "euclidean", "scale": "standard"}
    path = data / "winequality-red.csv"
    apart = curve(nearkin.fit(path, "quality", twins="apart", **options).evaluate())
    assert max(apart, key=apart.get) == 1
    assert apart[1] == pytest.approx(0.659, abs=0.003)
    report = nearkin.fit(path, "quality", **options).evaluate()
    assert (report.rows, report.twin_rows, report.twins) == (1599, 460, "together")
    assert report.baseline == pytest.approx(0.426, abs=0.001)
    assert curve(report)[1] == pytest.approx(0.528, abs=0.003)
    assert curve(report)[29] == pytest.approx(0.581, abs=0.006)
    assert 0.55 < report.score < 0.61
