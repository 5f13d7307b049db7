"""Kills, full disks and several writers lose nothing that was acknowledged."""

import sys

import pytest
from processes import run_python

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="It needs a fork server, and limits"
)


def run(name, folder):
    return run_python(f"import mishaps; mishaps.{name}({str(folder)!r})")


def test_two_hundred_kills(tmp_path):
    kills, unfinished = map(int, run("kills", tmp_path).split())
    assert kills == 200
    assert unfinished > 20  # They did strike in the middle of writes.


def test_a_full_disk(tmp_path):
    assert run("full_disk", tmp_path) == "survived"


def test_writers_in_several_processes_queue(tmp_path):
    assert run("rivals", tmp_path) == "80"
