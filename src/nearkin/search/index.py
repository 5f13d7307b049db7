"""`Index`: the checked, public door to the search methods."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.errors import InputError
from nearkin.metrics import resolve_metric
from nearkin.search import checks
from nearkin.search.protocol import EVERY_ROW, Eligibility, Hits, Method
from nearkin.search.scan import Scan


class Index:
    """Exact nearest-neighbour search over rows of numbers.

    The neighbours are those of a float64 computation, whatever the input's type, the batch or
    the number of threads. Any number of threads may search at once.

    Args:
        X: The rows, (n, columns): floats or integers, in any memory order.
        ids: A distinct non-negative integer for each row. By default, row numbers.
        metric: "euclidean" or "cosine".
        p: The power, if `metric` is "minkowski". It must be 2.
        copy: If False, borrow `X`, which must then stay unchanged (and, if mapped, open).
    """

    def __init__(
        self,
        X: ArrayLike,
        ids: ArrayLike | None = None,
        metric: str = "euclidean",
        p: float = 2,
        *,
        copy: bool = True,
    ) -> None:
        self._metric, self._metric_name, self._p = resolve_metric(metric, p), metric, p
        rows = checks.as_numbers(X, "rows")
        checks.check_shape(rows)
        self._ids = checks.as_ids(ids, len(rows))
        self._rows = np.array(rows, order="C") if copy else rows.view()
        self._rows.flags.writeable = False
        checks.check_values(self._rows, self._metric.largest_value, "rows")
        self._method: Method = Scan(self._metric, self._rows, self._ids)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<nearkin.Index: {len(self):,} rows, {self.columns:,} columns, {self.metric}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # The method's layout suits this processor and holds addresses, so it is built anew.
        return type(self), (self._rows, self._ids, self._metric_name, self._p)

    @property
    def columns(self) -> int:
        """The width of the rows."""
        return int(self._rows.shape[1])

    @property
    def metric(self) -> str:
        """The name of the metric."""
        return self._metric_name

    @property
    def rows(self) -> NDArray[Any]:
        """The stored rows, read-only, in the order given."""
        return self._rows.view()

    def search(
        self,
        Q: ArrayLike,
        k: int = 10,
        allow: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
    ) -> Hits:
        """Find each query's k nearest rows.

        Args:
            Q: The queries, (m, columns), or a single vector.
            k: How many neighbours. With fewer eligible rows, `Hits.counts` says how many.
            allow: The ids that may be returned. By default, all.
            exclude: For each query, one id that it may not be given; -1 for none.
        """
        rules = EVERY_ROW
        if allow is not None:
            rules = rules._replace(allowed=np.isin(self._ids, checks.as_id_list(allow, "allow")))
        queries = checks.as_queries(Q, self.columns)
        if exclude is not None:
            left_out = checks.as_id_list(exclude, "exclude")
            if len(left_out) != len(queries):
                raise InputError(
                    f"exclude must hold one id for each query, "
                    f"but there are {len(left_out):,} for {len(queries):,} queries."
                )
            rules = rules._replace(groups=self._ids, left_out=left_out)
        return self.search_eligible(queries, k, rules)

    def search_eligible(self, Q: ArrayLike, k: int, rules: Eligibility) -> Hits:
        """Like `search`, under any rules of eligibility. For nearkin's own upper layers."""
        queries, k = checks.as_queries(Q, self.columns), checks.as_k(k, len(self))
        checks.check_values(queries, self._metric.largest_value, "queries")
        if rules is not EVERY_ROW:
            rules = checks.as_rules(rules, len(self), len(queries))
        hits = self._method.nearest(queries, min(k, len(self)), rules)
        if rules is not EVERY_ROW and (hits.counts < hits.ids.shape[1]).any():
            unfilled = np.arange(hits.ids.shape[1]) >= hits.counts[:, None]
            hits.ids[unfilled], hits.distances[unfilled] = -1, np.inf
        if k <= len(self):
            return hits
        spare = (0, 0), (0, k - len(self))
        return Hits(
            np.pad(hits.ids, spare, constant_values=-1),
            np.pad(hits.distances, spare, constant_values=np.inf),
            hits.counts,
        )
