"""Euclidean distance after undoing the columns' covariance."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.kernels.vectors import Row, Vector, dot, multiply
from nearkin.metrics.euclidean import middle_of
from nearkin.metrics.parameters import as_parameter, check_spread
from nearkin.metrics.protocol import Metric

_NEGLIGIBLE = 1e-12  # of the largest eigenvalue
_MOST_COLUMNS = 10_000


def _root(matrix: NDArray[np.float64], name: str, invert: bool) -> NDArray[np.float64]:
    """Give M such that M.T @ M is a symmetric matrix, or its inverse where it has one."""
    # Evening out the diagonal keeps a column in small units from looking negligible.
    units = np.sqrt(np.abs(np.diag(matrix)))
    units[units == 0] = 1
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / units / units[:, None])
    if values[0] < -1e-6 * values[-1] or values[-1] <= 0:
        raise InputError(f"The metric's {name} must be positive definite, or semi-definite.")
    if not invert:
        return np.ascontiguousarray((vectors * np.sqrt(values.clip(0))).T * units)
    kept = np.where(values > _NEGLIGIBLE * values[-1], values, np.inf)
    return np.ascontiguousarray((vectors / np.sqrt(kept)).T / units)


class Mahalanobis(Metric):
    """The length of matrix @ (q - x). `weights` holds the most that it stretches each column."""

    is_estimated = True

    @classmethod
    def create(cls, columns: int, V: Any = None, VI: Any = None) -> Metric:
        name, given = ("V", V) if VI is None else ("VI", VI)
        matrix = _root(as_parameter(given, name, (columns, columns)), name, invert=VI is None)
        return cls(matrix=matrix, weights=np.linalg.norm(matrix, axis=0))

    @classmethod
    def estimate(cls, rows: NDArray[Any], given: dict[str, Any]) -> dict[str, Any]:
        if "V" in given or "VI" in given:
            return given
        if rows.shape[1] > _MOST_COLUMNS:
            raise InputError(f"A covariance is estimated for at most {_MOST_COLUMNS:,} columns.")
        if (rows == rows[0]).all():
            raise InputError("A covariance needs two different rows. Give the metric V or VI.")
        offsets = rows - middle_of(rows)  # A constant column is then exactly zero.
        check_spread(offsets)
        return {**given, "V": np.atleast_2d(np.cov(offsets, rowvar=False))}

    @property
    def largest_value(self) -> float:
        return 1e150 / max(float(self.weights.sum()), 1.0)

    def fitted(self, rows: NDArray[Any]) -> Self:
        centre = middle_of(rows)
        farthest = np.maximum(rows.max(axis=0) - centre, centre - rows.min(axis=0))
        return self._replace(centre=centre, scale=float(farthest @ self.weights))

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        for column in range(len(query)):
            scratch[column] = query[column] - row[column]
        squared = 0.0
        for axis in range(len(query)):
            squared += dot(self.matrix[axis], scratch) ** 2
        return math.sqrt(squared)

    def embed(self, vector: Vector, scratch: Vector, is_query: bool) -> float:
        size = self.scale  # Terms can cancel, so rounding errors follow their sizes, not the sum's.
        for column in range(len(vector)):
            vector[column] -= self.centre[column]
            size += abs(vector[column]) * self.weights[column]
        multiply(vector, 1.0, scratch)
        for axis in range(len(vector)):
            vector[axis] = dot(self.matrix[axis], scratch)
        return size

    def least_radius(self, size: float) -> float:
        return size + 1e-138
