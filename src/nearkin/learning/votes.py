"""What shapes a vote besides distance: class weights, priors, costs, and the kind of average."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError, choices, listed, require_among
from nearkin.tables.target import label_text
from nearkin.voting.weights import MOST_VOTES

AVERAGES = ("mean", "median")
_MOST_COSTED_CLASSES = 1000


class Votes(NamedTuple):
    """Classes go by their `label_text`."""

    class_weight: dict[str, float] | None = None
    priors: dict[str, float] | None = None
    costs: dict[str, dict[str, float]] | None = None  # [true class][answer]
    average: str = "mean"
    is_log: bool = False
    bandwidth: float | None = None

    def averaged(self, targets: NDArray[Any]) -> NDArray[Any]:
        """Give targets in the form that is averaged."""
        return np.log(targets) if self.is_log else targets

    def among(self, names: list[str]) -> Votes:
        """Name no class but these. Equal priors take in any that are new."""

        def kept(amounts: Any) -> Any:
            return amounts and {name: each for name, each in amounts.items() if name in known}

        known, priors = set(names), self.priors
        priors = dict.fromkeys(names, 1.0) if priors and self.has_equal_priors else kept(priors)
        costs = self.costs and {name: kept(row) for name, row in kept(self.costs).items()}
        return self._replace(class_weight=kept(self.class_weight), priors=priors, costs=costs)

    @property
    def has_equal_priors(self) -> bool:
        """Whether the priors, if any, favour no class."""
        return len(set((self.priors or {}).values())) <= 1

    def class_factors(self, names: list[str], masses: NDArray[np.float64]) -> NDArray[np.float64]:
        """Give what each class's votes are multiplied by, given its rows' summed weights."""
        factors = np.array([(self.class_weight or {}).get(name, 1.0) for name in names])
        if self.priors:
            factors *= [self.priors[name] for name in names] / np.where(
                masses > 0, masses / masses.sum(), 1
            )
        return factors

    def cost_matrix(self, names: list[str]) -> NDArray[np.float64] | None:
        """Give [true label, answer]. A mistake that is not listed costs 1."""
        if not self.costs:
            return None
        matrix = 1 - np.eye(len(names))
        for truth, row in self.costs.items():
            matrix[names.index(truth), [names.index(answer) for answer in row]] = list(row.values())
        return matrix


def as_votes(
    task: str,
    names: list[str],
    *,
    class_weight: Any,
    priors: Any,
    costs: Any,
    average: Any,
    log_target: bool,
    bandwidth: Any,
) -> Votes:
    """Check the user's options. `names` are the classes'."""
    require_among("average", average, AVERAGES)
    given = {
        "classify": {"class_weight": class_weight, "priors": priors, "costs": costs},
        "regress": {
            "average": average if average != "mean" else None,
            "log_target": log_target or None,
        },
    }
    for its_task, options in given.items():
        if its_task != task and (
            wrong := [name for name, value in options.items() if value is not None]
        ):
            raise InputError(f"{wrong[0]} needs a target, and the task {its_task!r}.")
    if isinstance(class_weight, str) and class_weight == "balanced":
        if priors is not None:
            raise InputError("class_weight='balanced' means equal priors. Give one or the other.")
        class_weight, priors = None, "equal"
    if isinstance(priors, str) and priors == "equal":
        priors = dict.fromkeys(names, 1)
    if priors is not None:
        priors = _by_class(priors, names, "priors", "'equal' or ")
        if absent := [name for name in names if name not in priors]:
            raise InputError(f"priors must cover every class, but it lacks {listed(absent)}.")
    if class_weight is not None:
        class_weight = _by_class(class_weight, names, "class_weight", "'balanced' or ")
    if bandwidth is not None and (bandwidth := _amount(bandwidth, "bandwidth")) == 0:
        raise InputError("bandwidth must be above 0.")
    costs = None if costs is None else _as_costs(costs, names)
    return Votes(class_weight, priors, costs, average, bool(log_target), bandwidth)


def _as_costs(costs: Any, names: list[str]) -> dict[str, dict[str, float]]:
    if len(names) > _MOST_COSTED_CLASSES:
        raise InputError(f"costs can serve at most {_MOST_COSTED_CLASSES:,} classes.")
    table: dict[str, dict[str, float]] = {}
    for key, value in costs.items() if isinstance(costs, Mapping) else [(None, None)]:
        if isinstance(key, tuple) and len(key) == 2:
            key, value = key[0], {key[1]: value}
        if not isinstance(value, Mapping):
            raise InputError("costs must be a dict such as {(true_class, answer): 5}.")
        table.setdefault(_class(key, names, "costs"), {}).update(_by_class(value, names, "costs"))
    return table


def _by_class(given: Any, names: list[str], option: str, other: str = "") -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise InputError(f"{option} must be {other}a dict by class, not {given!r}.")
    return {_class(key, names, option): _amount(value, option) for key, value in given.items()}


def _class(label: Any, names: list[str], option: str) -> str:
    name = label_text(label)
    if name not in names and name.capitalize() in {"True", "False"} & set(names):
        return name.capitalize()
    if name not in names:
        raise InputError(f"There is no class {label!r} for {option}. {choices(name, names)}")
    return name


def _amount(value: Any, option: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= MOST_VOTES:
        raise InputError(f"{option} takes numbers from 0 to {MOST_VOTES:g}, not {value!r}.")
    return float(value)
