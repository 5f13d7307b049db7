"""Show the cases behind each answer, in a form from which the answer can be worked out again."""

import numpy as np
import polars as pl

from nearkin.learning.cases import Neighbourhood
from nearkin.learning.examples import Asked
from nearkin.model.core import Core
from nearkin.model.members import Members, repeated


def explanations(core: Core, asked: Asked, where: str | None, ties: int) -> pl.DataFrame:
    """List up to k + `ties` rows for each query, and sum the rest."""
    (distinct, places), (allowed, tally) = asked.distinct(), core.meeting(where)
    members, most = core.members.among(allowed), core.settings.k + ties
    if not distinct.size:  # Any query gives the columns.
        return explanations(core, core.examples.asked.take([0]), where, ties).clear()
    parts = [
        _explained(core, members, around, most)
        for around in core.cases.around(distinct, core.settings.k, tally)
    ]
    found = pl.concat(parts).sort("query", maintain_order=True)
    positions, picked = repeated(found["query"].to_numpy(), places)
    return found[picked].with_columns(query=pl.Series(positions))


def _explained(core: Core, members: Members, around: Neighbourhood, most: int) -> pl.DataFrame:
    items = _items(core, members, around, most)
    is_listed = pl.col("example").is_not_null() & (pl.int_range(pl.len()).over("query") < most)
    items = items.sort("query", "distance", "id_rank", nulls_last=True).with_columns(
        is_listed=is_listed
    )
    listed, cases = items.filter("is_listed"), core.cases
    shares = cases.finder.shares(
        around.asked,
        listed["query"].to_numpy(writable=True),
        listed["case"].to_numpy(writable=True),
    )
    rows = core.examples.rows[listed["example"].to_numpy()]
    targets = core.stock.frame.get_column(str(core.recipe.target))
    names = [f"share_{name}" for name in shares]
    listed = listed.with_columns(
        core.stock.ids.gather(rows),
        *(
            pl.Series(name, share).fill_nan(None)
            for name, share in zip(names, shares.values(), strict=True)
        ),
        target=pl.Series(core.examples.outcomes[listed["example"].to_numpy()])
        if core.classes is None
        else targets.gather(rows),
    )
    # Rows can be summed if they have one outcome, or if only their mean matters.
    alike = ["query"] if cases.is_averaged else ["query", "outcome"]
    sums = pl.col("weight", "votes", "rows", "pull", "shift").sum()
    firsts = pl.col("distance", "held_back").first()
    summed = (
        items.filter(~pl.col("is_listed")).group_by(alike, maintain_order=True).agg(sums, firsts)
    )
    outcomes = (
        (summed["pull"] / summed["weight"]).fill_nan(None)
        if cases.is_averaged
        else summed["outcome"]
    )
    if core.classes is not None:
        outcomes = core.classes.gather(outcomes)
    summed = summed.with_columns(target=outcomes.exp() if core.recipe.votes.is_log else outcomes)
    summed = summed.with_columns(adjustment=(pl.col("shift") / pl.col("weight")).fill_nan(0))
    result = pl.concat([listed, summed], how="diagonal")
    counts = (
        []
        if core.classes is None
        else [pl.col("votes").sum().over("query", "outcome").alias("class_votes")]
    )
    adjustments = ["adjustment"] * core.settings.lesson.adjusts
    adjustments += ["held_back"] * bool(core.settings.lesson.calibration)
    learned = core.column_weights if core.settings.lesson.factors else {}
    return result.select(
        "query",
        "id",
        "distance",
        "weight",
        "target",
        *adjustments,
        "rows",
        "votes",
        *counts,
        *names,
        *(pl.lit(weight).alias(f"weight_{name}") for name, weight in learned.items()),
    )


def _items(core: Core, members: Members, around: Neighbourhood, most: int) -> pl.DataFrame:
    """Give the first rows of each case, and one more item for the rest of it."""
    cases, dealt = core.cases, around.ballots(core.settings.k)
    weighed = cases.weigh(around, dealt, core.settings)
    adjusted, outcomes = cases.adjuster.apply(weighed, around.values), weighed.outcomes
    queries, sizes, masses = (
        dealt.queries,
        around.tally.sizes[dealt.voters],
        around.tally.masses[dealt.voters],
    )
    ballots, examples = members.first(dealt.voters, most)
    weights, own = cases.weights[examples], cases.outcomes[examples]
    rest = np.flatnonzero(sizes > most)
    rest_weights = np.maximum(masses - np.bincount(ballots, weights, len(masses)), 0)[rest]
    rest_pulls = (masses * outcomes - np.bincount(ballots, weights * own, len(masses)))[rest]
    rows = np.append(np.ones(len(ballots)), sizes[rest] - most)
    ballots, nothing = np.append(ballots, rest), np.full(len(rest), -1)
    per_mass = (adjusted.shares / np.where(masses > 0, masses, 1))[ballots]
    items = {
        "query": around.queries[queries[ballots]],
        "case": dealt.voters[ballots],
        "example": np.append(examples, nothing),
        "id_rank": np.append(core.stock.id_ranks[core.examples.rows[examples]], nothing),
        "distance": dealt.distances[ballots],
        "outcome": outcomes[ballots],
        "rows": rows.astype(np.int64),
        "votes": rows * (dealt.votes / sizes)[ballots],
        "weight": per_mass * np.append(weights, rest_weights),
        "pull": per_mass * np.append(weights * own, rest_pulls),
    }
    changes, held_back = (adjusted.outcomes - outcomes) * 1.0, np.zeros(len(around.queries))
    if adjusted.chances is not None:
        changes = adjusted.shares / np.where(weighed.shares > 0, weighed.shares, 1)
        has_no_voter = weighed.sums(weighed.shares, core.examples.classes) == 0
        held_back = np.sum(adjusted.chances * has_no_voter, axis=1)
    items["adjustment"], items["held_back"] = changes[ballots], held_back[queries[ballots]]
    items["shift"] = items["adjustment"] * items["weight"]
    return pl.DataFrame(items).with_columns(pl.col("example", "id_rank").replace(-1, None))
