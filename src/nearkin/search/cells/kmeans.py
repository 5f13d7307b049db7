"""Find the centres of the cells: Lloyd's k-means, on the search's own 8-bit tile."""

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import kernel
from nearkin.kernels.lanes import SINGLES, filled, load, multiply_add, store, total
from nearkin.search.cells.probing import centres_of, homes_of
from nearkin.search.cells.projection import Points

_ROUNDS = 10
_FEWEST_MEMBERS = 4  # A centre with fewer costs more than it saves.
_FAR = 3.0  # median distances from a centre, beyond which a point pulls no harder


def fit_centres(points: Points, count: int, width: int) -> NDArray[np.float32]:
    """Give up to `count` centres, and at least one vector's worth, in no order."""
    random, coordinates = np.random.default_rng(0), points.coordinates
    centres = coordinates[random.choice(len(coordinates), count, replace=False)]
    for left in reversed(range(_ROUNDS)):
        homes = homes_of(centres_of(centres, width), points)
        lengths = np.sqrt(_squared_distances(coordinates, centres, homes))
        far = _FAR * np.median(lengths[:4096]) + 1e-20
        centres = _means(coordinates, homes, far / np.maximum(lengths, far), count)
        sizes = np.bincount(homes, minlength=count)
        is_idle = sizes < _FEWEST_MEMBERS
        if left:  # They start again where cells are crowded.
            crowding = sizes[homes].astype(np.float64) ** 2
            starts = random.choice(
                len(homes), np.count_nonzero(is_idle), p=crowding / crowding.sum()
            )
            centres[is_idle] = coordinates[starts]
    return centres[~is_idle | (np.arange(count) < SINGLES)]


@kernel
def _squared_distances(
    points: NDArray[np.float32], centres: NDArray[np.float32], homes: NDArray[np.int32]
) -> NDArray[np.float32]:
    distances = np.empty(len(points), np.float32)
    for number in range(len(points)):
        squares = filled(np.float32(0))
        for start in range(0, points.shape[1], SINGLES):
            apart = load(points[number], start) - load(centres[homes[number]], start)
            squares = multiply_add(apart, apart, squares)
        distances[number] = total(squares)
    return distances


@kernel
def _means(
    points: NDArray[np.float32], homes: NDArray[np.int32], weights: NDArray[np.float32], count: int
) -> NDArray[np.float32]:
    means, totals = np.zeros((count, points.shape[1]), np.float32), np.zeros(count)
    for number in range(len(points)):
        mean, weight = means[homes[number]], weights[number]
        totals[homes[number]] += weight
        share = weight / totals[homes[number]]
        for start in range(0, len(mean), SINGLES):
            so_far = load(mean, start)
            store(mean, start, multiply_add(load(points[number], start) - so_far, share, so_far))
    return means
