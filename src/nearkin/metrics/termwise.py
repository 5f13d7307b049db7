"""Metrics whose distance follows from their terms, which are all that each has to state."""

from typing import Any

import numpy as np

from nearkin.kernels.compiling import inline
from nearkin.kernels.lanes import DOUBLES, Lanes, filled, load, load_doubles, pairwise_total, where
from nearkin.kernels.vectors import Row, Vector
from nearkin.metrics import protocol
from nearkin.metrics.parameters import as_weights
from nearkin.metrics.protocol import Metric


@inline
def key_between(metric: Metric, query: Vector, prepared: float, row: Row) -> float:
    """Give the key of two whole vectors. Below 8 columns, terms are taken one after another."""
    whole, totals, others = len(query) & -DOUBLES, filled(0.0), filled(0.0)
    for start in range(0, whole, DOUBLES):
        lanes = load(query, start), load_doubles(row, start), load(metric.weights, start)
        totals = protocol.combine(metric, totals, protocol.term(metric, *lanes))
        others += protocol.other_term(metric, *lanes)
    total, other = protocol.combine_lanes(metric, totals), pairwise_total(others)
    for column in range(whole, len(query)):
        numbers = query[column], np.float64(row[column]), metric.weights[column]
        total = protocol.combine(metric, total, protocol.term(metric, *numbers))
        other += protocol.other_term(metric, *numbers)
    return protocol.key(metric, total, other, prepared)


@inline
def ratio(part: Lanes, whole: Lanes) -> Lanes:
    """Divide, where the part is 0 whenever the whole is, and 0/0 is 0."""
    return part / where(whole > 0, whole, 1.0)


class Termwise(Metric):
    """A distance that is its key, with a weight for each column. `scale` is their sum."""

    allows_sparse = True
    is_euclidean = False
    is_plain = True

    @classmethod
    def create(cls, columns: int, w: Any = None) -> Metric:
        weights = as_weights(w, columns)
        return cls(weights=weights, scale=float(weights.sum()))

    @property
    def largest_value(self) -> float:
        return 1e153 / max(self.scale, 1e6) ** 0.5

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        return protocol.length(self, key_between(self, query, prepared, row))

    def length(self, key: float) -> float:
        return key

    def key_at(self, length: float) -> float:
        return length
