"""Any text for an option, and any file with a right checksum, is taken or refused by name."""

import contextlib
import copy
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from patterns import embeddings
from typer.testing import CliRunner

import nearkin
from nearkin import Index, InputError
from nearkin.cli.commands import app
from nearkin.search import storing

PIECES = ["a", "b", "c", "y", "x", "when", "0", "1", "2", "-1", "0.5", "1e999", "nan", "auto", "٣"]
PIECES += [*",=<+:-\"' \n\0", "place", "vector", "date", "text", "balanced", "far", "d", "utf-16"]
TYPED = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
FIT = "ignore kinds column-weights pca time max-age same group twins k weights scale metric id task"
FIT += " recall bandwidth sample-weight class-weight priors costs average separator decimal"
FIT += " encoding sheet missing"
JSON = st.sampled_from([None, True, -1, 0, 3, 2**70, 0.5, "", "x", "scan", [], [-1], [3, 2], {}])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzzing")
    lines = (
        f"{n % 7},{n * n % 11},{'xy'[n % 2]},2024-01-{n + 1:02},{'ab'[n % 3 > 0]}"
        for n in range(20)
    )
    (folder / "rows.csv").write_text("\n".join(["a,b,c,when,y", *lines]))
    run("fit", folder / "rows.csv", "--target=y", "--time=when", "-o", folder / "model")
    return folder


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code in (0, 2)


@settings(max_examples=250)
@given(st.sampled_from(FIT.split()), TYPED)
def test_any_option_of_fit(folder, option, value):
    given = "--target=y", "--no-learn", "-k3", f"--{option}={value}"
    run("fit", folder / "rows.csv", *given, "-o", folder / "other")


@settings(max_examples=100)
@given(st.sampled_from(["where", "limits", "coverage"]), TYPED)
def test_any_option_of_predict(folder, option, value):
    run("predict", folder / "model", folder / "rows.csv", f"--{option}={value}")


@pytest.fixture(scope="module")
def saved(folder):
    options = {"recall": 0.9, "method": "cells", "weights": np.arange(1, 7)}
    Index(embeddings(1030, columns=6), **options).save(folder / "index")
    return storing.load(folder / "index", False)


@settings(max_examples=120)
@given(st.data())
def test_any_index_file_with_a_right_checksum(folder, saved, data):
    plain, arrays = map(copy.copy, saved)
    name = data.draw(st.sampled_from([*plain, *arrays]))
    if name in plain:
        plain[name] = data.draw(JSON)
    else:
        own = arrays.pop(name)
        others = [own[:0], own[:1], own[None], own.T, -own, own * 0, own + np.nan, own.astype("i1")]
        arrays |= data.draw(st.sampled_from([{}, *({name: each} for each in others)]))
    storing.save(folder / "odd", plain, arrays)
    with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
        index = Index.load(folder / "odd")
        assert np.isin(index.search(np.ones(6), 1).ids, [-1, *index.ids]).all()
        index.add(np.ones(6))


@settings(max_examples=60)
@given(st.data())
def test_a_model_file_whose_tables_would_lead_a_kernel_astray_is_refused(folder, data):
    model = nearkin.fit(
        folder / "rows.csv", "y", k=3, scale="rank", metric="manhattan", learn=False
    )
    entries = model._held.fit.ledger.entries
    name = data.draw(st.sampled_from(["terms", "ranks 0"]))
    arrays = list(entries[name])
    own = arrays[place := data.draw(st.integers(0, len(arrays) - 1))]
    others = [own[:0], own[1:], own[None], *([-own, own * 99] if own.dtype.kind == "i" else [])]
    arrays[place] = data.draw(st.sampled_from(others))
    entries[name] = tuple(arrays)
    model.save(folder / "odd model")
    with pytest.raises(InputError, match="damaged"):
        nearkin.load(folder / "odd model")
