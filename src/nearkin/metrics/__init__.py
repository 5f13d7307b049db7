"""Each distance, written once. To add one, write its class and name it in `METRICS`."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from nearkin.errors import InputError, choices, listed
from nearkin.metrics import cosine, euclidean, haversine, matching, minkowski, ratios
from nearkin.metrics.function import Function
from nearkin.metrics.inner_product import InnerProduct
from nearkin.metrics.mahalanobis import Mahalanobis
from nearkin.metrics.protocol import Metric

__all__ = ["METRICS", "Choice", "Function", "Metric", "metric_named"]

_NAMES: dict[str, type[Metric]] = {
    "euclidean l2": euclidean.Euclidean,
    "manhattan cityblock l1": minkowski.Manhattan,
    "chebyshev infinity": minkowski.Chebyshev,
    "minkowski p": minkowski.Minkowski,
    "cosine": cosine.Cosine,
    "inner_product ip dot": InnerProduct,
    "correlation": cosine.Correlation,
    "sqeuclidean": euclidean.Squared,
    "seuclidean": euclidean.Standardised,
    "nan_euclidean": euclidean.WithGaps,
    "mahalanobis": Mahalanobis,
    "haversine": haversine.Haversine,
    "great_circle": haversine.GreatCircle,
    "chi2 chi_square chisquare": ratios.ChiSquare,
    "canberra": ratios.Canberra,
    "braycurtis": ratios.BrayCurtis,
    "hamming": matching.Hamming,
    "jaccard": matching.Jaccard,
    "dice": matching.Dice,
    "sokalsneath": matching.SokalSneath,
    "rogerstanimoto sokalmichener": matching.RogersTanimoto,
    "russellrao": matching.RussellRao,
    "yule": matching.Yule,
}
METRICS = {name: kind for names, kind in _NAMES.items() for name in names.split()}


def metric_named(name: Any) -> type[Metric]:
    """Find the kind of metric that a user names."""
    if callable(name):
        return Function
    if not isinstance(name, str) or name not in METRICS:
        raise InputError(f"Unknown metric {name!r}. {choices(name, METRICS)}")
    return METRICS[name]


class Choice(NamedTuple):
    """A metric as a user asks for it. Unlike the metric, this can be pickled."""

    name: str | Callable[..., float]
    parameters: dict[str, Any]

    @classmethod
    def of(cls, name: Any, p: Any, weights: Any, others: dict[str, Any] | None) -> Choice:
        """Gather `Index`'s arguments."""
        if not isinstance(others, Mapping | None):
            raise InputError(f"metric_params must be a dict, not {others!r}.")
        kind, parameters = metric_named(name), copy.deepcopy(dict(others or {}))
        if kind is not Function:
            parameters = {key: value for key, value in parameters.items() if value is not None}
        if weights is not None:
            if kind is Function:
                raise InputError("A metric function takes no column weights. Use metric_params.")
            parameters["w"] = copy.deepcopy(weights)
        if kind is minkowski.Minkowski:
            if parameters.setdefault("p", p) is not p and p not in (2, parameters["p"]):
                raise InputError(f"p is {p!r}, but metric_params gives {parameters['p']!r}.")
        elif p != 2:
            raise InputError(
                f"p={p!r} has a meaning only under the metric 'minkowski', not {name!r}."
            )
        return cls(name, parameters)

    def completed(self, rows: Any) -> Choice:
        """Fix any parameter that is estimated from the rows."""
        return self._replace(parameters=metric_named(self.name).estimate(rows, self.parameters))

    def create(self, columns: int) -> Metric:
        """Make the metric."""
        if callable(self.name):
            return Function.of(self.name, self.parameters)
        create = metric_named(self.name).create
        taken = list(inspect.signature(create).parameters)[1:]
        if unknown := [name for name in self.parameters if name not in taken]:
            unwanted = "column weights" if unknown[0] == "w" else repr(unknown[0])
            cure = f" It takes {listed(taken)}." if taken else ""
            raise InputError(f"The metric {self.name!r} takes no {unwanted}.{cure}")
        return create(columns, **self.parameters)
