"""Learn column weights and adjustments, and keep each only if it beats the plain rule."""

import math

import numpy as np

from nearkin.learning import emphasis
from nearkin.learning.cases import Cases, Design
from nearkin.learning.choice import MOST_COMPARED, Trial, choose, try_out
from nearkin.learning.descent import solving
from nearkin.learning.examples import Examples
from nearkin.learning.settings import Candidates, Settings
from nearkin.learning.tuning import rows_to_tune_on, tune
from nearkin.progress import working
from nearkin.tables.finders import is_summed

_FEWEST_ROWS = 40
_BETTER = 0.995  # The plain rule is simpler.


def settle(examples: Examples, design: Design, candidates: Candidates) -> tuple[Cases, Settings]:
    """Give the best settings, and the cases stored under them."""
    if design.recall < 1:  # Trials ask too few questions to repay the building of cells.
        settings = settle(examples, design._replace(recall=1.0), candidates)[1]
        return Cases(examples, design, settings), settings
    if not candidates.learns or examples.others < _FEWEST_ROWS or not np.ptp(examples.outcomes):
        return choose(examples, design, candidates)
    sample = examples.sample(MOST_COMPARED)
    cases, plain = choose(sample, design, candidates.defaulted("scale"))
    loss = try_out(cases, Candidates.only(plain), rows := rows_to_tune_on(cases))[0].loss
    with working("Learning", None), solving():
        for geometry, choices, flattery in _geometries(sample, design, candidates, plain):
            taught = cases if geometry is plain else Cases(sample, design, geometry)
            trial, own = tune(taught, choices, geometry, rows)
            # The plain rule was chosen on these rows too, so half the flattery is forgiven.
            if not (trial.loss + own) * (1 + flattery / 2) < loss * _BETTER:
                continue
            if sample is not examples:  # With more rows, neighbours are nearer.
                taught = Cases(examples, design, geometry)
                trial, own = tune(taught, choices, geometry, rows_to_tune_on(taught))
            settings = _with_doubt(trial, (1 + flattery) * (1 + max(own, 0) / (trial.loss or 1)))
            return taught.under(settings.lesson), settings
    if sample is examples:
        return cases, plain
    return choose(examples, design, candidates.in_geometry(plain.scale, plain.metric))


def _geometries(
    examples: Examples, design: Design, candidates: Candidates, plain: Settings
) -> list[tuple[Settings, Candidates, float]]:
    """List those to adjust in, the best hope first, with how much each flatters the loss."""
    unweighted = plain, Candidates.only(plain), 0.0
    geometry = plain._replace(
        scale="blend" if "scale" in candidates.open else plain.scale,
        metric="manhattan" if "metric" in candidates.open else plain.metric,
    )
    if not is_summed(geometry.metric) or design.pca is not None:
        return [unweighted]
    lesson, flattery = emphasis.learn(examples, design, geometry, "columns" in candidates.open)
    return [(geometry._replace(lesson=lesson), candidates, flattery), unweighted]


def _with_doubt(trial: Trial, factor: float) -> Settings:
    doubt = math.sqrt(factor)
    return trial.settings._replace(lesson=trial.settings.lesson._replace(doubt=doubt))
