"""Find the stored rows that are most like others."""

import itertools
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.learning.cases import Tally
from nearkin.learning.examples import Asked
from nearkin.model.core import Core
from nearkin.model.holdings import Holdings
from nearkin.model.members import Members, repeated, spread
from nearkin.model.stock import ID_TYPES, NO_ROW
from nearkin.progress import working
from nearkin.search.checks import as_k
from nearkin.tables.frames import as_frame, as_row, free_name, is_pandas, names_in
from nearkin.tables.reading import File

_BATCH_HITS = 1 << 20


class Match(NamedTuple):
    """One of the user's own records, and how far it is."""

    item: Any
    distance: float


class Found(NamedTuple):
    """Stored rows, in order of query, distance and id."""

    queries: NDArray[np.intp]
    rows: NDArray[np.intp]
    distances: NDArray[np.float64]

    def take(self, chosen: Any) -> Found:
        """Give some of them."""
        return Found(*(each[chosen] for each in self))

    def first(self, k: int) -> Found:
        """Keep each query's first k."""
        return self.take(spread(np.bincount(self.queries))[1] < k)


def _joined(parts: list[Found]) -> Found:
    nothing = Found(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
    return Found(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def core_for(held: Holdings, subject: Any, k: Any, where: str | None) -> Core:
    """Give a core that has the rows like a subject. For one id or dict, it may have few others."""
    if held.is_whole or not isinstance(subject, ID_TYPES | Mapping):
        return held.whole()
    key = subject.get(held.recipe.id) if isinstance(subject, Mapping) else subject
    own = held.rows_with(as_frame({"id": [key]}).to_series())
    frame = own.frame
    if isinstance(subject, Mapping):
        ((_, frame),) = held.reader.batches(as_row(subject, held.recipe.offered))
    return held.near(frame, as_k(k, len(held)) + 1, where, own)


class Recommender:
    """Answers one call of `Model.similar`."""

    def __init__(
        self,
        core: Core,
        k: int,
        where: str | None,
        metric: str | None,
        columns: Any,
    ) -> None:
        members = core.members
        self._core, self._stock, self._members = core, core.stock, members
        self._k, self._cases = (
            min(as_k(k, len(members.examples)), len(members.examples)),
            core.cases_under(metric),
        )
        self._allowed, tally = core.meeting(where)
        self._eligible = members.among(self._allowed), tally
        self._stored = core.stock.frame
        if columns is not None:
            self._stored = pl.DataFrame(
                [self._stored[name] for name in names_in(self._stored, columns, "columns")]
            )

    def answer(self, subject: Any, shares: bool) -> Any:
        """Give a Polars frame or, for a model of records, matches."""
        if subject is None:
            return self._for_all()
        is_flat = (
            isinstance(subject, pl.Series)
            or is_pandas(subject, "Index")
            or (isinstance(subject, np.ndarray) and subject.ndim == 1)
        )
        is_flat |= is_pandas(subject, "Series") and not set(self._core.reader.types) <= set(
            subject.index
        )
        if is_flat or isinstance(subject, list | Set | range) or type(subject) is tuple:
            return self._for_liked(list(subject))
        is_table = isinstance(
            subject, pl.DataFrame | pl.LazyFrame | np.ndarray | File
        ) or is_pandas(subject)
        if (
            is_table
            or hasattr(subject, "__fspath__")
            or (hasattr(subject, "__arrow_c_stream__") and not is_pandas(subject, "Series"))
        ):
            return self._for_table(subject)
        asked, own = self._one(subject)
        result = self._shown(found := self._others(asked, np.array([own])))
        if not shares or not isinstance(result, pl.DataFrame):
            return result
        finder, cases = (
            self._cases.finder,
            self._cases.case_of_row[self._core.example_of_row[found.rows]],
        )
        parts = finder.shares(
            finder.space.points(asked.encoded, are_queries=True), found.queries, cases
        )
        return result.with_columns(
            pl.Series(free_name(f"share_{name}", result.columns), each).fill_nan(None)
            for name, each in parts.items()
        )

    def _for_all(self) -> Any:
        count, examples = len(self._stock.ids), self._core.example_of_row
        step, parts = max(_BATCH_HITS // self._k, 1), []
        with working("Finding similar rows", count) as advance:
            for start in range(0, count, step):
                rows = np.arange(start, min(start + step, count))
                found = self._others(self._core.examples.asked.take(examples[rows]), rows)
                parts.append(found._replace(queries=found.queries + start))
                advance(len(rows))
        found = _joined(parts)
        return self._shown(found, count, query=self._stock.ids.gather(found.queries))

    def _for_table(self, table: Any) -> Any:
        parts, count = [], 0
        for frame, asked in self._core.questions(table):
            if (name := self._core.recipe.id) in frame.columns:
                found = self._others(asked, self._stock.rows_of(frame.get_column(name)))
            else:
                found = self._nearest(asked, self._k)
            parts.append(found._replace(queries=found.queries + count))
            count += asked.size
        found = _joined(parts)
        return self._shown(found, count, query=pl.Series(found.queries))

    def _for_liked(self, liked: list[Any]) -> Any:
        """A row is as near as its nearest liked item, so that several tastes are served."""
        if not liked:
            raise InputError("The list of liked items is empty.")
        stored = [self._stock.find(each) for each in liked]
        known = np.unique([row for row in stored if row is not None]).astype(np.intp)
        known = known[np.argsort(self._stock.id_ranks[known])]
        new = [self._one(each) for each, row in zip(liked, stored, strict=True) if row is None]
        own = np.append(known, [row for _, row in new]).astype(np.intp)
        allowed = (
            np.ones(len(self._stock.ids), np.bool_)
            if self._allowed is None
            else self._allowed.copy()
        )
        allowed[self._core.example_of_row[own[own != NO_ROW]]] = False
        among = self._members.among(allowed), self._cases.tally(allowed)
        asked = self._core.examples.asked.take(self._core.example_of_row[known])
        parts = [self._nearest(asked, self._k, among)]
        for place, (asked, _) in enumerate(new, len(known)):
            found = self._nearest(asked, self._k, among)
            parts.append(found._replace(queries=found.queries + place))
        found = _joined(parts)
        found = found.take(np.lexsort((self._stock.id_ranks[found.rows], found.distances)))
        found = found.take(np.sort(np.unique(found.rows, return_index=True)[1])[: self._k])
        return self._shown(
            found,
            liked=self._stock.ids.gather(pl.Series(own[found.queries]).replace(NO_ROW, None)),
        )

    def _one(self, subject: Any) -> tuple[Asked, int]:
        """Give an id or a record as a query, and the stored row that it is, if any."""
        core, row = self._core, self._stock.find(subject)
        if row is not None:
            return core.examples.asked.take([core.example_of_row[row]]), row
        if isinstance(subject, ID_TYPES):
            numbered = " With no id column, ids are row numbers from 0." * (core.recipe.id is None)
            raise InputError(f"There is no stored row with the id {subject!r}.{numbered}")
        ((_, asked),) = core.questions(as_row(subject, core.recipe.offered))
        if name := core.recipe.id:
            is_keyed = isinstance(subject, Mapping) or is_pandas(subject, "Series")
            row = self._stock.find(subject.get(name) if is_keyed else getattr(subject, name, None))
        return asked, NO_ROW if row is None else row

    def _others(self, asked: Asked, own: NDArray[np.intp]) -> Found:
        found = self._nearest(asked, self._k + 1)
        return found.take(found.rows != own[found.queries]).first(self._k)

    def _nearest(self, asked: Asked, k: int, among: tuple[Members, Tally] | None = None) -> Found:
        (distinct, places), (members, tally), parts = asked.distinct(), among or self._eligible, []
        for around in self._cases.around(distinct, k, tally, ranks=members.ranks):
            ballots = around.ballots(k)
            taken, examples = members.first(ballots.voters, k)
            rows = self._core.examples.rows[examples]
            found = Found(around.queries[ballots.queries[taken]], rows, ballots.distances[taken])
            # The ballots are in order already, so only equal distances need sorting.
            runs = np.cumsum(
                (np.diff(found.distances, prepend=-1) != 0)
                | (np.diff(found.queries, prepend=-1) != 0)
            )
            order = np.argsort(
                runs * len(self._stock.ids) + self._stock.id_ranks[rows], kind="stable"
            )
            parts.append(found.take(order).first(k))
        found = _joined(parts)
        found = found.take(np.argsort(found.queries, kind="stable"))
        positions, picked = repeated(found.queries, places)
        return found.take(picked)._replace(queries=positions)

    def _shown(self, found: Found, lists: int | None = None, **origin: pl.Series) -> Any:
        """`lists` is the number of queries, if each has its own list."""
        if (objects := self._stock.objects) is not None:
            chosen = [objects[row] for row in found.rows]
            matches = list(map(Match, chosen, found.distances.tolist(), strict=True))
            if lists is None:
                return matches
            starts = np.searchsorted(found.queries, np.arange(lists + 1))
            return [matches[start:stop] for start, stop in itertools.pairwise(starts)]
        columns = {"id": self._stock.ids.gather(found.rows), "distance": pl.Series(found.distances)}
        columns = origin | columns if "query" in origin else columns | origin
        stored = self._stored[found.rows] if self._stored.width else self._stored
        return beside(columns, stored, self._core.recipe.id)


def beside(own: dict[str, pl.Series], stored: pl.DataFrame, id: str | None) -> pl.DataFrame:
    """Put stored columns after a result's own, under other names where they clash."""
    columns, names = dict(own), stored.columns
    for column in (column for column in stored if not column.name == id == "id"):
        clashes = column.name in columns
        columns[free_name(column.name, [*columns, *names]) if clashes else column.name] = column
    return pl.DataFrame(columns)
