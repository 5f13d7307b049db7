"""Screen a table's rows with an `Index` of their embeddings, and measure those that it leaves."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.threads import NEVER_STOPPED, StopFlag, run_batches, threads_for
from nearkin.kernels.vectors import Vector
from nearkin.metrics.mixed import Terms
from nearkin.search.bytescan import ByteScan
from nearkin.search.cells.holder import FEWEST_ROWS
from nearkin.search.index import Index
from nearkin.search.mixed.embedding import Embedding, embed, fit_embedding
from nearkin.search.mixed.points import NO_LINES, Lines, Points, postings_of
from nearkin.search.mixed.refining import Leads, Stored, refine
from nearkin.search.protocol import Eligibility, Hits, blank_hits
from nearkin.search.ranking import names_of
from nearkin.search.scan import Scan
from nearkin.search.ties import TIED, first_width, passes_tie
from nearkin.search.widening import widening

_FEW_ROWS, _FEW_PAIRS = 400, 20_000  # Measuring these costs less than screening them.
_SMALL_TABLE = 250_000  # rows times slots, with 32 for each row: no index repays its compiling
_WORTH_A_SCAN = 1_000_000  # pairs, in such a table, if the scan has been compiled anyway
_FEW_QUERIES = 4  # For these, a second round costs more than a wider first.
_WORTH_AN_INDEX = 60  # passes over the rows, which cost as much as building it
_LEAST_BATCH = 4096
_SINGLE_RANGE = 1e-15, 1e15  # of the spreads at which an embedding can be held as float32
_NOT_SCREENED = blank_hits(0, 0), np.empty(0)


class _Screen(NamedTuple):
    embedding: Embedding
    rare: Lines
    blur: float
    vectors: Index
    least_surplus: Vector
    error: float  # relative to a vector's length


class MixedSearch:
    """Search stored points: exactly, unless the screen has a recall below 1.

    Any `keys` in the rules must be in order.
    Given `ranks`, a permutation, ties go to the lower rank, and the hits need not reach their end.
    """

    def __init__(
        self,
        terms: Terms,
        points: Points,
        tokens: int,
        ranks: NDArray[np.int64] | None = None,
        recall: float = 1.0,
    ) -> None:
        postings = postings_of(points, tokens) if tokens else NO_LINES
        self._stored, self._count = Stored(terms, points, postings, NO_LINES), len(points.values)
        self._ranks, self._by_rank = ranks, None if ranks is None else np.argsort(ranks)
        self._names = names_of(np.arange(self._count) if ranks is None else ranks)
        self._is_small = self._count * (points.values.shape[1] + 32) <= _SMALL_TABLE
        self._recall = 1.0 if self._is_small or self._count < FEWEST_ROWS else recall
        self._whole_span = np.array([[0, self._count]])
        self._pairs = 0  # that have been asked about, so that a few queries build nothing

    def nearest_with_ties(
        self, asked: Points, k: int, rules: Eligibility
    ) -> Iterator[tuple[NDArray[np.intp], Hits]]:
        """Like `ties.nearest_with_ties`. What follows the k-th's tie in the hits means nothing."""
        count, k = len(asked.values), min(k, self._count)
        spans = self._whole_span.repeat(count, axis=0)
        if len(rules.starts):
            spans = np.searchsorted(rules.keys, np.column_stack([rules.starts, rules.stops]))
        scan = Scan if self._stored.terms.power == 2 else ByteScan
        may_scan = count * self._count > _WORTH_A_SCAN
        is_direct = self._is_small and not (may_scan and scan.is_compiled())
        return (self._measured if is_direct else self._screened)(asked, k, rules, spans)

    def _measured(
        self, asked: Points, k: int, rules: Eligibility, spans: NDArray[np.int64]
    ) -> Iterator[tuple[NDArray[np.intp], Hits]]:
        """Measure every eligible row."""

        def search(chosen: NDArray[np.intp], width: int) -> Hits:
            hits, its_rules = blank_hits(len(chosen), width), rules.of_queries(chosen)
            leads = Leads(chosen, np.arange(len(chosen)), spans[chosen], *_NOT_SCREENED)
            self._refine(self._stored, asked, leads, self._count, k, its_rules, hits)
            return self._as_rows(hits)

        def is_enough(_: NDArray[np.intp], hits: Hits) -> NDArray[np.bool_]:
            return passes_tie(hits, k) if self._ranks is None else hits.counts >= 0

        return widening(search, np.arange(len(spans)), first_width(k), self._count, is_enough)

    def _screened(
        self, asked: Points, k: int, rules: Eligibility, spans: NDArray[np.int64]
    ) -> Iterator[tuple[NDArray[np.intp], Hits]]:
        """Screen first, for each query that has enough eligible rows to repay it."""
        count = len(spans)
        sizes, floors = spans[:, 1] - spans[:, 0], np.empty(count)
        is_wide = sizes > max(_FEW_ROWS, self._count // 200)
        self._pairs += (pairs := int(sizes[is_wide].sum()))
        if self._recall == 1:  # Or answers would depend on the batch.
            is_wide &= pairs > _FEW_PAIRS and self._pairs > _WORTH_AN_INDEX * self._count

        def search(chosen: NDArray[np.intp], width: int) -> Hits:
            hits, its_rules = blank_hits(len(chosen), width), rules.of_queries(chosen)
            is_screened, floors[chosen] = is_wide[chosen] & (sizes[chosen] > 12 * width), np.inf
            if len(answers := np.flatnonzero(~is_screened)):
                leads = Leads(chosen[answers], answers, spans[chosen[answers]], *_NOT_SCREENED)
                self._refine(
                    self._stored, asked, leads, sizes[leads.queries].mean(), k, its_rules, hits
                )
            if len(answers := np.flatnonzero(is_screened)):
                queries = chosen[answers]
                screened, floors[queries] = self._sift(asked, queries, width, rules)
                leads = Leads(queries, answers, spans[:0], screened, floors[queries])
                stored = self._stored._replace(rare=self._screen.rare)
                self._refine(stored, asked, leads, 4 * width, k, its_rules, hits)
            return self._as_rows(hits)

        def is_enough(chosen: NDArray[np.intp], hits: Hits) -> NDArray[np.bool_]:
            with np.errstate(all="ignore"):  # Places that are not filled hold anything.
                tie_ends = (hits.distances[:, k - 1] * TIED) ** self._stored.terms.power
            if self._ranks is None:
                return (floors[chosen] > tie_ends) & passes_tie(hits, k)
            # Rows at the floor tie in the screen too, which took the lowest ranks of them.
            is_sharp = is_wide.any() and self._screen.blur <= TIED
            return floors[chosen] * TIED ** (4 * is_sharp) > tie_ends

        width = round(first_width(k) * (min(self._screen.blur, 3) if is_wide.any() else 1))
        width *= 2 if count <= _FEW_QUERIES and self._recall == 1 else 1
        # A batch's embedding is wider than its rows, so it is kept to a share of the stored one.
        step = max(self._count // 2, _LEAST_BATCH)
        for start in range(0, count, step):
            waiting = np.arange(start, min(start + step, count))
            yield from widening(search, waiting, width, self._count, is_enough)

    def _as_rows(self, hits: Hits) -> Hits:
        if self._by_rank is None:
            return hits
        return hits._replace(ids=self._by_rank.take(hits.ids, mode="clip"))

    @functools.cached_property
    def _screen(self) -> _Screen:
        terms, points = self._stored[:2]
        embedding, rare, blur = fit_embedding(terms, points.values)
        spread = terms.both_missing.sum() ** (1 / terms.power)
        dtype = np.float32 if _SINGLE_RANGE[0] < spread < _SINGLE_RANGE[1] else np.float64
        vectors, least = embed(terms, embedding, points, False, dtype)
        method, metric = "scan" if self._is_small else "auto", ("minkowski", terms.power)
        index = Index(vectors, self._ranks, *metric, self._recall, method=method, copy=False)
        return _Screen(embedding, rare, blur, index, least, 2 * float(np.finfo(dtype).eps) + 1e-13)

    def _sift(
        self, asked: Points, queries: NDArray[np.intp], width: int, rules: Eligibility
    ) -> tuple[Hits, Vector]:
        """Give the rows whose embeddings are nearest, and the floor under all others."""
        screen, terms = self._screen, self._stored.terms
        some = asked
        if len(queries) < len(asked.values):  # They are in order, so otherwise they are all.
            some = asked._replace(values=asked.values[queries], extras=asked.extras[queries])
        for dtype in screen.vectors.rows.dtype, np.float64:  # A far query may overflow the first.
            vectors, surpluses = embed(terms, screen.embedding, some, True, dtype)
            sides = (np.abs(vectors),) if terms.power == 1 else (vectors, vectors)
            lengths = np.einsum("ij->i" if terms.power == 1 else "ij,ij->i", *sides)
            if np.isfinite(lengths).all():
                break
        hits = screen.vectors.search_eligible(vectors, width, rules.of_queries(queries))
        # A row's rounding error follows its length, which is at most the query's plus its distance.
        lengths = lengths.astype(np.float64) ** (1 / terms.power)
        last = np.maximum(hits.distances[:, -1] * (1 - screen.error) - lengths * screen.error, 0)
        constants = surpluses + screen.least_surplus + terms.apart
        return self._as_rows(hits), last**terms.power + constants - 1e-12 * (
            np.abs(constants) + terms.apart
        )

    def _refine(
        self,
        stored: Stored,
        asked: Points,
        leads: Leads,
        rows_each: float,
        k: int,
        rules: Eligibility,
        hits: Hits,
    ) -> None:
        count, slots = len(leads.queries), asked.values.shape[1]
        rows_each += self._count * (0.2 * asked.texts.shape[1] + bool(len(stored.rare.keys)) / 500)
        cycles = count * (500 + rows_each * (20 + slots))
        if (threads := threads_for(cycles)) == 1 and count == 1:
            refine(stored, asked, leads, 0, 1, k, self._names, rules, hits, NEVER_STOPPED)
            return
        batches = min(count, 1 if threads == 1 else 4 * threads)

        def task(first: int, last: int, stop: StopFlag) -> None:
            refine(stored, asked, leads, first, last, k, self._names, rules, hits, stop)

        run_batches(task, count, batches, threads, cycles)
