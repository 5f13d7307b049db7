"""From neighbours to answers. Everything that predicts does it here."""

from nearkin.voting.ballots import Ballots, first_k, one_vote_each
from nearkin.voting.counting import averages, cheapest, class_shares, medians, winners
from nearkin.voting.weights import (
    KERNELS,
    WEIGHTINGS,
    Weighting,
    check_votes,
    usual_bandwidths,
    weigh,
)

__all__ = [
    "KERNELS",
    "WEIGHTINGS",
    "Ballots",
    "Weighting",
    "averages",
    "cheapest",
    "check_votes",
    "class_shares",
    "first_k",
    "medians",
    "one_vote_each",
    "usual_bandwidths",
    "weigh",
    "winners",
]
