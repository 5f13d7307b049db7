"""Replace the scaled numbers and vectors by their principal components."""

from collections.abc import Sequence

import numpy as np
lazy from sklearn.decomposition import PCA

from nearkin.errors import InputError
from nearkin.kernels.lanes import padded
from nearkin.kernels.moments import Moments
from nearkin.kernels.vectors import Vector
from nearkin.tables.features import Column, Part
from nearkin.tables.ledger import Ledger
from nearkin.tables.scaling import Matrix

PROJECTED_KINDS = ("number", "ordinal", "date", "vector")
COMPONENTS = Column("pca", "components", ())


class Projection:
    """The components come first, and then the other columns' slots."""

    def __init__(
        self,
        size: float,
        parts: Sequence[Part],
        values: Matrix,
        moments: Moments,
        factors: Vector,
        ledger: Ledger,
    ) -> None:
        self._taken, self._kept = (
            np.array(
                [
                    slot
                    for part in parts
                    if (part.column.kind in PROJECTED_KINDS) == wanted
                    for slot in range(part.slots.start, part.slots.stop)
                ],
                np.intp,
            )
            for wanted in (True, False)
        )
        if not 0 < size <= len(self._taken) or not len(self._taken):
            raise InputError(
                f"pca is {size}, but a row has {len(self._taken)} number(s) to reduce."
            )
        self._means, self._factors = ledger(
            "pca scales", lambda: (moments.means[self._taken], factors[self._taken])
        )
        variances = (moments.deviations * factors)[self._taken] ** 2
        self._axes, self._if_missing = ledger("pca", lambda: self._fit(size, values, variances))
        start, self.parts = len(self._axes), [Part(COMPONENTS, slice(0, len(self._axes)))]
        for part in (part for part in parts if part.column.kind not in PROJECTED_KINDS):
            stop = start + part.slots.stop - part.slots.start
            self.parts.append(part._replace(slots=slice(start, stop)))
            start = stop

    def apply(self, values: Matrix) -> tuple[Matrix, Vector]:
        """Also give the squared distance that each row's missing values are expected to add."""
        scaled, size = self._scaled(values), len(self._axes)
        result = np.zeros((len(values), padded(size + len(self._kept))))
        # Unlike a matrix product, this gives a row the same bits in any company.
        result[:, :size] = np.einsum("rs,cs->rc", np.nan_to_num(scaled), self._axes)
        result[:, size : size + len(self._kept)] = values[:, self._kept]
        return result, np.sum(np.isnan(scaled) * self._if_missing, axis=1)

    def _fit(self, size: float, values: Matrix, variances: Vector) -> tuple[Matrix, Vector]:
        solver = "covariance_eigh" if len(values) > len(self._taken) else "full"
        with np.errstate(all="ignore"):  # A fold may have one row, or constant ones.
            fitted = PCA(svd_solver=solver).fit(np.nan_to_num(self._scaled(values)))
        shares = np.cumsum(np.nan_to_num(fitted.explained_variance_ratio_))
        count = int(size if size >= 1 else np.sum(shares < size) + 1)
        axes = np.ascontiguousarray(fitted.components_[:count])
        return axes, variances * np.sum(axes**2, axis=0)

    def _scaled(self, values: Matrix) -> Matrix:
        return np.ascontiguousarray((values[:, self._taken] - self._means) * self._factors)
