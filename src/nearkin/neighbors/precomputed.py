"""Stand in for an `Index` when the caller has measured the distances."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_array

from nearkin.errors import InputError
from nearkin.metrics import Metric
from nearkin.search import checks
from nearkin.search.protocol import EVERY_ROW, Eligibility, Hits, blank_hits
from nearkin.search.radius import Neighbours, within
from nearkin.search.ranking import Names, rank_given
from nearkin.search.twins import NO_TWINS


class Precomputed:
    """A query is its distances to the stored rows. A sparse one has only those that it stores."""

    def __init__(self, distances: Any) -> None:
        if distances.shape[0] != distances.shape[1]:
            raise InputError(
                f"Precomputed matrix must be square, but its shape is {distances.shape}."
            )
        self.rows, self._ids = _checked(distances).copy(), np.arange(distances.shape[0])

    def __len__(self) -> int:
        return len(self._ids)

    def add(self, _: Any) -> None:
        """Refuse, as the stored rows' distances to the new ones are not known."""
        raise InputError("Precomputed distances cannot be added to. Call fit with all of them.")

    def search(self, Q: Any, k: int, allow: Any = None, exclude: Any = None) -> Hits:
        """As `Index.search`, but places that are not filled hold rubbish."""
        hits = self._nearest(_checked(Q), k, self._rules(allow, exclude))
        if checks.is_sparse(Q) and allow is None and hits.counts.min() < k:
            raise InputError(
                f"{k} neighbors per samples are required, but some samples have only "
                f"{hits.counts.min()} neighbors in the precomputed graph."
            )
        return hits

    def within(self, Q: Any, radius: Any, allow: Any = None, exclude: Any = None) -> Neighbours:
        """As `Index.within`."""
        queries, radii = _checked(Q), checks.as_radii(radius, Q.shape[0], Metric())
        rules = self._rules(allow, exclude)._replace(radii=radii)
        return within(
            lambda chosen, k: self._nearest(queries[chosen], k, rules.of_queries(chosen)),
            radii,
            len(self),
        )

    def _rules(
        self, allow: NDArray[np.intp] | None, exclude: NDArray[np.intp] | None
    ) -> Eligibility:
        rules = EVERY_ROW if allow is None else Eligibility(np.isin(self._ids, allow))
        return rules if exclude is None else rules._replace(groups=self._ids, left_out=exclude)

    def _nearest(self, queries: Any, k: int, rules: Eligibility) -> Hits:
        hits, names = blank_hits(queries.shape[0], k), Names(self._ids, NO_TWINS)
        rows, is_sparse = self._ids.astype(np.int32), checks.is_sparse(queries)
        for query in range(queries.shape[0]):
            if is_sparse:
                own = slice(*queries.indptr[query : query + 2])
                rows, distances = queries.indices[own].astype(np.int32), queries.data[own]
            else:
                distances = queries[query]
            rank_given(names, rules, hits, query, rows, np.array(distances, np.float64))
        return hits


def _checked(distances: Any) -> Any:
    checked = check_array(distances, accept_sparse="csr", ensure_non_negative=True, input_name="X")
    if checks.is_sparse(checked) and not checked.has_canonical_format:
        checked = checked.copy()
        checked.sum_duplicates()  # Ranking needs each row once.
    return checked
