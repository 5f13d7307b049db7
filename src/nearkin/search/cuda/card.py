"""A GPU: whether there is one, how much it can hold, and copying to it and from it."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from nearkin.errors import DeviceError
from nearkin.kernels.threads import run_ranges

_OLDEST = 8, 0  # the compute capability that Triton needs
_PIECE_BYTES = 1 << 24  # sent while the next is gathered
_DIRECT_BYTES = 1 << 16  # below this, staging costs more than it saves
# PyTorch can do little with wide unsigned integers.
_STAND_INS = {"uint16": "int32", "uint32": "int64", "uint64": "float64"}


class Card:
    """One GPU, which does one job of ours at a time, so that each can count on its workspace."""

    def __init__(self, place: torch.device) -> None:
        self.place, self._turn = place, threading.RLock()

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Make this the card that kernels run on. What is made is then ready for any stream."""
        with self._turn, torch.cuda.device(self.place):
            try:
                yield
            finally:
                torch.cuda.current_stream().synchronize()

    @functools.cached_property
    def shared_bytes(self) -> int:
        """The fast memory that one block of threads may use."""
        return int(torch.cuda.get_device_properties(self.place).shared_memory_per_block_optin)

    def spare_bytes(self) -> int:
        """Give what can still be allocated, within any limit that the user has set on PyTorch."""
        free, total = torch.cuda.mem_get_info(self.place)
        permitted = total * torch.cuda.get_per_process_memory_fraction(self.place)
        within_reach = min(free + torch.cuda.memory_reserved(self.place), permitted)
        return max(int(within_reach) - torch.cuda.memory_allocated(self.place), 0)

    def upload(self, array: Any) -> torch.Tensor:
        """Give a tensor on this card: the array itself, if it is one."""
        if isinstance(array, torch.Tensor):
            return array.to(self.place)
        name = sent_type(array).name
        if array.nbytes <= _DIRECT_BYTES:
            return torch.from_numpy(np.array(array, name, order="C")).to(self.place)
        target = torch.empty(array.shape, dtype=getattr(torch, name), device=self.place)
        for piece in pieces(len(array), target[0].nbytes, _PIECE_BYTES):
            staged = self._pinned_like(target[piece])
            _copy(array[piece], staged.numpy())
            target[piece].copy_(staged, non_blocking=True)
        return target

    def download(self, *tensors: torch.Tensor) -> list[NDArray[Any]]:
        """Copy small tensors to memory that is scarce, so the copies must not be kept."""
        staged = [self._pinned_like(each) for each in tensors]
        with self.working():
            for target, source in zip(staged, tensors, strict=True):
                target.copy_(source, non_blocking=True)
        return [each.numpy() for each in staged]

    def _pinned_like(self, tensor: torch.Tensor) -> torch.Tensor:
        """PyTorch reuses this memory only once the copy that reads it is done."""
        return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)


def sent_type(array: NDArray[Any]) -> np.dtype[Any]:
    """Give the type that an array's numbers have on a card."""
    return np.dtype(_STAND_INS.get(array.dtype.name, array.dtype))


def pieces(count: int, each_bytes: int, most_bytes: int) -> Iterator[slice]:
    """Cut some items into equal runs that each fit in this much memory, or are one item long."""
    runs = -(-count // max(most_bytes // each_bytes, 1))
    return (slice(run * count // runs, (run + 1) * count // runs) for run in range(runs))


def _copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    """One core copies more slowly than the bus."""

    def task(start: int, stop: int) -> None:
        target[start:stop] = source[start:stop]

    run_ranges(task, len(source), target.nbytes / 16)


def open_card(number: int | None) -> Card:
    """Give the card with this number, or PyTorch's current one, or say what is missing."""
    if torch.version.cuda is None:
        raise DeviceError(
            f"The device 'cuda' needs PyTorch built for CUDA, which {torch.__version__} is not. "
            "Install a CUDA build of it, or use the device 'cpu'."
        )
    if not torch.cuda.is_available():
        raise DeviceError(
            "The device 'cuda' needs an NVIDIA GPU and a driver for CUDA "
            f"{torch.version.cuda}, but PyTorch finds none. Does nvidia-smi show one?"
        )
    number = torch.cuda.current_device() if number is None else number
    if number >= (count := torch.cuda.device_count()):
        raise DeviceError(f"There is no device 'cuda:{number}'. The last is 'cuda:{count - 1}'.")
    if (capability := torch.cuda.get_device_capability(number)) < _OLDEST:
        raise DeviceError(
            f"The device 'cuda' needs compute capability {_OLDEST[0]}.{_OLDEST[1]} or more, but "
            f"the {torch.cuda.get_device_name(number)} has {capability[0]}.{capability[1]}."
        )
    return _card(number)


@functools.cache
def _card(number: int) -> Card:
    return Card(torch.device("cuda", number))
