"""The estimators' public searches, in scikit-learn's shapes."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
import sklearn

from nearkin.errors import InputError
from nearkin.neighbors.base import NeighborsBase
from nearkin.search.protocol import Hits
from nearkin.search.radius import Lists, Neighbours


class KNeighborsBase(NeighborsBase):
    """An estimator that looks for a fixed number of neighbours."""

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Give the distances to each query's neighbours and their row numbers, nearest first.

        Without `X`, each stored row is a query, and is not its own neighbour.
        """
        hits = _completed(self._nearest(X, n_neighbors), X is None)
        return (hits.distances, hits.ids) if return_distance else hits.ids

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Give a sparse matrix with a 1, or in "distance" mode the distance, at each neighbour."""
        hits = _completed(self._nearest(X, n_neighbors), X is None)
        starts = np.arange(0, hits.ids.size + 1, hits.ids.shape[1])
        return _graph(starts, hits.ids.ravel(), hits.distances.ravel(), mode, self.n_samples_fit_)

    def _nearest(self, X: Any, k: int | None, allow: Any = None) -> Hits:
        queries, itself = self._as_queries(X)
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
            return self._index.search(queries, int(k), allow, itself)


class RadiusNeighborsBase(NeighborsBase):
    """An estimator that looks for the rows within a radius."""

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Give an array of distances and one of row numbers for each query, always nearest first.

        Without `X`, each stored row is a query, and is not its own neighbour.
        """
        if sort_results and not return_distance:
            raise InputError("return_distance must be True if sort_results is True.")
        ids, distances, _ = self._within(X, radius)
        return (as_objects(distances), as_objects(ids)) if return_distance else as_objects(ids)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Give a sparse matrix with a 1, or in "distance" mode the distance, at each neighbour."""
        ids, distances, _ = self._within(X, radius)
        return _graph(ids.starts, ids.values, distances.values, mode, self.n_samples_fit_)

    def _within(self, X: Any, radius: Any, allow: Any = None) -> Neighbours:
        queries, itself = self._as_queries(X)
        with self._threads():
            return self._index.within(
                queries, self.radius if radius is None else radius, allow, itself
            )


def as_objects(lists: Lists) -> Any:
    """Give an array whose items are the lists."""
    return np.fromiter(lists, object, len(lists))


def _completed(hits: Hits, without_itself: bool) -> Hits:
    """Where too few rows share a column with a query, add others at a distance of NaN."""
    k = hits.ids.shape[1]
    for query in np.flatnonzero(hits.counts < k):
        count = hits.counts[query]
        taken = np.append(hits.ids[query, :count], query if without_itself else -1)
        hits.ids[query, count:] = np.setdiff1d(np.arange(k + 1), taken)[: k - count]
        hits.distances[query, count:] = np.nan
    return hits


def _graph(starts: Any, ids: Any, distances: Any, mode: str, width: int) -> Any:
    if mode not in ("connectivity", "distance"):
        raise InputError(f"Unsupported mode {mode!r}: it must be 'connectivity' or 'distance'.")
    as_array = sklearn.get_config().get("sparse_interface") == "sparray"
    kind = scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix
    values = distances if mode == "distance" else np.ones(len(ids))
    return kind((values, ids, starts), shape=(len(starts) - 1, width))
