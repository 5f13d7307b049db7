"""The guides' commands and code run as they are written."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import nearkin
from nearkin.cli.commands import app

ROOT = Path(__file__).parents[1]
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))


@pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")
@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_a_guide(guide, data, tmp_path, monkeypatch):
    for file in data.iterdir():
        (tmp_path / file.name).symlink_to(file.resolve())
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(\w+)\n(.*?)```", guide.read_text(encoding="utf-8"), re.DOTALL)
    assert {language for language, _ in blocks} == {"sh", "python"}
    for language, code in blocks:
        if language == "python":
            exec(code, {})
        for line in code.splitlines() if language == "sh" else ():
            result = CliRunner().invoke(app, shlex.split(line)[1:])
            assert result.exit_code == 0, result.output


@pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")
@pytest.mark.parametrize("page", ["README.md", "docs/faiss.md"])
def test_a_pages_python(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".venv").mkdir()
    monkeypatch.setattr("sys.argv", ["", ".venv/wine.csv"])
    runpy.run_path(str(ROOT / "examples" / "write_wine.py"), run_name="__main__")
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    exec(code, names := {})
    assert isinstance(names["index"], nearkin.Index)


def test_the_reference_has_every_public_name():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "reference.md").read_text("utf-8")))
    members = [name for name in [*vars(nearkin.Model), *vars(nearkin.Index)] if name[0] != "_"]
    assert {*nearkin.__all__, *members} - listed == {"search_eligible"}


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else [""]
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in titles
            ]
