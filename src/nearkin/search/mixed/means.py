"""How a table's vectors are to be searched."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.holders import device_at_hand
from nearkin.search.index import Index


class Means(NamedTuple):
    """The settings that change no model, but only how its neighbours are found."""

    recall: float = 1.0
    device: str = "cpu"

    def indexed(
        self,
        vectors: NDArray[Any],
        metric: str,
        ids: NDArray[np.int64] | None = None,
        method: str = "auto",
    ) -> Index:
        """Index vectors that will stay unchanged."""
        device = device_at_hand(self.device)
        return Index(
            vectors, ids, metric, recall=self.recall, method=method, copy=False, device=device
        )


EXACTLY_HERE = Means()
