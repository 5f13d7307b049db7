"""A model's parts, put together from its recipe and its rows."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import BadCell, InputError, choices, note, renumbered
from nearkin.kernels.vectors import Vector
from nearkin.learning.cases import Cases, Design, Tally
from nearkin.learning.conformal import Margins
from nearkin.learning.examples import Asked, Examples
from nearkin.learning.forecast import forecast, left_out
from nearkin.learning.settings import Lesson, Settings
from nearkin.learning.teaching import settle
from nearkin.model.recipe import Recipe
from nearkin.model.stock import Stock
from nearkin.tables.features import Encoder
from nearkin.tables.finders import check_metric
from nearkin.tables.frames import as_file, as_frame
from nearkin.tables.kinds import plain_type, stored_types
from nearkin.tables.reading import batches_of, conform
from nearkin.tables.rules import Rules, ruled_columns
from nearkin.tables.target import Target, label_text
from nearkin.tables.values import Levels, numbers_of

_BATCH_ROWS, _MOST_MEASURED = 100_000, 2000


class Core:
    """Nothing here changes once it is made, but for caches."""

    def __init__(self, stock: Stock, recipe: Recipe, settings: Settings | None = None) -> None:
        self.stock, self.recipe, frame = stock, recipe, stock.frame
        self._encoder, self.rules = Encoder(recipe.columns, frame), None
        if ruled := ruled_columns(recipe.same, recipe.time):
            self.rules = Rules(frame, recipe.same, recipe.time, recipe.max_age)
        own_types = {name: plain_type(frame, name) for name in ruled}
        self.types = own_types | stored_types(recipe.columns, frame)
        target = Target(None, np.zeros(len(frame)))
        if recipe.target is not None:
            target = Target.of(frame.get_column(recipe.target), recipe.task)
        self.classes = target.classes
        names = [] if self.classes is None else list(map(label_text, self.classes))
        if recipe.votes.is_log and (is_bad := target.outcomes <= 0).any():
            fault = f"{target.outcomes[is_bad][0]:g}, which has no logarithm,"
            raise BadCell(str(recipe.target), int(is_bad.argmax()), fault, "Turn log_target off")
        places = np.arange(len(frame))
        self.examples = Examples(
            asked=self._encode(frame),
            outcomes=target.outcomes,
            rows=places,
            points=places,
            keys=self.rules.keys if self.rules else None,
            times=None if recipe.time is None else numbers_of(frame.get_column(recipe.time)),
            groups=self._groups(),
            weights=self._row_weights(),
            classes=len(names),
            twins=recipe.twins,
        ).arranged()
        self.design = Design(self._encoder.parts, recipe.pca, recipe.votes, names)
        if settings is None:
            self.cases, self.settings = settle(self.examples, self.design, recipe.candidates)
        else:
            self.cases = Cases(self.examples, self.design, settings)
            self.settings = settings
        self._other_cases: tuple[Any, Cases] = self.settings.metric, self.cases
        self._margins: dict[str | None, Margins] = {}
        self._last_condition: tuple[Any, ...] = (None,)

    def cases_under(self, metric: str | None) -> Cases:
        """Give the cases under a metric. The last other one is kept."""
        if metric is None or metric == self.settings.metric:
            return self.cases
        if (other := self._other_cases)[0] != metric:
            check_metric(metric)
            plain = self.settings._replace(metric=metric, lesson=Lesson())
            other = metric, Cases(self.examples, self.design, plain)
            self._other_cases = other
        return other[1]

    def meeting(self, where: str | None) -> tuple[NDArray[np.bool_] | None, Tally]:
        """Mark and count the examples that meet a condition. The last one is kept."""
        if where is None:
            return None, self.cases.whole
        if not isinstance(where, str) or (last := self._last_condition)[0] != where:
            from nearkin.tables.conditions import rows_meeting  # Its parser is slow to import.

            frame = self.stock.frame
            frame = frame if "id" in frame.columns else frame.with_columns(self.stock.ids)
            allowed = rows_meeting(where, frame)[self.examples.rows]
            last = self._last_condition = where, allowed, self.cases.tally(allowed)
        return last[1], last[2]

    def margins(self, where: str | None) -> Margins:
        """Give the errors that intervals rest on: under no condition, or under the last one."""
        tally, known = self.meeting(where)[1], self._margins
        if where not in known:
            known = {None: known[None]} if None in known else {}
            self._margins = known = known | {where: Margins(self.cases, self.settings, tally)}
        return known[where]

    def plain_distances(self, asked: Asked, where: str | None) -> Vector:
        """Give each query's distance to its nearest eligible row, with nothing learned or clipped.

        Under learned weights, a row can be unlike all others and yet seem near.
        """
        (cases, settings), tally = self._plain, self.meeting(where)[1]
        return forecast(cases, settings, cases.around(asked, 1, tally), asked.size).nearest

    @functools.cached_property
    def usual_distances(self) -> Vector:
        """The `plain_distances` of some stored rows, each left out."""
        found = left_out(*self._plain, self.examples.some(_MOST_MEASURED))
        return found.nearest[found.voters > 0]

    @functools.cached_property
    def _plain(self) -> tuple[Cases, Settings]:
        settings = self.recipe.candidates.first._replace(k=1, weights="uniform")
        if settings[2:] == self.settings[2:]:
            return self.cases, settings
        return Cases(self.examples, self.design, settings), settings

    def as_targets(self, outcomes: NDArray[Any]) -> pl.Series:
        """Turn labels into classes."""
        return pl.Series(outcomes) if self.classes is None else self.classes.gather(outcomes)

    @functools.cached_property
    def column_weights(self) -> dict[str, float]:
        """What each column's term is multiplied by."""
        weights: dict[str, float] = {}
        for part in self.cases.finder.space.parts:
            weights[part.column.name] = weights.get(part.column.name, 0) + part.column.weight
        return weights

    @functools.cached_property
    def example_of_row(self) -> NDArray[np.intp]:
        """Each stored row's place among the examples."""
        return np.argsort(self.examples.rows)

    def questions(
        self, rows: Any, with_target: bool = False
    ) -> Iterator[tuple[pl.DataFrame, Asked]]:
        """Read rows with the stored types, a batch at a time. There is one batch at least."""
        start, fitted, types = 0, self.recipe.spelling, self.types
        if with_target and (target := self.recipe.target):
            types = types | {target: plain_type(self.stock.frame, target)}
        if file := as_file(rows):
            batches: Any = batches_of(file, self.stock.frame.columns)
        else:  # Loose cells have no spelling of their own.
            whole = as_frame(rows, None if with_target else self.recipe.offered)
            slices = list(whole.iter_slices(_BATCH_ROWS)) or [whole]
            batches = ((each, fitted, False) for each in slices)
        used = None  # A file may show its own spelling, but only at its start.
        for given, spelling, _ in batches:
            with renumbered(start.__add__):
                frame, used = conform(
                    self._named(given, types, not start), types, used or spelling, fitted
                )
                asked = self._encode(frame)
            for option in "decimal", "dayfirst":
                own, usual = getattr(used, option), getattr(fitted, option)
                if (
                    None not in (own, usual)
                    and own != usual
                    and getattr(spelling, option) is None
                    and not (start or used.is_sheet)
                ):
                    note(f"The cells show {option}={own!r}, though the fitted file had {usual!r}.")
            yield frame, asked
            start += len(frame)

    def _named(self, frame: pl.DataFrame, types: dict[str, Any], is_first: bool) -> pl.DataFrame:
        absent = [name for name in types if name not in frame.columns]
        if absent and all(re.fullmatch(r"column_\d+", name) for name in frame.columns):
            for names in self.recipe.offered, self.stock.frame.columns:
                if len(names) == frame.width and set(types) <= set(names):
                    if is_first:
                        note("The columns have no names, so they were taken in the fitted order.")
                    return frame.rename(dict(zip(frame.columns, names, strict=True)))
        if absent:
            others = [name for name in frame.columns if name not in types] or frame.columns
            hint = choices(absent[0], others, "The rows have")
            raise InputError(f"There is no column {absent[0]!r}, which the model needs. {hint}")
        return frame

    def _encode(self, frame: pl.DataFrame) -> Asked:
        return Asked(self._encoder.encode(frame), self.rules.spans(frame) if self.rules else None)

    def _groups(self) -> NDArray[np.int64] | None:
        if (name := self.recipe.group) is None:
            return None
        column = self.stock.frame.get_column(name)
        # Rows that lack one may belong together, and holding them so can never flatter.
        return np.nan_to_num(Levels(column).codes(column), nan=-1).astype(np.int64) + 1

    def _row_weights(self) -> NDArray[np.float64] | None:
        if (name := self.recipe.sample_weight) is None:
            return None
        weights = numbers_of(self.stock.frame.get_column(name))
        if (is_bad := ~((weights >= 0) & (weights <= 1e40))).any():
            row = int(is_bad.argmax())
            raise BadCell(name, row, f"the weight {weights[row]:g}", "Give one from 0 to 1e40")
        if not weights.any():
            raise InputError(f"Every weight in {name!r} is 0, so no row could vote.")
        return weights
