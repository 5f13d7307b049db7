"""The k-nearest estimators, with their rows and targets on the workers."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from nearkin import neighbors
from nearkin.dask.index import ShardedIndex
from nearkin.dask.shards import Shards, current_client
from nearkin.dask.sources import as_arrays
from nearkin.errors import InputError
from nearkin.neighbors.arguments import index_arguments
from nearkin.neighbors.classification import counted_output
from nearkin.neighbors.supervised import KNeighborsVoter


class _Column:
    """A value for each row, of which only those that are asked for leave the workers."""

    ndim = 1

    def __init__(self, values: Any, checked: Callable[[int, Any], NDArray[Any]]) -> None:
        self.shards = Shards(current_client(), checked, [values])

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        shards, (wanted, places) = self.shards, np.unique(rows, return_inverse=True)
        own = np.split(wanted, np.searchsorted(wanted, shards.starts[1:-1]))
        asked = [shards.ask(at, np.take, each - shards.starts[at]) for at, each in enumerate(own)]
        return np.concatenate(shards.client.gather(asked))[places]


class _Labels:
    """Each row's place among the classes."""

    def __init__(self, targets: _Column, classes: NDArray[Any]) -> None:
        self._targets, self._classes = targets, classes

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[np.intp]:
        return np.searchsorted(self._classes, self._targets[rows])


class _Sharded(KNeighborsVoter):
    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Shard the rows and one column of targets: Dask arrays, or a DataFrame and a Series."""
        self._validate_params()
        rows, targets = as_arrays(X, y)
        if targets.shape != rows.shape[:1]:
            raise InputError(f"y has the shape {targets.shape}, but X has {len(rows):,} rows.")
        with self._fitting():
            self.__dict__.pop("feature_names_in_", None)
            names = [each for each in getattr(X, "columns", ()) if isinstance(each, str)]
            if (len(names),) == rows.shape[1:]:  # A column of vectors has no name for each number.
                self.feature_names_in_ = np.array(names, object)
            self._store(rows)
            self._keep_targets(targets)
        self.n_features_in_, self._is_even = rows.shape[1], True
        return self

    @property
    def partial_fit(self) -> Any:
        """Shards take no more rows."""
        raise AttributeError("A sharded estimator has no partial_fit. Call fit with all the rows.")

    def _keep_targets(self, targets: Any) -> None:
        raise NotImplementedError

    def _indexed(self, rows: Any, metric: Any, parameters: dict[str, Any]) -> ShardedIndex:
        return ShardedIndex(rows, recall=self.recall, **index_arguments(metric, parameters))

    def _as_queries(self, X: Any) -> tuple[Any, Any]:
        if X is None:
            raise InputError("The stored rows stay on the workers. Give the queries as X.")
        return super()._as_queries(X.compute() if hasattr(X, "compute") else X)


class KNeighborsClassifier(_Sharded, neighbors.KNeighborsClassifier):
    """Like the class in `nearkin.neighbors`, with the same answers, on the current Dask client."""

    def _keep_targets(self, targets: Any) -> None:
        column = _Column(targets, _as_classes)
        found, counts = zip(*column.shards.ask_all(_counted), strict=True)
        classes = unique_labels(*found).astype(np.result_type(*found))
        sizes = np.zeros(len(classes), np.int64)
        np.add.at(sizes, np.searchsorted(classes, np.concatenate(found)), np.concatenate(counts))
        output = counted_output(classes, _Labels(column, classes), sizes, self.class_weight)
        self._outputs, self.classes_, self.outputs_2d_ = [output], classes, False


class KNeighborsRegressor(_Sharded, neighbors.KNeighborsRegressor):
    """Like the class in `nearkin.neighbors`, with the same answers, on the current Dask client."""

    def _keep_targets(self, targets: Any) -> None:
        self._y: Any = _Column(targets, _as_numbers)


def _as_classes(first: int, targets: NDArray[Any]) -> NDArray[Any]:
    assert_all_finite(targets, input_name="y")
    check_classification_targets(targets)
    return targets.copy()


def _as_numbers(first: int, targets: NDArray[Any]) -> NDArray[np.float64]:
    assert_all_finite(numbers := np.array(targets, np.float64), input_name="y")
    return numbers


def _counted(targets: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    return np.unique(targets, return_counts=True)
