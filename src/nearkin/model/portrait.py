"""Describe a fitted model's own rows: their columns, a map of them, and some worked examples."""

import dataclasses
import math
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.errors import shortened
from nearkin.learning.cases import Cases
from nearkin.learning.forecast import Forecast, left_out
from nearkin.learning.scores import Plain
from nearkin.model.core import Core
from nearkin.tables.values import without_nan

_MAPPED, _SHOWN_CASES, _SHOWN_COLUMNS, _SHOWN_LEVELS, _LONGEST_CELL = 700, 5, 6, 3, 200


def column_summaries(core: Core) -> list[Plain]:
    """Give each column's kind and weight, and what it holds."""
    summaries = []
    for column in core.recipe.columns:
        cells = [without_nan(core.stock.frame[name]) for name in column.sources]
        summary: Plain = {"name": column.name, "kind": column.kind}
        summary["weight"] = core.column_weights.get(column.name, column.weight)
        summary["missing"] = max(each.null_count() for each in cells)
        present = cells[0].drop_nulls()
        if len(cells) == 1 and not present.dtype.is_nested() and len(present):
            summary["distinct"] = present.n_unique()
            if column.kind in ("number", "date"):
                middle = present.sort()[len(present) // 2]
                figures = {"least": present.min(), "median": middle, "greatest": present.max()}
                summary |= {name: _plain(each) for name, each in figures.items()}
            else:
                counts = present.alias("level").value_counts()
                counts = counts.sort("count", "level", descending=[True, False])[:_SHOWN_LEVELS]
                summary["commonest"] = [[_plain(level), count] for level, count in counts.rows()]
        summaries.append(summary)
    return summaries


class Portrait:
    """Some stored rows, each predicted by the fitted model without itself."""

    def __init__(self, core: Core) -> None:
        self._core, self._rows = core, core.examples.some(_MAPPED)
        self._found = left_out(core.cases, core.settings, self._rows)
        self._truths = core.examples.outcomes[self._rows]

    def map(self) -> Plain:
        """Lay the rows flat, by classical scaling of the model's own distances."""
        core, some = self._core, self._core.examples.take(self._rows)
        free = dataclasses.replace(some, asked=some.asked._replace(spans=None), keys=None)
        cases = Cases(free, core.design, core.settings)
        count = len(cases.whole.sizes)
        distances = np.full((len(free), count), np.nan)
        for around in cases.around(free.asked, count, cases.whole):
            queries, hits = np.nonzero(np.arange(count) < around.hits.counts[:, None])
            at = around.queries[queries], around.hits.ids[queries, hits]
            distances[at] = around.hits.distances[queries, hits]
        distances = np.nan_to_num(
            distances[:, cases.case_of_row], nan=np.nanmax(distances, initial=0)
        )
        squares = (distances / (np.abs(distances).max() or 1)) ** 2
        squares -= squares.mean(axis=0)
        sizes, axes = np.linalg.eigh(squares.mean(axis=1, keepdims=True) - squares)
        places = np.zeros((len(free), 2))
        places[:, : len(sizes)] = (axes * np.sqrt(np.maximum(sizes, 0)))[:, :-3:-1]
        places *= np.where(np.sum(places**3, axis=0) < 0, -1, 1)  # An axis may come either way.
        result = {"x": places[:, 0].round(4).tolist(), "y": places[:, 1].round(4).tolist()}
        result["target"] = list(map(self._told, self._truths.tolist()))
        if some.classes:
            result["missed"] = (
                self._found.answered & (self._found.outcomes != self._truths)
            ).tolist()
        return result

    def examples(self) -> list[Plain]:
        """Pick a row of each kind, and list its nearest cases."""
        found, truths, core = self._found, self._truths, self._core
        if core.classes is None:
            misses, rarity = np.abs(found.outcomes - truths), np.abs(truths - np.median(truths))
        else:
            misses, rarity = 1 - found.chances_of(truths), -core.cases.whole.class_sizes[truths]
        kinds = {
            "typical": -np.abs(misses - np.median(misses)),
            "crowded": -found.remoteness,
            "sparse": found.remoteness,
            "boundary": found.spreads,
            "minority": rarity,
            "worst": misses,
        }
        is_left, shown = found.answered.copy(), []
        for kind, merits in kinds.items():
            if is_left.any():
                place = int(np.where(is_left, merits, -np.inf).argmax())
                is_left[place] = False
                shown.append(
                    {"kind": kind} | self._worked(self._rows[[place]], found.take([place]))
                )
        return shown

    def _worked(self, row: NDArray[np.intp], found: Forecast) -> Plain:
        core, cases, settings = self._core, self._core.cases, self._core.settings
        (around,) = cases.leave_out(row, settings.k)
        answers = cases.decide(around, around.ballots(settings.k), settings)
        ballots, neighbours = answers.ballots, []
        for place, case in enumerate(ballots.voters[:_SHOWN_CASES]):
            members = np.arange(*cases.bounds[case : case + 2])
            members = members[members != row]
            shown = members[core.stock.id_ranks[core.examples.rows[members]].argmin()]
            neighbour = self._described(shown) | {"rows": len(members)}
            neighbour["distance"] = float(ballots.distances[place])
            neighbour["weight"] = float(ballots.votes[place] / ballots.votes.sum())
            if core.classes is None:
                own = cases.design.votes.averaged(core.examples.outcomes[members])
                neighbour["target"] = float(core.examples.outcomes[members].mean())
                moved = answers.told[place] - np.average(own, weights=cases.importance(members))
                neighbour["adjustment"] = float(moved) if settings.lesson.adjusts else None
            neighbours.append(neighbour)
        return self._described(row[0]) | {
            "prediction": self._told(found.outcomes.item()),
            "probability": None
            if core.classes is None
            else found.chances_of(found.outcomes).item(),
            "voters": round(found.voters.item()),
            "cases": neighbours,
        }

    def _described(self, example: int) -> Plain:
        core, weights = self._core, self._core.column_weights
        row = int(core.examples.rows[example])
        heaviest = sorted(core.recipe.columns, key=lambda column: -weights.get(column.name, 0))
        names = [name for column in heaviest for name in column.sources][:_SHOWN_COLUMNS]
        return {
            "id": core.stock.ids[row],
            "target": self._told(core.examples.outcomes[example].item()),
            "cells": {name: _plain(core.stock.frame[name][row]) for name in names},
        }

    def _told(self, outcome: Any) -> Any:
        return outcome if self._core.classes is None else self._core.design.class_names[outcome]


def _plain(cell: Any) -> Any:
    """Give what JSON can hold, and a page can show."""
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None
    if cell is None or isinstance(cell, int):
        return cell
    text = ", ".join(map(str, cell)) if isinstance(cell, pl.Series) else str(cell)
    return shortened(text, _LONGEST_CELL)
