"""Find the least effort at which the trials reach a recall, with room for their own chance."""

import bisect
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.cells.method import Cells
from nearkin.search.cells.probing import levels_of
from nearkin.search.cells.projection import UNPLACED, Points
from nearkin.search.cells.trials import NO_ROW, Trials
from nearkin.search.cells.walk import Effort

_STANDARD_ERRORS = 2.5
_CELLS_SHARES = 0.6, 0.8, 0.92  # of the misses allowed, that may go to cells not visited
_SUSPECTS = 7  # Cells are visited as if the last of the k had at least this rank.
_PRICED = 64  # trials from which the cost of a level is taken
_MOST_LISTED = 1 << 23  # for all trials together


class Priced(NamedTuple):
    """An effort, and the processor cycles that it costs a query."""

    effort: Effort
    cycles: float


class Calibration:
    """Sets the effort for any k up to the depth of some trials."""

    def __init__(self, cells: Cells, trials: Trials) -> None:
        self._cells, centres = cells, cells.layout.centres
        points = cells.points_of(trials.queries)
        placed = points.residuals != UNPLACED  # Any other is searched exactly.
        points, self._trials = (
            Points(*(each[placed] for each in points)),
            Trials(*(each[placed] for each in trials)),
        )
        homes = cells.homes(self._trials.truth)
        self._levels = np.where(homes < 0, 0, levels_of(centres, points, np.maximum(homes, 0)))
        few = Points(*(each[:_PRICED] for each in points))
        everywhere = np.tile(np.arange(centres.cells, dtype=np.int32), (len(few.residuals), 1))
        self._all_levels = levels_of(centres, few, everywhere)

    def cheapest(self, k: int, recall: float, most_cycles: float) -> Priced | None:
        """Give the cheapest effort that reaches a recall at k, if any is within a price."""
        truth = self._trials.truth
        siblings = np.count_nonzero(truth == NO_ROW, axis=1)[:, None]
        ranks = np.minimum(siblings + np.arange(k), truth.shape[1] - 1)
        truth, levels = (np.take_along_axis(each, ranks, 1) for each in (truth, self._levels))
        # A row's very nearest may be siblings that no gap shows, and that lie in its own cell.
        is_drawn = self._trials.own[:, None] != NO_ROW
        later = np.maximum(ranks, (np.arange(k) + _SUSPECTS - k) * is_drawn)
        needs = np.take_along_axis(self._levels, later, 1)
        goals = [*(1 - share * (1 - recall) for share in _CELLS_SHARES), recall]
        reaches = [each for goal in goals if (each := _least_enough(needs, goal)) < math.inf]
        room = 2 * k + 32
        while reaches and self._priced(reaches[-1], room // 4, k).cycles < most_cycles:
            listed = self._cells.listed(
                self._trials.queries, reaches[0], room + int(siblings.max())
            )
            places = _places(truth, listed)
            own = _places(self._trials.own[:, None], listed)
            places = np.where(self._cells.homes(truth) < 0, 0, places - siblings - (own < places))
            sizes = [
                _least_enough(np.where(levels <= at, places, np.inf), recall) for at in reaches
            ]
            options = [
                self._priced(level, max(int(size) + 1, k + 1), k)
                for level, size in zip(reaches, sizes, strict=True)
                if size < math.inf
            ]
            if options:
                best = min(options, key=lambda each: each.cycles)
                return best if best.cycles < most_cycles else None
            if (room := 4 * room) * len(truth) > _MOST_LISTED:
                break
        return None

    def _priced(self, level: float, listed: int, k: int) -> Priced:
        is_visited = self._all_levels <= level
        visits, rows = is_visited.sum(axis=1).mean(), (is_visited @ self._cells.sizes).mean()
        # The margin keeps a cell at exactly this level, whatever the rounding.
        effort = Effort(level * (1 + 1e-5), listed, listed, k)
        return Priced(effort, self._cells.cycles(visits, rows, listed))


def _least_enough(needs: NDArray[Any], recall: float) -> float:
    """Given what it takes to find each neighbour, [trial, rank], give the least that will do."""
    trials, ordered = len(needs), np.sort(needs, axis=None)

    def is_enough(allowed: float) -> bool:
        recalls = np.mean(needs <= allowed, axis=1)
        # The last term is as if one trial had found nothing, which few trials might not show.
        error = math.sqrt((recalls.var() + 1 / trials) / trials)
        return bool(recalls.mean() - _STANDARD_ERRORS * error >= recall)

    place = bisect.bisect_left(ordered, True, int(recall * len(ordered)), key=is_enough)
    return float(ordered[place]) if place < len(ordered) else math.inf


def _places(wanted: NDArray[np.int32], listed: NDArray[np.int32]) -> NDArray[np.float64]:
    """Give the place of each wanted row on its trial's list, or infinity."""
    lines = np.arange(len(listed))[:, None] << 32
    order = np.argsort(listed, axis=1)
    keys, sought = (np.take_along_axis(listed, order, 1) + lines).ravel(), wanted + lines
    at = np.minimum(np.searchsorted(keys, sought), len(keys) - 1)
    return np.where((keys[at] == sought) & (wanted != NO_ROW), order.ravel()[at], np.inf)
