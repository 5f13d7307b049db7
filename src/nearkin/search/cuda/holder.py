"""A card as an index's device. Rows stay where they were given: on the card, or on the host."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.metrics import Metric
from nearkin.search import checks
from nearkin.search.cuda.card import Card
from nearkin.search.cuda.method import CardScan
from nearkin.search.holders import Array, Arrays, Holder, Piece
from nearkin.search.protocol import PlannedMethod

_FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64
_READABLE = *_FLOATS, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64


class CardHolder(Holder):
    """Takes what the processor takes, and any library's arrays on a GPU."""

    unplanned = "auto"

    def __init__(self, device: str, card: Card) -> None:
        self.device, self._card = device, card

    def as_numbers(self, values: Any, name: str) -> Array:
        if not checks.is_on_card(values):
            return super().as_numbers(values, name)
        is_tensor = isinstance(values, torch.Tensor)
        if not is_tensor and min(getattr(values, "strides", None) or [0]) < 0:
            values = values.copy()  # PyTorch aborts on an array that runs backwards.
        tensor = values.detach() if is_tensor else torch.from_dlpack(values)
        if tensor.is_complex() or tensor.layout != torch.strided:
            raise InputError(f"The {name} must be a dense array of real numbers.")
        if tensor.dtype == torch.bool:
            tensor = tensor.view(torch.uint8)
        tensor = tensor.resolve_neg().to(self._card.place)
        return tensor if tensor.dtype in _READABLE else tensor.double()

    def check_values(self, array: Array, metric: Metric, name: str) -> None:
        if not isinstance(array, torch.Tensor):
            super().check_values(array, metric, name)
        elif array.is_floating_point() and len(array):
            within = _sizes(array) <= metric.largest_value
            if not within.all():
                row = int(within.to(torch.uint8).argmin())
                checks.refuse_row(self.on_host(array[row]), row, metric, name)

    def keep(self, rows: Array, copy: bool) -> Array:
        if not isinstance(rows, torch.Tensor):
            return super().keep(rows, copy)
        return rows.clone(memory_format=torch.contiguous_format) if copy else rows

    def on_host(self, array: Array) -> NDArray[Any]:
        if not isinstance(array, torch.Tensor):
            return super().on_host(array)
        array = array.cpu()
        return (array.float() if array.dtype in _FLOATS[:2] else array).numpy()

    def like(self, rows: Array, others: Array) -> Array:
        if not isinstance(others, torch.Tensor):
            return super().like(self.on_host(rows), others)
        rows = self._card.upload(rows)
        if rows.dtype == others.dtype:
            return rows
        cast = rows.to(others.dtype)
        return cast if cast.double().equal(rows.double()) else rows

    def join(self, parts: list[Array]) -> Array:
        if not isinstance(parts[0], torch.Tensor):
            return super().join(parts)
        alike = len({part.dtype for part in parts}) == 1  # PyTorch would promote int64 to float32.
        return torch.cat(parts if alike else [part.double() for part in parts])

    def shown(self, pieces: list[Piece], columns: int) -> Any:
        return self.keep(self.on_host(super().shown(pieces, columns)), copy=False)

    def method(
        self,
        metric: Metric,
        rows: Array,
        ids: NDArray[np.int64],
        wanted: str,
        found: Arrays | None = None,
    ) -> PlannedMethod:
        if wanted != "auto":
            raise InputError(f"A GPU has one method, so it cannot be {wanted!r}. Use 'auto'.")
        return CardScan(self._card, metric, rows, ids)


def _sizes(rows: torch.Tensor) -> torch.Tensor:
    """Give the largest size of a value in each row, or NaN, with no copy of the rows."""
    return torch.linalg.vector_norm(rows, torch.inf, dim=1).double()
