"""Put a model's report together."""

import math

from nearkin.learning.choice import others_available, try_out
from nearkin.learning.report import CurvePoint, Report
from nearkin.learning.settings import USUAL_KS
from nearkin.learning.validation import validate
from nearkin.model.core import Core
from nearkin.tables.finders import scale_under


def report_on(core: Core) -> Report:
    """Score the model on held-out folds, and trace its leave-one-out curve."""
    examples, recipe, settings = core.examples, core.recipe, core.settings
    validation = validate(examples, core.design, recipe.candidates)
    ks = recipe.candidates.k if len(recipe.candidates.k) > 1 else USUAL_KS
    ks = tuple(sorted({settings.k, *(k for k in ks if k <= others_available(examples))}))
    trials = try_out(core.cases, recipe.candidates.only(settings)._replace(k=ks))
    return Report(
        target=str(recipe.target),
        task=recipe.task,
        rows=len(examples.outcomes),
        columns=tuple(column.name for column in recipe.columns),
        k=settings.k,
        weights=settings.weights if isinstance(settings.weights, str) else "function",
        scale=scale_under(settings.metric, settings.scale),
        metric=settings.metric,
        measure="accuracy" if examples.classes else "rmse",
        **validation._asdict(),
        twin_rows=examples.twin_rows,
        twins="together" if examples.twins_together else "apart",
        curve=tuple(
            CurvePoint(trial.settings.k, trial.score, trial.loss if examples.classes else None)
            for trial in trials
            if math.isfinite(trial.loss)
        ),
    )
