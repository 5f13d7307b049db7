"""The device "cuda" says what it lacks, and nothing else needs it."""

import importlib.util
import pickle

import pytest
from processes import run_python
from typer.testing import CliRunner

import nearkin
from nearkin.cli.commands import app
from nearkin.neighbors import KNeighborsRegressor

DOORS = [
    lambda device: nearkin.Index([[1]], device=device),
    lambda device: KNeighborsRegressor(1, device=device).fit([[1]], [1]),
    lambda device: nearkin.fit({"x": [1, 2], "y": [1, 2]}, "y", device=device),
    lambda device: nearkin.Index.load("absent", device=device),
    lambda device: nearkin.load("absent", device=device),
    lambda device: nearkin.open("absent", device=device),
]


@pytest.fixture
def without_triton(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "triton" and find(name))


@pytest.mark.parametrize("door", DOORS)
def test_a_missing_library_is_named(without_triton, door):
    with pytest.raises(nearkin.InputError, match=r"needs .*triton\. Install nearkin's extra 'gpu'"):
        door("cuda")


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", None, 0])
def test_an_unknown_device(door, device):
    with pytest.raises(nearkin.InputError, match="Unknown device"):
        door(device)


def test_a_recall_is_for_the_processor():
    with pytest.raises(nearkin.InputError, match="Leave recall at 1"):
        nearkin.Index([[1]], recall=0.9, device="cuda")


def test_the_command_line(without_triton, tmp_path):
    (tmp_path / "table.csv").write_text("x,y\n1,a\n2,b\n")
    arguments = ["evaluate", str(tmp_path / "table.csv"), "--target", "y", "--device", "cuda"]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 2
    assert "triton" in result.output
    assert "table.csv" not in result.output


def test_a_pickle_from_a_card_loads_on_the_processor(without_triton):
    index = nearkin.Index([[1], [5]])
    index._held.holder.device = "cuda"
    with pytest.warns(nearkin.NearkinWarning, match="run on the processor"):
        index = pickle.loads(pickle.dumps(index))
    assert (index.device, index.search([4], 1).ids.tolist()) == ("cpu", [[1]])


@pytest.mark.parametrize(
    ("version", "cards", "capability", "cause"),
    [
        (None, 0, None, "PyTorch built for CUDA"),
        ("13.0", 0, None, "an NVIDIA GPU and a driver for CUDA 13.0"),
        ("13.0", 1, None, "no device 'cuda:1'"),
        ("13.0", 2, (7, 5), "8.0 or more, but the T4 has 7.5"),
    ],
)
def test_missing_hardware_is_named(monkeypatch, version, cards, capability, cause):
    pytest.importorskip("triton")
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.version, "cuda", version)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cards > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda number: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda number: "T4")
    with pytest.raises(nearkin.InputError, match=cause):
        nearkin.Index([[1]], device="cuda:1")


def test_the_processor_imports_neither_library():
    code = """
        import sys, nearkin
        nearkin.Index([[1]]).search([1])
        print({"torch", "triton"} & set(sys.modules))
    """
    assert run_python(code) == "set()"
