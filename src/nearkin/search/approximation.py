"""What an approximate index keeps beside its rows: its recall, its queries and its cells."""

import dataclasses
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.search import checks
from nearkin.search.cells import findings
from nearkin.search.cells.approximate import Approximate
from nearkin.search.cells.holder import CellsHolder
from nearkin.search.cells.trials import some_of
from nearkin.search.holders import Arrays
from nearkin.search.segments import Segment, Segments


class Kept(NamedTuple):
    """All that it takes to give the same answers again."""

    recall: float
    queries: NDArray[Any] | None  # that it is calibrated on
    segments: list[tuple[int, Arrays]]  # each one's size, and its cells if it has any
    changes: int


def calibrated(held: Segments, queries: NDArray[Any]) -> Segments:
    """Calibrate every segment, and any built later, on a copy of some of these queries."""
    kept = some_of(queries)

    def again(part: Segment) -> Segment:
        if not isinstance(part.method, Approximate):
            return part
        return dataclasses.replace(part, method=part.method.calibrated(kept))

    holder = CellsHolder(held.holder.recall, kept)
    return held._replace(holder=holder, parts=tuple(map(again, held.parts)))


def kept_of(held: Segments) -> Kept:
    """Take it from segments that have no removed rows."""
    segments = [
        (len(part), findings.as_arrays(*method.findings) if isinstance(method, Approximate) else {})
        for part in held.parts
        for method in [part.method]
    ]
    return Kept(held.holder.recall, cast(CellsHolder, held.holder).queries, segments, held.changes)


def restored(empty: Segments, rows: Any, ids: NDArray[np.int64], kept: Kept) -> Segments:
    """Undo `kept_of`, trusting nothing that it is given."""
    holder, sizes, queries = empty.holder, [size for size, _ in kept.segments], kept.queries
    if sum(sizes) != len(rows) or min(sizes, default=1) < 1:
        raise InputError("It is damaged: its segments do not add up to its rows.")
    holder.check_values(rows := holder.as_numbers(rows, "rows"), empty.metric, "rows")
    if queries is not None:
        queries = checks.as_matrix(checks.as_numbers(queries, "queries"), rows.shape[1], "queries")
        holder.check_values(queries, empty.metric, "queries")
        empty = empty._replace(holder=CellsHolder(holder.recall, queries.copy()))
    rows, ids = holder.keep(rows, copy=False), checks.as_ids(ids, len(rows), 0)
    return empty.restored(rows, ids, kept.segments, int(kept.changes))
