"""`Model`: stored rows that answer questions about new ones."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.learning.choice import choose, others_available, try_out
from nearkin.learning.examples import Examples
from nearkin.learning.report import CurvePoint, Report
from nearkin.learning.settings import USUAL_KS, Candidates
from nearkin.learning.validation import validate
from nearkin.tables.features import feature_matrix
from nearkin.tables.frames import as_frame, like
from nearkin.tables.target import Target
from nearkin.voting import Weighting


class Columns(NamedTuple):
    """The parts that a table's columns play."""

    target: Target
    offered: tuple[str, ...]  # the features as the user sees them, in an array's order
    used: tuple[str, ...]  # those of them that vary
    decimal: str | None  # the mark in the file that they came from, if any


class Model:
    """A k-nearest-neighbour classifier or regressor. `nearkin.fit` makes one."""

    def __init__(self, columns: Columns, examples: Examples, candidates: Candidates) -> None:
        self._columns, self._candidates = columns, candidates
        self._cases, self._settings = choose(examples, candidates)

    def __len__(self) -> int:
        return len(self._cases.examples.outcomes)

    def __repr__(self) -> str:
        return f"<nearkin.Model: {self.task} {self.target!r}, {len(self):,} rows, k={self.k}>"

    @property
    def target(self) -> str:
        """The name of the column that is predicted."""
        return self._columns.target.name

    @property
    def task(self) -> str:
        """Either "classify" or "regress"."""
        return self._columns.target.task

    @property
    def classes(self) -> list[Any] | None:
        """The classes in sorted order, or None for regression."""
        classes = self._columns.target.classes
        return None if classes is None else classes.to_list()

    @property
    def columns(self) -> list[str]:
        """The columns that distance is measured on."""
        return list(self._columns.used)

    @property
    def k(self) -> int:
        """How many neighbours vote."""
        return self._settings.k

    @property
    def weights(self) -> Weighting:
        """How a vote depends on distance."""
        return self._settings.weights

    @property
    def scale(self) -> str:
        """How the columns are scaled."""
        return self._settings.scale

    @property
    def metric(self) -> str:
        """The distance between scaled rows."""
        return self._settings.metric

    def predict(self, rows: Any) -> Any:
        """Give `prediction` for each row and, in classification, each class's share as `p_<class>`.

        Columns are matched by name, and others are ignored. An array must hold just the
        features, in their fitted order. The result is pandas for pandas, and otherwise Polars.
        """
        frame, _ = as_frame(rows, self._columns.offered, self._columns.decimal)
        features = feature_matrix(frame, self._columns.used)
        examples, classes = self._cases.examples, self._columns.target.classes
        outcomes = np.empty(len(features), examples.outcomes.dtype)
        shares = np.empty((examples.classes, len(features)))
        for places, answers in self._cases.predict(features, self._settings):
            outcomes[places], shares[:, places] = answers.outcomes, answers.shares.T
        if classes is None:
            return like(rows, pl.DataFrame({"prediction": outcomes}))
        by_class = dict(zip(map(_share_name, classes), shares, strict=True))
        return like(rows, pl.DataFrame({"prediction": classes.gather(outcomes), **by_class}))

    def evaluate(self) -> Report:
        """Score the model on held-out folds, each with its own scaling and choice of settings."""
        examples = self._cases.examples
        validation = validate(examples, self._candidates)
        ks = self._candidates.k if len(self._candidates.k) > 1 else USUAL_KS
        ks = tuple(sorted({self.k, *(k for k in ks if k <= others_available(examples))}))
        trials = try_out(
            self._cases, Candidates(ks, (self.weights,), (self.scale,), (self.metric,))
        )
        return Report(
            target=self.target,
            task=self.task,
            rows=len(self),
            columns=self._columns.used,
            k=self.k,
            weights=self.weights if isinstance(self.weights, str) else "function",
            scale=self.scale,
            metric=self.metric,
            measure="accuracy" if examples.classes else "rmse",
            **validation._asdict(),
            twin_rows=examples.twin_rows,
            twins="together" if examples.twins_together else "apart",
            curve=tuple(
                CurvePoint(trial.settings.k, trial.score, trial.loss if examples.classes else None)
                for trial in trials
            ),
        )


def _share_name(label: object) -> str:
    # pandas makes floats of whole numbers as soon as one is missing.
    return f"p_{int(label) if isinstance(label, float) and label.is_integer() else label}"
