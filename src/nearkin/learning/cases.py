"""The stored cases of a table model: scaled, indexed, and with identical rows merged."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin import voting
from nearkin.learning.examples import Examples
from nearkin.learning.settings import Settings
from nearkin.metrics import metric_named
from nearkin.search.index import Index
from nearkin.search.protocol import EVERY_ROW, Hits
from nearkin.search.ties import nearest_with_ties
from nearkin.tables.scaling import fit_scaling

_MOST_SHARES = 1 << 21  # class shares held at one time


class Neighbourhood(NamedTuple):
    """The cases around some queries."""

    queries: NDArray[np.intp]  # their places among those asked
    hits: Hits
    rows: NDArray[np.float64]  # [query, hit]: how many rows the case stands for
    own: NDArray[np.intp] | None = None  # [query]: the stored row that it is, to be left out


class Answers(NamedTuple):
    """What some queries' neighbours decided."""

    outcomes: NDArray[Any]  # [query]: a label or a number
    shares: NDArray[np.float64]  # [query, class]


class Cases:
    """A case stands for all rows with the same features and, in classification, the same class.

    So a table with few distinct rows costs little, however many are tied.
    """

    def __init__(self, examples: Examples, scale: str, metric: str) -> None:
        self.examples = examples
        begins = examples.begins_run(by_outcome=examples.classes > 0)
        firsts, self._case_of_row = np.flatnonzero(begins), np.cumsum(begins) - 1
        self._sizes = np.bincount(self._case_of_row).astype(np.float64)
        self._points = examples.points[firsts]
        if examples.classes:
            self._outcomes = examples.outcomes[firsts]
            self._class_sizes = np.bincount(examples.outcomes, minlength=examples.classes)
        else:
            self._outcomes = np.add.reduceat(examples.outcomes, firsts) / self._sizes
        self._scaling = fit_scaling(examples.features, scale, metric_named(metric))
        self._index = Index(
            self._scaling.apply(examples.features[firsts]), metric=metric, copy=False
        )

    def predict(
        self, features: NDArray[np.float64], settings: Settings
    ) -> Iterator[tuple[NDArray[np.intp], Answers]]:
        """Yield the places of some queries with their answers, until all are answered."""
        for around in self._search(self._scaling.apply(features), settings.k, None):
            ballots = voting.first_k(around.hits, around.rows, settings.k)
            yield around.queries, self.decide(around, ballots, settings.weights)

    def leave_out(self, rows: NDArray[np.intp], k: int) -> Iterator[Neighbourhood]:
        """Find the neighbours that stored rows would have if each were not stored."""
        return self._search(self._index.rows[self._case_of_row[rows]], k, rows)

    def decide(
        self, around: Neighbourhood, ballots: voting.Ballots, weights: voting.Weighting
    ) -> Answers:
        """Count the votes."""
        ballots, outcomes = voting.weigh(ballots, weights), self._outcomes[ballots.voters]
        if self.examples.classes:
            return Answers(
                voting.winners(ballots, outcomes, self._class_sizes, by_nearest=True),
                voting.class_shares(ballots, outcomes, self.examples.classes),
            )
        if around.own is not None:
            # A row's twins still vote, but with their own mean, which its target has no part in.
            own = around.own[ballots.queries]
            twins = np.flatnonzero(ballots.voters == self._case_of_row[own])
            others = self._sizes[ballots.voters[twins]] - 1
            outcomes[twins] += (outcomes[twins] - self.examples.outcomes[own[twins]]) / others
        return Answers(voting.averages(ballots, outcomes), np.empty((len(around.queries), 0)))

    def _search(
        self, queries: NDArray[np.float64], k: int, own: NDArray[np.intp] | None
    ) -> Iterator[Neighbourhood]:
        rules = EVERY_ROW
        if own is not None and (self.examples.twins_together or not self.examples.twin_rows):
            rules = rules._replace(groups=self._points, left_out=self.examples.points[own])
            own = None
        step = _MOST_SHARES // max(self.examples.classes, 1)
        for found, hits in nearest_with_ties(self._index, queries, k + (own is not None), rules):
            for start in range(0, len(found), step):
                part = slice(start, start + step)
                some = hits.of_queries(part)
                around = Neighbourhood(found[part], some, self._sizes[some.ids])
                if own is not None:
                    around = around._replace(own=own[found[part]])
                    around.rows[some.ids == self._case_of_row[around.own][:, None]] -= 1
                yield around
