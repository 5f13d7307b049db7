"""Hold sparse rows: in CSR form, with sorted columns and no stored zeros."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.metrics import Metric
from nearkin.search import checks
from nearkin.search.holders import Array, Arrays, Holder, Piece
from nearkin.search.protocol import PlannedMethod
from nearkin.search.sparse.method import Inverted


class SparseHolder(Holder):
    """Dense queries and added rows are made sparse."""

    most_columns, unplanned = 2**31 - 1, "auto"

    def as_numbers(self, values: Any, name: str) -> Array:
        if not checks.is_sparse(values):
            values = checks.as_numbers(values, name)
            if values.ndim != 2 and not (values.ndim == 1 and len(values)):
                return values  # It is empty, or its shape will be refused.
        if values.dtype.kind not in "biuf":
            raise InputError(f"The {name} must be real numbers, not {values.dtype}.")
        matrix = values.reshape(1, -1) if values.ndim == 1 else values
        try:
            matrix = scipy.sparse.csr_array(matrix, copy=True)
            matrix.check_format()
        except ValueError as error:
            raise InputError(f"The {name} are not a sound sparse matrix: {error}") from error
        matrix.sum_duplicates()  # in their own type, where True and True make True
        matrix.eliminate_zeros()
        return matrix.astype(np.float64, copy=False)

    def check_values(self, array: Array, metric: Metric, name: str) -> None:
        if not checks.is_sparse(array):
            return
        beyond = ~(np.abs(array.data) <= metric.largest_value)
        if beyond.any():
            place = int(beyond.argmax())
            row = int(np.searchsorted(array.indptr, place, "right")) - 1
            checks.refuse_value(array.data[place], row, array.indices[place], metric, name)
        metric.check(array, name)

    def keep(self, rows: Array, copy: bool) -> Array:
        return rows  # `as_numbers` made it.

    def like(self, rows: Array, others: Array) -> Array:
        return rows

    def join(self, parts: list[Array]) -> Array:
        return scipy.sparse.vstack(parts, "csr")

    def shown(self, pieces: list[Piece], columns: int) -> Any:
        return self.gather([(scipy.sparse.csr_array((0, columns)), None), *pieces])  # a copy

    def as_arrays(self, rows: Array) -> Arrays:
        return {"values": rows.data, "columns": rows.indices, "starts": rows.indptr}

    def from_arrays(self, arrays: Arrays, shape: list[int]) -> Array:
        parts = arrays["values"], arrays["columns"], arrays["starts"]
        return scipy.sparse.csr_array(parts, tuple(shape))

    def method(
        self,
        metric: Metric,
        rows: Array,
        ids: NDArray[np.int64],
        wanted: str,
        found: Arrays | None = None,
    ) -> PlannedMethod:
        if wanted != "auto":
            raise InputError(
                f"Sparse rows have one method, so it cannot be {wanted!r}. Use 'auto'."
            )
        return Inverted(metric, rows, ids)
