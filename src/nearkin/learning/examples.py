"""The rows to learn from, in an order that depends on their values alone."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError, choices

TWIN_RULES = ("auto", "together", "apart")
_NATURAL_REPEATS = 20  # nobody copies a whole table this many times by accident


class Examples(NamedTuple):
    """Features with their outcomes, sorted so that twins (rows with equal features) adjoin."""

    features: NDArray[np.float64]  # [row, column], unscaled
    outcomes: NDArray[Any]  # [row]: a label or a number
    points: NDArray[np.int64]  # [row]: equal for twins
    classes: int  # 0 for regression
    twins_together: bool  # whether validation holds out a row's twins with it

    @property
    def groups(self) -> NDArray[np.int64]:
        """For each row, a number that it shares with the rows held out with it."""
        return self.points if self.twins_together else np.arange(len(self.points))

    @property
    def twin_rows(self) -> int:
        """How many rows have a twin."""
        return _twin_rows(self.points)

    def begins_run(self, by_outcome: bool) -> NDArray[np.bool_]:
        """Mark each row whose features (or, if asked, outcome) differ from the row before."""
        begins: NDArray[np.bool_] = np.diff(self.points, prepend=-1) != 0
        if by_outcome:
            begins[1:] |= self.outcomes[1:] != self.outcomes[:-1]
        return begins

    def take(self, rows: NDArray[Any]) -> "Examples":
        """Give some of the rows, in the same order."""
        return self._replace(
            features=self.features[rows], outcomes=self.outcomes[rows], points=self.points[rows]
        )


def arrange(
    features: NDArray[np.float64], outcomes: NDArray[Any], classes: int, twins: str
) -> Examples:
    """Sort the rows, so that nothing later depends on their order, and settle the twin rule."""
    if twins not in TWIN_RULES:
        raise InputError(f"Unknown twins rule {twins!r}. {choices(twins, TWIN_RULES)}")
    features = features + 0.0  # Adding turns -0 into 0.
    points = _number_points(features)
    examples = Examples(features, outcomes, points, classes, twins == "together")
    examples = examples.take(np.lexsort((outcomes, points)))
    if twins == "auto":
        return examples._replace(twins_together=_twins_are_accidental(examples))
    return examples


def _number_points(features: NDArray[np.float64]) -> NDArray[np.int64]:
    whole_rows = np.ascontiguousarray(features).view(f"V{features[0].nbytes}").ravel()
    return np.unique(whole_rows, return_inverse=True)[1].astype(np.int64)


def _twin_rows(points: NDArray[np.int64]) -> int:
    sizes = np.bincount(points)
    return int(sizes[sizes > 1].sum())


def _was_copied_in_bulk(examples: Examples) -> bool:
    """Tell whether more rows occur just r times than independent draws could give.

    Whatever they are drawn from, the counts obey r n(r)^2 <= (r + 1) n(r - 1) n(r + 1).
    """
    copies = np.bincount(np.cumsum(examples.begins_run(by_outcome=True)))
    counts = np.bincount(copies, minlength=_NATURAL_REPEATS + 2)
    doubt = 3 * np.sqrt(counts + 1)
    least, most, r = np.maximum(counts - doubt, 0), counts + doubt, np.arange(2, _NATURAL_REPEATS)
    return bool(np.any(r * least[r] ** 2 > (r + 1) * most[r - 1] * most[r + 1]))


def _twins_are_accidental(examples: Examples) -> bool:
    """Coarse columns repeat even when each is shuffled alone. Copied rows do not."""
    if not examples.twin_rows:
        return False
    if _was_copied_in_bulk(examples):
        return True
    if len(examples.points) >= _NATURAL_REPEATS * (examples.points[-1] + 1):
        return False  # Shuffling would hide that a few combinations are all there is.
    shuffled = np.random.default_rng(0).permuted(examples.features, axis=0)
    return 2 * _twin_rows(_number_points(shuffled)) < examples.twin_rows
