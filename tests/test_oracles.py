"""The comparison must fail for wrong answers, or the tests that use it prove nothing."""

import numpy as np
import pytest
from oracles import assert_nearest

from nearkin import Hits

DISTANCES = np.array([[3.0, 1.0, 1.0, 2.0]])


def hits(ids, distances, count=3):
    return Hits(np.array([ids]), np.array([distances], float), np.array([count]))


def test_accepts_the_right_answer():
    assert_nearest(hits([1, 2, 3], [1, 1, 2]), DISTANCES)


@pytest.mark.parametrize(
    "wrong",
    [
        hits([2, 1, 3], [1, 1, 2]),
        hits([1, 1, 3], [1, 1, 2]),
        hits([1, 2, 0], [1, 1, 3]),
        hits([1, 2, 0], [1, 1, 2]),
        hits([1, 2, 3], [1, 1, 2.000001]),
        hits([1, 2, -1], [1, 1, np.inf], count=2),
    ],
)
def test_rejects_a_wrong_answer(wrong):
    with pytest.raises(AssertionError):
        assert_nearest(wrong, DISTANCES)
