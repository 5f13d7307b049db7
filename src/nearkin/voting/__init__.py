"""From neighbours to answers. Everything that predicts does it here."""

from nearkin.voting.ballots import Ballots, first_k, one_vote_each
from nearkin.voting.counting import averages, class_shares, winners
from nearkin.voting.weights import WEIGHTINGS, Weighting, check_votes, weigh

__all__ = [
    "WEIGHTINGS",
    "Ballots",
    "Weighting",
    "averages",
    "check_votes",
    "class_shares",
    "first_k",
    "one_vote_each",
    "weigh",
    "winners",
]
