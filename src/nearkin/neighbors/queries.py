"""The estimators' public searches, in scikit-learn's shapes."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
import sklearn

from nearkin.errors import InputError
from nearkin.neighbors.base import NeighborsBase
from nearkin.search.protocol import Hits


class KNeighborsBase(NeighborsBase):
    """An estimator that looks for a fixed number of neighbours."""

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Give the distances to each query's neighbours and their row numbers, nearest first.

        Without `X`, each stored row is a query, and is not its own neighbour.
        """
        hits = self._nearest(X, n_neighbors)
        return (hits.distances, hits.ids) if return_distance else hits.ids

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Give a sparse matrix with a 1, or in "distance" mode the distance, at each neighbour."""
        hits = self._nearest(X, n_neighbors)
        starts = np.arange(0, hits.ids.size + 1, hits.ids.shape[1])
        return _graph(starts, hits.ids.ravel(), hits.distances.ravel(), mode, self.n_samples_fit_)

    def _nearest(self, X: Any, k: int | None = None) -> Hits:
        queries = self._as_queries(X)
        k = self.n_neighbors if k is None else k
        if k <= 0:
            raise InputError(f"Expected n_neighbors > 0. Got {k}.")
        if not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value.")
        if int(k) > self.n_samples_fit_ - (X is None):
            raise InputError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}, "
                f"n_samples = {queries.shape[0]}."
            )
        with self._threads():
            itself = np.arange(self.n_samples_fit_) if X is None else None
            return self._index.search(queries, int(k), exclude=itself)


def _graph(starts: Any, ids: Any, distances: Any, mode: str, width: int) -> Any:
    if mode not in ("connectivity", "distance"):
        raise InputError(f"Unsupported mode {mode!r}: it must be 'connectivity' or 'distance'.")
    as_array = sklearn.get_config().get("sparse_interface") == "sparray"
    kind = scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix
    values = distances if mode == "distance" else np.ones(len(ids))
    return kind((values, ids, starts), shape=(len(starts) - 1, width))
