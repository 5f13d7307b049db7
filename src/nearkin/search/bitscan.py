"""The scan for metrics that count agreeing columns, where a column fits in one bit.

That is always so for sets, and under Hamming distance where no column has a third value.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import as_int, inline, kernel
from nearkin.kernels.lanes import (
    DOUBLES,
    Lanes,
    as_doubles,
    bits_of,
    count_bits,
    filled,
    load,
    padded,
)
from nearkin.kernels.matrix import Matrix, aligned_zeros, matrix_of, read_row
from nearkin.kernels.threads import StopFlag, run_ranges, stopped
from nearkin.kernels.vectors import Vector
from nearkin.metrics import Metric, protocol
from nearkin.metrics.gauge import Gauge, read_embedded
from nearkin.metrics.matching import Hamming, Jaccard
from nearkin.search.finds import begin, most_found, new_finds, offer, settle
from nearkin.search.keys import STRIP, bits_within, new_measurer
from nearkin.search.protocol import Eligibility, Hits
from nearkin.search.ranking import Names, new_ranking
from nearkin.search.sweep import Share, Sweep

_WORD = 64
_BLOCK_WORDS = 4096  # which stay in the first cache while a batch passes


class Codes(NamedTuple):
    """A bit is set where a value is not its column's first."""

    firsts: Vector  # [padded column]
    seconds: Vector  # the other value, or nothing if any other is as good
    words: NDArray[np.int64]  # [strip, word, row in the strip]


def fits_bits(metric: Metric, rows: NDArray[Any]) -> bool:
    """Tell whether bits can stand for these rows."""
    if (metric.weights != 1).any():
        return False
    return isinstance(metric, Jaccard) or not _has_third_value(matrix_of(rows))


@kernel
def _has_third_value(rows: Matrix) -> bool:
    first, second, values = np.empty(rows.columns), np.empty(rows.columns), np.empty(rows.columns)
    read_row(rows, 0, first)
    read_row(rows, 0, second)
    for row in range(rows.rows):
        read_row(rows, row, values)
        is_third = False
        for column in range(rows.columns):
            value, seen = values[column], second[column]
            is_third |= (seen != first[column]) & (value != seen) & (value != first[column])
            second[column] = seen if value == first[column] else value
        if is_third:
            return True
    return False


class BitScan(Sweep):
    """A sweep over stored bits, whose counts are exact."""

    def __init__(self, metric: Metric, rows: NDArray[Any], ids: NDArray[np.int64]) -> None:
        super().__init__(metric, rows, ids)
        count, columns = rows.shape
        values = np.zeros((2, padded(columns, _WORD)))
        if is_hamming := isinstance(metric, Hamming):
            values[:, :columns] = rows.min(axis=0), rows.max(axis=0)
        words = aligned_zeros((-(-count // STRIP), values.shape[1] // _WORD, STRIP), np.int64)
        self._codes = Codes(values[0], values[1] if is_hamming else values[1, :0], words)
        run_ranges(
            lambda *part: _encode_rows(self._codes, matrix_of(rows), *part), count, rows.size
        )

    def _cycles(self, queries: int) -> float:
        return (queries + 6) * len(self._rows) * (self._rows.shape[1] + 256) / 400 + queries * 5000

    def _pass(self, share: Share, rules: Eligibility, hits: Hits, stop: StopFlag) -> None:
        _scan(self._metric, self._codes, self._gauge, self._names, share, rules, hits, stop)


@inline
def _differing(values: Vector, others: Vector, word: int) -> int:
    bits = 0
    for start in range(0, _WORD, DOUBLES):
        place = word * _WORD + start
        bits |= bits_of(load(values, place) != load(others, place)) << start
    return bits


@kernel
def _encode_rows(codes: Codes, rows: Matrix, start: int, stop: int) -> None:
    values = np.zeros(len(codes.firsts))
    for row in range(start, stop):
        read_row(rows, row, values)
        for word in range(codes.words.shape[1]):
            codes.words[row // STRIP, word, row % STRIP] = _differing(values, codes.firsts, word)


@kernel
def _scan(
    metric: Metric,
    codes: Codes,
    gauge: Gauge,
    names: Names,
    share: Share,
    rules: Eligibility,
    hits: Hits,
    stop: StopFlag,
) -> None:
    count, width = share.last - share.first, codes.words.shape[1]
    room, block = (
        most_found(hits.ids.shape[1]) + STRIP,
        (_BLOCK_WORDS // STRIP // width + 1) * STRIP,
    )
    ranking, finds = new_ranking(names, rules, hits), new_finds(count, count, room)
    measurer = new_measurer(gauge, share.rows, share.queries, room)
    asked, prepared = np.zeros((count, 2, width), np.int64), np.empty(count)
    values, members = np.zeros(len(codes.firsts)), np.empty(block, np.int32)
    for slot in range(count):
        placed = read_embedded(gauge, share.queries, share.first + slot, True, values, values)
        begin(metric, measurer, ranking, finds, slot, share.first + slot, placed)
        prepared[slot] = protocol.prepare(metric, values)
        for word in range(width):
            asked[slot, 0, word] = _differing(values, codes.firsts, word)
            if len(codes.seconds):  # A value that no row has differs from them all.
                asked[slot, 1, word] = asked[slot, 0, word] & _differing(
                    values, codes.seconds, word
                )
    for first in range(share.start, share.stop, block):
        if stopped(stop):
            return
        for place in range(block):
            members[place] = first + place
        for slot in range(count):
            for start in range(first, min(first + block, share.stop), STRIP):
                keys = _keys(metric, codes.words[start // STRIP], asked[slot], prepared[slot])
                bits = bits_within(keys, finds.limits[slot])
                if bits := bits & ((1 << min(share.stop - start, STRIP)) - 1):
                    query, place = share.first + slot, start - first
                    offer(metric, measurer, ranking, finds, slot, query, keys, bits, members, place)
    for slot in range(count):
        settle(metric, measurer, ranking, finds, slot, share.first + slot)


@inline
def _take(counts: Any, words: Lanes, own: int, foreign: int) -> Any:
    return counts[0] + count_bits((words ^ own) | foreign), counts[1] + count_bits(words & own)


@inline
def _keys(
    metric: Metric, strip: NDArray[np.int64], query: NDArray[np.int64], prepared: float
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The two counts are what these metrics' terms add up to."""
    first = second = third = fourth = filled(as_int(0)), filled(as_int(0))
    for word in range(len(strip)):
        words, own, foreign = strip[word], query[0, word], query[1, word]
        first = _take(first, load(words, 0), own, foreign)
        second = _take(second, load(words, DOUBLES), own, foreign)
        third = _take(third, load(words, 2 * DOUBLES), own, foreign)
        fourth = _take(fourth, load(words, 3 * DOUBLES), own, foreign)
    return (
        protocol.key(metric, as_doubles(first[0]), as_doubles(first[1]), prepared),
        protocol.key(metric, as_doubles(second[0]), as_doubles(second[1]), prepared),
        protocol.key(metric, as_doubles(third[0]), as_doubles(third[1]), prepared),
        protocol.key(metric, as_doubles(fourth[0]), as_doubles(fourth[1]), prepared),
    )
