"""The metrics that a card can search, each with the processor's arithmetic, bit for bit.

Each also tells the screen how to read its distance as a *score*, |b|²/2 - a·b or just -a·b, where
a is the query and b the row, both embedded and taken about a centre.
"""

from typing import Any

import torch
import triton
import triton.language as tl

from nearkin.errors import InputError
from nearkin.metrics import Metric, cosine, euclidean, inner_product
from nearkin.search.cuda.vectors import (
    Vectors,
    product,
    reader_of,
    squared_difference,
    stored_reader,
    stretched,
    sum_of,
    vectors_of,
)

PAIRS = 16  # that one warp measures
EXACTLY: dict[str, Any] = {"num_warps": 1, "enable_fp_fusion": False}
_TINY, _NEAR = tl.constexpr(cosine.TINY), tl.constexpr(cosine.NEAR)
_HUGE, _STEP = tl.constexpr(1 / cosine.TINY), tl.constexpr(cosine.TINY**0.5)


@triton.jit
def _euclidean(
    queries: tl.tuple, asked: tl.tensor, rows: tl.tuple, chosen: tl.tensor, width: tl.tensor
) -> tl.tensor:
    query, row = stored_reader(queries, asked), stored_reader(rows, chosen)
    return tl.sqrt(sum_of(squared_difference, query, row, width))


@triton.jit
def _inner_product(
    queries: tl.tuple, asked: tl.tensor, rows: tl.tuple, chosen: tl.tensor, width: tl.tensor
) -> tl.tensor:
    return 0.0 - sum_of(product, stored_reader(queries, asked), stored_reader(rows, chosen), width)


@triton.jit
def _cosine(
    queries: tl.tuple, asked: tl.tensor, rows: tl.tuple, chosen: tl.tensor, width: tl.tensor
) -> tl.tensor:
    query, row = stored_reader(queries, asked), stored_reader(rows, chosen)
    prepared, squared = tl.load(queries.squares + asked), tl.load(rows.squares + chosen)
    # A zero vector's dot product is 0, which any length turns into a distance of 1.
    prepared, squared = tl.where(prepared > 0, prepared, 1.0), tl.where(squared > 0, squared, 1.0)
    distances = 1 - sum_of(product, query, row, width) / tl.sqrt(prepared * squared)
    if tl.min(distances) < _NEAR:
        apart = sum_of(
            squared_difference, query, stretched(row, tl.sqrt(prepared / squared)), width
        )
        distances = tl.where(distances < _NEAR, apart / (2 * prepared), distances)
    return tl.minimum(distances, 2.0)


@triton.jit(do_not_specialize=["count"])
def _find_lengths(
    matrix: tl.tuple, count: tl.tensor, width: tl.tensor, PAIRS: tl.constexpr
) -> None:
    chosen = tl.minimum(tl.program_id(0) * PAIRS + tl.arange(0, PAIRS), count - 1)
    boosts, squares = tl.full((PAIRS,), 1, tl.float64), tl.zeros((PAIRS,), tl.float64)
    tries = 0
    while tries < 4:
        reader = reader_of(matrix, chosen, boosts)
        squares = sum_of(product, reader, reader, width)
        fits = (squares >= _TINY) & (squares <= _HUGE)
        if tries < 3:
            boosts = tl.where(fits, boosts, tl.where(squares > 1, boosts * _STEP, boosts / _STEP))
        tries += 1 + 4 * tl.min(fits.to(tl.int32))
    tl.store(matrix.boosts + chosen, boosts)
    tl.store(matrix.squares + chosen, squares)


class CardMetric:
    """Euclidean distance, and what the others change of it."""

    distance: Any = staticmethod(_euclidean)
    is_centred = True  # If not, the score has no |b|²/2 and a query's length is only its unit.

    def prepare(self, values: torch.Tensor) -> Vectors:
        """Do each vector's share of `distance` once."""
        return vectors_of(values)

    def halves(self, vectors: Vectors, lengths: torch.Tensor) -> torch.Tensor:
        """Give each vector's own term, from its length about the centre."""
        return lengths * lengths / 2

    def reach(self, distances: torch.Tensor, doubt: float) -> torch.Tensor:
        """Bound the score, plus the query's half, of any row measured at this distance or less."""
        return distances * distances * (0.5 + doubt)


class _Cosine(CardMetric):
    """The embedded vectors are of length 1, or else 0."""

    distance = staticmethod(_cosine)

    def prepare(self, values: torch.Tensor) -> Vectors:
        count, width = values.shape
        boosts, squares = (values.new_empty(count, dtype=torch.float64) for _ in range(2))
        vectors = vectors_of(values)._replace(boosts=boosts, squares=squares)
        _find_lengths[(triton.cdiv(count, PAIRS),)](vectors, count, width, PAIRS, **EXACTLY)
        return vectors

    def halves(self, vectors: Vectors, lengths: torch.Tensor) -> torch.Tensor:
        # A zero vector is at 1 from all, which is a half more than its place implies.
        return super().halves(vectors, lengths) + 0.5 * torch.as_tensor(vectors.squares == 0)

    def reach(self, distances: torch.Tensor, doubt: float) -> torch.Tensor:
        return super().reach((2 * distances).sqrt() + doubt, doubt)


class _InnerProduct(CardMetric):
    """The score is the distance, whose own rounding is within the screen's allowance."""

    distance = staticmethod(_inner_product)
    is_centred = False

    def halves(self, vectors: Vectors, lengths: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(lengths)

    def reach(self, distances: torch.Tensor, doubt: float) -> torch.Tensor:
        return distances


_BY_KIND = {
    euclidean.Euclidean: CardMetric(),
    cosine.Cosine: _Cosine(),
    inner_product.InnerProduct: _InnerProduct(),
}


def card_metric(metric: Metric) -> CardMetric:
    """Give a metric's form for the card."""
    if type(metric) not in _BY_KIND:
        raise InputError(
            "The device 'cuda' has only unweighted euclidean, cosine and inner_product."
        )
    return _BY_KIND[type(metric)]
