"""Decide how rows are projected and which cell each lies in."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.lanes import SINGLES
from nearkin.metrics.gauge import Gauge, embedded_rows
from nearkin.search.cells.kmeans import fit_centres
from nearkin.search.cells.probing import centres_of, homes_of
from nearkin.search.cells.projection import (
    UNPLACED,
    Axes,
    Points,
    Projection,
    fit_axes,
    projected,
    projection_of,
)
from nearkin.search.cells.trials import NO_ROW, Trials
from nearkin.search.scan.sketch import sample_rows

NO_CELL = -1
_CELLS, _SCANNED = 4, 14  # times the root of the row count; the second is a guess
_SAMPLE_A_CELL = 48
_RUN_VALUES = 1 << 22  # projected at one time
_LISTED = 64  # neighbours of each query that helps to choose the width


class Partition(NamedTuple):
    """The part of the cells that takes long to find."""

    axes: Axes
    centres: NDArray[np.float32]  # [cell, padded coordinate]
    homes: NDArray[np.int32]  # [row]: `NO_CELL` for a later twin, or one with no point


def find_partition(
    gauge: Gauge,
    rows: NDArray[Any],
    distinct: NDArray[np.int32],
    drawn: NDArray[np.int32],
    trials: Trials,
) -> Partition:
    """Fit to rows that were not drawn, so that those meet the cells as new queries would."""
    count = max(min(int(_CELLS * math.sqrt(len(distinct))), len(distinct) // 32), SINGLES)
    size = min(len(distinct), _SAMPLE_A_CELL * count + len(drawn))
    sample = np.setdiff1d(np.random.default_rng(0).choice(distinct, size, replace=False), drawn)
    axes = _axes_for(gauge, rows, sample, trials, _SCANNED * math.sqrt(len(distinct)))
    projection, width = projection_of(axes), axes.matrix.shape[1]
    centres = fit_centres(projected(gauge, projection, rows, sample), count, width)
    rounded, homes = centres_of(centres, width), np.full(len(rows), NO_CELL, np.int32)
    for chosen, points in projected_runs(gauge, projection, rows, distinct):
        homes[chosen] = np.where(points.residuals == UNPLACED, NO_CELL, homes_of(rounded, points))
    return Partition(axes, centres, homes)


def projected_runs(
    gauge: Gauge, projection: Projection, rows: NDArray[Any], chosen: NDArray[np.int32]
) -> Iterator[tuple[NDArray[np.int32], Points]]:
    """Project some rows, a run at a time."""
    step = _RUN_VALUES // len(projection.along_tail)
    for start in range(0, len(chosen), step):
        run = chosen[start : start + step]
        yield run, projected(gauge, projection, rows, run)


def _axes_for(
    gauge: Gauge, rows: NDArray[Any], among: NDArray[np.int32], trials: Trials, scanned: float
) -> Axes:
    width = gauge.width
    sample = sample_rows(gauge, rows, among, min(2048 + 6 * width, 8192, (1 << 25) // width))
    truth = trials.truth[: min(128, (1 << 23) // (_LISTED * width))]
    lists = np.stack([each[each != NO_ROW][:_LISTED] for each in truth])
    queries = embedded_rows(gauge, trials.queries, np.arange(len(lists), dtype=np.int32), True)
    neighbours = embedded_rows(gauge, rows, lists.ravel(), False).reshape(*lists.shape, -1)
    return fit_axes(sample[:, :width], queries[:, :width], neighbours[..., :width], scanned)
