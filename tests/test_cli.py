"""The command line."""

import json
import os
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from sklearn.datasets import load_wine
from typer.testing import CliRunner

from nearkin.cli.commands import app
from nearkin.tables.reading import delimited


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


def test_a_report_a_test_table_and_an_audit(wine, tmp_path):
    report, copied, cleaned = (tmp_path / name for name in ("r.html", "copied.csv", "cleaned.csv"))
    lines = Path(wine).read_text().splitlines()
    copied.write_text("\n".join([*lines, lines[3]]))
    done = evaluate(wine, "--target", "target", "--test", str(copied), "--report", str(report))
    assert "179 test rows have an exact twin" in done.stdout
    assert "179 test rows have an exact twin" in report.read_text()
    assert evaluate(wine, "--target", "target", "--report", wine).exit_code == 2
    arguments = ["audit", str(copied), "--cleaned", str(cleaned), "--drop", "duplicate", "--json"]
    found = json.loads(CliRunner().invoke(app, arguments).stdout)["rows"]
    assert {"id": 178, "problem": "duplicate", "score": 1, "nearest": 2} in found
    assert len(cleaned.read_text().splitlines()) == len(lines)


def test_changing_and_profiling_a_model(wine, tmp_path):
    def run(*arguments):
        done = CliRunner().invoke(app, [arguments[0], model, *arguments[1:], "--json"])
        return json.loads(done.stdout) if done.exit_code == 0 else done.stderr

    model = str(tmp_path / "m")
    CliRunner().invoke(app, ["fit", wine, "--target", "proline", "--no-learn", "-o", model])
    assert run("remove", "0", "1") == {"ids": [0, 1], "rows": 176}
    assert "no stored row with the id '1'" in run("remove", "2", "1")
    assert run("remove", "--where", "id >= 100")["rows"] == 98
    assert run("add", wine) == {"ids": list(range(178, 356)), "rows": 276}
    receipt = run("forget", "178")
    assert (receipt["ids"], receipt["file"]) == ([178], model)
    assert (run("refit")["rows"], run("info")["changes_since_fit"]) == (275, 0)
    before, figures = Path(model).read_bytes(), run("profile")
    assert (figures["rows"], figures["file_bytes"], figures["recall"]) == (275, len(before), 1)
    assert all(each > 0 for each in figures.values())
    assert Path(model).read_bytes() == before
    assert sorted(each.name for each in tmp_path.iterdir()) == ["m", "wine.csv"]


def test_sets_and_abstention(wine, tmp_path):
    CliRunner().invoke(app, ["fit", wine, "--target", "target", "-o", model := str(tmp_path / "m")])
    options = ["--coverage", "0.9", "--limits", "neighbours=500", "--json"]
    first = json.loads(CliRunner().invoke(app, ["predict", model, wine, *options]).stdout)["rows"][
        0
    ]
    assert (first["prediction"], first["classes"]) == (None, [0])
    assert "Too few" in first["reason"]


def test_red_wine(data):
    path = str(data / "winequality-red.csv")
    report = json.loads(
        evaluate(path, "--target", "quality", "--task", "classify", "--json").stdout
    )
    assert (report["rows"], report["task"]) == (1599, "classify")
    assert report["k"] > 10
    assert (report["twin_rows"], report["twins"]) == (460, "together")
    assert report["twin_scores"]["apart"] > report["score"] + 0.05
    assert 0.55 < report["score"] < 0.62


PETS = "tag,mass,coat,kind\n007,4.0,short,1.50\n=A1,4.5,[red]long,1.50\nx\x1b[2J,30,short,2.0\n"


def run(*arguments):
    return CliRunner().invoke(app, list(arguments))


@pytest.fixture
def pets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pets.csv").write_text(PETS)
    options = "--target kind --task classify --id tag -k 1 --kinds coat=short<[red]long"
    fitted = run("fit", "pets.csv", *options.split(), "--column-weights", "mass=9", "-o", "m")
    assert (fitted.exit_code, fitted.stdout) == (0, run("info", "m").stdout)
    return tmp_path


def test_info(pets):
    columns = json.loads(run("info", "m", "--json").stdout)["columns"]
    assert [(each["kind"], each["weight"]) for each in columns] == [("number", 9), ("ordinal", 1)]


def test_labels_and_ids_come_out_as_they_went_in(pets):
    lines = run("predict", "m", "pets.csv").stdout.splitlines()
    assert lines[:3] == ["tag,prediction,p_1.5,p_2", "007,1.50,1.0,0.0", "=A1,1.50,1.0,0.0"]
    rows = json.loads(run("similar", "m", "007", "-k", "1", "--json").stdout)["rows"]
    assert [row["id"] for row in rows] == ["=A1"]
    assert json.loads(run("similar", "m", "007", "--where", "mass < 0", "--json").stdout) == {
        "rows": []
    }


def test_text_is_never_a_formula(pets):
    assert run("predict", "m", "pets.csv", "--explain", "-o", "out.xlsx").exit_code == 0
    cell = openpyxl.load_workbook(pets / "out.xlsx").active["A3"]
    assert (cell.value, cell.data_type) == ("=A1", "s")


def test_a_large_file_is_answered_in_batches(pets, monkeypatch):
    (pets / "many.csv").write_text("coat,mass\n" + "".join(f"short,{row}\n" for row in range(500)))
    calls = [("predict", "m", "many.csv", *more) for more in ([], ["--json"], ["--explain"])]
    whole = [run(*call).stdout for call in calls]
    monkeypatch.setattr(delimited, "_STRETCH", 300)
    assert [run(*call).stdout for call in calls] == whole
    with (pets / "many.csv").open("a") as file:
        file.write("short,heavy\n")
    failed = run(*calls[0], "-o", "out.csv")
    assert (failed.exit_code, "data row 501" in failed.stderr) == (2, True)
    assert sorted(each.name for each in pets.iterdir()) == ["m", "many.csv", "pets.csv"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("predict m pets.csv -o pets.csv", "would be lost"),
        ("predict m pets.csv -o out.docx", "End it in"),
        ("predict m pets.csv -o nowhere/out.csv", "Cannot write"),
        ("predict pets.csv m", "not a nearkin model"),
        ("similar m 8", "no stored row"),
        ("similar m", "--all"),
        ("evaluate m --target kind", "a saved model"),
        ("fit m -o pets.csv", "It is not a model"),
        ("fit pets.csv -o m --kinds coat", "NAME=VALUE"),
    ],
)
def test_a_bad_command_changes_nothing(pets, command, cause):
    before = {each: each.read_bytes() for each in pets.iterdir()}
    result = run(*command.split())
    assert (result.exit_code, cause in result.stderr) == (2, True)
    assert {each: each.read_bytes() for each in pets.iterdir()} == before


def test_a_terminal_gets_a_table_in_which_text_stays_text(pets):
    ours, theirs = pytest.importorskip("pty", reason="Windows has no such terminals").openpty()
    command = [sys.executable, "-m", "nearkin", "similar", "m", "007"]
    subprocess.run(
        command, stdout=theirs, stderr=theirs, check=True, env=os.environ | {"COLUMNS": "90"}
    )
    shown = os.read(ours, 100_000).decode()
    assert ("─" in shown, "[red]long" in shown, "\x1b[2J" in shown) == (True, True, False)
