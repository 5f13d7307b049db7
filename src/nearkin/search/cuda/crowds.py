"""Hide the copies of a much-repeated row that k others must precede, so that none is measured."""

import torch

from nearkin.search.cuda.card import pieces

_LEAST_COPIES = 24  # Fewer fit in any query's list.


class Crowds:
    """The long runs of identical rows, each in order of id."""

    def __init__(self, rows: torch.Tensor, ids: torch.Tensor, workspace: int) -> None:
        (count, columns), each = rows.shape, 32 * rows.shape[1]
        probe = torch.arange(2, columns + 2, dtype=torch.float64, device=rows.device).sin()
        digests = torch.cat(
            [(rows[part] * probe).sum(1) for part in pieces(count, each, workspace)]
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

    def needless(
        self, k: int, allowed: torch.Tensor | None, groups: torch.Tensor | None
    ) -> torch.Tensor | None:
        """Give rows that are in no answer, where each query may leave out one of the groups."""
        members = self._members
        if not len(members):
            return None
        if groups is not None:  # If copies are each in their own, a query loses at most one.
            if (self._follows[1:] & (groups[members[1:]] <= groups[members[:-1]])).any():
                return None
            k += 1
        counted = torch.ones_like(members) if allowed is None else allowed[members].long()
        before = counted.cumsum(0) - counted
        return members[before - before[self._leaders] >= k]
