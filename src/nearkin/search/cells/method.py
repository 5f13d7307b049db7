"""The cells as they lie in memory, and the sharing of a search among threads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import kernel
from nearkin.kernels.matrix import matrix_of
from nearkin.kernels.threads import NEVER_STOPPED, StopFlag, run_batches, threads_for
from nearkin.kernels.tiling import MEMBERS, STRIP
from nearkin.metrics.gauge import Gauge
from nearkin.search.cells.building import NO_CELL, Partition, projected_runs
from nearkin.search.cells.codes import blank_tiles, write_points
from nearkin.search.cells.probing import centres_of
from nearkin.search.cells.projection import Points, projected, projection_of
from nearkin.search.cells.trials import NO_ROW
from nearkin.search.cells.walk import POSITION_BITS, Effort, Layout, list_room, search_batch
from nearkin.search.protocol import EVERY_ROW, Eligibility, Hits, blank_hits
from nearkin.search.ranking import Names
from nearkin.search.spooling import in_runs, is_mapped

_BATCH_BYTES = 16 << 20  # one thread's working memory
_LONE = np.zeros(1, np.int32)


class Cells:
    """Searches with whatever effort it is told."""

    def __init__(
        self,
        gauge: Gauge,
        rows: NDArray[Any],
        names: Names,
        distinct: NDArray[np.int32],
        partition: Partition,
    ) -> None:
        (axes, centres, homes), self._rows = partition, _narrowed(rows)
        projection, self.width = projection_of(axes), axes.matrix.shape[1]
        self._axes, self._centres = axes, centres
        # Most indexes have few enough cells that this takes two bytes a row.
        self._homes: NDArray[Any] = homes.astype(np.int16 if len(centres) < 2**15 else np.int32)
        del partition, homes
        unplaced = distinct[self._homes[distinct] == NO_CELL]
        self.sizes = np.bincount(self._homes + 1, minlength=len(centres) + 1)[1:]
        starts = np.concatenate([[0], np.cumsum(-(-self.sizes // STRIP))])
        tiles = blank_tiles(int(starts[-1]) * STRIP, self.width)
        order, free = np.full(len(tiles.inverses), NO_ROW, np.int32), starts * STRIP
        for chosen, points in projected_runs(gauge, projection, rows, distinct):
            homes = self._homes[chosen].astype(np.int32)
            write_points(points, _seat_rows(chosen, homes, free, order), tiles)
        rounded = centres_of(centres, self.width)
        self.layout = Layout(
            gauge,
            matrix_of(self._rows),
            names,
            projection,
            rounded,
            self.sizes,
            starts,
            tiles,
            order,
            unplaced,
        )

    @property
    def partition(self) -> Partition:
        """What these cells were made from."""
        return Partition(self._axes, self._centres, self._homes)

    def homes(self, rows: NDArray[np.int32]) -> NDArray[np.int32]:
        """Give the cell of each of some rows."""
        return self._homes[rows]

    def points_of(self, queries: NDArray[Any]) -> Points:
        """Project queries."""
        everyone = np.arange(len(queries), dtype=np.int32)
        return projected(self.layout.gauge, self.layout.projection, queries, everyone, True)

    def cycles(self, visits: float, rows: float, listed: int) -> float:
        """Estimate the cost of a query in a batch."""
        columns, width = self._rows.shape[1], self.width
        scanning = (len(self.sizes) + rows + STRIP * visits) * (width + 24) / 100
        return float(3000 + columns * width / 24 + scanning + listed * (columns + 400))

    def nearest(
        self, queries: NDArray[Any], k: int, rules: Eligibility, effort: Effort, cycles: float
    ) -> Hits:
        """Search, at about these cycles a query. One that is not settled gets no hits."""
        hits, room = blank_hits(len(queries), k), list_room(effort.listed)
        if len(queries) == 1:
            matrix, keys = matrix_of(queries), np.empty((1, room))
            search_batch(self.layout, matrix, _LONE, effort, rules, keys, hits, NEVER_STOPPED)
        else:
            self._share(queries, effort, rules, hits, cycles, None)
        return hits

    def listed(self, queries: NDArray[Any], level: float, size: int) -> NDArray[np.int32]:
        """Give the rows with each query's least estimates, in order, and then `NO_ROW`."""
        keys, effort = np.empty((len(queries), list_room(size))), Effort(level, size, size, 0)
        self._share(queries, effort, EVERY_ROW, blank_hits(len(queries), 0), 1e5, keys)
        keys = np.sort(keys[:, :size])
        return np.where(
            keys < np.inf, self.layout.order[keys.view(np.int64) & POSITION_BITS], NO_ROW
        )

    def _share(
        self,
        queries: NDArray[Any],
        effort: Effort,
        rules: Eligibility,
        hits: Hits,
        cycles: float,
        keys: NDArray[np.float64] | None,
    ) -> None:
        """The larger a batch, the more queries share each fetch of a cell."""
        count, room, threads = (
            len(queries),
            list_room(effort.listed),
            threads_for(cycles * len(queries)),
        )
        largest = max(int(_BATCH_BYTES // (self.width + 8 * room + cycles / 40)), 4 * MEMBERS)
        batches = min(-(-count // (largest * threads)) * threads, count)

        def task(first: int, last: int, stop: StopFlag) -> None:
            own = np.empty((last - first, room)) if keys is None else keys[first:last]
            chosen = np.arange(first, last, dtype=np.int32)
            search_batch(self.layout, matrix_of(queries), chosen, effort, rules, own, hits, stop)

        run_batches(task, count, batches, threads, cycles * count)


def _narrowed(rows: NDArray[Any]) -> NDArray[Any]:
    """Measuring waits for memory, so pixels and the like are worth a copy as bytes."""
    if rows.itemsize == 1 or is_mapped(rows):
        return rows
    with np.errstate(invalid="ignore"):
        fits = all(np.array_equal(run.astype(np.uint8), run) for run in in_runs(rows))
    return rows.astype(np.uint8, "C") if fits else rows


@kernel
def _seat_rows(
    rows: NDArray[np.int32],
    homes: NDArray[np.int32],
    free: NDArray[np.int64],
    order: NDArray[np.int32],
) -> NDArray[np.int32]:
    """Give each row the next position in its cell. Those with none share one past the last."""
    positions = np.empty(len(rows), np.int32)
    for place in range(len(rows)):
        positions[place] = free[homes[place]]
        order[positions[place]] = rows[place]
        free[homes[place]] += homes[place] != NO_CELL
    return positions
