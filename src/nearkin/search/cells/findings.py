"""What the cells keep in a file, so that a loaded index answers as the saved one did."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.kernels.lanes import SINGLES, padded
from nearkin.metrics import Metric
from nearkin.search.cells.building import NO_CELL, Partition
from nearkin.search.cells.projection import MOST_WIDTH, Axes
from nearkin.search.cells.trials import DEPTHS, NO_ROW, draw_rows
from nearkin.search.holders import Arrays


def as_arrays(partition: Partition, truth: NDArray[np.int32]) -> Arrays:
    """Name each array."""
    axes, centres, homes = partition
    return axes._asdict() | {"centres": centres, "homes": homes, "truth": truth}


def from_arrays(
    arrays: Arrays,
    metric: Metric,
    rows: NDArray[Any],
    distinct: NDArray[np.int32],
    given: NDArray[Any] | None,
) -> tuple[Partition, NDArray[np.int32]]:
    """Undo `as_arrays`, with checks, as the kernels make none."""

    def checked(name: str, kind: type, shape: tuple[int, ...], low: float, high: float) -> Any:
        array = arrays[name]
        if array.shape != shape or not low <= array.min() <= array.max() < high:
            raise InputError(f"It is damaged: its cells' array {name!r} does not fit its rows.")
        return array.astype(kind)

    columns, trials = rows.shape[1] + metric.added_columns, len(draw_rows(distinct))
    width, cells = min(arrays["matrix"].shape[-1], MOST_WIDTH), max(len(arrays["centres"]), SINGLES)
    axes = Axes(
        checked("origin", np.float64, (columns,), -1e308, 1e308),
        checked("scales", np.float64, (2,), 0, 1e308),
        checked("matrix", np.float32, (columns + 1, width), -2, 2),
    )
    if axes.scales[0] < 1e-140:
        raise InputError("It is damaged: its cells have no scale.")
    centres = checked("centres", np.float32, (cells, padded(width, 2 * SINGLES)), -1e12, 1e12)
    homes = np.full(len(rows), NO_CELL, np.int32)
    homes[distinct] = checked("homes", np.int32, (len(rows),), NO_CELL, cells)[distinct]
    shape = trials if given is None else len(given), DEPTHS[0]
    return Partition(axes, centres, homes), checked("truth", np.int32, shape, NO_ROW, len(rows))
