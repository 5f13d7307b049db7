"""A model's parts, put together from its recipe and its rows."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import BadCell, InputError, renumbered
from nearkin.kernels.vectors import Vector
from nearkin.learning.cases import Among, Cases, Design, Tally
from nearkin.learning.conformal import Margins
from nearkin.learning.examples import Asked, Examples
from nearkin.learning.forecast import forecast, left_out
from nearkin.learning.settings import Candidates, Lesson, Settings
from nearkin.learning.teaching import settle
from nearkin.model.asking import Reader
from nearkin.model.census import Census
from nearkin.model.members import Members
from nearkin.model.recipe import NO_TASK, Recipe
from nearkin.model.stock import Stock
from nearkin.tables.features import Encoder
from nearkin.tables.finders import check_metric
from nearkin.tables.ledger import Ledger
from nearkin.tables.plain import PlainEncoder
from nearkin.tables.rules import Rules, ruled_columns
from nearkin.tables.target import Target, label_text
from nearkin.tables.values import Levels, numbers_of
from nearkin.voting.weights import MOST_VOTES

_MOST_MEASURED = 2000


class Fit:
    """All that was derived from the fitted rows. It stands until the next fit."""

    def __init__(self, recipe: Recipe, settings: Settings, ledger: Ledger) -> None:
        self.recipe, self.settings, self.ledger = recipe, settings, ledger
        self.origin: Cases | None = None  # the fitted rows, while margins are yet to be measured
        self.has_margins = recipe.task != NO_TASK

    @property
    def classes(self) -> pl.Series | None:
        """Those that were fitted."""
        return self.ledger.entries.get("classes", [None])[0]

    def finish(self) -> None:
        """Work out what was put off, and let the fitted rows go."""
        if (cases := self.origin) is not None and self.has_margins:
            self.ledger("margins", lambda: Margins.of(cases, self.settings, cases.whole).entry())
        self.origin = None

    def margins(self) -> Margins:
        """Give those under no condition."""
        self.finish()
        return Margins.recalled(self.ledger.entries["margins"], self.recipe.votes.is_log)

    def unadjusted(self) -> Fit:
        """Give the same distances and votes, with nothing that depends on the classes."""
        lesson = Lesson(*self.settings.lesson[:2])
        other = Fit(self.recipe, self.settings._replace(lesson=lesson), self.ledger)
        other.has_margins = False
        return other


class Core:
    """Nothing here changes once it is made, but for caches.

    Without a `fit`, it makes one. `classes` and `census` are those of a whole model, of which the
    stock may be a part.
    """

    def __init__(
        self,
        stock: Stock,
        recipe: Recipe,
        fit: Fit | None = None,
        classes: pl.Series | None = None,
        census: Census | None = None,
    ) -> None:
        self.stock, self.recipe, frame = stock, recipe, stock.frame
        ledger = fit.ledger if fit else Ledger()
        is_fitting = not ledger.entries
        self._encoder, self.rules = Encoder(recipe.columns, frame, ledger), None
        if ruled_columns(recipe.same, recipe.time):
            self.rules = Rules(frame, recipe.same, recipe.time, recipe.max_age)
        target = Target(None, np.zeros(len(frame)))
        if recipe.target is not None:
            target = Target.of(frame.get_column(recipe.target), recipe.task, classes)
        self.classes, self.census = target.classes, census or Census().plus(frame, recipe)
        names = [] if self.classes is None else list(map(label_text, self.classes))
        self.examples = self._examples(target.outcomes, len(names))
        self.design = Design(self._encoder.parts, recipe.pca, recipe.votes, names, recipe.recall)
        if is_fitting and self.census.weightless == len(frame):
            raise InputError(
                f"Every weight in {recipe.sample_weight!r} is 0, so no row could vote."
            )
        if fit is None:
            tried = (
                Candidates.only(recipe.candidates.first)
                if recipe.task == NO_TASK
                else recipe.candidates
            )
            self.cases, settings = settle(self.examples, self.design, tried)
            ledger.entries |= self.cases.ledger.entries
            fit = Fit(recipe, settings, ledger)
        else:
            self.cases = Cases(self.examples, self.design, fit.settings, among=self._among(ledger))
        self.fit, self.settings = fit, fit.settings
        if is_fitting:
            fit.origin = self.cases
            ledger.entries |= {} if self.classes is None else {"classes": (self.classes,)}
        self._other_cases: tuple[Any, Cases] = self.settings.metric, self.cases
        self._margins: dict[str | None, Margins] = {}
        self._last_condition: tuple[Any, ...] = (None,)

    def _examples(self, outcomes: NDArray[Any], classes: int) -> Examples:
        recipe, frame, places = self.recipe, self.stock.frame, np.arange(len(outcomes))
        if recipe.votes.is_log and (is_bad := outcomes <= 0).any():
            fault = f"{outcomes[is_bad][0]:g}, which has no logarithm,"
            raise BadCell(str(recipe.target), int(is_bad.argmax()), fault, "Turn log_target off")
        return Examples(
            asked=self.encode(frame),
            outcomes=outcomes,
            rows=places,
            points=places,
            keys=self.rules.keys if self.rules else None,
            times=None if recipe.time is None else numbers_of(frame.get_column(recipe.time)),
            groups=self._groups(),
            weights=self._row_weights(),
            classes=classes,
            twins=recipe.twins,
        ).arranged()

    def _among(self, ledger: Ledger) -> Among:
        census = self.census
        if self.classes is not None:
            return Among(
                ledger, class_sizes=np.array([census.classes[each] for each in self.classes])
            )
        return Among(ledger, (census.least, census.greatest) if self.recipe.target else None)

    def cases_under(self, metric: str | None) -> Cases:
        """Give the cases under a metric. The last other one is kept."""
        if metric is None or metric == self.settings.metric:
            return self.cases
        if (other := self._other_cases)[0] != metric:
            check_metric(metric)
            plain = self.settings._replace(metric=metric, lesson=Lesson())
            other = metric, Cases(self.examples, self.design._replace(recall=1.0), plain)
            self._other_cases = other
        return other[1]

    def meeting(self, where: str | None) -> tuple[NDArray[np.bool_] | None, Tally]:
        """Mark and count the examples that meet a condition. The last one is kept."""
        if where is None:
            return None, self.cases.whole
        if not isinstance(where, str) or (last := self._last_condition)[0] != where:
            allowed = self.stock.meeting(where)[self.examples.rows]
            last = self._last_condition = where, allowed, self.cases.tally(allowed)
        return last[1], last[2]

    def margins(self, where: str | None) -> Margins:
        """Give the errors that intervals rest on: under no condition, or under the last one."""
        if where is None and self.fit.has_margins:
            return self.fit.margins()
        tally, known = self.meeting(where)[1], self._margins
        if where not in known:
            self._margins = known = {where: Margins.of(self.cases, self.settings, tally)}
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
    def members(self) -> Members:
        """Each case's rows."""
        return Members.of(self.cases.case_of_row, self.stock.id_ranks[self.examples.rows])

    @functools.cached_property
    def example_of_row(self) -> NDArray[np.intp]:
        """Each stored row's place among the examples."""
        return np.argsort(self.examples.rows)

    def questions(self, rows: Any, *needed: str) -> Iterator[tuple[pl.DataFrame, Asked]]:
        """Read and encode rows, a batch at a time. They must have the `needed` columns too."""
        for start, frame in self.reader.batches(rows, self.reader.types_of(list(needed))):
            with renumbered(start.__add__):
                asked = self.encode(frame)
            yield frame, asked

    @functools.cached_property
    def reader(self) -> Reader:
        """For rows to ask about."""
        return Reader(self.recipe, self.stock.frame)

    def encode(self, frame: pl.DataFrame) -> Asked:
        """Turn rows that have the stored types into queries."""
        return Asked(self._encoder.encode(frame), self.rules.spans(frame) if self.rules else None)

    def encode_plain(self, records: list[Any]) -> Asked | None:
        """Turn a few dicts into queries sooner than `reader` and `encode` could, if they allow."""
        encoded = None if self.rules else self._plain_encoder.encode(records)
        return encoded and Asked(encoded, None)

    @functools.cached_property
    def _plain_encoder(self) -> PlainEncoder:
        return PlainEncoder(self._encoder, self.stock.frame)

    @functools.cached_property
    def class_values(self) -> list[Any]:
        """The classes as Python has them."""
        return [] if self.classes is None else self.classes.to_list()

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
        if (is_bad := ~((weights >= 0) & (weights <= MOST_VOTES))).any():
            row = int(is_bad.argmax())
            raise BadCell(
                name, row, f"the weight {weights[row]:g}", f"Give one from 0 to {MOST_VOTES:g}"
            )
        return weights
