"""The routes. docs/service.md describes them."""

import asyncio
import concurrent.futures
import json
from collections.abc import Callable
from importlib import resources
from typing import Any

import polars as pl
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

import nearkin
from nearkin.errors import FileError, InputError, noted
from nearkin.model import Model, Receipt
from nearkin.serve.batching import Batcher
from nearkin.serve.guard import Guard
from nearkin.serve.shapes import Shapes
from nearkin.tables.frames import as_frame

_ASSETS = {"/": "text/html", "/page.js": "text/javascript", "/page.css": "text/css"}
_MOST_CELLS = 5_000_000  # in an answer


class Problem(BaseModel):
    """Why a request was refused."""

    detail: str


class Changed(BaseModel):
    """The rows that were added or removed, and how many the model then has."""

    ids: list[int | str]
    rows: int
    notes: list[str]


def app_for(model: Model, *, writable: bool = False, token: str | None = None) -> FastAPI:
    """Give an ASGI application. Without a token, it answers only as localhost."""
    problems: Any = {status: {"model": Problem} for status in (400, 401, 403, 413, 415, 422, 503)}
    # FastAPI's own pages load scripts from elsewhere.
    app = FastAPI(
        title="nearkin",
        version=nearkin.__version__,
        docs_url=None,
        redoc_url=None,
        responses=problems,
    )
    app.add_middleware(Guard, token=token)
    app.add_exception_handler(InputError, _refused)
    app.add_exception_handler(RequestValidationError, _invalid)
    shapes = Shapes(model)
    _add_page(app, model, shapes)
    _add_questions(app, model, shapes)
    _add_changes(app, model, shapes, writable)
    if token:
        described = app.openapi()
        described["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        described["security"] = [{"token": []}]
    return app


def _add_page(app: FastAPI, model: Model, shapes: Shapes) -> None:
    def sender(path: str) -> Callable[[], Response]:
        text = resources.files(__package__).joinpath(path[1:] or "page.html").read_bytes()
        return lambda: Response(text, media_type=_ASSETS[path])

    for path in _ASSETS:
        app.get(path, include_in_schema=False)(sender(path))

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Say that the service is up."""
        return {"status": "ok"}

    @app.get("/info")
    def info() -> dict[str, Any]:
        """Describe the model, and the columns that a query needs."""
        return model.info() | {"needs": model.needed_columns}

    @app.get("/row", response_model=shapes.match)
    def row(id: str | None = None) -> Response:
        """Give the stored row with an id, or any one."""
        return _rows(*noted(lambda: model.row(id, as_polars=True)))


def _add_questions(app: FastAPI, model: Model, shapes: Shapes) -> None:
    batcher = Batcher(model.predict)

    @app.post("/predict", response_model=shapes.prediction)
    async def predict(asked: shapes.predict) -> Response:  # type: ignore[name-defined]
        """Give an answer for each row."""
        if asked.where is asked.coverage is None and asked.abstain is False:
            return _rows(*await batcher(asked.rows))
        options = asked.where, asked.coverage or "auto"
        return await _answered(
            lambda: model.predict(as_frame(asked.rows), *options, abstain=asked.abstain)
        )

    @app.post("/explain", response_model=shapes.neighbour)
    async def explain(asked: shapes.explain) -> Response:  # type: ignore[name-defined]
        """List the cases behind each row's answer."""
        _check_size(len(asked.rows) * (model.k + asked.ties) * (10 + 2 * len(shapes.asked)))
        return await _answered(lambda: model.explain(as_frame(asked.rows), asked.where, asked.ties))

    @app.post("/similar", response_model=shapes.match)
    async def similar(asked: shapes.similar) -> Response:  # type: ignore[name-defined]
        """List the stored rows that are most like one id, several ids, or a new row."""
        subjects = [each for each in (asked.id, asked.ids, asked.row) if each is not None]
        if len(subjects) != 1:
            raise InputError("Give one of id, ids and row.")
        options = {"k": asked.k, "where": asked.where, "columns": asked.columns}
        return await _answered(
            lambda: model.similar(*subjects, **options, as_polars=True, shares=asked.shares)
        )


def _add_changes(app: FastAPI, model: Model, shapes: Shapes, writable: bool) -> None:
    # Writers wait here. In the common pool, those behind a refit could take every reader's thread.
    queue = concurrent.futures.ThreadPoolExecutor(1)

    async def written(work: Callable[[], Any]) -> tuple[Any, list[str]]:
        if not writable:
            raise HTTPException(403, "The service is read-only. Start it with --writable.")
        return await asyncio.get_running_loop().run_in_executor(queue, noted, work)

    async def changed(work: Callable[[], list[Any]]) -> Changed:
        (ids, rows), notes = await written(lambda: (work(), len(model)))
        return Changed(ids=ids, rows=rows, notes=notes)

    @app.post("/add")
    async def add(given: shapes.add) -> Changed:  # type: ignore[name-defined]
        """Store rows: all of them, or none."""
        return await changed(lambda: model.add(given.rows, replace=given.replace))

    @app.post("/remove")
    async def remove(given: shapes.remove) -> Changed:  # type: ignore[name-defined]
        """Erase the rows that meet all that is given."""
        return await changed(lambda: model.remove(**dict(given)))

    @app.post("/forget")
    async def forget(given: shapes.remove) -> Receipt:  # type: ignore[name-defined]
        """Erase rows, and all that was derived from them."""
        return (await written(lambda: model.forget(**dict(given))))[0]

    @app.post("/refit")
    async def refit() -> Changed:
        """Fit afresh to the stored rows. Questions are answered meanwhile."""
        rows, notes = await written(lambda: len(model.refit()))
        return Changed(ids=[], rows=rows, notes=notes)


async def _answered(work: Callable[[], pl.DataFrame]) -> Response:
    return await run_in_threadpool(lambda: _rows(*noted(work)))


def _rows(rows: pl.DataFrame, notes: list[str]) -> Response:
    told = f',"notes":{json.dumps(notes)}' if notes else ""
    if pl.Binary in rows.dtypes:
        rows = rows.with_columns(pl.col(pl.Binary).bin.encode("base64"))
    return Response(f'{{"rows":{rows.write_json()}{told}}}', media_type="application/json")


def _check_size(cells: int) -> None:
    if cells > _MOST_CELLS:
        raise HTTPException(
            413, f"The answer could have over {_MOST_CELLS:,} cells. Send fewer rows."
        )


async def _refused(_: Request, error: Exception) -> Response:
    return _problem(str(error), 503 if isinstance(error, FileError) else 400)


async def _invalid(_: Request, error: Any) -> Response:
    """FastAPI's own answer repeats the input, which may be huge or not JSON."""
    first = error.errors()[0]
    return _problem(f"{'.'.join(map(str, first['loc'][1:])) or 'The body'}: {first['msg']}.", 422)


def _problem(detail: str, status: int) -> Response:
    return JSONResponse({"detail": detail[:2000].encode(errors="replace").decode()}, status)
