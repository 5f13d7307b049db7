"""The GPU as a search method: keep on the card the chunks that fit, and stream the others."""

import contextlib
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from nearkin.metrics import Metric
from nearkin.search.cuda.card import Card, pieces
from nearkin.search.cuda.chunk import Chunk, bytes_per_row
from nearkin.search.cuda.metrics import card_metric
from nearkin.search.protocol import Eligibility, Hits, Plan
from nearkin.search.ranking import merged

_SHARE = 8  # A chunk takes this part of the card's spare memory, and so does a workspace.
_LEFT_SPARE = 3  # such parts: a streamed chunk, a workspace, and one for the caller
_CHUNK_BYTES = 1 << 20, 1 << 35
_MOST_CHUNK_ROWS = 1 << 26  # so that a query that ties with them all still fits in memory
_MOST_WORKSPACE_BYTES = 1 << 31


class CardScan:
    """Exact search on a GPU."""

    plan = Plan("gpu", "The device is a GPU.")

    def __init__(self, card: Card, metric: Metric, rows: Any, ids: NDArray[np.int64]) -> None:
        self._card, self._metric, self._rows, self._ids = card, card_metric(metric), rows, ids
        self._resident: list[Chunk] = []
        with card.working():
            self._cut()
            while len(self._resident) < len(self._spans) and self._has_room():
                self._chunk(len(self._resident))

    def nearest(self, queries: Any, k: int, rules: Eligibility) -> Hits:
        """Find the k nearest eligible rows for each query."""
        with self._card.working():
            if not self._resident and self._card.spare_bytes() > 2 * _SHARE * self._share:
                self._cut()
            with contextlib.suppress(torch.OutOfMemoryError):
                return self._search(queries, k, rules)
            self._cut()  # Others have taken the memory that was left spare.
            return self._search(queries, k, rules)

    def _search(self, queries: Any, k: int, rules: Eligibility) -> Hits:
        found = (
            self._chunk(number).nearest(
                queries, min(k, span.stop - span.start), rules.of_rows(span)
            )
            for number, span in enumerate(self._spans)
        )
        return next(found) if len(self._spans) == 1 else merged(found, len(queries), k)

    def _cut(self) -> None:
        """Give up any chunks, and size them afresh by the memory that is then spare."""
        self._resident.clear()
        self._share = int(np.clip(self._card.spare_bytes() // _SHARE, *_CHUNK_BYTES))
        each = bytes_per_row(self._rows)
        self._spans = list(pieces(len(self._rows), each, min(self._share, each * _MOST_CHUNK_ROWS)))

    def _has_room(self) -> bool:
        return self._card.spare_bytes() >= (_LEFT_SPARE + 1) * self._share

    def _chunk(self, number: int) -> Chunk:
        """Room can appear after the build, as when the segments that this one replaced go."""
        if number < len(self._resident):
            return self._resident[number]
        span, stays = self._spans[number], number == len(self._resident) and self._has_room()
        workspace = min(self._share, _MOST_WORKSPACE_BYTES)
        chunk = Chunk(self._card, self._metric, self._rows[span], self._ids[span], workspace)
        if stays:
            self._resident.append(chunk)
        return chunk
