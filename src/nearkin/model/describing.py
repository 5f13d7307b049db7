"""Say what a model is, and what forgetting did to it, in plain values."""

import dataclasses
from typing import Any

from nearkin.model.holdings import Holdings
from nearkin.tables.finders import scale_under
from nearkin.tables.target import label_text
from nearkin.tables.values import MICROSECONDS_A_DAY, without_nan


@dataclasses.dataclass(frozen=True)
class Receipt:
    """What `Model.forget` did. Each digest is a SHA-256 that covers the whole model."""

    ids: list[Any]
    refitted: list[str]
    file: str | None  # None if only the model in memory changed
    digest_before: str
    digest_after: str

    def to_dict(self) -> dict[str, Any]:
        """Give plain values, ready for JSON."""
        return dataclasses.asdict(self)


def derived_from_rows(*states: Holdings) -> list[str]:
    """Name what any of these fits took from its rows."""
    names = ["column kinds", "scaling"]
    for held in states:
        entries = {name.partition(" ")[0] for name in held.fit.ledger.entries}
        own = {"levels": "categories", "words": "vocabulary", "classes": "classes"}
        names += [name for entry, name in own.items() if entry in entries]
        if held.recipe.target is not None:
            names += ["chosen settings"] * (held.recipe.candidates.size > 1)
            names += [*(f"learned {each}" for each in held.fit.settings.lesson.kept), "margins"]
    return list(dict.fromkeys(names))


def described(held: Holdings) -> dict[str, Any]:
    """Give what `Model.info` does."""
    recipe, frame, settings = held.recipe, held.stock().frame, held.fit.settings
    weights, lesson = held.any_core().column_weights, settings.lesson
    in_days = recipe.max_age and frame[str(recipe.time)].dtype.is_temporal()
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
        "rows": len(held),
        "task": recipe.task,
        "target": recipe.target,
        "classes": None if held.classes is None else list(map(label_text, held.classes)),
        "id": recipe.id,
        "k": settings.k if recipe.target else None,
        "weights": ("function" if callable(settings.weights) else settings.weights)
        if recipe.target
        else None,
        "scale": scale_under(settings.metric, settings.scale),
        "metric": settings.metric,
        "recall": recipe.recall,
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
        "average": recipe.votes.average if recipe.task == "regress" else None,
        "log_target": recipe.votes.is_log,
        "bandwidth": lesson.bandwidth or recipe.votes.bandwidth,
        "changes_since_fit": held.progress.changes,
        "learned": lesson.kept,
        "columns": columns,
        "set_aside": dict(recipe.aside),
    }
