"""`Model`: stored rows that answer questions about new ones."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from nearkin.errors import InputError, note, renumbered
from nearkin.learning.abstention import as_limits
from nearkin.learning.conformal import as_coverage
from nearkin.learning.validation import FOLDS
from nearkin.model import auditing, settling, store
from nearkin.model.changing import Change, adding, removing
from nearkin.model.describing import Receipt, derived_from_rows, described
from nearkin.model.evaluating import report_on
from nearkin.model.explaining import explanations
from nearkin.model.holdings import Holdings
from nearkin.model.keeping import FileKeeper, Keeper
from nearkin.model.predicting import Request, lone_prediction, predictions
from nearkin.model.recommending import Recommender, beside, core_for
from nearkin.model.stock import ID_TYPES
from nearkin.progress import working
from nearkin.report import Report
from nearkin.tables.finders import scale_under
from nearkin.tables.frames import as_frame, as_row, fields_of, free_name, is_pandas, to_pandas
from nearkin.tables.reading import whole_numbers
from nearkin.tables.target import label_text
from nearkin.voting import Weighting

_TIES, _FEW_CHANGES, _FEW_RECORDS = 20, 100, 64
# Public signatures have plain aliases, which help() spells out.
_Coverage = float | str | None
_Abstain = bool | Mapping[str, float]


class Model:
    """A k-nearest-neighbour classifier, regressor or recommender. `nearkin.fit` makes one."""

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper

    def __len__(self) -> int:
        return len(self._held)

    def __contains__(self, id: object) -> bool:
        return isinstance(id, ID_TYPES) and bool(
            self._held.holds(as_frame({"id": [id]}).to_series())[0]
        )

    def __repr__(self) -> str:
        job = f"{self.task} {self.target!r}, k={self.k}" if self.target else "similar rows"
        return f"<nearkin.Model: {job}, {len(self):,} rows>"

    @property
    def target(self) -> str | None:
        """The name of the column that is predicted, if any."""
        return self._held.recipe.target

    @property
    def task(self) -> str:
        """Either "classify" or "regress", or with no target "similar"."""
        return self._held.recipe.task

    @property
    def classes(self) -> list[Any] | None:
        """The classes in sorted order, if it classifies."""
        return None if (classes := self._held.classes) is None else classes.to_list()

    @property
    def columns(self) -> list[str]:
        """The columns that distance is measured on."""
        return list(self.kinds)

    @property
    def needed_columns(self) -> list[str]:
        """The columns that a query must have: `columns`, and those of `same` and `time`."""
        held = self._held
        return [name for name in held.blank.columns if name in held.reader.types]

    @property
    def schema(self) -> pl.Schema:
        """The type of every stored column."""
        return self._held.blank.schema

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each of `columns`."""
        return {name: each.kind for each in self._held.recipe.columns for name in each.sources}

    @property
    def column_weights(self) -> dict[str, float]:
        """What each column's term is multiplied by: as given, or as learned."""
        return dict(self._held.any_core().column_weights)

    @property
    def k(self) -> int:
        """How many neighbours vote."""
        return self._held.fit.settings.k

    @property
    def weights(self) -> Weighting:
        """How a vote depends on distance."""
        return self._held.fit.settings.weights

    @property
    def scale(self) -> str:
        """How the columns are scaled."""
        return scale_under(self.metric, self._held.fit.settings.scale)

    @property
    def metric(self) -> str:
        """The distance between scaled rows."""
        return self._held.fit.settings.metric

    def predict(
        self,
        rows: Any,
        where: str | None = None,
        coverage: _Coverage = "auto",
        *,
        abstain: _Abstain = False,
    ) -> Any:
        """Give `prediction` for each row, then each class's probability or else `low` and `high`.

        Columns are matched by name, and others are ignored. Where a row can lack an answer, as
        under `where`, `same` or `time`, its prediction is null and `reason` says why.

        Args:
            rows: A table in any form that `fit` takes. The result is pandas for pandas.
            where: A SQL condition that the neighbours must meet.
            coverage: The share of true values to hold from `low` to `high`, or in a list of
                `classes`. "auto" gives 90% intervals, and no lists. None omits both.
            abstain: Whether to decline a row that is far from all cases, whose neighbours
                disagree, or that has too few. Or a dict of the limits to apply: "far",
                "probability" or "spread", and "neighbours".
        """
        answers = self._answers(self._held, rows, where, coverage, abstain, is_frame_wanted=False)
        first, *rest = (answer for _, answer in answers)
        result = pl.concat([first, *rest]) if rest else first
        return to_pandas(result, rows.index) if is_pandas(rows) else result

    def predict_one(
        self,
        record: Any,
        where: str | None = None,
        coverage: _Coverage = "auto",
        *,
        abstain: _Abstain = False,
    ) -> dict[str, Any]:
        """Like `predict`, from one dict or object to a dict."""
        _need_target(held := self._held)
        fields = fields_of(record, held.recipe.offered)
        is_plain = where is None and abstain is False and held.is_whole
        if fields and is_plain and (quick := lone_prediction(held.whole(), fields, coverage)):
            return quick
        row = as_row(record, held.recipe.offered)
        ((_, answer),) = self._answers(held, row, where, coverage, abstain)
        return answer.row(0, named=True)

    def explain(self, rows: Any, where: str | None = None, ties: int = _TIES) -> Any:
        """Give a row for each neighbour of each of these rows. The weights reproduce `predict`.

        The columns are `query` (the asked row's position), `id`, `distance`, `weight`, `target`,
        any `adjustment`, `rows`, `votes`, for classes `class_votes`, and each column's
        `share_<name>` and any learned `weight_<name>`. For a quantity, `adjustment` is added to the
        target, or under `log_target` its logarithm. For classes, it is a factor already in
        `weight`, and `held_back` is the probability of the classes that no neighbour has.

        Args:
            rows: As for `predict`.
            where: As for `predict`.
            ties: How many tied rows to list beyond k. The rest are summed in rows with no id.
        """
        if not isinstance(ties, int) or not 0 <= ties < 2**31:
            raise InputError(f"ties must be a whole number of at least 0, not {ties!r}.")
        result = pl.concat(
            answer for _, answer in self._answers(self._held, rows, where, ties=ties)
        )
        return to_pandas(result) if is_pandas(rows) else result

    def stream(
        self,
        rows: Any,
        where: str | None = None,
        coverage: _Coverage = "auto",
        *,
        abstain: _Abstain = False,
        explain: bool = False,
        as_written: bool = False,
    ) -> Iterator[pl.DataFrame]:
        """Like `predict` or `explain`, a Polars batch at a time, so a file need not fit in memory.

        If the rows have the model's id column, it comes first. With `as_written`, classes are text,
        spelt as in the file that the model was fitted from.
        """
        recipe, start, ties = (held := self._held).recipe, 0, _TIES if explain else None
        for frame, result in self._answers(held, rows, where, coverage, abstain, ties):
            if as_written and recipe.written and held.classes is not None:
                name = "target" if explain else "prediction"
                texts = [recipe.written.get(each, each) for each in map(label_text, held.classes)]
                result = result.with_columns(
                    result[name].replace_strict(held.classes, texts, return_dtype=pl.String)
                )
            if recipe.id in frame.columns:
                ids = frame.get_column(recipe.id)
                if ids.dtype == pl.String and held.ids.dtype.is_integer():
                    ids = whole_numbers(ids)
                ids = (
                    ids.gather(result["query"] - start).alias(f"query_{recipe.id}")
                    if explain
                    else ids
                )
                result = result.insert_column(0, ids.alias(free_name(ids.name, result.columns)))
            start += len(frame)
            yield result

    def similar(
        self,
        id: Any = None,
        k: int = 5,
        where: str | None = None,
        metric: str | None = None,
        columns: Iterable[str] | None = None,
        *,
        shares: bool = False,
        as_polars: bool = False,
    ) -> Any:
        """Give the nearest stored rows: `id`, `distance` and the stored columns.

        A model that was fitted on dataclasses gives those very objects, each in a `Match`.

        Args:
            id: A stored id or a new record, for the rows like it. A list of these, for the rows
                nearest to any one, which `liked` names. A table, for a list for each of its rows.
                Left out, for a list for every stored row. `query` then says whose list a row is in.
            k: How many rows in a list. A row is never in its own.
            where: A SQL condition that they must meet.
            metric: Another metric for this call.
            columns: The stored columns to give. By default, all.
            shares: For one id or record, add each column's share of the distance.
            as_polars: Never give pandas, whatever the model was fitted from.
        """
        held = self._held
        core = core_for(held, id, k, where) if metric is None else held.whole()
        result = Recommender(core, k, where, metric, columns).answer(id, shares)
        is_polars = isinstance(id, pl.DataFrame | pl.LazyFrame)
        gives_pandas = is_pandas(id) or (self._held.recipe.gives_pandas and not is_polars)
        stays = as_polars or not gives_pandas or not isinstance(result, pl.DataFrame)
        return result if stays else to_pandas(result)

    def row(self, id: Any = None, *, as_polars: bool = False) -> Any:
        """Give the stored row with an id, or with none a row at random, as a table."""
        held = self._held
        stock = held.any_row() if id is None else held.rows_with(as_frame({"id": [id]}).to_series())
        if not len(stock.ids):
            raise InputError(f"There is no stored row with the id {id!r}.")
        return self._as_fitted(beside({"id": stock.ids}, stock.frame, held.recipe.id), as_polars)

    def evaluate(self, test: Any = None, *, folds: int | str = FOLDS) -> Report:
        """Score the model on rows that had no part in its scales, its settings or its learning.

        Args:
            test: A table with the target, to score this very model on. Without one, the stored
                rows are held out in turn: by `group`, and forward in `time`, if those were given.
            folds: How many turns, or "loo" to let each row have all others as its neighbours.
        """
        _need_target(held := self._held)
        return report_on(held.whole(), test, folds)

    def audit(self, *, as_polars: bool = False) -> Any:
        """List the stored rows that look wrong, with their `id`, `problem` and `score`.

        A "wrong target" comes with the `expected` one. An "outlier", a "duplicate" and a
        "near-duplicate" come with the `nearest` row's id.
        """
        return self._as_fitted(auditing.findings(self._held.whole()), as_polars)

    def cleaned(
        self,
        findings: Any = None,
        drop: str | Iterable[str] = auditing.PROBLEMS,
        *,
        merge: bool = False,
        as_polars: bool = False,
    ) -> Any:
        """Give the stored table without its bad rows, to fit again. The model does not change.

        Args:
            findings: What `audit` gave, less any rows that you have cleared. By default, all.
            drop: The problems whose rows are left out. The first of some copies stays.
            merge: Make one row of some copies, with their mean or commonest target. `rows` then
                says how many each stands for.
            as_polars: Never give pandas, whatever the model was fitted from.
        """
        return self._as_fitted(
            auditing.cleaned(self._held.whole(), findings, drop, merge), as_polars
        )

    def info(self) -> dict[str, Any]:
        """Describe the model in plain values, ready for JSON."""
        return described(self._held)

    def add(self, rows: Any, *, replace: bool = False) -> list[Any]:
        """Store more rows, and give their ids. If any row is refused, all are.

        Scales, settings and all that was learned stay as they are until `refit`.

        Args:
            rows: A table in any form that `fit` takes, or one dict or record.
            replace: Let a row take the place of the stored one that has its id.
        """
        added = self._change(lambda held: adding(held, rows, replace)).added
        return [] if added is None else added.ids.to_list()

    def remove(
        self, ids: Any = None, *, where: str | None = None, older_than: Any = None, now: Any = None
    ) -> list[Any]:
        """Remove the rows that meet all that is given, and give their ids.

        What was derived from them, such as scales and words, stays. `forget` erases that too.

        Args:
            ids: One id or several. If any is not stored, nothing is removed.
            where: A SQL condition.
            older_than: An age by the model's `time`, as for `max_age`.
            now: What ages are counted from: by default the clock or, for numbers, the latest row.
        """
        change = self._change(lambda held: removing(held, ids, where, older_than, now))
        return change.removed.to_list()

    def forget(
        self, ids: Any = None, *, where: str | None = None, older_than: Any = None, now: Any = None
    ) -> Receipt:
        """Like `remove`, and then fit afresh, so that the model holds no trace of the rows."""
        forgotten, refitted = list[Any](), list[str]()

        def work(held: Holdings) -> Holdings:
            change = removing(held, ids, where, older_than, now)
            after = _refitted(held.changed(*change))
            forgotten.extend(change.removed)
            refitted.extend(derived_from_rows(held, after))
            return after

        digests, path = self._keeper.refit(work, is_digested=True), self._keeper.path
        return Receipt(forgotten, refitted, None if path is None else str(path), *digests)

    def refit(self) -> Model:
        """Fit afresh to the stored rows, with the first arguments, and give this model."""
        self._keeper.refit(_refitted, is_digested=False)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with every stored column, to one file. `nearkin.load` reads it."""
        held = self._held
        if (target := store.located(path)) != self._keeper.path:  # Its own is up to date.
            store.save(target, held)

    @property
    def _held(self) -> Holdings:
        return self._keeper.current()

    def _change(self, plan: Callable[[Holdings], Change]) -> Change:
        change, held = self._keeper.change(plan)
        rows, changes = held.progress.fitted_rows, held.progress.changes
        before = (
            changes - len(change.removed) - (0 if change.added is None else len(change.added.ids))
        )
        if before <= max(rows, _FEW_CHANGES) < changes:
            note(f"{changes:,} rows have come or gone since the fit to {rows:,}. Call refit.")
        return change

    def _as_fitted(self, result: pl.DataFrame, as_polars: bool) -> Any:
        return to_pandas(result) if self._held.recipe.gives_pandas and not as_polars else result

    def _answers(
        self,
        held: Holdings,
        rows: Any,
        where: str | None,
        coverage: _Coverage = None,
        abstain: _Abstain = False,
        ties: int | None = None,
        is_frame_wanted: bool = True,
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Yield each batch of rows with its predictions or, given `ties`, its explanations."""
        _need_target(held)
        settings, limits = held.fit.settings, None
        if abstain is not None and abstain is not False:
            limits = as_limits(abstain, held.whole().cases, settings, held.recipe.candidates)
        request = Request(where, as_coverage(coverage, held.classes is not None), limits)
        if where is not None or (request.coverage and held.has_new_classes):
            held.whole()  # Margins must be measured again, on all the rows.
        is_few = type(rows) is list and 0 < len(rows) <= _FEW_RECORDS and type(rows[0]) is dict
        may_skip_frame = is_few and held.is_whole and not is_frame_wanted
        if may_skip_frame and (plain := held.whole().encode_plain(rows)):
            yield held.blank, predictions(held.whole(), held.blank, plain, request)
            return
        with working("Predicting", None) as advance:
            for start, frame in held.reader.batches(rows):
                with renumbered(start.__add__):
                    core = held.near(frame, settings.k)
                    asked = core.encode(frame)
                if ties is None:
                    yield frame, predictions(core, frame, asked, request)
                else:
                    result = explanations(core, asked, where, ties)
                    yield frame, result.with_columns(pl.col("query") + start)
                advance(len(frame))


def _need_target(held: Holdings) -> None:
    if held.recipe.target is None:
        raise InputError("This model only finds similar rows. To predict, fit it with a target.")


def _refitted(held: Holdings) -> Holdings:
    return Holdings.fitted(settling.refitted(held.stock(), held.recipe), held.progress.next_id)


def load(path: str | os.PathLike[str], *, weights: Weighting | None = None) -> Model:
    """Read a saved model into memory. The file changes only on `save`, and no code in it is run.

    Args:
        path: The file.
        weights: The function that the model was fitted with, if it had one.
    """
    return Model(Keeper(store.load(store.located(path), weights)))


def open(path: str | os.PathLike[str], *, weights: Weighting | None = None) -> Model:
    """Like `load`, but live: each change is in the file when its call returns."""
    return Model(FileKeeper(store.located(path), weights))
