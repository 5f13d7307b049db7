"""Minimise a smooth function."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any

lazy from scipy.optimize import minimize

from nearkin.kernels.blas import one_blas_thread
from nearkin.kernels.vectors import Vector


@contextlib.contextmanager
def solving() -> Iterator[None]:
    """Enclose work that descends. SciPy has a BLAS of its own, which must be loaded to be held."""
    importlib.import_module("scipy.optimize")
    with one_blas_thread():
        yield


def descend(
    objective: Callable[[Vector], tuple[float, Vector]],
    start: Vector,
    steps: int,
    bounds: Any = None,
) -> tuple[Vector, float]:
    """Give the best point after so many steps, and its value. The objective gives its slope too."""
    options = {"maxiter": steps, "ftol": 1e-6}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return found.x, found.fun
