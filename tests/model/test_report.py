"""The report's figures, and its page in a real browser."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

import nearkin

HOSTILE = '</svg><img src=x onerror="document.title=1">'
NAMES = [HOSTILE, "$5 or $x^$", "_名前"]


def table(task, rows=300, seed=0):
    random = np.random.default_rng(seed)
    x, levels = random.standard_normal((rows, 2)), np.array(NAMES)[random.integers(3, size=rows)]
    y = x[:, 0] + np.abs(x[:, 1]) + random.normal(0, 0.5, rows)
    y = np.array(NAMES)[np.digitize(y, [0.5, 2.6])] if task == "classify" else y
    return pl.DataFrame({"<b>{{ 7 * 7 }}": x[:, 0], "$b$": x[:, 1], "kind": levels, HOSTILE: y})


def test_a_classifiers_figures():
    stored, test = table("classify"), table("classify", 500, 1)
    model = nearkin.fit(stored, HOSTILE)
    report, answers, truth = model.evaluate(test), model.predict(test, coverage=0.9), test[HOSTILE]
    given = answers["prediction"]
    assert report.confusion["counts"] == metrics.confusion_matrix(truth, given).tolist()
    found = [[each[name] or 0 for each in report.classes] for name in ("precision", "recall", "f1")]
    wanted = metrics.precision_recall_fscore_support(truth, given, average=None, zero_division=0)[
        :3
    ]
    np.testing.assert_allclose(found, wanted)
    errors = answers[:, 1:4].to_numpy() - (truth.to_numpy()[:, None] == np.array(model.classes))
    assert report.calibration["brier"] == pytest.approx(np.sum(errors**2) / 500)
    covered = [true in listed for true, listed in zip(truth, answers["classes"], strict=True)]
    assert report.coverage["covered"] == np.mean(covered)
    linear = LogisticRegression().fit(stored[:, :2].to_numpy(), stored[HOSTILE])
    assert report.linear_baseline == pytest.approx(
        linear.score(test[:, :2].to_numpy(), truth), abs=0.03
    )
    regions = {each["name"]: each for each in report.regions}
    assert regions["boundary"]["score"] < report.score - 0.1
    assert regions["minority"]["rows"] == (truth == NAMES[2]).sum()
    assert "high <b>{{ 7 * 7 }}" in regions["minority"]["traits"]


def test_a_regressors_figures():
    stored, test = table("regress"), table("regress", 500, 1)
    model = nearkin.fit(stored, HOSTILE)
    report, answers, truth = model.evaluate(test), model.predict(test), test[HOSTILE]
    assert report.score == pytest.approx(
        metrics.root_mean_squared_error(truth, answers["prediction"])
    )
    assert report.residuals["r2"] == pytest.approx(metrics.r2_score(truth, answers["prediction"]))
    assert report.coverage["covered"] == truth.is_between(answers["low"], answers["high"]).mean()
    linear = Ridge().fit(stored[:, :2].to_numpy(), stored[HOSTILE]).predict(test[:, :2].to_numpy())
    assert report.linear_baseline == pytest.approx(
        metrics.root_mean_squared_error(truth, linear), rel=0.03
    )
    for example in report.examples:
        assert example["target"] == stored[HOSTILE][example["id"]]
        assert example["id"] not in [case["id"] for case in example["cases"]]
    assert len({example["id"] for example in report.examples}) == 6


def test_the_map_keeps_distances_that_fit_a_plane():
    rows = np.random.default_rng(0).random((50, 2)) * [3, 1]
    options = {"metric": "euclidean", "scale": "none", "learn": False}
    plotted = (
        nearkin.fit(pl.DataFrame(rows).with_columns(y=np.arange(50) + 0.5), "y", **options)
        .evaluate()
        .map
    )
    places = np.column_stack([plotted["x"], plotted["y"]])[np.argsort(plotted["target"])]
    found, true = (metrics.pairwise_distances(each) for each in (places, rows))
    np.testing.assert_allclose(found / found.max(), true / true.max(), atol=1e-3)


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_the_page(task, page, tmp_path):
    report = nearkin.fit(table(task), HOSTILE).evaluate(folds=3)
    report.save(tmp_path / "report.html")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert fetched == [page.url]
    assert HOSTILE in page.title()
    assert page.locator("img, script, image").count() == 0
    plots = page.locator("figure svg").all()
    assert len(plots) == (10 if task == "classify" else 9)
    assert all(plot.bounding_box()["height"] > 80 for plot in plots)
    assert {"$b$", "<b>{{ 7 * 7 }}"} <= set(page.locator(".weights text").all_text_contents())
    assert HOSTILE in page.locator("td").all_text_contents()
    if task == "classify":
        assert set(NAMES[1:]) <= set(page.locator(".map text").all_text_contents())
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.set_content(f"<h1>Notebook</h1>{report._repr_html_()}")
    assert HOSTILE in page.frame_locator("iframe").locator("h1").inner_text()
    assert page.locator("h1").all_text_contents() == ["Notebook"]


def test_saving_data(tmp_path):
    report = nearkin.fit(table("regress", 30), HOSTILE).evaluate()
    report.save(tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text()) == report.to_dict()
    with pytest.raises(nearkin.InputError, match=r"End it in \.html"):
        report.save(tmp_path / "report.pdf")
