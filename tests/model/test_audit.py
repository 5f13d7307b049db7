"""Finding bad rows, and leaving them out."""

import numpy as np
import polars as pl
import pytest

import nearkin

pytestmark = pytest.mark.filterwarnings("ignore:Left out rows", "ignore:.*counts the merged rows")
FEATURES = list("abcdef")


def clean(task):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=600)
    rows = random.standard_normal((600, 6)) + 4 * np.eye(6)[labels]
    y = np.array(list("pqr"))[labels] if task == "classify" else rows[:, :3] @ [1, 2, 3]
    return pl.DataFrame(rows, FEATURES).with_columns(
        y=y if task == "classify" else y + random.normal(0, 0.5, 600)
    )


def ids(findings, problem):
    return set(findings.filter(problem=problem)["id"])


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_planted_faults_are_found_and_little_else(task):
    table = clean(task)
    assert len(nearkin.fit(table, "y").audit()) <= 4
    y = table["y"][:15]
    wrong = y.replace({"p": "q", "q": "r", "r": "p"}) if task == "classify" else y + 8
    spoilt = pl.concat(
        [
            table.with_columns(table["y"].clone().scatter(range(15), wrong)),
            table[20:23].with_columns(f=pl.Series([15.0, -15, 30])),
            table[30:35],
            table[40:44].with_columns(pl.col(FEATURES) + 0.01),
        ]
    )
    model = nearkin.fit(spoilt, "y")
    findings = model.audit()
    assert len(ids(findings, "wrong target") & set(range(15))) >= 14
    assert len(ids(findings, "wrong target")) <= 20
    assert ids(findings, "outlier") == {600, 601, 602}
    pairs = findings.filter(pl.col("problem").str.contains("duplicate")).sort("id")
    assert pairs["id", "nearest"].rows() == list(
        zip(range(603, 612), [*range(30, 35), *range(40, 44)], strict=True)
    )
    assert pairs["problem"].to_list() == ["duplicate"] * 5 + ["near-duplicate"] * 4
    if task == "classify":
        mended = findings.filter(pl.col("id") < 15)
        assert mended["expected"].to_list() == table["y"].gather(mended["id"]).to_list()
    assert model.cleaned().equals(spoilt.filter(~np.isin(range(612), findings["id"])))
    with pytest.warns(nearkin.NearkinWarning, match=r"problems: outlier \(3\)"):
        assert len(model.cleaned(findings, "outlier")) == 609
    assert len(model.cleaned(findings[:2])) == 610


@pytest.mark.parametrize("width", [1, 2, 3, 30])
def test_rows_that_lie_close_by_chance_are_left_alone(width):
    rows = np.random.default_rng(0).standard_normal((3000, width))
    assert len(nearkin.fit(rows).audit()) <= 12


@pytest.mark.parametrize(
    ("y", "pooled"), [([1.5, 2.5, 8], 4), (list("abb"), "b"), (list("bca"), "b")]
)
def test_merging_pools_the_targets(y, pooled):
    table = pl.DataFrame(
        {"id": list("uvwxyz"), "x": [1, 1, 1, 5, 7, 9], "y": y * 2, "w": [2.0] * 6}
    )
    model = nearkin.fit(table.to_pandas(), "y", id="id", twins="together", sample_weight="w")
    merged = model.cleaned(drop=[], merge=True)
    assert merged.to_numpy().tolist()[:2] == [["u", 1, pooled, 6, 3], ["x", 5, y[0], 2, 1]]


def test_a_copy_stays_if_its_original_was_wrong():
    table = clean("classify")
    first = table[:1].with_columns(pl.col("y").replace({"p": "q", "q": "r", "r": "p"}))
    kept = nearkin.fit(pl.concat([first, table]), "y").cleaned()
    assert kept[0].equals(table[0])


def test_a_twin_with_another_target_stays():
    table = pl.DataFrame({"x": [1, 1, 1, 5, 7, 9], "y": [1.5, 1.5, 2.5, 5, 7, 9]})
    kept = nearkin.fit(table, "y", twins="together").cleaned(drop="duplicate")
    assert kept["y"].to_list() == [1.5, 2.5, 5, 7, 9]


def test_natural_repeats_are_not_duplicates():
    model = nearkin.fit(np.random.default_rng(0).integers(3, size=(500, 3)))
    with pytest.warns(nearkin.NearkinWarning, match="natural repeats"):
        assert model.audit().is_empty()


def test_bad_findings():
    model = nearkin.fit(clean("regress")[:20])
    with pytest.raises(nearkin.InputError, match="Did you mean 'outlier'"):
        model.cleaned(drop="outliers")
    with pytest.raises(nearkin.InputError, match="no stored row with the id 77"):
        model.cleaned({"id": [77], "problem": ["outlier"], "nearest": [1]})
