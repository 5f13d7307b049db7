"""`fit`: from a table and a few choices to a model."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from nearkin.errors import InputError, choices, note
from nearkin.learning.examples import arrange
from nearkin.learning.settings import as_candidates
from nearkin.model.model import Columns, Model
from nearkin.tables.features import feature_matrix, row_labels, varying_columns
from nearkin.tables.frames import as_frame, column_named
from nearkin.tables.target import encode_target, rows_with_target
from nearkin.voting import Weighting


def fit(
    table: Any,
    target: str | None = None,
    *,
    id: str | None = None,
    ignore: str | Iterable[str] | None = None,
    task: str = "auto",
    twins: str = "auto",
    k: int | str | Iterable[int] = "auto",
    metric: str | Iterable[str] = "auto",
    weights: Weighting | Iterable[Weighting] = "auto",
    scale: str | Iterable[str] = "auto",
    learn: bool = True,
) -> Model:
    """Fit a classifier or regressor to a table of numbers.

    For `k`, `metric`, `weights` and `scale`, a single value is obeyed, and several are chosen
    from by leave-one-out. The order of the rows makes no difference.

    Args:
        table: A path, a Polars, pandas or Arrow table, an array, or dicts.
        target: The column to predict. Rows that lack it are set aside.
        id: A column that names each row, and is not a feature.
        ignore: Other columns that are not features.
        task: "classify" or "regress". "auto" classifies text, truth values, and whole numbers
            with at most 30 values.
        twins: Whether validation holds out rows with identical features "together" or "apart".
            "auto" holds them together unless the columns are so coarse that repeats are natural.
        k: How many neighbours vote. "auto" tries values from 1 to 100.
        metric: The name of a metric, such as "manhattan". "auto" is "euclidean".
        weights: "uniform", "distance", or a function that maps each of an array of distances
            to its weight. "auto" tries the first two.
        scale: "standard", "minmax", "robust" or "none". "auto" is "standard".
        learn: False promises the plain rule, with nothing learned but the settings above. No
            more than that is learned yet, so both values give the same model.
    """
    frame, decimal = as_frame(table)
    if frame.is_empty():
        raise InputError("The table has no rows.")
    if target is None:
        raise InputError(f"Name the column to predict with target. {choices('', frame.columns)}")
    outcome = column_named(frame, target, "the target")
    if isinstance(ignore, str) or not isinstance(ignore, Iterable):
        ignore = [] if ignore is None else [ignore]
    unused = {outcome.name, *(column_named(frame, name, "ignore").name for name in ignore)}
    if id is not None:
        unused.add(_check_ids(column_named(frame, id, "the id")))
    for labels in row_labels(frame):
        if labels not in unused and frame.width > len(unused) + 1:
            note(f"Set aside {labels!r}: it only numbers the rows. To use it, rename it.")
            unused.add(labels)
    offered = [name for name in frame.columns if name not in unused]
    if not offered:
        raise InputError(f"There are no columns to predict {outcome.name!r} from.")

    rows = rows_with_target(outcome)
    if len(rows) < len(frame):
        frame, outcome = frame[rows], outcome[rows]
    candidates = as_candidates(k, weights, scale, metric, len(rows))
    used = varying_columns(frame[offered])
    features = feature_matrix(frame, used, rows)
    predicted, outcomes = encode_target(outcome, task, rows)
    classes = 0 if predicted.classes is None else len(predicted.classes)
    columns = Columns(predicted, tuple(offered), tuple(used), decimal)
    return Model(columns, arrange(features, outcomes, classes, twins), candidates)


def _check_ids(ids: pl.Series) -> str:
    if ids.has_nulls():
        row = int(ids.is_null().arg_max() or 0) + 1
        raise InputError(f"The id {ids.name!r} is missing in data row {row:,}.")
    if ids.n_unique() < len(ids):
        raise InputError(
            f"The id {ids.name!r} repeats {ids.filter(ids.is_duplicated())[0]!r}. "
            "Ids must be unique; to leave the column out instead, use ignore."
        )
    return ids.name
