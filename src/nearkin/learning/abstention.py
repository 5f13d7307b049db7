"""When a model should decline to answer, and why."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError, choices
from nearkin.kernels.vectors import Vector
from nearkin.learning.cases import Cases
from nearkin.learning.forecast import Forecast
from nearkin.learning.settings import Candidates, Settings

_ENOUGH = 5  # neighbours, where k was ours to choose


class Limits(NamedTuple):
    """The defaults let everything pass."""

    neighbours: float = 0  # the fewest eligible rows
    far: float | None = None  # no farther from its nearest case than this share of the stored rows
    probability: float = 0  # the least, for the likeliest class
    spread: float = np.inf  # the greatest mean deviation of the neighbours' targets

    def reasons(self, found: Forecast, distances: Vector, usual: Vector) -> NDArray[Any]:
        """Give each query's, or "". `usual` are stored rows' distances to their nearest cases."""
        reasons = np.full(len(distances), "", object)
        most = 1 - self.probability if found.chances.shape[1] else self.spread
        reasons[found.spreads > most + 1e-12] = "Its neighbours disagree."
        if self.far is not None and len(usual):
            limit = np.quantile(usual, self.far, method="higher") * (1 + 1e-9)
            reasons[distances > limit] = "It is far from all stored cases."
        reasons[found.voters + 1e-6 < self.neighbours] = "Too few stored cases are eligible."
        return reasons


def as_limits(abstain: Any, cases: Cases, settings: Settings, tried: Candidates) -> Limits | None:
    """Check what the user gave: True for every test, or a dict of the tests to apply."""
    if abstain is None or abstain is False:
        return None
    usual: dict[str, Any] = {"neighbours": settings.k, "far": 0.99}
    if "k" in tried.open:
        usual["neighbours"] = min(settings.k, _ENOUGH)
    if cases.examples.classes:
        usual["probability"] = 0.6
    else:  # Neighbours that disagree as much as all rows do say nothing.
        usual["spread"] = cases.deviation
    if abstain is True:
        return Limits(**usual)
    if not isinstance(abstain, Mapping):
        raise InputError(f"abstain must be True or a dict, such as {usual}, not {abstain!r}.")
    for name, value in abstain.items():
        if name not in usual:
            raise InputError(
                f"This model has no limit {name!r} to abstain by. {choices(name, usual)}"
            )
        most = 1 if name in ("far", "probability") else np.inf
        if not isinstance(value, Real) or not 0 <= float(value) <= most:
            raise InputError(f"The limit {name!r} must be from 0 to {most}, not {value!r}.")
    return Limits(**{name: usual[name] if each is True else each for name, each in abstain.items()})
