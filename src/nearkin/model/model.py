"""`Model`: stored rows that answer questions about new ones."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import polars as pl

from nearkin.errors import InputError
from nearkin.learning.abstention import as_limits
from nearkin.learning.conformal import as_coverage
from nearkin.learning.validation import FOLDS
from nearkin.model import auditing, store
from nearkin.model.core import Core
from nearkin.model.evaluating import report_on
from nearkin.model.explaining import explanations
from nearkin.model.members import Members
from nearkin.model.predicting import Request, predictions
from nearkin.model.recommending import Recommender
from nearkin.progress import working
from nearkin.report import Report
from nearkin.tables.finders import scale_under
from nearkin.tables.frames import as_row, free_name, is_pandas, to_pandas
from nearkin.tables.reading import whole_numbers
from nearkin.tables.values import MICROSECONDS_A_DAY, without_nan
from nearkin.voting import Weighting

_TIES = 20
_Coverage: TypeAlias = float | str | None
_Abstain: TypeAlias = bool | Mapping[str, float]


class Model:
    """A k-nearest-neighbour classifier, regressor or recommender. `nearkin.fit` makes one."""

    def __init__(self, core: Core) -> None:
        self._core = core

    def __len__(self) -> int:
        return len(self._core.stock.ids)

    def __repr__(self) -> str:
        job = f"{self.task} {self.target!r}, k={self.k}" if self.target else "similar rows"
        return f"<nearkin.Model: {job}, {len(self):,} rows>"

    @property
    def target(self) -> str | None:
        """The name of the column that is predicted, if any."""
        return self._core.recipe.target

    @property
    def task(self) -> str:
        """Either "classify" or "regress", or with no target "similar"."""
        return self._core.recipe.task

    @property
    def classes(self) -> list[Any] | None:
        """The classes in sorted order, if it classifies."""
        return None if self._core.classes is None else self._core.classes.to_list()

    @property
    def columns(self) -> list[str]:
        """The columns that distance is measured on."""
        return list(self.kinds)

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each of `columns`."""
        return {name: each.kind for each in self._core.recipe.columns for name in each.sources}

    @property
    def column_weights(self) -> dict[str, float]:
        """What each column's term is multiplied by: as given, or as learned."""
        return dict(self._core.column_weights)

    @property
    def k(self) -> int:
        """How many neighbours vote."""
        return self._core.settings.k

    @property
    def weights(self) -> Weighting:
        """How a vote depends on distance."""
        return self._core.settings.weights

    @property
    def scale(self) -> str:
        """How the columns are scaled."""
        return scale_under(self.metric, self._core.settings.scale)

    @property
    def metric(self) -> str:
        """The distance between scaled rows."""
        return self._core.settings.metric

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
        answers = self._answers(rows, self._request(where, coverage, abstain))
        result = pl.concat(answer for _, answer in answers)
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
        row = as_row(record, self._core.recipe.offered)
        return self.predict(row, where, coverage, abstain=abstain).row(0, named=True)

    def explain(self, rows: Any, where: str | None = None, ties: int = _TIES) -> Any:
        """Give a row for each neighbour of each of these rows. The weights reproduce `predict`.

        The columns are `query` (the asked row's position), `id`, `distance`, `weight`, `target`,
        any `adjustment`, `rows`, `votes`, for classes `class_votes`, and each column's
        `share_<name>` and any learned `weight_<name>`.

        Args:
            rows: As for `predict`.
            where: As for `predict`.
            ties: How many tied rows to list beyond k. The rest are summed in rows with no id.
        """
        if not isinstance(ties, int) or not 0 <= ties < 2**31:
            raise InputError(f"ties must be a whole number of at least 0, not {ties!r}.")
        result = pl.concat(answer for _, answer in self._answers(rows, self._request(where), ties))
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
        recipe, start, request = self._core.recipe, 0, self._request(where, coverage, abstain)
        for frame, result in self._answers(rows, request, _TIES if explain else None):
            if as_written and recipe.written and self._core.classes is not None:
                name = "target" if explain else "prediction"
                texts = list(map(recipe.written.get, self._core.design.class_names))
                result = result.with_columns(
                    result[name].replace_strict(self._core.classes, texts, return_dtype=pl.String)
                )
            if recipe.id in frame.columns:
                ids = frame.get_column(recipe.id)
                if ids.dtype == pl.String and self._core.stock.ids.dtype.is_integer():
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
            as_polars: Never give pandas, whatever the model was fitted from.
        """
        result = Recommender(self._core, self._members, k, where, metric, columns).answer(id)
        is_polars = isinstance(id, pl.DataFrame | pl.LazyFrame)
        gives_pandas = is_pandas(id) or (self._core.recipe.gives_pandas and not is_polars)
        stays = as_polars or not gives_pandas or not isinstance(result, pl.DataFrame)
        return result if stays else to_pandas(result)

    def evaluate(self, test: Any = None, *, folds: int | str = FOLDS) -> Report:
        """Score the model on rows that had no part in its scales, its settings or its learning.

        Args:
            test: A table with the target, to score this very model on. Without one, the stored
                rows are held out in turn: by `group`, and forward in `time`, if those were given.
            folds: How many turns, or "loo" to let each row have all others as its neighbours.
        """
        self._need_target()
        return report_on(self._core, test, folds)

    def audit(self, *, as_polars: bool = False) -> Any:
        """List the stored rows that look wrong, with their `id`, `problem` and `score`.

        A "wrong target" comes with the `expected` one. An "outlier", a "duplicate" and a
        "near-duplicate" come with the `nearest` row's id.
        """
        return self._as_fitted(auditing.findings(self._core), as_polars)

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
        return self._as_fitted(auditing.cleaned(self._core, findings, drop, merge), as_polars)

    def info(self) -> dict[str, Any]:
        """Describe the model in plain values, ready for JSON."""
        recipe, frame = self._core.recipe, self._core.stock.frame
        weights, lesson = self.column_weights, self._core.settings.lesson
        in_days = recipe.max_age and frame.schema[str(recipe.time)].is_temporal()
        columns = [
            {
                "name": each.name,
                "kind": each.kind,
                "weight": weights.get(each.name, each.weight),
                "missing": max(
                    without_nan(frame.get_column(name)).null_count() for name in each.sources
                ),
            }
            for each in recipe.columns
        ]
        return {
            "rows": len(self),
            "task": self.task,
            "target": self.target,
            "classes": self._core.design.class_names or None,
            "id": recipe.id,
            "k": self.k if self.target else None,
            "weights": ("function" if callable(self.weights) else self.weights)
            if self.target
            else None,
            "scale": self.scale,
            "metric": self.metric,
            "pca": recipe.pca,
            "same": list(recipe.same),
            "time": recipe.time,
            "group": recipe.group,
            "max_age": recipe.max_age and recipe.max_age / (MICROSECONDS_A_DAY if in_days else 1),
            "sample_weight": recipe.sample_weight,
            "class_weight": recipe.votes.class_weight and dict(recipe.votes.class_weight),
            "priors": recipe.votes.priors and dict(recipe.votes.priors),
            "costs": recipe.votes.costs
            and {name: dict(row) for name, row in recipe.votes.costs.items()},
            "average": recipe.votes.average if self.task == "regress" else None,
            "log_target": recipe.votes.is_log,
            "bandwidth": lesson.bandwidth or recipe.votes.bandwidth,
            "learned": lesson.kept,
            "columns": columns,
            "set_aside": dict(recipe.aside),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with every stored column, to one file. `nearkin.load` reads it."""
        store.save(path, self._core.stock, self._core.recipe, self._core.settings)

    @functools.cached_property
    def _members(self) -> Members:
        return Members.of(self._core)

    def _need_target(self) -> None:
        if self.target is None:
            raise InputError(
                "This model only finds similar rows. To predict, fit it with a target."
            )

    def _as_fitted(self, result: pl.DataFrame, as_polars: bool) -> Any:
        return to_pandas(result) if self._core.recipe.gives_pandas and not as_polars else result

    def _request(
        self, where: str | None, coverage: _Coverage = None, abstain: _Abstain = False
    ) -> Request:
        self._need_target()
        core = self._core
        limits = as_limits(abstain, core.cases, core.settings, core.recipe.candidates)
        return Request(where, as_coverage(coverage, core.classes is not None), limits)

    def _answers(
        self, rows: Any, request: Request, ties: int | None = None
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Yield each batch of rows with its predictions or, given `ties`, its explanations."""
        start = 0
        with working("Predicting", None) as advance:
            for frame, asked in self._core.questions(rows):
                if ties is None:
                    yield frame, predictions(self._core, frame, asked, request)
                else:
                    result = explanations(self._core, self._members, asked, request.where, ties)
                    yield frame, result.with_columns(pl.col("query") + start)
                start += len(frame)
                advance(len(frame))


def load(path: str | os.PathLike[str], *, weights: Weighting | None = None) -> Model:
    """Read a saved model into memory. The file changes only on `save`, and no code in it is run.

    Args:
        path: The file.
        weights: The function that the model was fitted with, if it had one.
    """
    return Model(Core(*store.load(path, weights)))
