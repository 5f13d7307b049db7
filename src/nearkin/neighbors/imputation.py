"""Fill each gap from the nearest rows that have a value there."""

from typing import Any, Self

import numpy as np
import sklearn.impute
from numpy.typing import NDArray
from sklearn.utils._mask import _get_mask
from sklearn.utils.validation import FLOAT_DTYPES, check_is_fitted, validate_data

from nearkin import voting
from nearkin.search.index import Index
from nearkin.search.protocol import Hits

_MOST_HITS = 1 << 21  # held at one time


class KNNImputer(sklearn.impute.KNNImputer):
    """scikit-learn's imputer, with its arguments and its handling of columns, on our search."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store a copy of the rows."""
        super().fit(X)
        if callable(self.metric):
            given = {"missing_values": self.missing_values}
            self._index = Index(self._fit_X, metric=self.metric, metric_params=given)
        else:
            self._index = Index(self._marked(self._fit_X, self._mask_fit_X), metric=self.metric)
        del self._fit_X
        return self

    def transform(self, X: Any) -> Any:
        """Give the rows with their gaps filled."""
        check_is_fitted(self)
        finite = "allow-nan" if _is_nan(self.missing_values) else True
        X = validate_data(
            self, X, reset=False, dtype=FLOAT_DTYPES, force_writeable=True, copy=self.copy,
            ensure_all_finite=finite,
        )  # fmt: skip
        gaps, useful = _get_mask(X, self.missing_values), self._valid_mask
        needy = np.flatnonzero(gaps[:, useful].any(axis=1))
        # One search serves all of a row's gaps, if it finds enough rows with each value.
        lacking = np.median(self._mask_fit_X[:, useful].mean(axis=0)) if useful.any() else 0
        width = min(int(1.5 * self.n_neighbors / (1 - lacking)) + 6, len(self._index))
        step = _MOST_HITS // width + 1
        for start in range(0, len(needy), step):
            chosen = needy[start : start + step]
            X[chosen] = self._filled(X[chosen], gaps[chosen], width)
        if self.keep_empty_features:
            X[:, ~useful] = 0
        kept = X if self.keep_empty_features or useful.all() else X[:, useful]
        return self._concatenate_indicator(kept, self._transform_indicator(gaps))

    def _marked(self, rows: NDArray[Any], gaps: NDArray[np.bool_]) -> NDArray[Any]:
        return rows.copy() if callable(self.metric) else np.where(gaps, np.nan, rows)

    def _filled(self, rows: NDArray[Any], gaps: NDArray[np.bool_], width: int) -> NDArray[Any]:
        queries, stored = self._marked(rows, gaps), self._index.rows
        hits = self._index.search(queries, width)
        for column in np.flatnonzero(gaps.any(axis=0) & self._valid_mask):
            takers, has_value = np.flatnonzero(gaps[:, column]), ~self._mask_fit_X[:, column]
            k = min(self.n_neighbors, int(has_value.sum()))
            donors = _first_among(hits.of_queries(takers), has_value, k)
            short = np.flatnonzero((donors.counts < k) & (hits.counts[takers] == width))
            if len(short):
                more = self._index.search(queries[takers[short]], k, np.flatnonzero(has_value))
                donors.ids[short], donors.distances[short], donors.counts[short] = more
            found = donors.counts > 0
            if not found.all():  # These share no column with any row that has the value.
                rows[takers[~found], column] = stored[has_value, column].mean(dtype=np.float64)
            ballots = voting.one_vote_each(donors.of_queries(found))
            shape = -1, k if (donors.counts[found] == k).all() else 1
            ballots = voting.weigh(ballots, self.weights or "uniform", shape)
            values = stored[ballots.voters, column].astype(np.float64)
            rows[takers[found], column] = voting.averages(ballots, values)
        return rows


def _is_nan(value: Any) -> bool:
    return isinstance(value, float | np.floating) and bool(np.isnan(value))


def _first_among(hits: Hits, wanted: NDArray[np.bool_], k: int) -> Hits:
    """Keep each query's first k hits that are wanted rows."""
    kept = wanted[hits.ids] & (hits.ids >= 0)
    places = np.argsort(~kept, axis=1, kind="stable")[:, :k]
    queries = np.arange(len(kept))[:, None]
    return Hits(
        hits.ids[queries, places], hits.distances[queries, places], kept.sum(axis=1).clip(max=k)
    )
