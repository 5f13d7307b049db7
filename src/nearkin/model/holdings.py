"""A model's rows at one time, in a few shelves, so that a change costs little.

New rows make a shelf, which takes in any newer ones that are not much larger, and a removed row is
only marked. A question gathers its nearest rows from every shelf into a small `Core`, which answers
as one with all the rows would, since the scales are those of the last fit.
"""

import functools
import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.model.asking import Reader
from nearkin.model.census import Census
from nearkin.model.core import Core, Fit
from nearkin.model.members import spread
from nearkin.model.stock import NO_ROW, Stock
from nearkin.tables.target import Target

_GROWTH = 4  # a shelf is more than this many times the size of the next
_UNSEARCHED = 256  # rows; taking them all costs less than a search
_GATHERING = 2000  # what that costs however few the rows, in rows built
_NO_ROWS = np.empty(0, np.intp)


class _Shelf(NamedTuple):
    stock: Stock
    cores: list[Core]  # one once it is searched, shared by the shelf's later states
    gone: NDArray[np.intp] = _NO_ROWS  # in order

    @property
    def size(self) -> int:
        return len(self.stock.ids) - len(self.gone)

    def has(self, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        is_gone = np.searchsorted(self.gone, rows) < np.searchsorted(self.gone, rows, "right")
        return (rows != NO_ROW) & ~is_gone

    def present(self) -> NDArray[np.intp]:
        return np.delete(np.arange(len(self.stock.ids)), self.gone)

    def remaining(self) -> Stock:
        return self.stock.take(self.present()) if len(self.gone) else self.stock


class Progress(NamedTuple):
    """What has happened to a model."""

    next_id: int  # above every row number that it ever held
    fitted_rows: int
    changes: int = 0  # rows added or removed since the fit


class Holdings:
    """A change gives a new one. `blank` has the stored columns, with types that suit every row."""

    def __init__(
        self,
        fit: Fit,
        shelves: list[_Shelf],
        census: Census,
        blank: pl.DataFrame,
        progress: Progress,
    ) -> None:
        self.fit, self.recipe, self.census, self.progress = fit, fit.recipe, census, progress
        self.blank, self._shelves = blank, shelves
        self._whole: Core | None = None
        self._gathered = 0  # rows, for questions to this very state

    @classmethod
    def of(cls, stock: Stock, fit: Fit, progress: Progress) -> Holdings:
        """Hold rows under an earlier fit."""
        census = Census().plus(stock.frame, fit.recipe)
        holdings = cls(fit, [_Shelf(stock, [])], census, stock.frame.clear(), progress)
        holdings.whole()
        return holdings

    @classmethod
    def fitted(cls, core: Core, next_id: int = 0) -> Holdings:
        """Hold the rows that were just fitted."""
        ids = core.stock.ids
        highest = ids.max() if core.recipe.id is None else -1
        progress = Progress(max(next_id, int(highest) + 1), len(ids))  # type: ignore[arg-type]
        shelves, blank = [_Shelf(core.stock, [core])], core.stock.frame.clear()
        holdings = cls(core.fit, shelves, core.census, blank, progress)
        holdings._whole = core
        return holdings

    def __len__(self) -> int:
        return self.census.rows

    @functools.cached_property
    def reader(self) -> Reader:
        """For rows to ask about, or to add."""
        return Reader(self.recipe, self.blank)

    @functools.cached_property
    def classes(self) -> pl.Series | None:
        """Those of the fit, and any that have been added since."""
        if (fitted := self.fit.classes) is None:
            return None
        fitted = fitted.cast(self.blank[str(self.recipe.target)].dtype)
        if not (new := self.census.classes.keys() - set(fitted)):
            return fitted
        return Target.of(
            pl.concat([fitted, pl.Series(list(new), dtype=fitted.dtype)]), "classify"
        ).classes

    @property
    def has_new_classes(self) -> bool:
        """Whether there are any that the fit knows nothing of."""
        return self.classes is not None and len(self.classes) > len(self.fit.classes)  # type: ignore[arg-type]

    @property
    def ids(self) -> pl.Series:
        """Some of the ids, for their type."""
        return self._shelves[0].stock.ids

    @property
    def has_objects(self) -> bool:
        """Whether the rows are the user's own records."""
        return self._shelves[0].stock.objects is not None

    @property
    def is_whole(self) -> bool:
        """Whether `whole` has nothing to build."""
        return self._whole is not None

    def stocks(self) -> Iterator[Stock]:
        """Yield all rows, oldest first."""
        return (shelf.remaining() for shelf in self._shelves)

    def stock(self) -> Stock:
        """Give all rows."""
        return self._joined(list(self.stocks()))

    def whole(self) -> Core:
        """Give a core with every row. After a change, that has to be built."""
        if self._whole is None:
            self.fit.finish()
            core = self.core_of(self.stock())
            self._whole, self._shelves = core, [_Shelf(core.stock, [core])]
        return self._whole

    def core_of(self, stock: Stock) -> Core:
        """Put some rows into the fit's space."""
        # Calibration knows only the old classes, and would favour them.
        fit = self.fit.unadjusted() if self.has_new_classes else self.fit
        return Core(stock, fit.recipe, fit, self.classes, self.census)

    def any_core(self) -> Core:
        """Give one for its geometry, whatever its rows."""
        return self._whole or self.core_of(self.any_row())

    def any_row(self) -> Stock:
        """Give one at random."""
        shelves = self._shelves
        (shelf,) = random.choices(shelves, [each.size for each in shelves])
        place = random.randrange(shelf.size)  # among those that are present
        place += int(np.searchsorted(shelf.gone - np.arange(len(shelf.gone)), place, "right"))
        return self._joined([shelf.stock.take(np.array([place]))])

    def check(self, stock: Stock) -> None:
        """Refuse rows that have no place in the fit's space."""
        core = self._searcher(stock)
        core.cases.finder.space.points(core.examples.asked.encoded, are_queries=True)

    def _searcher(self, stock: Stock) -> Core:
        """Give a core that finds rows, whatever their classes, but cannot count their votes."""
        fit = self.fit.unadjusted()
        recipe = fit.recipe._replace(votes=fit.recipe.votes._replace(costs=None))
        return Core(stock, recipe, fit)

    def near(
        self, frame: pl.DataFrame, k: int, where: str | None = None, own: Stock | None = None
    ) -> Core:
        """Give a core that has these queries' k nearest rows, with their ties, and `own` rows."""
        # Once gathering has cost as much as building the whole, the whole is the better buy.
        if self._whole or self._gathered + _GATHERING + len(frame) * k >= len(self):
            return self.whole()
        stocks = []
        for shelf in self._shelves:
            rows = (
                shelf.present()
                if len(shelf.stock.ids) <= _UNSEARCHED
                else self._nearest(shelf, frame, k, where)
            )
            if own is not None:
                rows = np.union1d(rows, (found := shelf.stock.rows_of(own.ids))[shelf.has(found)])
            stocks.append(shelf.stock.take(rows))
        if not len((stock := self._joined(stocks)).ids):  # Any row can show that none is eligible.
            stock = self.any_row()
        self._gathered += _GATHERING + len(stock.ids)
        return self.core_of(stock)

    def _nearest(
        self, shelf: _Shelf, frame: pl.DataFrame, k: int, where: str | None
    ) -> NDArray[np.intp]:
        if not shelf.cores:
            shelf.cores.append(self._searcher(shelf.stock))
        core, found = shelf.cores[0], [_NO_ROWS]
        asked, tally = core.encode(frame).distinct()[0], core.meeting(where)[1]
        width = k + min(len(shelf.gone), k // 2 + 4)
        while asked.size:
            is_short = np.zeros(asked.size, np.bool_)
            for around in core.cases.around(asked, width, tally):
                ballots = around.ballots(width)
                starts, stops = (core.cases.bounds[ballots.voters + step] for step in (0, 1))
                taken, offsets = spread(stops - starts)
                examples, queries = starts[taken] + offsets, ballots.queries[taken]
                rows, is_eligible = core.examples.rows[examples], tally.counted[examples]
                is_kept = is_eligible & shelf.has(rows)
                kept, seen = (
                    np.bincount(queries, each, len(around.queries))
                    for each in (is_kept, is_eligible)
                )
                is_short[around.queries] = (kept < k) & (seen >= width)
                found.append(rows[is_kept])
            asked, width = asked.take(is_short), 4 * width
        return np.unique(np.concatenate(found))

    def holds(self, ids: pl.Series) -> NDArray[np.bool_]:
        """Tell which of these ids are in use."""
        return np.any([shelf.has(shelf.stock.rows_of(ids)) for shelf in self._shelves], axis=0)

    def rows_with(self, ids: pl.Series) -> Stock:
        """Give the rows that have any of these ids."""
        found = ((shelf, shelf.stock.rows_of(ids)) for shelf in self._shelves)
        return self._joined(
            [shelf.stock.take(np.unique(rows[shelf.has(rows)])) for shelf, rows in found]
        )

    def changed(self, removed: pl.Series, added: Stock | None) -> Holdings:
        """Give these rows less some that are here, and with others whose ids are then free."""
        shelves, census, blank, progress = self._shelves, self.census, self.blank, self.progress
        if len(removed):
            shelves = [left for shelf in shelves if (left := _without(shelf, removed))]
            name = str(self.recipe.target)
            rest = (shelf.stock.frame[name].gather(shelf.present()) for shelf in shelves)
            census = census.less(self.rows_with(removed).frame, self.recipe, rest)
        count = 0 if added is None else len(added.ids)
        if not census.rows + count:
            raise InputError(
                "That would remove every row, and a model needs one. Nothing was removed."
            )
        progress = progress._replace(changes=progress.changes + len(removed) + count)
        if added is None or not count:
            return Holdings(self.fit, shelves, census, blank, progress)
        if self.recipe.id is None:
            progress = progress._replace(next_id=max(progress.next_id, int(added.ids.max()) + 1))  # type: ignore[arg-type]
        older, size = len(shelves), count
        while older and shelves[older - 1].size <= _GROWTH * size:
            older -= 1
            size += shelves[older].size
        if added.frame.schema != blank.schema:
            blank = pl.concat([blank, added.frame.clear()], how="vertical_relaxed")
        stock = Stock.joined([*(shelf.remaining() for shelf in shelves[older:]), added], blank)
        shelves = [*shelves[:older], _Shelf(stock, [])]
        return Holdings(self.fit, shelves, census.plus(added.frame, self.recipe), blank, progress)

    def _joined(self, stocks: list[Stock]) -> Stock:
        return Stock.joined(stocks, self.blank)


def _without(shelf: _Shelf, ids: pl.Series) -> _Shelf | None:
    rows = shelf.stock.rows_of(ids)
    rows = np.unique(rows[shelf.has(rows)])
    shelf = shelf._replace(gone=np.insert(shelf.gone, np.searchsorted(shelf.gone, rows), rows))
    if len(shelf.gone) <= shelf.size:
        return shelf
    return _Shelf(shelf.remaining(), []) if shelf.size else None
