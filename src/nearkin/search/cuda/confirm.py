"""Measure listed rows in float64, and rank them by distance and then by id."""

from typing import Any

import torch
import triton
import triton.language as tl

from nearkin.search.cuda.metrics import EXACTLY, PAIRS
from nearkin.search.cuda.ranks import first_k
from nearkin.search.cuda.vectors import Vectors

BYTES_PER_PLACE = 96  # of a list, counting what the sorts need


def best_of(
    distance: Any,
    queries: Vectors,
    rows: Vectors,
    ids: torch.Tensor,
    lists: torch.Tensor,
    sizes: torch.Tensor,
    k: int,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Give the ids and distances of each list's first k. An empty place is at infinity."""
    count, room = lists.shape
    names, distances = (
        ids.new_empty((count, room)),
        ids.new_empty((count, room), dtype=torch.float64),
    )
    _measure[(count * triton.cdiv(room, PAIRS),)](
        distance, queries, rows, ids, lists, sizes, names, distances, room, rows.data.shape[1],
        PAIRS, **EXACTLY,
    )  # fmt: skip
    return first_k(names, distances, sizes, k)


@triton.jit(do_not_specialize=["room"])
def _measure(
    distance: tl.constexpr,
    queries: tl.tuple,
    rows: tl.tuple,
    ids: tl.tensor,
    lists: tl.tensor,
    sizes: tl.tensor,
    names: tl.tensor,
    distances: tl.tensor,
    room: tl.tensor,
    width: tl.tensor,
    PAIRS: tl.constexpr,
) -> None:
    parts = tl.cdiv(room, PAIRS)
    query, first = tl.program_id(0) // parts, tl.program_id(0) % parts * PAIRS
    size, slots = tl.minimum(tl.load(sizes + query), room), first + tl.arange(0, PAIRS)
    places = query.to(tl.int64) * room + slots
    chosen, measured = tl.load(lists + places, slots < size, 0), tl.zeros((PAIRS,), tl.float64)
    if first < size:
        measured = distance(queries, query + tl.zeros_like(chosen), rows, chosen, width)
    tl.store(distances + places, tl.where(slots < size, measured, float("inf")), slots < room)
    tl.store(names + places, tl.load(ids + chosen), slots < room)
