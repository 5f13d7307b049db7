"""Give each asked row its answer, or the reason that it has none."""

import numpy as np
import polars as pl

from nearkin.learning.examples import Asked
from nearkin.model.core import Core


def predictions(
    core: Core, frame: pl.DataFrame, asked: Asked, where: str | None, coverage: float | None
) -> pl.DataFrame:
    """Give a row for each of the frame's."""
    (distinct, places), tally = asked.distinct(), core.meeting(where)[1]
    outcomes = np.zeros(distinct.size, core.examples.outcomes.dtype)
    names = [f"p_{name}" for name in core.design.class_names] or ["low", "high"] * bool(coverage)
    figures = np.empty((len(names), distinct.size))
    has_voters, is_answered = np.zeros((2, distinct.size), np.bool_)
    margins = core.margins(where) if coverage and core.classes is None else None
    for around in core.cases.around(distinct, core.settings.k, tally):
        answers = core.cases.decide(around, around.ballots(core.settings.k), core.settings)
        answered = around.queries[answers.answered]
        outcomes[answered] = answers.outcomes
        if core.classes is not None:
            figures[:, answered] = answers.shares.T
        elif margins and coverage:
            figures[:, answered] = margins.bounds(answers, coverage)
        has_voters[around.queries], is_answered[answered] = around.hits.counts > 0, True
    if distinct is not asked:
        outcomes, figures = outcomes[places], figures[:, places]
        has_voters, is_answered = has_voters[places], is_answered[places]
    prediction = pl.Series(outcomes) if core.classes is None else core.classes.gather(outcomes)
    result = pl.DataFrame({"prediction": prediction, **dict(zip(names, figures, strict=True))})
    if where is None and not _may_abstain(core):
        return result
    reasons = pl.Series("reason", [None], pl.String).new_from_index(0, len(frame))
    if len(lacking := np.flatnonzero(~is_answered)):
        result = result.select(pl.when(pl.Series(is_answered)).then(pl.all()))
        ineligible = (
            core.rules.reasons(frame[lacking], where)
            if core.rules
            else "No stored row meets the condition."
        )
        told = np.where(has_voters[lacking], "Every neighbour has a weight of 0.", ineligible)
        reasons = reasons.scatter(lacking, told.tolist())
    return result.with_columns(reasons)


def _may_abstain(core: Core) -> bool:
    """The columns of a result follow the model, never the rows that were asked about."""
    is_weighted = (
        core.recipe.sample_weight or core.recipe.votes.class_weight or core.recipe.votes.priors
    )
    can_be_zero = (
        callable(core.settings.weights)
        or core.recipe.votes.bandwidth
        or (is_weighted and not core.cases.weights.all())
    )
    return bool(core.rules or can_be_zero or core.settings.metric == "nan_euclidean")
