"""Chain identical rows together, so that a search measures each distinct row once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, inline, inner, kernel
from nearkin.kernels.matrix import Matrix, matrix_of, read_row
from nearkin.kernels.threads import run_ranges

NO_TWIN = -1
NO_TWINS = np.empty(0, np.int32)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def chain_twins(
    rows: NDArray[Any], ids: NDArray[np.int64]
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Give the first row of each set of identical ones, and for each row its next twin.

    A chain runs in order of id. The second array is empty if no row has a twin.
    """
    digests = digests_of(rows)
    following = np.full(len(rows), NO_TWIN, np.int32)
    leads = np.ones(len(rows), np.bool_)
    table = np.full(1 << (3 * len(rows) // 2).bit_length(), NO_TWIN, np.int32)
    by_id = np.argsort(ids, kind="stable")
    _link(matrix_of(rows), by_id, digests, table, following, leads)
    del by_id, table
    firsts = np.flatnonzero(leads).astype(np.int32)
    return firsts, following if len(firsts) < len(rows) else NO_TWINS


def digests_of(rows: NDArray[Any]) -> NDArray[np.int64]:
    """Give a number for each row that depends on its values alone, and is seldom another's."""
    digests = np.empty(len(rows), np.int64)
    run_ranges(
        lambda start, stop: _digest(matrix_of(rows), start, stop, digests), len(rows), rows.size
    )
    return digests


@inline
def _scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(32))) * _GOLDEN
    return bits ^ (bits >> np.uint64(29))


@kernel
def _digest(rows: Matrix, start: int, stop: int, digests: NDArray[np.int64]) -> None:
    values = np.empty(rows.columns)
    for row in range(start, stop):
        read_row(rows, row, values)
        digest = np.uint64(0)
        for column in range(rows.columns):
            bits = np.float64(values[column] + 0.0).view(np.uint64)  # Adding turns -0 into 0.
            digest += _scramble(_scramble(bits + np.uint64(column) * _GOLDEN))
        digests[row] = _scramble(digest) >> np.uint64(1)


@inner
def _identical(rows: Matrix, row: int, other: int, values: NDArray[np.float64]) -> bool:
    read_row(rows, row, values[0])
    read_row(rows, other, values[1])
    same = True
    for column in range(rows.columns):
        same &= values[0, column] == values[1, column]
    return same


@kernel
def _link(
    rows: Matrix,
    by_id: NDArray[np.int64],
    digests: NDArray[np.int64],
    table: NDArray[np.int32],
    following: NDArray[np.int32],
    leads: NDArray[np.bool_],
) -> None:
    """Put each row, from the highest id down, at the head of its chain in a hash table."""
    values, mask = np.empty((2, rows.columns)), len(table) - 1
    for place in range(rows.rows - 1, -1, -1):
        row = by_id[place]
        slot = as_int(digests[row]) & mask
        while table[slot] != NO_TWIN:
            head = as_int(table[slot])
            if digests[head] == digests[row] and _identical(rows, row, head, values):
                following[row], leads[head] = head, False
                break
            slot = (slot + 1) & mask
        table[slot] = row
