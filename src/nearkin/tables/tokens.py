"""Texts and tags as unit vectors, whose dot product is their likeness."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.kernels.vectors import Vector
from nearkin.search.mixed import Lines
from nearkin.tables.ledger import Ledger
from nearkin.tables.reading.gaps import TEXT_MARKERS, blanked

TAG_SEPARATORS = "[,;|]"
_SIGN = "[\u3040-\u9fff]"  # Chinese and Japanese have no blanks, so each sign is taken for a word.
_JOINER = "\x1f"


class Counts(NamedTuple):
    """How often each token occurs in each different cell. Unseen tokens have the highest keys."""

    lines: Lines
    known: int  # the size of the vocabulary


class _Words:
    """Finds words by their 64-bit hashes, which another release of Polars may make differently."""

    def __init__(self, words: pl.Series) -> None:
        self._order = np.argsort(hashes := words.hash().to_numpy())
        self._hashes = hashes[self._order]

    def __len__(self) -> int:
        return len(self._order)

    def keys(self, hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
        """Give each one's place, or -1."""
        places = np.searchsorted(self._hashes, hashes)
        is_known = places < np.searchsorted(self._hashes, hashes, "right")
        keys = np.full(len(hashes), -1)
        keys[is_known] = self._order[places[is_known]]
        return keys


class Vocabulary:
    """The words or tags of the fit, and then any others of a stored column."""

    def __init__(self, column: pl.Series, is_text: bool, ledger: Ledger) -> None:
        self._is_text = is_text
        self._last: Any = column, self._split(column)  # The same column is about to be counted.
        hashes, firsts = np.unique((words := self._last[1][2]).hash().to_numpy(), return_index=True)
        self._fitted = ledger.made(f"words {column.name}", _Words, lambda: (words.gather(firsts),))
        self._later = _Words(words.gather(firsts[self._fitted.keys(hashes) < 0]))

    def __len__(self) -> int:
        return len(self._fitted) + len(self._later)

    def count(self, column: pl.Series) -> tuple[Vector, Counts]:
        """Give each cell's line, or NaN if it has no token, and the lines."""
        (given, split), self._last = self._last, (None, None)
        codes, owners, words = split if given is column else self._split(column)
        distinct, places = np.unique(words.hash().to_numpy(), return_inverse=True)
        fitted, later = self._fitted.keys(distinct), self._later.keys(distinct)
        others = np.where(later < 0, len(self._later) + np.arange(len(later)), later)
        keys = np.where(fitted < 0, len(self._fitted) + others, fitted)[places]
        width, cells = keys.max(initial=0) + 1, int(np.nanmax(codes, initial=-1)) + 1
        entries, counts = np.unique(owners * width + keys, return_counts=True)
        values = counts.astype(np.float64) if self._is_text else np.ones(len(counts))
        lines = Lines.of(entries // width, entries % width, values, cells)
        is_empty = np.append(np.diff(lines.starts) == 0, True)
        codes = np.where(is_empty[np.nan_to_num(codes, nan=-1).astype(np.int64)], np.nan, codes)
        return codes, Counts(lines, len(self))

    def _split(self, column: pl.Series) -> tuple[Vector, NDArray[np.int64], pl.Series]:
        """Number the different cells in order, and list their tokens, each with its cell."""
        if column.dtype in (pl.List, pl.Array):
            text, separators = column.cast(pl.List(pl.String)).list.sort().list.join(_JOINER), ""
        else:
            text, separators = column.cast(pl.String), TAG_SEPARATORS
        codes = text.rank("dense").cast(pl.Float64).to_numpy() - 1
        firsts = np.empty(int(np.nanmax(codes, initial=-1)) + 1, np.int64)
        firsts[codes[codes >= 0].astype(np.int64)] = np.flatnonzero(codes >= 0)
        cells = text.gather(firsts)
        cells = (blanked(cells, TEXT_MARKERS) if separators else cells).str.to_lowercase()
        if len(foreign := (cells.str.len_bytes() > cells.str.len_chars()).arg_true()):
            tidied = cells.gather(foreign).str.normalize("NFC")
            cells = cells.scatter(
                foreign, tidied.str.replace_all(_SIGN, " ${0}_ ") if self._is_text else tidied
            )
        if self._is_text:
            tokens = cells.str.extract_all(r"\w\w+")
        else:
            tokens = (
                cells.str.replace_all(separators, _JOINER) if separators else cells
            ).str.split(_JOINER)
        pairs = pl.DataFrame({"cell": np.arange(len(cells)), "token": tokens}).explode("token")
        tokens = pairs["token"] if self._is_text else pairs["token"].str.strip_chars(" \t\n[]{}'\"")
        kept = (tokens != "").fill_null(False).to_numpy()
        return codes, pairs["cell"].to_numpy()[kept], tokens.filter(kept)


def rarities_of(counts: Counts, codes: Vector, is_text: bool) -> Vector:
    """Give each token's IDF, or for tags 1. The last is for all that these cells lack."""
    lines, present = counts.lines, codes[~np.isnan(codes)].astype(np.int64)
    rows = np.bincount(present, minlength=len(lines.starts) - 1)[lines.owners]
    holders = np.bincount(lines.keys, rows, counts.known + 1)
    return 1 + is_text * np.log((1 + len(present)) / (1 + holders))


def weighed(counts: Counts, rarities: Vector) -> Lines:
    """Give a line for each different cell, and then an empty one for a missing cell.

    Unseen tokens add to the length, so that one old word among new ones counts little.
    """
    lines, owners = counts.lines, counts.lines.owners
    values = lines.values * rarities.take(lines.keys, mode="clip")
    values /= np.sqrt(np.bincount(owners, values**2))[owners]
    kept = lines.keys < counts.known
    return Lines.of(owners[kept], lines.keys[kept], values[kept], len(lines.starts))
