"""The geometry of a table: scales, weights and expected terms, fitted to the stored rows alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.kernels.moments import Moments, moments_of
from nearkin.kernels.vectors import Vector
from nearkin.metrics.mixed import Terms, place_shrinkage
from nearkin.search.mixed import Lines, Points
from nearkin.search.mixed.points import NO_LINES
from nearkin.tables.features import TOKEN_KINDS, Encoded, Part
from nearkin.tables.ledger import Ledger, require_sound
from nearkin.tables.projection import COMPONENTS, Projection
from nearkin.tables.scaling import SCALES, Blend, Matrix, Ranks, centres_and_spreads, present
from nearkin.tables.tokens import rarities_of, weighed
from nearkin.tables.values import LARGEST_VALUE

_RANKED_KINDS = ("number", "ordinal", "date")
_MOST_KNOTS = 1024


class Shape(NamedTuple):
    """What a space is to be, apart from its rows."""

    parts: Sequence[Part]
    scale: str
    power: int
    is_mean: bool  # whether the terms are divided by the sum of the weights, as in Gower's
    pca: float | None
    emphasis: Sequence[float]  # for each part, if any: what multiplies its weight


class Space:
    """Turns encoded rows into points, and holds the terms between them."""

    def __init__(self, shape: Shape, stored: Encoded, ledger: Ledger) -> None:
        self.parts, self._shape, self._projection = list(shape.parts), shape, None
        self._unit = sum(part.column.weight for part in self.parts) if shape.is_mean else 1.0
        ranked = (part.slots.start for part in self.parts if part.column.kind in _RANKED_KINDS)
        self._ranks = Ranks(stored.values, list(ranked) if shape.scale == "rank" else [], ledger)
        if shape.scale == "blend":
            self._ranks = Blend(stored.values, list(ranked), ledger)
            self.parts = _doubled(self.parts, self._ranks.slots, stored.values.shape[1])
        if shape.emphasis:
            self.parts = [_scaled(*each) for each in zip(self.parts, shape.emphasis, strict=True)]
        values = self._ranks.apply(stored.values)
        if shape.pca is not None:
            factors = self._factors(values, moments := moments_of(values), 2)
            self._projection = Projection(shape.pca, self.parts, values, moments, factors, ledger)
            self.parts, values = self._projection.parts, self._projection.apply(values)[0]
        texts, self._texts = [part for part in self.parts if part.column.kind in TOKEN_KINDS], []
        for part, counts in zip(texts, stored.counts, strict=True):
            cells = counts, values[:, part.slots.start], part.column.kind == "text"
            entry = ledger(f"rarities {part.column.name}", lambda: (rarities_of(*cells),))  # noqa: B023
            self._texts.append((part, entry[0]))
        self.text_weights = np.array([self._mismatch(part) for part in texts], np.float64)
        self.tokens = sum(counts.known for counts in stored.counts)
        tables = ledger("terms", lambda: self._tables(values))
        require_sound(_are_tables(tables, values.shape[1]), "scales")
        places = [part.slots.start for part in self.parts if part.column.kind == "place"]
        apart = float(self.text_weights.sum())
        fields = shape.power, *tables, np.array(places, np.int64), apart
        self.terms = self._with_later_levels(Terms._make(fields))
        most = LARGEST_VALUE / max(float(self.terms.factors.max()), 1.0)
        self._safe_size = most - np.abs(self.terms.means).max()  # No value within it can overflow.

    def points(self, rows: Encoded, are_queries: bool) -> Points:
        """Place rows in the space."""
        values, extras = self._ranks.apply(rows.values), np.zeros(len(rows.values))
        if self._projection:
            values, squares = self._projection.apply(values)
            extras = squares ** (self._shape.power / 2)
        if are_queries and np.count_nonzero(np.abs(values) > self._safe_size):
            self._check(values - self.terms.means, self.terms.factors)
        texts, tokens, keys = np.empty((len(values), len(self._texts)), np.int64), NO_LINES, 0
        for place, (part, rarities) in enumerate(self._texts):
            lines = weighed(rows.counts[place], rarities)
            own = np.nan_to_num(values[:, part.slots.start], nan=len(lines.starts) - 2)
            texts[:, place] = own + len(tokens.starts) - 1
            tokens = Lines(
                np.append(tokens.starts, tokens.starts[-1] + lines.starts[1:]),
                np.append(tokens.keys, lines.keys + keys),
                np.append(
                    tokens.values, lines.values * (self.text_weights[place] if are_queries else 1)
                ),
            )
            keys += rows.counts[place].known
        return Points(values, extras, texts, tokens)

    def owners(self) -> NDArray[np.int64]:
        """Give the part that each slot, each text, and the extras count towards."""
        owners = np.zeros(len(self.terms.factors), np.int64)
        for place, part in enumerate(self.parts):
            owners[part.slots] = place
        return np.array([*owners, *(owners[part.slots.start] for part, _ in self._texts), 0])

    def _mismatch(self, part: Part) -> float:
        """Give the term between two values that have nothing in common."""
        return part.column.weight / self._unit * SCALES[self._shape.scale] ** self._shape.power

    def _factors(self, values: Matrix, moments: Moments, power: int) -> Vector:
        """A vector or a place is scaled as a whole, so it keeps its shape and counts once."""
        scale, factors = self._shape.scale, np.zeros(values.shape[1])
        spreads = centres_and_spreads(values, moments, scale)[1]
        for part in self.parts:
            kind, own = part.column.kind, spreads[part.slots]
            weight = (part.column.weight / self._unit) ** (1 / power)
            if part.column is COMPONENTS:
                factors[part.slots] = 1
            elif kind == "category":
                factors[part.slots] = weight * SCALES[scale]
            elif kind not in TOKEN_KINDS:
                is_place, is_ranked = kind == "place", scale == "rank" and kind in _RANKED_KINDS
                spread = own.sum() if power == 1 and not is_place else np.hypot.reduce(own)
                spread = 1 if scale == "none" or is_ranked or spread < 1e-290 else spread
                factors[part.slots] = weight / spread / (place_shrinkage(power) if is_place else 1)
        return factors

    def _tables(self, values: Matrix) -> tuple[NDArray[Any], ...]:
        """Give the fields of `Terms` that depend on the rows."""
        power, moments = self._shape.power, moments_of(values)
        factors = self._factors(values, moments, power)
        self._check(moments.spans[None], factors)
        caps = np.full(len(factors), np.inf)
        both_missing = 2 * (moments.deviations * factors) ** 2
        tables = [(np.empty(0), np.empty(0))] * len(factors)
        for part in self.parts:
            for slot in range(part.slots.start, part.slots.stop):
                if not factors[slot] or (power == 2 and not part.levels):
                    continue
                known = present(values[:, slot])
                if part.levels:
                    shares = np.bincount(known.astype(np.int64), minlength=part.levels) / len(known)
                    caps[slot], expected = 1, factors[slot] ** power * (1 - shares)
                    tables[slot], both_missing[slot] = (shares, expected), np.sum(shares * expected)
                else:
                    knots, expected = _mean_differences(known, moments.means[slot], factors[slot])
                    kept = _knots_among(knots)
                    tables[slot], both_missing[slot] = (
                        (knots[kept], expected[kept]),
                        expected.mean(),
                    )
        starts = np.cumsum([0, *(len(knots) for knots, _ in tables)])
        knots, expected = map(np.concatenate, zip(*tables, strict=True))
        return factors, caps, moments.means, both_missing, starts, knots, expected

    def _with_later_levels(self, terms: Terms) -> Terms:
        """A level that came after the fit has no share, as if it were unseen."""
        lacking = np.zeros(len(terms.factors), np.int64)
        for part in self.parts:
            if terms.caps[slot := part.slots.start] == 1:
                lacking[slot] = part.levels - (terms.starts[slot + 1] - terms.starts[slot])
        if not lacking.any():
            return terms
        ends, whole = np.repeat(terms.starts[1:], lacking), terms.factors**terms.power
        return terms._replace(
            starts=terms.starts + np.append(0, np.cumsum(lacking)),
            knots=np.insert(terms.knots, ends, 0),
            expected=np.insert(terms.expected, ends, np.repeat(whole, lacking)),
        )

    def _check(self, offsets: Matrix, factors: Vector) -> None:
        with np.errstate(over="ignore"):
            is_beyond: Any = (np.abs(offsets) * factors > 10 * LARGEST_VALUE).any(axis=0)
        for part in self.parts if is_beyond.any() else ():
            if is_beyond[part.slots].any():
                raise InputError(
                    f"A value in {part.column.name!r} is over {LARGEST_VALUE:g} times the spread "
                    "of the stored ones, so its distances overflow. Mend it."
                )


def _are_tables(tables: tuple[NDArray[Any], ...], slots: int) -> bool:
    """Tell whether these have the form that `Space._tables` gives."""
    starts = tables[4]
    forms = [("f8", slots)] * 4 + [("i8", slots + 1)] + [("f8", starts[-1])] * 2
    each = zip(tables, forms, strict=True)
    is_alike = all(own.dtype == kind and own.shape == (size,) for own, (kind, size) in each)
    return bool(is_alike and starts[0] == 0 and (starts[1:] >= starts[:-1]).all())


def _scaled(part: Part, factor: float) -> Part:
    return part._replace(column=part.column._replace(weight=part.column.weight * factor))


def _doubled(parts: list[Part], slots: list[int], start: int) -> list[Part]:
    """Share these slots' weights with new slots from `start` on."""
    halved = {part.slots.start: _scaled(part, 0.5) for part in parts if part.slots.start in slots}
    new = (
        halved[slot]._replace(slots=slice(place, place + 1))
        for place, slot in enumerate(slots, start)
    )
    return [*(halved.get(part.slots.start, part) for part in parts), *new]


def _mean_differences(values: Vector, mean: float, factor: float) -> tuple[Vector, Vector]:
    """Sort the values, and give each one's mean scaled difference from them all."""
    ordered = np.sort(values)
    scaled = (ordered - mean) * factor
    below, count = np.cumsum(scaled), len(values)
    return ordered, (scaled * (2 * np.arange(1, count + 1) - count) + below[-1] - 2 * below) / count


def _knots_among(ordered: Vector) -> NDArray[np.intp]:
    """Pick the places of the different values or, of many, a spread of them with both ends."""
    firsts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    if len(firsts) <= _MOST_KNOTS:
        return firsts
    by_rank = np.linspace(0, len(firsts) - 1, _MOST_KNOTS).astype(np.intp)
    # Evenly by value too, for the tails.
    by_value = np.searchsorted(ordered[firsts], np.linspace(ordered[0], ordered[-1], _MOST_KNOTS))
    return firsts[np.union1d(by_rank, by_value)]
