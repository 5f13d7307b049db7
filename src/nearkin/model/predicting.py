"""Give each asked row its answer, or the reason that it has none."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.learning.abstention import Limits
from nearkin.learning.conformal import as_coverage
from nearkin.learning.examples import Asked
from nearkin.learning.forecast import Forecast, forecast
from nearkin.model.core import Core


class Request(NamedTuple):
    """The options of a prediction, once they are checked."""

    where: str | None
    coverage: float | None
    limits: Limits | None


def lone_prediction(core: Core, record: Mapping[str, Any], coverage: Any) -> dict[str, Any] | None:
    """Give the row that `predictions` would, with no table, if record and model are plain."""
    coverage = as_coverage(coverage, classifies := core.classes is not None)
    if (classifies and coverage) or _may_lack_votes(core):
        return None
    if not (asked := core.encode_plain([record])):
        return None
    found = _forecast(core, asked, None)
    outcome, figures = found.outcomes.item(), _figures(core, found, None, coverage)
    answer = {"prediction": core.class_values[outcome] if classifies else outcome}
    return answer | {name: values.item() for name, values in figures.items()}


def _forecast(core: Core, asked: Asked, where: str | None) -> Forecast:
    around = core.cases.around(asked, core.settings.k, core.meeting(where)[1])
    return forecast(core.cases, core.settings, around, asked.size)


def _figures(
    core: Core, found: Forecast, where: str | None, coverage: float | None
) -> dict[str, NDArray[np.float64]]:
    if core.classes is not None:
        names = (f"p_{name}" for name in core.design.class_names)
        return dict(zip(names, found.chances.T, strict=True))
    if not coverage:
        return {}
    return dict(zip(("low", "high"), core.margins(where).bounds(found, coverage), strict=True))


def predictions(core: Core, frame: pl.DataFrame, asked: Asked, request: Request) -> pl.DataFrame:
    """Give a row for each of the frame's, which is read only under `same` or `time`."""
    (distinct, places), (where, coverage, limits) = asked.distinct(), request
    found = _forecast(core, distinct, where)
    columns: dict[str, Any] = {"prediction": core.as_targets(found.outcomes)}
    columns |= _figures(core, found, where, coverage)
    if coverage and core.classes is not None:
        columns["classes"] = _listed(core, core.margins(where).sets(found, coverage), found)
    result = pl.DataFrame(columns)
    if where is None and limits is None and not _may_lack_votes(core):
        return result if distinct is asked else result[places]
    reasons = np.full(distinct.size, "", object)
    if limits:
        distances, usual = found.nearest, np.empty(0)
        if limits.far is not None:
            distances, usual = core.plain_distances(distinct, where), core.usual_distances
        reasons = limits.reasons(found, distances, usual)
    reasons[~found.answered] = "Every neighbour has a weight of 0."
    result = result.select(pl.when(pl.Series(found.answered)).then(pl.all()))
    result = result.with_columns(pl.when(pl.Series(reasons == "")).then("prediction"))[places]
    reasons, lacking = reasons[places], np.flatnonzero(found.voters[places] == 0)
    if len(lacking):
        reasons[lacking] = (
            core.rules.reasons(frame[lacking], where)
            if core.rules
            else "No stored row meets the condition."
        )
    return result.with_columns(pl.Series("reason", reasons.tolist(), pl.String).replace("", None))


def _listed(core: Core, sets: NDArray[np.bool_], found: Forecast) -> pl.Series:
    """List each query's classes, the likeliest first."""
    queries, labels = np.nonzero(sets)
    order = np.lexsort((-found.chances[queries, labels], queries))
    pairs = pl.DataFrame({"query": queries, "class": core.as_targets(labels[order])})
    return pairs.group_by("query", maintain_order=True).agg("class")["class"]


def _may_lack_votes(core: Core) -> bool:
    """The columns of a result follow the model, never the rows that were asked about."""
    votes = core.recipe.votes
    factors = [*(votes.class_weight or {}).values(), *(votes.priors or {}).values()]
    is_weightless = core.census.weightless or not all(factors)
    can_be_zero = callable(core.settings.weights) or votes.bandwidth or is_weightless
    return bool(core.rules or can_be_zero or core.settings.metric == "nan_euclidean")
