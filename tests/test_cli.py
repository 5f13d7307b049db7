"""The command line."""

import json
import subprocess
import sys

import pytest
from sklearn.datasets import load_wine
from typer.testing import CliRunner

from nearkin.cli.commands import app


@pytest.fixture
def wine(tmp_path):
    load_wine(as_frame=True).frame.to_csv(tmp_path / "wine.csv", index=False)
    return str(tmp_path / "wine.csv")


def evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", *arguments])


def test_results_and_notes_go_to_separate_streams(wine):
    command = [sys.executable, "-m", "nearkin", "evaluate", wine, "--target", "target", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    report = json.loads(done.stdout)
    assert (report["rows"], report["task"]) == (178, "classify")
    assert report["baseline"] < 0.4 < 0.93 < report["score"]
    assert "taken as classes" in done.stderr


def test_the_summary_has_a_score_a_baseline_and_the_curve(wine):
    lines = evaluate(wine, "--target", "proline", "-k", "1-3,9", "--ignore", "ash,hue").stdout
    assert all(word in lines for word in ("RMSE", "Baseline", "11 column", "<- used"))
    assert [line.split()[0] for line in lines.splitlines()[-4:]] == ["1", "2", "3", "9"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Name the column to predict"),
        (["--target", "alcohl"], "Did you mean 'alcohol'"),
        (["--target", "ash", "--k", "0"], "at least 1"),
        (["--target", "ash", "--k", "some"], "'some'"),
        (["--target", "ash", "--k", "1-999999999"], "at most"),
        (["--target", "ash", "--task", "guess"], "Unknown task"),
        (["--target", "ash", "--encoding", "morse"], "'morse'"),
    ],
)
def test_bad_input_exits_2_with_one_message(wine, arguments, cause):
    result = evaluate(wine, *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    (message,) = result.stderr.splitlines()
    assert cause in message
    assert message.count("wine.csv") == 1


def test_red_wine(data):
    path = str(data / "winequality-red.csv")
    report = json.loads(
        evaluate(path, "--target", "quality", "--task", "classify", "--json").stdout
    )
    assert (report["rows"], report["task"]) == (1599, "classify")
    assert report["k"] > 10
    assert 0.55 < report["score"] < 0.62
