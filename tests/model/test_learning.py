"""Learned column weights and adjustments."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

import nearkin
from nearkin.learning import choice
from nearkin.learning.settings import Lesson
from nearkin.model.core import Core, Fit
from nearkin.model.holdings import Holdings
from nearkin.model.keeping import Keeper
from nearkin.tables.ledger import Ledger
from nearkin.voting.losses import Lists, soft_error


def made(formula, rows=700, seed=0):
    random = np.random.default_rng(seed)
    table = pl.DataFrame(random.random((rows, 8)), list("abcdefgh"))
    table = table.with_columns(kind=random.choice(["p", "q", "r"], rows))
    return table.with_columns(y=formula + pl.Series(random.normal(0, 0.05, rows)))


WAVE = (9 * pl.col("a")).sin() + (pl.col("kind") == "p")
PLANE = pl.sum_horizontal(list("abcdefgh")) + (pl.col("kind") == "p")


def error(model, table):
    return np.sqrt(((model.predict(table)["prediction"] - table["y"]) ** 2).mean())


@pytest.mark.parametrize("formula", [WAVE, PLANE], ids=["weights", "adjustment"])
def test_learning_halves_the_error_on_new_rows(formula):
    stored, asked = made(formula), made(formula, seed=1)
    taught, plain = (nearkin.fit(stored, "y", learn=learn) for learn in (True, False))
    assert error(taught, asked) < error(plain, asked) / 2
    assert (plain.info()["learned"], set(plain.column_weights.values())) == ([], {1})


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_the_columns_that_matter_get_the_weight(task):
    table = made(WAVE).with_columns(pl.col("y") > 0.5 if task == "classify" else "y")
    weights = nearkin.fit(table, "y").column_weights
    assert min(weights["a"], weights["kind"]) > 3 * max(weights[name] for name in "bcdefgh")


def test_what_the_user_sets_is_obeyed():
    options = {"k": 7, "weights": "uniform", "metric": "euclidean", "scale": "minmax"}
    model = nearkin.fit(made(PLANE), "y", column_weights={"b": 3}, **options)
    assert {name: getattr(model, name) for name in options} == options
    assert model.column_weights["b"] == pytest.approx(3 * model.column_weights["a"])


@pytest.mark.parametrize("log_target", [False, True])
def test_adjusted_neighbours_add_up_and_stay_within_the_stored_range(log_target):
    stored = made(PLANE)
    stored = pl.concat([stored, stored[[0] * 130].with_columns(y=pl.linear_space(4, 5, 130))])
    asked = pl.concat([stored[:20], stored[:20].with_columns(pl.col(list("abcdefgh")) + 50)])
    model = nearkin.fit(stored, "y", log_target=log_target, scale="standard")
    cases, predicted = model.explain(asked, ties=0), model.predict(asked)["prediction"]
    adjusted = (pl.col("target").log() if log_target else pl.col("target")) + pl.col("adjustment")
    sums = cases.group_by("query", maintain_order=True).agg(adjusted.dot("weight"))["target"]
    np.testing.assert_allclose(sums.exp() if log_target else sums, predicted)
    assert cases["id"].has_nulls()
    assert cases["weight_a"].unique().to_list() == [model.column_weights["a"]]
    assert predicted.max() == pytest.approx(stored["y"].max())


def test_it_is_the_same_in_any_order_and_after_loading(tmp_path):
    stored, asked = made(PLANE + WAVE), made(PLANE, 50, seed=1)
    model = nearkin.fit(stored, "y")
    model.save(tmp_path / "model")
    assert model.info()["learned"] == ["weights", "adjustment"]
    for other in nearkin.fit(stored.reverse(), "y"), nearkin.load(tmp_path / "model"):
        assert_frame_equal(other.predict(asked), model.predict(asked), check_exact=True)
    assert model.predict_one(asked.row(3, named=True)) == model.predict(asked).row(3, named=True)


def test_noise_mostly_keeps_the_plain_rule():
    tables = [made(pl.lit(0), 150, seed) for seed in range(12)]
    assert sum(bool(nearkin.fit(table, "y").info()["learned"]) for table in tables) <= 4


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("classes", [0, 3])
def test_the_soft_error_and_its_slopes(power, classes):
    random = np.random.default_rng(0)
    outcomes = random.integers(3, size=(300, 7)) * 1.0 if classes else random.random((300, 7))
    terms, weights = random.random((300, 4, 6), np.float32), random.random(300)
    votes, start = random.integers(3, size=(300, 6)) + np.eye(6)[0], random.random(4) + 1
    told = np.eye(3)[outcomes.astype(int)] if classes else outcomes[..., None]

    def plain(factors):
        shares = votes * np.exp(-((factors @ terms) ** (1 / power)))
        means = np.einsum("rp,rpc->rc", shares / shares.sum(axis=1, keepdims=True), told[:, 1:])
        return weights @ np.sum((means - told[:, 0]) ** 2, axis=1)

    lists = Lists(
        terms, votes, outcomes[:, 1:].copy(), outcomes[:, 0].copy(), weights, classes, power
    )
    loss, slopes = soft_error(lists, np.arange(300), start)
    assert loss == pytest.approx(plain(start))
    np.testing.assert_allclose(slopes, approx_fprime(start, plain, 1e-6), atol=1e-4)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("k", [2, 9, 48])
def test_kriging_solves_its_equations(metric, k):
    random = np.random.default_rng(k)
    rows, targets, queries = random.random((80, 3)), random.random(80) - 0.5, random.random((9, 3))
    rows[2:][random.random((78, 3)) < 0.1] = np.nan
    table = pl.DataFrame(rows).with_columns(y=targets, w=random.random(80) + 0.5)
    table = pl.concat(
        [table, table[:2].with_columns(pl.col("^col.*$") + 3, y=np.array([-99.0, 99]))]
    )
    options = {"k": k, "metric": metric, "scale": "none", "weights": "distance", "learn": False}
    core = nearkin.fit(table, "y", sample_weight="w", **options)._held.whole()
    settings = core.settings._replace(lesson=Lesson(nugget=0.1, reach=0.7))
    taught = Core(core.stock, core.recipe, Fit(core.recipe, settings, Ledger()))
    found = nearkin.Model(Keeper(Holdings.fitted(taught))).predict(queries)["prediction"]
    masses, stored = (table["w"] / table["w"].mean()).to_numpy(), table[:, :3].to_numpy()
    power = 2 if metric == "euclidean" else 1

    def distance(one, other):
        """A gap stands for each of its column's stored values in turn."""
        sides = (np.where(np.isnan(each), stored, each) for each in (one, other))
        differences = np.abs(next(sides)[:, None] - next(sides)) ** power
        return np.nanmean(differences, axis=(0, 1)).sum() ** (1 / power)

    for distances, prediction in zip(cdist(queries, rows, distance), found, strict=True):
        near = np.argsort(distances)[:k]
        shares = masses[near] / distances[near] / np.sum(masses[near] / distances[near])
        likeness = 1 / (1 + cdist(rows[near], rows[near], distance) * (1 - np.eye(k)) / 0.7)
        system = np.block(
            [[likeness + np.diag(0.1 / masses[near]), np.ones((k, 1))], [np.ones(k), 0]]
        )
        wanted = np.append(1 / (1 + distances[near] / 0.7) - likeness @ shares, 0)
        assert prediction == pytest.approx(
            (shares + np.linalg.solve(system, wanted)[:k]) @ targets[near]
        )


@pytest.mark.parametrize("task", ["classify", "regress"])
@pytest.mark.parametrize("twins", ["together", "apart"])
def test_one_pass_over_every_k_equals_counting_each(task, twins):
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.integers(4, size=(200, 4))).with_columns(
        w=random.integers(3, size=200)
    )
    options = {"k": range(1, 40), "weights": ["uniform", "distance"], "learn": False}
    core = nearkin.fit(
        table, "column_3", task=task, twins=twins, sample_weight="w", **options
    )._held.whole()
    candidates = core.recipe.candidates.in_geometry(core.settings.scale, core.settings.metric)
    counted = [trial.loss for trial in choice.try_out(core.cases, candidates)]
    np.testing.assert_allclose(
        [loss for _, loss in choice._losses_of(core.cases, candidates)], counted
    )
    assert core.settings == choice.try_out(core.cases, candidates)[np.argmin(counted)].settings


def test_the_plain_rule_chooses_its_metric_and_scale():
    random = np.random.default_rng(0)
    ranks = random.random((500, 2))
    table = np.column_stack([np.exp(25 * ranks), np.sin(7 * ranks).sum(axis=1)])
    assert nearkin.fit(table, "column_3", learn=False).scale == "rank"
    wide = random.standard_normal((500, 20))
    table = np.column_stack([wide[:, :1] + random.standard_t(2, (500, 20)), wide[:, 0]])
    assert nearkin.fit(table, "column_21", scale="none", learn=False).metric == "manhattan"


def test_few_rows_of_many_alike_columns_do_not_run_wild():
    random = np.random.default_rng(0)
    rows = random.lognormal(0, 0.2, (400, 55))
    table = np.column_stack([rows, rows[:, 0] + random.normal(0, 0.3, 400)])
    for start in range(0, 200, 100):
        model = nearkin.fit(table[start : start + 100], "column_56")
        errors = model.predict(table[200:, :-1])["prediction"].to_numpy() - table[200:, -1]
        assert np.sqrt(np.mean(errors**2)) < 1.1 * table[:, -1].std()


@pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")
@pytest.mark.parametrize(
    "targets",
    [
        ["a"] * 80,
        ["a"] * 79 + ["b"],
        [2.5] * 80,
        [2.5] * 79 + [9.5],
        list(map(str, range(100, 180))),
    ],
)
def test_odd_targets_get_a_model_and_a_report(targets, tmp_path):
    table = made(PLANE, 80).with_columns(y=pl.Series(targets))
    model = nearkin.fit(table, "y", task="classify" if isinstance(targets[0], str) else "regress")
    answers = model.predict(table, coverage=0.9, abstain={"neighbours": 1})["prediction"]
    assert answers.is_between(pl.lit(min(targets)), pl.lit(max(targets))).all()
    model.evaluate(folds=2).save(tmp_path / "report.html")
    assert "target" in model.audit().columns
