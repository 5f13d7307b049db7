"""The part that each column plays, from `fit`'s arguments and the table's own marks."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import polars as pl

from nearkin.errors import InputError, note
from nearkin.model.intake import Intake
from nearkin.tables.frames import column_named, names_in


class Roles(NamedTuple):
    """Every name here is a column's."""

    target: str | None
    id: str | None
    time: str | None
    same: tuple[str, ...]
    sample_weight: str | None
    group: str | None
    offered: tuple[str, ...]  # what a query has
    possible: tuple[str, ...]  # those of them that may be features
    wanted: set[str]  # those that were given a kind or a weight
    kinds: dict[Any, Any]
    weights: dict[Any, float]


def cast_roles(
    intake: Intake,
    *,
    target: Any,
    id: Any,
    ignore: Any,
    time: Any,
    same: Any,
    sample_weight: Any,
    group: Any,
    kinds: Mapping[Any, Any],
    weights: Mapping[Any, float],
) -> Roles:
    """An argument overrules a mark."""
    frame, marks = intake.frame, intake.marks
    target = _name(frame, marks.roles.get("target") if target is None else target, "the target")
    id = _name(frame, marks.roles.get("id") if id is None else id, "the id")
    time, sample_weight = _name(frame, time, "time"), _name(frame, sample_weight, "sample_weight")
    same, ignored = names_in(frame, same, "same"), names_in(frame, ignore, "ignore")
    group = _name(frame, group, "group")
    others = {"time": [time], "same": same, "id": [id], "sample_weight": [sample_weight]}
    others["group"] = [group]
    for role in (role for role, names in others.items() if target and target in names):
        raise InputError(f"The target {target!r} cannot be {role} too.")

    wanted = {*_sources(kinds), *_sources(weights), *marks.features}
    if id is None:
        id = _obvious_id(frame, {target, *wanted})
        if id and not marks.features and id not in ignored:
            note(f"Took {id!r} for the rows' ids, so it is not a feature.")
    ruled, unused = {time, *same}, {target, id, sample_weight, *ignored}
    unused |= {group} - _sources(weights)
    unused |= set(frame.columns) - wanted if marks.features else set()
    offered = [name for name in frame.columns if name in ruled or name not in unused]
    # A rule's column is a feature only if it has a weight. A kind may just say how to read it.
    unused |= ruled - _sources(weights)
    possible = tuple(name for name in offered if name not in unused)
    if not possible:
        job = f"predict {target!r} from" if target else "compare rows by"
        raise InputError(f"There are no columns to {job}.")
    declared = {name: kind for name, kind in intake.kinds.items() if name in possible}
    kinds = {name: declared[name] for name in declared if name not in _sources(kinds)} | {**kinds}
    weights = {name: mark.weight for name, mark in marks.features.items() if name in possible} | {
        **weights
    }
    return Roles(
        target,
        id,
        time,
        same,
        sample_weight,
        group,
        tuple(offered),
        possible,
        wanted,
        kinds,
        weights,
    )


def _name(frame: pl.DataFrame, name: Any, role: str) -> str | None:
    return None if name is None else column_named(frame, name, role).name


def _sources(keys: Iterable[Any]) -> set[str]:
    return {str(name) for key in keys for name in (key if isinstance(key, tuple) else [key])}


def _obvious_id(frame: pl.DataFrame, taken: set[Any]) -> str | None:
    """With row numbers as ids beside such a column, `similar(1)` would answer for the wrong row."""
    for name in (name for name in frame.columns if name.lower() == "id" and name not in taken):
        column = frame.get_column(name)
        is_plain = column.dtype.is_integer() or column.dtype == pl.String
        if is_plain and column.drop_nulls().n_unique() == len(frame):
            return name
    return None
