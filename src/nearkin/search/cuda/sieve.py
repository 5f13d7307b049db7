"""A chunk's rows at one precision, and the limits that let the screen rule them out soundly."""

from typing import NamedTuple

import torch

from nearkin.metrics.gauge import doubt_of
from nearkin.search.cuda import codes, screen
from nearkin.search.cuda.metrics import CardMetric
from nearkin.search.cuda.ranks import kth_least
from nearkin.search.cuda.vectors import Vectors

# So that scores fit in float32, the screen's unit makes the longest row this long.
_LONGEST_ROW = 2.0**40
_SQUARES_UNDERFLOW = 2.0**-900  # more than a score can lose that way, before any change of unit

type Rule = torch.Tensor | None


class Batch(NamedTuple):
    """Queries on the card. A score divided by `units` and the rows' unit is in the screen's."""

    vectors: Vectors
    asked: screen.Asked
    lengths: torch.Tensor  # in `units`
    halves: torch.Tensor
    units: torch.Tensor | float


class Sieve:
    """The codes of rows, in a given order."""

    def __init__(
        self,
        precision: codes.Precision,
        metric: CardMetric,
        rows: Vectors,
        centre: torch.Tensor,
        order: torch.Tensor,
        shared_bytes: int,
    ) -> None:
        self.precision, self._metric, self._centre, self._order = precision, metric, centre, order
        coded = codes.encode(precision, rows, centre, order)
        self.tile = screen.tile_for(coded.codes, shared_bytes)
        halves = metric.halves(rows, coded.lengths)
        self._unit = max(float(coded.lengths.max()), float(halves.max()) ** 0.5) / _LONGEST_ROW
        lengths = (coded.lengths / self._unit).to(precision.scores)
        self._long_row = float(lengths.topk(min(len(order), 16)).values[-1])
        halves = halves / self._unit / self._unit * (1 - precision.rounding)
        self._halves = halves.to(precision.scores)
        self._no_limit = torch.finfo(precision.scores).max  # Infinity would admit hidden rows.
        self._stored = screen.Stored(
            coded.codes,
            self._arranged(lengths, 0),
            self._arranged(self._halves, torch.inf),
            torch.nn.functional.pad(order, (0, -len(order) % screen.PADDING)),
        )

    def stored(self, allowed: Rule, groups: Rule, keys: Rule) -> screen.Stored:
        """Give the rows, with their side of the rules."""
        stored = self._stored
        if allowed is not None:
            halves = self._halves.where(allowed, torch.inf)
            stored = stored._replace(halves=self._arranged(halves, torch.inf))
        return stored._replace(
            groups=None if groups is None else self._arranged(groups, 0),
            keys=None if keys is None else self._arranged(keys, 0),
        )

    def batch(self, queries: torch.Tensor, left_out: Rule, starts: Rule, stops: Rule) -> Batch:
        """Give the queries, with their side of the rules."""
        vectors, precision = self._metric.prepare(queries), self.precision
        coded = codes.encode(precision, vectors, self._centre)
        units = self._unit if self._metric.is_centred else coded.lengths
        lengths = coded.lengths / units
        capped = lengths.clamp(max=precision.longest_query).to(precision.scores)
        factors, errors = capped / codes.CODE_LENGTH**2, capped * precision.product_error
        asked = screen.Asked(coded.codes, factors, errors, left_out, starts, stops)
        return Batch(vectors, asked, lengths, self._metric.halves(vectors, coded.lengths), units)

    def guess(self, batch: Batch, least: torch.Tensor, k: int) -> torch.Tensor:
        """Give limits a little above the k-th of the blocks' bounds. They affect only speed."""
        folds = max(len(least) // (16 * k), 1)  # Selecting among fewer values is much quicker.
        folded = least[: len(least) // folds * folds].view(folds, -1, least.shape[1]).amin(0)
        if len(folded) < k:
            return torch.full_like(least[0], self._no_limit)
        kth = kth_least(folded, k).double()
        half, longest = batch.halves / batch.units / self._unit, self._long_row
        if self._metric.is_centred:  # No neighbour is longer than the query and its distance.
            longest = (batch.lengths + (2 * (kth + half)).clamp(min=0).sqrt()).clamp(max=longest)
        rounding = 8 * self.precision.rounding * (kth.abs() + half)
        limits = kth + 1.25 * batch.asked.errors * longest + rounding
        return self._as_limits(batch, limits + self.precision.underflow)

    def limits_for(self, batch: Batch, distances: torch.Tensor) -> torch.Tensor:
        """Give limits that take in every row measured at no more than these distances."""
        doubt = doubt_of(len(self._centre))
        scores = self._metric.reach(distances, doubt) - batch.halves * (1 - doubt)
        return self._as_limits(batch, (scores + _SQUARES_UNDERFLOW) / batch.units / self._unit)

    def _as_limits(self, batch: Batch, limits: torch.Tensor) -> torch.Tensor:
        """Rounding to the nearest is sound, as the bounds that they meet are of the same type."""
        usable = (batch.lengths <= self.precision.longest_query) & (limits < self._no_limit)
        widened = limits + self.precision.underflow
        return widened.where(usable, self._no_limit).to(self.precision.scores)

    def _arranged(self, values: torch.Tensor, filler: float) -> torch.Tensor:
        padding = 0, -len(values) % screen.PADDING
        return torch.nn.functional.pad(values[self._order], padding, value=filler)
