"""Rows are held out in the way that the model will be used."""

import numpy as np
import polars as pl
import pytest
from oracles import all_distances

import nearkin
from nearkin.neighbors import KNeighborsClassifier

TEXTBOOK = {"k": 1, "metric": "euclidean", "weights": "uniform", "scale": "none", "learn": False}


def visits(task):
    """Each patient's rows look alike and share a target, which says nothing of another's."""
    random = np.random.default_rng(0)
    patient = np.repeat(np.arange(60), 6)
    rows = random.random((60, 4))[patient] + random.normal(0, 0.01, (360, 4))
    targets = random.permutation(60)[patient]
    y = targets % 2 == 0 if task == "classify" else targets + 0.5
    return pl.DataFrame(rows).with_columns(patient=patient, y=y)


def test_groups_are_held_out_whole():
    table = visits("classify")
    assert nearkin.fit(table, "y", ignore="patient").evaluate(folds=3).score > 0.95
    model = nearkin.fit(table, "y", group="patient")
    for folds in 3, "loo":
        report = model.evaluate(folds=folds)
        assert report.score < 0.65
        assert report.standard_error > 0.05  # It has 60 patients to go on, not 360 rows.
    assert "patient" not in model.columns
    assert "each 'patient' kept whole" in str(report)


def test_groups_keep_intervals_true_for_new_groups():
    table = visits("regress")
    model = nearkin.fit(table[:240], "y", group="patient")
    answers = model.predict(table[240:].drop("patient"))
    assert table["y"][240:].is_between(answers["low"], answers["high"]).mean() > 0.75


@pytest.mark.parametrize("twins", ["together", "apart"])
def test_leave_one_out_is_the_textbooks(twins):
    random = np.random.default_rng(0)
    rows, groups, targets = random.random((90, 2)), random.integers(40, size=90), random.random(90)
    rows[:3], targets[:3] = rows[3:6], targets[3:6]
    table = pl.DataFrame(rows).with_columns(g=groups, y=targets)
    report = nearkin.fit(table, "y", group="g", twins=twins, **TEXTBOOK).evaluate(folds="loo")
    for first, second in zip(range(3 * (twins == "together")), range(3, 6), strict=False):
        groups = np.where(groups == groups[first], groups[second], groups)
    distances = np.where(groups[:, None] == groups, np.inf, all_distances(rows, rows))
    errors = targets[distances.argmin(axis=1)] - targets
    assert (report.scored_rows, report.validation) == (90, "leave-one-out")
    assert report.score == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_time_runs_forward_under_the_same_rules():
    random = np.random.default_rng(0)
    x, day, town = random.random(200), random.integers(60, size=200), random.integers(3, size=200)
    table = {"x": x, "day": day, "town": town, "y": (y := random.random(200))}
    model = nearkin.fit(table, "y", time="day", same="town", max_age=1, **TEXTBOOK)
    with pytest.warns(nearkin.NearkinWarning, match="got no answer"):
        report = model.evaluate()
    is_eligible = (town[:, None] == town) & (day[:, None] - day == 1)
    is_late = day >= np.sort(day)[100]
    scored = is_late & is_eligible.any(axis=1)
    errors = y[np.where(is_eligible, np.abs(x[:, None] - x), np.inf).argmin(axis=1)] - y
    assert (report.validation, report.scored_rows) == ("forward", scored.sum())
    assert report.unanswered_rows == is_late.sum() - scored.sum() > 0
    assert report.score == pytest.approx(np.sqrt(np.mean(errors[scored] ** 2)))


def test_nothing_is_learned_from_the_future():
    x, day = np.random.default_rng(0).random((400, 2)), np.arange(400) // 200
    y = np.where(day, 10 * x[:, 0], x[:, 1] / 100)
    report = nearkin.fit(pl.DataFrame(x).with_columns(day=day, y=y), "y", time="day").evaluate()
    assert report.score > 5.5


def test_time_does_not_let_a_group_be_recognised():
    random = np.random.default_rng(1)
    group, labels = random.integers(25, size=400), random.choice(["a", "b"], 25)
    rows = random.standard_normal((25, 30))[group] + random.normal(0, 0.05, (400, 30))
    table = pl.DataFrame(rows).with_columns(g=group, t=np.arange(400), y=labels[group])
    report = nearkin.fit(table, "y", group="g", time="t").evaluate(folds=3)
    assert report.scored_rows == 200
    assert max(report.score, report.linear_baseline) < 0.75


def test_a_test_table_scores_the_model_itself(tmp_path):
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.random((300, 2)).round(6), ["a", "b"])
    table = table.with_columns(y=(pl.col("a") + pl.col("b") > 1).cast(int) + 7)
    model = nearkin.fit(table[:200], "y", task="classify")
    test = table[190:].with_columns(table["y"][190:].scatter([20, 21], [None, 99]))
    test.write_csv(tmp_path / "test.csv")
    is_right = model.predict(test)["prediction"] == test["y"]
    for form in test, test.to_pandas(), tmp_path / "test.csv":
        with (
            pytest.warns(nearkin.NearkinWarning, match="Set aside 1 test row"),
            pytest.warns(nearkin.NearkinWarning, match="1 test row.*not stored"),
        ):
            report = model.evaluate(form)
        assert (report.validation, report.scored_rows, report.twin_rows) == ("test", 109, 10)
        assert report.twin_scores == {"apart": is_right.mean(), "together": is_right[10:].mean()}
    with pytest.raises(nearkin.InputError, match="no column 'y'"):
        model.evaluate(test.drop("y"))


@pytest.mark.parametrize(
    ("options", "folds", "cause"),
    [
        ({}, 1, "folds must be"),
        ({}, "all", "folds must be"),
        ({"group": "c"}, 5, "two groups"),
        ({"time": "c"}, 5, "two different times"),
    ],
)
def test_what_cannot_be_scored(options, folds, cause):
    table = {"x": [1, 5, 7], "y": [0.5, 1, 2]} | {name: [3] * 3 for name in options.values()}
    with pytest.raises(nearkin.InputError, match=cause):
        nearkin.fit(table, "y", **options).evaluate(folds=folds)


@pytest.mark.parametrize("task", ["classify", "regress"])
@pytest.mark.parametrize("copies", [0, 150, 300])
def test_shuffled_labels_score_at_chance(task, copies):
    random = np.random.default_rng(copies)
    table = pl.DataFrame(random.standard_normal((300, 12)))
    table = table.with_columns(y=random.permutation(300) % (3 if task == "classify" else 300))
    model = nearkin.fit(pl.concat([table, table[:copies]]), "y", task=task)
    if copies:
        with pytest.warns(nearkin.NearkinWarning, match=f"{2 * copies} rows have an exact twin"):
            report = model.evaluate(folds=5)
        gain = report.twin_scores["apart"] - report.score
        assert gain > 0.2 if task == "classify" else gain < -0.2 * report.score
    else:
        report = model.evaluate(folds=5)
    chance = 1 / 3 if task == "classify" else table["y"].std()
    assert report.score == pytest.approx(chance, abs=2.5 * report.standard_error)
    assert "not clearly better" in str(report)


def test_a_few_twins_get_both_scores_from_the_same_folds():
    table = np.random.default_rng(0).random((500, 3))
    with pytest.warns(nearkin.NearkinWarning, match="4 rows have"):
        report = nearkin.fit(np.vstack([table, table[:2]]), "column_3", **TEXTBOOK).evaluate()
    assert 0.98 * report.score < report.twin_scores["apart"] < report.score


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        (pl.col("a") ** 3 + 1, pl.col("y").log()),
        (pl.col("a") > 0.7, pl.when("y").then(pl.col("b"))),
        ((pl.col("a") * 9).floor().cast(str) + "th", pl.col("y").str.to_uppercase()),
    ],
    ids=["transformed", "by its gaps", "renamed"],
)
def test_a_column_that_gives_the_target_away(target, leak):
    table = pl.DataFrame(np.random.default_rng(0).random((200, 3)), list("abc"))
    table = table.with_columns(y=target).with_columns(leak=leak, a=pl.col("a") + pl.col("c"))
    with pytest.warns(nearkin.NearkinWarning, match="'leak' alone all but gives 'y' away"):
        model = nearkin.fit(table, "y", learn=False)
    assert model.evaluate(folds=2).leaks == ["leak"]
    assert nearkin.fit(table, "y", ignore="leak", learn=False).evaluate(folds=2).leaks == []


def test_red_wine_under_its_own_protocol(data):
    """Leave-one-out, with z-scores refitted each time, and tied votes to the smaller label."""
    table = nearkin.read(data / "winequality-red.csv").to_numpy()
    rows, labels = table[:, :-1], table[:, -1].astype(int)
    points = np.unique(rows, axis=0, return_inverse=True)[1]
    assert np.sum(np.bincount(points)[points] > 1) == 460
    assert np.bincount(labels).max() / len(labels) == pytest.approx(0.426, abs=5e-4)

    def accuracy(units, k, **options):
        right = 0
        for unit in np.unique(units):
            held = units == unit
            scaled = (rows - rows[~held].mean(axis=0)) / rows[~held].std(axis=0)
            fitted = KNeighborsClassifier(k, **options).fit(scaled[~held], labels[~held])
            right += np.sum(fitted.predict(scaled[held]) == labels[held])
        return round(100 * right / len(labels), 1)

    assert accuracy(np.arange(len(rows)), 1) == 65.9
    assert (accuracy(points, 1), accuracy(points, 29)) == (52.8, 58.1)
    assert accuracy(points, 24, metric="manhattan", weights="distance") == 60.7


def test_a_test_row_with_a_gap_is_still_a_twin():
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "a": np.where(random.random(80) < 0.5, np.nan, random.random(80)),
            "b": np.arange(80),
            "day": np.arange(80).astype("datetime64[D]"),
            "c": random.choice(["x", "y", None], 80).tolist(),
            "y": random.random(80),
        }
    )
    model = nearkin.fit(table[:50], "y", learn=False)
    for test in table[20:], table[20:].to_pandas().astype({"b": float}):
        assert model.evaluate(test).twin_rows == 30
