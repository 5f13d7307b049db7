"""Read a metric in any of the ways that scikit-learn lets one be given."""

import math
import re
import warnings
from typing import Any

import numpy as np
from sklearn.metrics import DistanceMetric
lazy from sklearn.neighbors import VALID_METRICS

from nearkin.errors import InputError
from nearkin.metrics import METRICS

METRIC_NAMES = {*METRICS, "precomputed", "pyfunc"}
_BY_POWER = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def effective_metric(estimator: Any) -> tuple[Any, dict[str, Any]]:
    """Give scikit-learn's `effective_metric_` and `effective_metric_params_`."""
    metric, parameters = estimator.metric, dict(estimator.metric_params or {})
    if "p" in parameters and estimator.p is not None:
        message = "Parameter p is found in metric_params, so the argument p is ignored."
        warnings.warn(message, SyntaxWarning, stacklevel=4)
    if metric in ("minkowski", "p"):
        p, weights = parameters.pop("p", estimator.p), parameters.pop("w", None)
        if p is None:
            raise TypeError("The metric 'minkowski' needs a number for p, not None.")
        if metric == "minkowski" and weights is None and p in _BY_POWER:
            metric = _BY_POWER[p]
        else:
            parameters |= {"p": p, "w": weights}
    _check_algorithm(estimator.algorithm, metric, parameters)
    return metric, parameters


def index_arguments(metric: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    """Give the arguments that make an `Index` measure by an effective metric."""
    parameters = dict(parameters)
    if isinstance(metric, DistanceMetric):
        metric, parameters = _unpacked(metric)
    elif metric == "pyfunc":
        if "func" not in parameters:
            raise TypeError("The metric 'pyfunc' needs its function as metric_params['func'].")
        metric = parameters.pop("func")
    elif isinstance(metric, str) and metric not in ("minkowski", "p"):
        parameters.pop("p", None)
    return {"metric": metric, "metric_params": parameters}


def _unpacked(metric: Any) -> tuple[Any, dict[str, Any]]:
    """Such an object shows its parameters only to pickle."""
    name = re.sub(r"distance\d*$", "", type(metric).__name__.lower())
    p, vector, matrix, *function = metric.__getstate__()
    if name == "pyfunc":
        return function[0], function[1]
    parameters = {
        "minkowski": {"p": p, "w": np.asarray(vector) if len(vector) else None},
        "seuclidean": {"V": np.asarray(vector)},
        "mahalanobis": {"VI": np.asarray(matrix)},
    }
    return {"matching": "hamming"}.get(name, name), parameters.get(name, {})


def _check_algorithm(algorithm: str, metric: Any, parameters: dict[str, Any]) -> None:
    """The planner picks the method, but a pair that scikit-learn refuses is refused here too."""
    if algorithm not in ("kd_tree", "ball_tree") or isinstance(metric, DistanceMetric):
        return
    valid = algorithm == "ball_tree" if callable(metric) else metric in VALID_METRICS[algorithm]
    if not valid or (metric in ("minkowski", "p") and parameters["p"] < 1):
        raise InputError(
            f"Metric {metric!r} not valid with algorithm={algorithm!r} and these parameters. "
            "Use algorithm='auto'."
        )
