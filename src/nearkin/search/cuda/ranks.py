"""Select and rank within many short lists, where PyTorch's radix passes are slow."""

import torch
import triton
import triton.language as tl

_QUERIES, _DEPTH = 16, 128  # of a tile of values to select from
_MOST_COUNTED = 512  # places in a list, as counting takes their square


def kth_least(values: torch.Tensor, k: int) -> torch.Tensor:
    """Give the k-th least in each column of a packed [value, query]."""
    size, count = values.shape
    keys = values.view(torch.int32 if values.dtype == torch.float else torch.int64)
    found = keys.new_empty(count)
    _bisect[(triton.cdiv(count, _QUERIES),)](
        keys, found, size, count, k, _QUERIES, _DEPTH, enable_fp_fusion=False
    )
    return found.view(values.dtype)


def first_k(
    ids: torch.Tensor, distances: torch.Tensor, sizes: torch.Tensor, k: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Rank each [query, place] by distance and then id. Places past its size are at infinity."""
    count, room = ids.shape
    if room > _MOST_COUNTED:
        ids, by_id = ids.sort()
        distances, order = distances.gather(1, by_id).sort(stable=True)
        return ids.gather(1, order[:, :k]), distances[:, :k]
    ranked = ids.new_empty((count, k)), distances.new_full((count, k), torch.inf)
    _count_ahead[(count,)](
        ids, distances, sizes, *ranked, room, k, 32, num_warps=1, enable_fp_fusion=False
    )
    return ranked


@triton.jit
def _in_order(bits: tl.tensor) -> tl.tensor:
    """Turn a float's bits into an integer that sorts as it does, or turn that back."""
    last: tl.constexpr = bits.dtype.primitive_bitwidth - 1
    return bits ^ ((bits >> last) & ((1 << last) - 1))


@triton.jit(do_not_specialize=["size", "count", "k"])
def _bisect(
    keys: tl.tensor,
    found: tl.tensor,
    size: tl.tensor,
    count: tl.tensor,
    k: tl.tensor,
    QUERIES: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    kind: tl.constexpr = keys.dtype.element_ty
    queries = tl.minimum(tl.program_id(0) * QUERIES + tl.arange(0, QUERIES), count - 1)
    ones = tl.full((QUERIES,), 1, kind)
    low = ones << (kind.primitive_bitwidth - 1)
    for step in range(kind.primitive_bitwidth):
        trial = low ^ (ones << (kind.primitive_bitwidth - 1 - step))
        below = tl.zeros((DEPTH, QUERIES), tl.int32)
        for start in range(0, size, DEPTH):
            places = (start + tl.arange(0, DEPTH))[:, None]
            own = tl.load(keys + places.to(tl.int64) * count + queries[None, :], places < size, 0)
            below += ((_in_order(own) < trial[None, :]) & (places < size)).to(tl.int32)
        low = tl.where(tl.sum(below, 0) < k, trial, low)
    tl.store(found + queries, _in_order(low))


@triton.jit(do_not_specialize=["room", "k"])
def _count_ahead(
    ids: tl.tensor,
    distances: tl.tensor,
    sizes: tl.tensor,
    ranked_ids: tl.tensor,
    ranked_distances: tl.tensor,
    room: tl.tensor,
    k: tl.tensor,
    PLACES: tl.constexpr,
) -> None:
    query = tl.program_id(0).to(tl.int64)
    size, first = tl.minimum(tl.load(sizes + query), room), query * room
    for start in range(0, size, PLACES):
        places = start + tl.arange(0, PLACES)
        own = tl.load(ids + first + places, places < size)
        far = tl.load(distances + first + places, places < size)
        ahead = tl.zeros((PLACES,), tl.int32)
        for other in tl.range(0, size, loop_unroll_factor=4):
            its, as_far = tl.load(ids + first + other), tl.load(distances + first + other)
            ahead += ((as_far < far) | ((as_far == far) & (its < own))).to(tl.int32)
        tl.store(ranked_ids + query * k + ahead, own, (places < size) & (ahead < k))
        tl.store(ranked_distances + query * k + ahead, far, (places < size) & (ahead < k))
