"""Hide the copies of a much-repeated row that k others must precede, so that none is measured."""

import torch

from nearkin.search.cuda.card import pieces
from nearkin.search.cuda.sieve import Rule

_LEAST_COPIES = 24  # Fewer fit in any query's list.


class Crowds:
    """The long runs of identical rows, each in order of id."""

    def __init__(self, rows: torch.Tensor, ids: torch.Tensor, workspace: int) -> None:
        (self._count, columns), each = rows.shape, 32 * rows.shape[1]
        probe = torch.arange(2, columns + 2, dtype=torch.float64, device=rows.device).sin()
        digests = torch.cat(
            [(rows[part] * probe).sum(1) for part in pieces(len(rows), each, workspace)]
        )
        by_id = ids.argsort()
        digests, order = digests[by_id].sort(stable=True)
        sizes = digests.unique_consecutive(return_counts=True)[1]
        self._members = by_id[order[(sizes >= _LEAST_COPIES).repeat_interleave(sizes)]]

        earlier, later = self._members[:-1], self._members[1:]
        self._follows = torch.zeros_like(self._members, dtype=torch.bool)
        for part in pieces(len(later), each, workspace):
            same = (rows[earlier[part]] == rows[later[part]]).all(1)
            self._follows[1:][part] = same & (ids[earlier[part]] < ids[later[part]])
        self._leaders = (~self._follows).nonzero()[:, 0][(~self._follows).cumsum(0) - 1]

    def narrowed(self, allowed: Rule, groups: Rule, k: int) -> Rule:
        """Give the allowed rows less the needless copies, where a query may leave out a group."""
        members = self._members
        if not len(members):
            return allowed
        if groups is not None:  # If copies are each in their own, a query loses at most one.
            if (self._follows[1:] & (groups[members[1:]] <= groups[members[:-1]])).any():
                return allowed
            k += 1
        if allowed is None:
            allowed = members.new_ones(self._count, dtype=torch.bool)
        counted = allowed[members].long()
        before = counted.cumsum(0) - counted
        return allowed.index_fill(0, members[before - before[self._leaders] >= k], False)
