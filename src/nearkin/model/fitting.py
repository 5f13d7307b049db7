"""`fit`: from a table and a few choices to a model."""

import datetime
from collections.abc import Iterable, Mapping, Sized
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import InputError, choices, note, renumbered, require_among
from nearkin.learning.settings import as_candidates
from nearkin.learning.twins import TWIN_RULES
from nearkin.learning.votes import Votes, as_votes
from nearkin.model import settling
from nearkin.model.holdings import Holdings
from nearkin.model.intake import Intake, take_in
from nearkin.model.keeping import Keeper
from nearkin.model.model import Model
from nearkin.model.recipe import NO_TASK, Offer, Recipe
from nearkin.model.roles import Roles, cast_roles
from nearkin.model.stock import Stock, as_ids
from nearkin.progress import working
from nearkin.search.checks import as_recall
from nearkin.tables.features import TOKEN_KINDS
from nearkin.tables.frames import as_frame, declared_kinds, free_name, is_pandas
from nearkin.tables.kinds import declared_columns
from nearkin.tables.reading import conform
from nearkin.tables.rules import as_age
from nearkin.tables.target import rows_with_target, settle_task
from nearkin.tables.values import owned
from nearkin.voting import Weighting


def fit(
    table: Any,
    target: Any = None,
    *,
    id: str | None = None,
    ignore: str | Iterable[str] | None = None,
    task: str = "auto",
    kinds: Mapping[Any, Any] | None = None,
    column_weights: Mapping[Any, float] | None = None,
    pca: float | None = None,
    time: str | None = None,
    max_age: float | str | datetime.timedelta | None = None,
    same: str | Iterable[str] | None = None,
    group: str | None = None,
    twins: str = "auto",
    k: int | str | Iterable[int] = "auto",
    metric: str | Iterable[str] = "auto",
    weights: Weighting | Iterable[Weighting] = "auto",
    scale: str | Iterable[str] = "auto",
    bandwidth: float | None = None,
    sample_weight: Any = None,
    class_weight: str | Mapping[Any, float] | None = None,
    priors: str | Mapping[Any, float] | None = None,
    costs: Mapping[Any, Any] | None = None,
    average: str = "mean",
    log_target: bool = False,
    learn: bool = True,
    recall: float = 1.0,
) -> Model:
    """Store a table's rows, to classify, estimate or recommend from.

    For `k`, `metric`, `weights` and `scale`, a single value is obeyed, and several are chosen
    from by leave-one-out. The order of the rows makes no difference.

    Args:
        table: A path, a `File`, a Polars, pandas or Arrow table, an array, dicts or dataclasses.
        target: The column to predict, if any, or its values. Rows that lack it are set aside.
        id: A column that names each row. By default one called "id", or else the row numbers.
        ignore: Columns that are stored, but are not features.
        task: "classify" or "regress". "auto" classifies text, truth values, and whole numbers
            with at most 30 values.
        kinds: For any column, "number", "category", "ordinal", "date", "tags", "text", "vector",
            "place", or a list of its levels in order. A tuple of names makes one place or vector.
        column_weights: For any column, what its term is multiplied by. The default is 1.
        pca: Keep this many principal components of the numbers, or below 1 this share of variance.
        time: A column of dates or numbers. Neighbours must be strictly earlier.
        max_age: And no more than this much earlier: days, a timedelta, or such as "6mo".
        same: Columns that neighbours must agree on.
        group: A column, such as a patient or an owner, whose rows validation holds out together.
        twins: Whether validation holds out rows with identical features "together" or "apart".
            "auto" holds them together unless the columns are so coarse that repeats are natural.
        k: How many neighbours vote. "auto" tries values from 1 to 100.
        metric: "euclidean", "manhattan", "gower", or for numbers another, such as "cosine".
        weights: "uniform", "distance", a kernel such as "gaussian", or a function that maps each
            of an array of distances to its weight. "auto" tries the first two.
        scale: "standard", "minmax", "robust", "rank", "blend" or "none".
        bandwidth: A kernel's width. By default it follows each query's k-th distance.
        sample_weight: A column, or a number for each row, that multiplies its vote.
        class_weight: For any class, what multiplies its votes; or "balanced".
        priors: How common each class will be among the rows that are asked about; or "equal".
        costs: The cost of mistakes, as {(true_class, answer): cost}. The others cost 1.
        average: The neighbours' "mean" or "median".
        log_target: Average the target's logarithm, as suits prices.
        learn: Whether to learn column weights, an adjustment of each neighbour, and calibrated
            probabilities. Each is kept only where it beats the plain rule, which False promises.
        recall: The share of the true neighbours to find, on average. Below 1, a large and wide
            table answers sooner, and `metric="auto"` means "euclidean".
    """
    kinds, column_weights = _as_dict(kinds, "kinds"), _as_dict(column_weights, "column_weights")
    recall = as_recall(recall)
    require_among("twins rule", twins, TWIN_RULES)
    if task == "auto" and target is not None and (log_target or average == "median"):
        task = "regress"
    outcomes, target = (target, None) if _is_column(target) else (None, target)
    with working("Reading", None):
        wordy = [name for name, kind in kinds.items() if str(kind) in TOKEN_KINDS]
        levels = [name for name, kind in kinds.items() if str(kind) == "category"]
        names = (
            [id] if id else [name for name in ("id", "Id", "ID") if name not in (target, *kinds)]
        )
        intake = take_in(table, [*names, *wordy], levels + [target] * (task == "classify"))
    if outcomes is not None:
        intake, target = _with_column(intake, outcomes, "target")
    if sample_weight is not None and not isinstance(sample_weight, str):
        intake, sample_weight = _with_column(intake, sample_weight, "sample_weight")
    if id and id not in intake.frame.columns and is_pandas(table) and id in table.index.names:
        raise InputError(f"{id!r} is the frame's index. To make it a column, call reset_index.")
    rules = {"time": time, "same": same, "sample_weight": sample_weight, "group": group}
    roles = cast_roles(
        intake, target=target, id=id, ignore=ignore, kinds=kinds, weights=column_weights, **rules
    )
    frame, rows, task = _rows_to_store(intake, roles, task)
    if (
        roles.id is roles.target is None
        and is_pandas(table)
        and not np.array_equal(table.index, rows)
    ):
        note("The ids are row numbers, not the index. To use it, call reset_index and set id.")
    ids = pl.Series(rows) if roles.id is None else frame.get_column(roles.id)

    candidates = as_candidates(k, weights, scale, metric, len(frame), bandwidth is not None)
    if task == NO_TASK:
        candidates = candidates.defaulted("scale", "metric")
        if len(candidates.scale) * len(candidates.metric) > 1:
            raise InputError("With no target, nothing can choose a scale or a metric. Give one.")
    with renumbered(rows.__getitem__):
        declared = tuple(declared_columns(frame, roles.kinds))
        given = tuple((_key(key), _plain(each)) for key, each in roles.weights.items())
        recipe = Recipe(
            columns=(),
            offered=roles.offered,
            aside={},
            target=roles.target,
            task=task,
            id=roles.id,
            same=roles.same,
            time=roles.time,
            max_age=None,
            sample_weight=roles.sample_weight,
            twins=twins,
            pca=_as_pca(pca),
            votes=Votes(),
            candidates=candidates.approximable(recall)._replace(learns=bool(learn)),
            spelling=intake.spelling,
            written=intake.written(str(roles.target)) if task == "classify" else {},
            gives_pandas=is_pandas(table),
            group=roles.group,
            offer=Offer(roles.possible, declared, tuple(sorted(roles.wanted)), given),
            recall=recall,
        )
        frame, recipe = settling.with_columns(frame, recipe)
        by_class: Any = {"class_weight": class_weight, "priors": priors, "costs": costs}
        others: Any = {"average": average, "log_target": log_target, "bandwidth": bandwidth}
        recipe = recipe._replace(
            max_age=as_age(max_age, None if roles.time is None else frame.get_column(roles.time)),
            votes=as_votes(task, settling.class_names(frame, recipe), **by_class, **others),
        )
        stock = Stock(frame, ids, intake.objects and [intake.objects[row] for row in rows])
        given_rows = len(intake.frame) * (roles.id is None)  # Those set aside had numbers too.
        del intake  # A file's cells take more memory than all the rest.
        return Model(Keeper(Holdings.fitted(settling.fitted(stock, recipe), given_rows)))


def _key(key: Any) -> Any:
    return tuple(map(str, key)) if isinstance(key, tuple) else str(key)


def _plain(weight: Any) -> Any:
    return float(weight) if isinstance(weight, Real) else weight


def _as_dict(given: Any, name: str) -> Mapping[Any, Any]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"{name} must be a dict by column, not {given!r}.")
    return given or {}


def _rows_to_store(
    intake: Intake, roles: Roles, task: str
) -> tuple[pl.DataFrame, NDArray[np.intp], str]:
    """Give the rows that have a target, their places, and the task."""
    frame, target = intake.frame, roles.target
    if roles.id is not None:
        frame = frame.with_columns(as_ids(frame.get_column(roles.id)))
    if target is None:
        if task != "auto":
            raise InputError(f"The task {task!r} needs a target. {choices('', frame.columns)}")
        return frame, np.arange(len(frame)), NO_TASK
    # A pandas Categorical declares classes, whatever they look like.
    if task == "auto" and str((intake.kinds | roles.kinds).get(target, "auto")) not in (
        "auto",
        "number",
    ):
        task = "classify"
    task = settle_task(frame.get_column(target), task)
    if task == "regress":
        frame = conform(frame, {target: pl.Float64()}, intake.spelling)[0]
    rows = rows_with_target(frame.get_column(target))
    return frame if len(rows) == len(frame) else frame[rows], rows, task


def _is_column(target: Any) -> bool:
    return isinstance(target, Sized) and not isinstance(target, str)


def _with_column(intake: Intake, values: Any, role: str) -> tuple[Intake, str]:
    """Store values that were given beside the table, unless they are one of its own columns."""
    frame, name = intake.frame, getattr(values, "name", None)
    name = name if isinstance(name, str) and name and role == "target" else role
    if np.ndim(values) == 2:
        raise InputError(f"{role} must be one column, but its shape is {np.shape(values)}.")
    column = as_frame({name: values}).to_series()
    if len(column) != len(frame):
        raise InputError(f"{role} has {len(column):,} values for {len(frame):,} rows.")
    if role == "target" and name in frame.columns and frame[name].equals(column):
        return intake, name
    name = free_name(name, frame.columns)
    kinds = declared_kinds(values.to_frame(name)) if is_pandas(values, "Series") else {}
    frame = frame.with_columns(owned(column).alias(name))
    return intake._replace(frame=frame, kinds=intake.kinds | kinds), name


def _as_pca(pca: Any) -> float | None:
    if pca is None:
        return None
    is_count = isinstance(pca, Integral) and not isinstance(pca, bool) and int(pca) > 0
    if not is_count and not (isinstance(pca, Real) and 0 < float(pca) < 1):
        raise InputError(f"pca must be a number of components, or a share below 1, not {pca!r}.")
    return int(pca) if is_count else float(pca)
