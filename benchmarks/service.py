"""The service beside FastAPI around a scikit-learn pipeline, and under mixed reads and writes."""

import argparse
import asyncio
import contextlib
import json
import multiprocessing
import socket
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import uvicorn
from fastapi import FastAPI
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin
from benchmarks.real_tables import DEVELOPMENT, HELD_OUT
from nearkin.serve import listening

_TABLES, _CLIENTS = ("adult", "California", "Saratoga"), 32


def serve_ours(path: Path, pipe: Any) -> None:
    """Serve a model file, and send the port down the pipe."""
    address, run = listening(path, "127.0.0.1", 0, True, None)
    pipe.send(int(address.rpartition(":")[2]))
    run()


def serve_theirs(frame: pd.DataFrame, pipe: Any) -> None:
    """Likewise for a pipeline that predicts the column y."""
    features, app = frame.drop(columns="y"), FastAPI()
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), list(features.select_dtypes("number"))),
        remainder=OneHotEncoder(handle_unknown="ignore"),
        sparse_threshold=0,
    )
    is_numeric = pd.api.types.is_numeric_dtype(frame["y"])
    last = KNeighborsRegressor(10) if is_numeric else KNeighborsClassifier(10)
    pipeline = make_pipeline(encoder, last).fit(features, frame["y"])

    @app.post("/predict")
    async def predict(body: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
        """It is quicker on the event loop than on threads."""
        answers = pipeline.predict(pd.DataFrame(body["rows"]).fillna(np.nan))
        return {"rows": [{"prediction": each} for each in answers.tolist()]}

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    pipe.send(listener.getsockname()[1])
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([listener])


@contextlib.contextmanager
def running(target: Any, subject: Any) -> Iterator[int]:
    """Run a server in another process, and give its port."""
    ours, theirs = (context := multiprocessing.get_context("spawn")).Pipe()
    (process := context.Process(target=target, args=(subject, theirs))).start()
    try:
        yield ours.recv()
    finally:
        process.kill()
        process.join()


async def _load(port: int, clients: int, seconds: float, turn: Any) -> float:
    """Give the requests a second. The client is bare, so that it leaves the cores to the server."""
    sent, start = 0, time.perf_counter()

    async def client(number: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)

        async def post(route: str, body: Any) -> Any:
            nonlocal sent
            text, sent = json.dumps(body), sent + 1
            head = f"POST /{route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
            writer.write(f"{head}\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode())
            reply = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(
                int(reply.partition(b"content-length:")[2].split()[0])
            )
            assert reply.startswith(b"HTTP/1.1 200"), answer
            return json.loads(answer)

        while time.perf_counter() - start < seconds:
            await turn(post, number, sent)
        writer.close()

    await asyncio.gather(*map(client, range(clients)))
    return sent / (time.perf_counter() - start)


def _rates(port: int, queries: list[Any]) -> list[float]:
    async def turn(post: Any, _: int, sent: int) -> None:
        await post("predict", {"rows": [queries[sent % len(queries)]]})

    runs = (_CLIENTS, 2), (1, 1), (1, 3), (_CLIENTS, 3)
    return [asyncio.run(_load(port, clients, seconds, turn)) for clients, seconds in runs][2:]


def _mixed(path: Path, seconds: float) -> None:
    """Each client writes rows far from the others', so every answer is known."""
    x = np.arange(-50_000, 0)
    plain = {"k": 1, "metric": "euclidean", "scale": "none", "task": "regress", "learn": False}
    nearkin.fit({"id": x, "x": x, "y": x}, "y", id="id", **plain).save(path)
    latest = {}

    async def turn(post: Any, number: int, sent: int) -> None:
        async def answer(x: int) -> float:
            return (await post("predict", {"rows": [{"x": x}]}))["rows"][0]["prediction"]

        row, old = (
            {"id": sent * _CLIENTS + number, "x": 1000 * (number + 1), "y": sent},
            latest.get(number),
        )
        await post("add", {"rows": [row]})
        if old:
            assert await answer(row["x"]) == (old["y"] + sent) / 2
            await post("remove", {"ids": [old["id"]]})
        latest[number] = row
        assert await answer(row["x"]) == sent
        assert await answer(steady := -1 - sent % 50_000) == steady

    with running(serve_ours, path) as port:
        rate = asyncio.run(_load(port, _CLIENTS, seconds, turn))
    assert set(nearkin.load(path).remove(where="id >= 0")) == {row["id"] for row in latest.values()}
    print(f"{_CLIENTS} clients, {seconds:g} s, two writes in five: {rate:.0f} a second, all right")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.service", description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of mixed reads and writes")
    seconds = parser.parse_args().seconds
    warnings.simplefilter("ignore", nearkin.NearkinWarning)
    print(f"| Table | Rows | One client | {_CLIENTS} clients |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        for name in _TABLES:
            frame = (DEVELOPMENT | HELD_OUT)[name]().sample(frac=1, random_state=0)
            queries = json.loads(frame[:300].drop(columns="y").to_json(orient="records"))
            nearkin.fit(frame[300:], "y").save(path)
            rates = []
            for target, subject in (serve_ours, path), (serve_theirs, frame[300:]):
                with running(target, subject) as port:
                    rates.append(_rates(port, queries))
            cells = (
                f"{ours:.0f} a second, {ours / theirs:.1f}x"
                for ours, theirs in zip(*rates, strict=True)
            )
            print(f"| {name} | {len(frame) - 300:,} | {' | '.join(cells)} |", flush=True)
        _mixed(path, seconds)


if __name__ == "__main__":
    main()
