"""Answer the requests that are waiting as one batch, which costs little more than one of them."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable
from typing import Any

import polars as pl
from starlette.concurrency import run_in_threadpool

from nearkin.errors import noted

_Rows = list[dict[str, Any]]
_Outcome = tuple[pl.DataFrame, list[str]] | Exception
_FEW_ROWS = 32  # A larger request would hold the others up.


class Batcher:
    """Nothing waits for company: a batch is whatever came while the last was being answered.

    `answer` must give a row for each row, whatever the others are.
    """

    def __init__(self, answer: Callable[[_Rows], pl.DataFrame]) -> None:
        self._answer = answer
        self._waiting: list[tuple[_Rows, asyncio.Future[_Outcome]]] = []
        self._task: asyncio.Task[None] | None = None

    async def __call__(self, rows: _Rows) -> tuple[pl.DataFrame, list[str]]:
        if len(rows) > _FEW_ROWS:
            return await run_in_threadpool(noted, lambda: self._answer(rows))
        self._waiting.append((rows, future := asyncio.get_running_loop().create_future()))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        if isinstance(outcome := await future, Exception):
            raise outcome
        return outcome

    async def _drain(self) -> None:
        while self._waiting:
            taken, self._waiting = self._waiting, []
            outcomes = await asyncio.to_thread(self._together, [rows for rows, _ in taken])
            for (_, future), outcome in zip(taken, outcomes, strict=True):
                if not future.done():
                    future.set_result(outcome)

    def _together(self, requests: list[_Rows]) -> list[_Outcome]:
        """An error or a note belongs to one request, so then each is answered alone."""
        is_alike = len({frozenset(row) for rows in requests for row in rows}) == 1
        if len(requests) > 1 and is_alike:  # A column that one lacks must not become a gap.
            with contextlib.suppress(Exception):
                answers, notes = noted(lambda: self._answer([*itertools.chain(*requests)]))
                starts = itertools.accumulate(map(len, requests), initial=0)
                if not notes:
                    return [
                        (answers.slice(start, len(rows)), [])
                        for start, rows in zip(starts, requests, strict=False)
                    ]
        return list(map(self._alone, requests))

    def _alone(self, rows: _Rows) -> _Outcome:
        try:
            return noted(lambda: self._answer(rows))
        except Exception as error:  # The request's own task raises it.
            return error
