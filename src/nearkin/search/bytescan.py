"""The scan for Manhattan distance: screen in bytes, and confirm in float64.

Values are clipped to a range and rounded to one grid. Clipping brings no two values farther apart,
and the rounding errors are measured. So by the triangle inequality, a distance is at least the sum
of the codes' differences less both vectors' errors.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.caching import is_compiled
from nearkin.kernels.compiling import as_int, inline, inner, kernel
from nearkin.kernels.differences import byte_differences
from nearkin.kernels.lanes import (
    DOUBLES,
    filled,
    load,
    lowest_bit,
    maximum,
    minimum,
    nearest_whole,
    padded,
    store,
    total,
)
from nearkin.kernels.matrix import Matrix, aligned_zeros, matrix_of, read_row
from nearkin.kernels.threads import StopFlag, run_ranges, stopped
from nearkin.kernels.vectors import Vector
from nearkin.metrics import Metric
from nearkin.metrics.gauge import Gauge
from nearkin.search.keys import STRIP, bits_within, new_measurer
from nearkin.search.protocol import Eligibility, Hits
from nearkin.search.ranking import Names, cutoff, new_ranking
from nearkin.search.sweep import Share, Sweep, confirm_eligible

_TOP = 255
_SAMPLED_VALUES = 1 << 17
_BLOCK_BYTES = 1 << 15  # of codes, which stay in the first cache while a batch passes


class Grid(NamedTuple):
    """A code is (value - low) * factor, and a distance of 1 is `steps` between codes."""

    lows: Vector  # [padded column]
    factors: Vector
    steps: float


class Codes(NamedTuple):
    """Eight columns to a word."""

    words: NDArray[np.int64]  # [strip, word, row in the strip]
    allowances: NDArray[np.int64]  # [padded row]: minus its rounding errors, in whole steps


def _sample(rows: NDArray[Any]) -> NDArray[np.float64]:
    count = min(max(_SAMPLED_VALUES // rows.shape[1], 64), 1024)
    return rows[:: len(rows) // count + 1].astype(np.float64)


def _fit_grid(metric: Metric, sample: NDArray[np.float64]) -> Grid:
    ordered, trimmed = np.sort(sample, axis=0), len(sample) // 200  # Outliers would coarsen it.
    lows, highs = ordered[trimmed], ordered[-1 - trimmed]
    steps = _TOP / max(float(((highs - lows) * metric.weights).max()), 1e-100)
    spare = 0, -len(lows) % DOUBLES
    return Grid(np.pad(lows, spare), np.pad(metric.weights * steps, spare), steps)


def is_fine_enough(metric: Metric, rows: NDArray[Any]) -> bool:
    """Tell whether bytes would rule out most rows, as they cannot in tight clusters."""
    sample, columns = _sample(rows), rows.shape[1]
    grid, passing = _fit_grid(metric, sample), []
    scaled = (sample - grid.lows[:columns]) * grid.factors[:columns]
    clipped = scaled.clip(0, _TOP)
    for query in range(0, len(sample), len(sample) // 6 + 1):
        nearest = np.delete(np.abs(scaled - scaled[query]).sum(axis=1), query).min(initial=np.inf)
        passing.append(np.sum(np.abs(clipped - clipped[query]).sum(axis=1) < nearest + columns / 2))
    return bool(np.mean(passing) < 4 + len(sample) / 50)


class ByteScan(Sweep):
    """A sweep over stored codes."""

    def __init__(self, metric: Metric, rows: NDArray[Any], ids: NDArray[np.int64]) -> None:
        super().__init__(metric, rows, ids)
        self._grid, count = _fit_grid(metric, _sample(rows)), padded(len(rows), STRIP)
        shape = count // STRIP, len(self._grid.lows) // DOUBLES, STRIP
        self._codes = Codes(aligned_zeros(shape, np.int64), aligned_zeros((count,), np.int64))
        run_ranges(
            lambda start, stop: _encode_rows(self._grid, matrix_of(rows), start, stop, self._codes),
            len(rows),
            rows.size,
        )

    @staticmethod
    def is_compiled() -> bool:
        """Tell whether a search has been run on this machine before."""
        return is_compiled(_scan)

    def _cycles(self, queries: int) -> float:
        return (queries + 6) * len(self._rows) * (self._rows.shape[1] + 16) / 80 + queries * 20_000

    def _pass(self, share: Share, rules: Eligibility, hits: Hits, stop: StopFlag) -> None:
        _scan(self._grid, self._codes, self._gauge, self._names, share, rules, hits, stop)


@inner
def _encode(grid: Grid, matrix: Matrix, row: int, values: Vector, out: NDArray[np.uint8]) -> int:
    """Give more than the sum of the rounding errors."""
    read_row(matrix, row, values)
    errors = filled(0.0)
    for start in range(0, len(values), DOUBLES):
        scaled = (load(values, start) - load(grid.lows, start)) * load(grid.factors, start)
        clipped = minimum(maximum(scaled, 0.0), _TOP)
        errors += abs(clipped - nearest_whole(clipped))
        store(out, start, nearest_whole(clipped))
    return math.ceil(total(errors) + 0.01)


@kernel
def _encode_rows(grid: Grid, rows: Matrix, start: int, stop: int, codes: Codes) -> None:
    values, words = np.zeros(len(grid.lows)), np.empty(len(grid.lows) // DOUBLES, np.int64)
    as_bytes = words.view(np.uint8)
    for row in range(start, stop):
        codes.allowances[row] = -_encode(grid, rows, row, values, as_bytes)
        for word in range(len(words)):
            codes.words[row // STRIP, word, row % STRIP] = words[word]


@kernel
def _scan(
    grid: Grid,
    codes: Codes,
    gauge: Gauge,
    names: Names,
    share: Share,
    rules: Eligibility,
    hits: Hits,
    stop: StopFlag,
) -> None:
    count, width = share.last - share.first, len(grid.lows)
    room = max(_BLOCK_BYTES // (width * STRIP), 1) * STRIP
    ranking, measurer = (
        new_ranking(names, rules, hits),
        new_measurer(gauge, share.rows, share.queries, room + STRIP),
    )
    words, values = np.empty((count, width // DOUBLES), np.int64), np.zeros(width)
    errors, chosen = np.empty(count, np.int64), np.empty(room + STRIP, np.int32)
    for slot in range(count):
        errors[slot] = _encode(
            grid, share.queries, share.first + slot, values, words[slot].view(np.uint8)
        )
    start, length = share.start, STRIP
    while start < share.stop and not stopped(stop):
        end = min(start + length, share.stop)
        for slot in range(count):
            query, found = share.first + slot, 0
            farthest = cutoff(ranking, query)[0] * grid.steps * (1 + gauge.doubt)
            limit = as_int(min(farthest, _TOP * width)) + errors[slot] + 1
            for first in range(start, end, STRIP):
                bits = _passing(codes, first, words[slot], limit) & (
                    (1 << min(end - first, STRIP)) - 1
                )
                found = _add_marked(bits, first, chosen, found)
            if found:
                confirm_eligible(measurer, ranking, query, chosen[:found], chosen)
        # With no limit yet every row passes, so the first blocks are short.
        start, length = end, min(2 * length, room)


@inline
def _add_marked(bits: int, start: int, chosen: NDArray[np.int32], count: int) -> int:
    """List the places of the bits that are set, counting from `start`, and give the new count."""
    while bits:
        chosen[count] = start + lowest_bit(bits)
        count, bits = count + 1, bits & (bits - 1)
    return count


@inline
def _passing(codes: Codes, start: int, query: NDArray[np.int64], limit: int) -> int:
    """Give a bit for each row of a strip whose least distance is within the limit."""
    strip, allowances = codes.words[start // STRIP], codes.allowances
    first, second = load(allowances, start), load(allowances, start + DOUBLES)
    third, fourth = load(allowances, start + 2 * DOUBLES), load(allowances, start + 3 * DOUBLES)
    for word in range(len(query)):
        first += byte_differences(load(strip[word], 0), query[word])
        second += byte_differences(load(strip[word], DOUBLES), query[word])
        third += byte_differences(load(strip[word], 2 * DOUBLES), query[word])
        fourth += byte_differences(load(strip[word], 3 * DOUBLES), query[word])
    return bits_within((first, second, third, fourth), limit)
