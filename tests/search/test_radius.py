"""`within` gives every eligible row at the radius or less."""

import numpy as np
import pytest
from oracles import all_distances, assert_same
from patterns import rows_and_queries

from nearkin import InputError


@pytest.mark.parametrize("radius", [0, 1, 2, 3.5, np.inf])
def test_rows_at_the_very_radius_are_in(build, radius):
    rows, queries = (each.round() for each in rows_and_queries("small integers", 0, 3000, 7, 150))
    ids = np.random.default_rng(0).permutation(3000)
    near = build(rows, ids).within(queries, radius, allow=ids[500:], exclude=ids[500:650])
    for query, distances in enumerate(all_distances(queries, rows)):
        wanted = np.flatnonzero(distances <= radius)
        wanted = wanted[(wanted >= 500) & (wanted != 500 + query)]
        wanted = wanted[np.lexsort((ids[wanted], distances[wanted]))]
        found = near.ids[query], near.distances[query], near.counts[query]
        assert_same(found, (ids[wanted], distances[wanted], len(wanted)))


def test_the_lists(build):
    index = build([[0], [1], [5]])
    ids = index.within([[0], [9], [4]], [1, 1, 3]).ids
    assert [each.tolist() for each in ids] == [[0, 1], [], [2, 1]]
    assert (ids.values.tolist(), ids.starts.tolist()) == ([0, 1, 2, 1], [0, 2, 2, 4])
    assert (ids[-1].tolist(), len(ids[1:])) == ([2, 1], 2)
    assert len(index.within(np.empty((0, 1)), 1).ids) == 0
    index.remove([0, 1, 2])
    assert index.within([0], 1).counts.tolist() == [0]


@pytest.mark.parametrize(
    ("radius", "cause"),
    [(-1, "zero or more"), (np.nan, "not nan"), ([1, 2], "one for each"), ("1", "real")],
)
def test_a_bad_radius(build, radius, cause):
    with pytest.raises(InputError, match=cause):
        build([[0]]).within([0], radius)
