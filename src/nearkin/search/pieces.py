"""Search exactly with little memory: build a method for one piece of the rows after another."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.metrics import Metric
from nearkin.search.planner import Planned
from nearkin.search.protocol import EVERY_ROW, Eligibility, Hits, blank_hits
from nearkin.search.ranking import merge_hits

_PIECE_VALUES = 1 << 26
WORTH_BUILDING = 64  # queries; fewer are swept


def nearest_by_pieces(
    metric: Metric,
    rows: NDArray[Any],
    ids: NDArray[np.int64],
    queries: NDArray[Any],
    k: int,
    rules: Eligibility,
) -> Hits:
    """Find the k nearest eligible rows for each query, and keep nothing."""
    hits, step = blank_hits(len(queries), k), max(_PIECE_VALUES // (rows.shape[1] + 32), 1)
    wanted = "sweep" if len(queries) < WORTH_BUILDING else "auto"
    radii = rules.radii if len(rules.radii) else np.full(len(queries), np.inf)
    for start in range(0, len(rows), step):
        piece: slice | NDArray[np.intp] = slice(start, start + step)
        its = rules.of_rows(piece)._replace(radii=radii)
        if 4 * np.count_nonzero(its.allowed) < len(its.allowed):  # Read no others from a disk.
            piece = start + np.flatnonzero(its.allowed)
            its = rules.of_rows(piece)._replace(radii=radii, allowed=EVERY_ROW.allowed)
        if size := len(own := ids[piece]):
            found = Planned(metric, rows[piece], own, wanted).nearest(queries, min(k, size), its)
            merge_hits(hits, found)
            radii = np.where(hits.counts == k, hits.distances[:, -1], radii)
    return hits
