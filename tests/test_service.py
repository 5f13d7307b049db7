"""The service, on a real socket of loopback."""

import concurrent.futures
import contextlib
import functools
import http.server
import json
import subprocess
import sys
import threading

import httpx2
import numpy as np
import polars as pl
import pytest
from starlette.testclient import TestClient
from table_oracle import KINDS, messy_table
from typer.testing import CliRunner

import nearkin
from nearkin.cli.commands import app
from nearkin.model import settling
from nearkin.serve import app_for, guard

HOSTILE = '<img src=x onerror="document.title=1">'
TOKEN = "a token long enough"
ROW = {"area": 0.5, "age": 0.5, HOSTILE: "p"}


def homes(task="regress"):
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.random((200, 2)), ["area", "age"]).with_row_index("id")
    y = 100 * pl.col("area") + random.normal(0, 9, 200)
    y = y if task == "regress" else pl.when(y > 50).then(pl.lit(HOSTILE)).otherwise(pl.lit("small"))
    return table.with_columns(pl.Series(HOSTILE, random.choice(["p", "q"], 200)), y=y)


@pytest.fixture
def path(tmp_path):
    nearkin.fit(homes(), "y", id="id").save(tmp_path / "model")
    return tmp_path / "model"


@contextlib.contextmanager
def serving(path, *options):
    """Give a client. The log is left beside the model."""
    command = [sys.executable, "-m", "nearkin", "serve", path, "--port", "0", "--json", *options]
    with (
        path.with_name("log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as server,
    ):
        try:
            address = json.loads(server.stdout.readline())["address"]
            with httpx2.Client(base_url=address, timeout=300, trust_env=False) as client:
                yield client
        finally:
            server.kill()


def local(model, **options):
    return TestClient(app_for(model, **options), "http://localhost:8000")


def test_answers_are_the_models_and_writes_survive_a_kill(path):
    model = nearkin.load(path)
    with serving(path, "--writable") as client:
        assert client.get("/health").json() == {"status": "ok"}
        for route, body, wanted in (
            ("predict", {"rows": [ROW] * 2}, model.predict([ROW] * 2)),
            (
                "predict",
                {"rows": [ROW], "where": "age < 0", "abstain": True},
                model.predict([ROW], "age < 0"),
            ),
            ("explain", {"rows": [ROW]}, model.explain([ROW])),
            ("similar", {"id": 3, "k": 2}, model.similar(3, 2)),
            ("similar", {"ids": [3, 4]}, model.similar([3, 4])),
            ("similar", {"row": ROW, "columns": ["y"]}, model.similar(ROW, columns=["y"])),
        ):
            assert client.post(f"/{route}", json=body).json() == {"rows": wanted.to_dicts()}
        secret = ROW | {"id": 500, "y": 1, HOSTILE: "SECRET"}
        assert client.post("/add", json={"rows": [secret]}).json()["ids"] == [500]
        assert client.post("/add", json={"rows": [secret]}).status_code == 400
        assert client.post("/predict", json={"rows": [ROW | {"age": "SECRET"}]}).status_code == 422
        assert client.post("/forget", json={"ids": [0]}).json()["file"] == str(path)
        assert client.post("/remove", json={"ids": [1], "were": "age < 0"}).status_code == 422
        assert client.post("/remove", json={"where": "id < 3"}).json()["rows"] == 198
    after = nearkin.load(path)
    assert (len(after), 500 in after, 2 in after) == (198, True, False)
    assert "SECRET" not in path.with_name("log").read_text()


def test_many_clients_each_get_their_own_answers(tmp_path):
    plain = {"k": 1, "scale": "none", "metric": "euclidean", "learn": False, "task": "regress"}
    nearkin.fit({"id": [0, 1], "x": [-9, -8], "y": [0, 0]}, "y", id="id", **plain).save(
        tmp_path / "m"
    )

    def work(own):
        for turn in range(3):
            row = {"id": own, "x": own, "y": own * 10 + turn}
            client.post("/add", json={"rows": [row], "replace": True}).raise_for_status()
            assert client.post("/predict", json={"rows": [{"x": 1e300}]}).status_code == 400
            for _ in range(3):
                answer = client.post("/predict", json={"rows": [row]})
                assert answer.is_success, answer.text
                assert answer.json()["rows"][0]["prediction"] == row["y"]

    with (
        serving(tmp_path / "m", "--writable") as client,
        concurrent.futures.ThreadPoolExecutor(32) as pool,
    ):
        list(pool.map(work, range(2, 34)))
    assert len(nearkin.load(tmp_path / "m")) == 34


def test_reads_go_on_during_a_refit(path, monkeypatch):
    begun, released, refitted = threading.Event(), threading.Event(), settling.refitted
    monkeypatch.setattr(
        settling, "refitted", lambda *given: (begun.set(), released.wait(60), refitted(*given))[2]
    )
    with (
        local(nearkin.open(path), writable=True) as client,
        concurrent.futures.ThreadPoolExecutor(60) as pool,
    ):
        writes = [pool.submit(client.post, "/forget", json={"ids": [0]})]
        assert begun.wait(60)
        writes += [pool.submit(client.post, "/remove", json={"ids": [id]}) for id in range(1, 50)]
        assert client.post("/similar", json={"id": 0}).status_code == 200
        assert len(nearkin.load(path)) == 200
        assert not any(each.done() for each in writes)
        released.set()
        assert {each.result().status_code for each in writes} == {200}


@pytest.mark.parametrize(
    ("route", "request_", "status"),
    [
        ("remove", {"json": {"ids": [1]}}, 403),
        ("refit", {"json": {}}, 403),
        ("similar", {"json": {"id": 1}, "headers": {"host": "other.example:8000"}}, 403),
        ("similar", {"json": {"id": 1}, "headers": {"origin": "http://localhost:9"}}, 403),
        ("similar", {"json": {"id": 1}, "headers": {"origin": "null"}}, 403),
        ("similar", {"json": {"id": 1}, "headers": {"sec-fetch-site": "same-site"}}, 403),
        ("similar", {"content": '{"id": 1}'}, 415),
        ("similar", {"json": {"id": 1, "k": 1001}}, 422),
        ("similar", {"json": {}}, 400),
        ("similar", {"json": {"id": True}}, 422),
        ("predict", {"json": {"rows": [ROW] * 10_001}}, 422),
        ("predict", {"json": {"rows": [{"area": 1}]}}, 422),
        ("explain", {"json": {"rows": [ROW] * 1000, "ties": 1000}}, 413),
        ("predict", {"json": " " * guard.MOST_BYTES}, 413),
    ],
)
def test_refusals(path, route, request_, status):
    answer = local(nearkin.open(path)).post(f"/{route}", **request_)
    assert (answer.status_code, len(answer.json()["detail"]) < 200) == (status, True)


def test_a_body_of_no_stated_length_is_cut_off(path):
    with serving(path) as client:
        chunks, headers = (b" " * 2**20 for _ in range(17)), {"content-type": "application/json"}
        assert client.post("/predict", content=chunks, headers=headers).status_code == 413


def test_a_column_that_a_refit_takes_up_can_be_sent():
    with pytest.warns(nearkin.NearkinWarning, match="Set aside 'flag'"):
        model = nearkin.fit({"x": [1, 2, 3], "flag": [0] * 3, "y": list("aab")}, "y", k=1)
    client = local(model, writable=True)
    client.post("/add", json={"rows": [{"x": 1, "flag": 1, "y": "b"}]})
    assert client.post("/refit", json={}).json()["rows"] == 4
    answer = client.post("/predict", json={"rows": [{"x": 1, "flag": 1, "other": 5}]})
    assert answer.json()["rows"][0]["prediction"] == "b"


def test_a_token(path):
    done = CliRunner().invoke(app, ["serve", str(path), "--host", "0.0.0.0"])
    assert (done.exit_code, "needs a token" in done.stderr) == (2, True)
    client = local(nearkin.open(path), token=TOKEN)
    for route in "info", "row", "openapi.json":
        for token, status in ("", 401), ("wrong", 401), (TOKEN, 200):
            headers = {"authorization": f"Bearer {token}", "host": "models.example"}
            assert client.get(f"/{route}", headers=headers).status_code == status


def test_a_failure_logs_no_value(path, monkeypatch, caplog):
    monkeypatch.setattr(nearkin.Model, "similar", lambda _, row, **__: {}[row[HOSTILE]])
    answer = local(nearkin.load(path)).post("/similar", json={"row": ROW | {HOSTILE: "SECRET"}})
    assert (answer.status_code, "KeyError" in caplog.text) == (500, True)
    assert "SECRET" not in caplog.text + answer.text


def test_schemathesis_finds_no_server_error(tmp_path):
    table = messy_table(0, 60).select(list(KINDS)).with_row_index("id")
    model = nearkin.fit(
        table.with_columns(y=np.arange(60) + 0.5), "y", id="id", kinds=KINDS, learn=False
    )
    model.save(tmp_path / "model")
    with serving(tmp_path / "model", "--writable") as client:
        options = "--checks not_a_server_error --max-examples 25 --seed 0 --request-timeout 300"
        command = [
            sys.executable,
            "-c",
            "from schemathesis.cli import schemathesis; schemathesis()",
        ]
        command += ["run", str(client.base_url.join("openapi.json")), *options.split()]
        command += ["--phases", "fuzzing", "--suppress-health-check", "all"]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + (tmp_path / "log").read_text()


@pytest.mark.parametrize("task", ["regress", "classify", "similar"])
def test_the_page(task, page, tmp_path):
    model = nearkin.fit(homes(task), None if task == "similar" else "y", id="id")
    model.save(tmp_path / "model")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.set_default_timeout(300_000)
    with serving(tmp_path / "model", "--token", TOKEN) as client:
        page.goto(str(client.base_url))
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_role("button", name="Open").click()
        page.get_by_label("A stored row's id").fill("7")
        page.get_by_role("button", name="Pick").click()
        assert page.locator("#cases td").first.inner_text() == str(
            model.similar(7)["id"][0] if task == "similar" else 7
        )
        assert float(page.get_by_label("area").first.input_value()) == homes()["area"][7]
        assert (
            "area" in page.locator("#cases td:nth-last-child(2)").first.inner_text()
            or task == "similar"
        )
        page.get_by_label("age").first.fill("old")
        page.get_by_role("button", name="Ask").click()
        page.get_by_role("alert").get_by_text("age").wait_for()
        if task != "similar":
            for name, value in ("area", "0.9"), ("age", ""), (HOSTILE, "p"):
                page.get_by_label(name).first.fill(value)
            page.get_by_role("button", name="Ask").click()
            page.get_by_text("This is stored row").wait_for(state="detached")
            wanted = model.predict_one(ROW | {"area": 0.9, "age": None})
            shown = wanted["prediction"] if task == "classify" else f"{wanted['prediction']:.4g}"
            assert page.locator("#prediction").inner_text() == shown
            assert (HOSTILE if task == "classify" else f"{wanted['low']:.4g}") in page.locator(
                "#interval"
            ).inner_text()
    assert (page.title(), page.locator("img").count()) == ("nearkin", 0)
    assert all(url.startswith(str(client.base_url)) for url in fetched)


def test_another_sites_page_can_neither_read_nor_write(path, page, tmp_path):
    attempt = """async ([address, options]) => {
        try { return await (await fetch(address, options)).text(); } catch { return ""; }
    }"""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with (
        serving(path, "--writable") as client,
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site,
    ):
        threading.Thread(target=site.serve_forever, daemon=True).start()
        remove = {"method": "POST", "body": '{"ids": [1]}'}
        as_json = remove | {"headers": {"Content-Type": "application/json"}}
        page.goto(f"http://127.0.0.1:{site.server_port}")
        for route, options in (
            ("row", {}),
            ("remove", remove | {"mode": "no-cors"}),
            ("remove", as_json),
        ):
            assert page.evaluate(attempt, [str(client.base_url.join(route)), options]) == ""
        site.shutdown()
        assert 1 in nearkin.load(path)
        page.goto(str(client.base_url))  # The same call works from the service's own page.
        assert json.loads(page.evaluate(attempt, ["remove", as_json]))["ids"] == [1]
