"""List the stored rows that look wrong, and give the table without them."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from nearkin.errors import InputError, note, require_among
from nearkin.learning import suspects
from nearkin.learning.cases import Cases
from nearkin.model.core import Core
from nearkin.model.intake import take_in
from nearkin.model.stock import NO_ROW
from nearkin.progress import working
from nearkin.tables.frames import as_file, as_frame, free_name

WRONG, OUTLIER, DUPLICATE, NEAR = PROBLEMS = (
    "wrong target",
    "outlier",
    "duplicate",
    "near-duplicate",
)


def findings(core: Core) -> pl.DataFrame:
    """Give a row for each problem of each row, the strongest evidence for each problem first."""
    examples, stock, target = core.examples, core.stock, core.recipe.target
    ranks, found = stock.id_ranks[examples.rows], {}
    with working("Auditing", None):
        if target is not None:
            found[WRONG] = suspects.wrong_targets(core.cases, core.settings)
        free = dataclasses.replace(
            examples,
            asked=examples.asked._replace(spans=None),
            outcomes=np.zeros_like(examples.outcomes),  # so that a case is a point
            keys=None,
            groups=None,
            twins="together",
        )
        votes = core.design.votes._replace(is_log=False)
        cases = Cases(free, core.design._replace(votes=votes), core.recipe.candidates.first)
        found[OUTLIER], near = suspects.misplaced(cases, ranks)
    if examples.twins_together:
        found[DUPLICATE] = suspects.copies(examples.points, ranks)
    elif examples.twin_rows:
        note(
            f"{examples.twin_rows:,} rows have an exact twin, but were taken for natural repeats. "
            "To list them, set twins to 'together'."
        )
    if examples.keys is not None:  # Rows of different times or kinds are different events.
        is_kept = examples.keys[near.rows] == examples.keys[near.others]
        near = suspects.Suspects(*(each[is_kept] for each in near))
    parts = []
    for problem, (rows, scores, others) in (found | {NEAR: near}).items():
        order = np.lexsort((ranks[rows], -scores))
        rows, others = examples.rows[rows[order]], others[order]
        columns = [stock.ids.gather(rows), pl.Series("problem", [problem] * len(rows), pl.String)]
        columns.append(pl.Series("score", scores[order]))
        if target is not None:
            columns.append(stock.frame[target].gather(rows).alias("target"))
        if problem == WRONG:
            columns.append(core.as_targets(others).alias("expected"))
        else:
            columns.append(stock.ids.gather(examples.rows[others]).alias("nearest"))
        parts.append(pl.DataFrame(columns))
    return pl.concat(parts, how="diagonal")


def cleaned(core: Core, found: Any, drop: str | Iterable[str], merge: bool) -> pl.DataFrame:
    """Leave out the rows that have these problems. With `merge`, copies pool their targets."""
    drop = list(drop) if isinstance(drop, Iterable) and not isinstance(drop, str) else [drop]
    for each in drop:
        require_among("problem", each, PROBLEMS)
    if as_file(found):
        found = take_in(found, ["id", "nearest"], []).frame
    found, stock = findings(core) if found is None else as_frame(found), core.stock
    if not {"id", "problem", "nearest"} <= set(found.columns):
        raise InputError("findings must be what audit gave, or some of its rows.")
    rows, problems = stock.rows_of(found["id"]), found["problem"].cast(pl.String)
    if (rows == NO_ROW).any():
        raise InputError(f"There is no stored row with the id {found['id'][int(rows.argmin())]!r}.")
    is_copy = problems.is_in([DUPLICATE, NEAR]).to_numpy()
    is_dropped = problems.is_in(drop).to_numpy() & ~(is_copy & merge)
    others = stock.rows_of(found["nearest"])
    if (target := core.recipe.target) is not None:  # With another target, it is another case.
        targets, originals = stock.frame[target], np.where(others == NO_ROW, rows, others)
        is_dropped &= ~is_copy | (targets.gather(rows) == targets.gather(originals)).to_numpy()
    kept, heads = np.ones(len(stock.ids), np.bool_), np.arange(len(stock.ids))
    kept[rows[is_dropped]] = False
    if counts := problems.filter(is_dropped).value_counts().sort("problem").rows():
        told = ", ".join(f"{name} ({count:,})" for name, count in counts)
        note(f"Left out rows with these problems: {told}.")
    if not merge:
        # A copy stays if the row that it repeats goes for a fault of its own.
        faulty = rows[is_dropped & ~is_copy]
        heirs = is_dropped & is_copy & np.isin(others, faulty) & ~np.isin(rows, faulty)
        kept[rows[heirs][np.unique(others[heirs], return_index=True)[1]]] = True
        return stock.frame.filter(kept)
    is_copy = is_copy & (others != NO_ROW)
    heads[rows[is_copy]] = others[is_copy]
    for _ in range(len(heads).bit_length()):  # A copy's original may be a near copy itself.
        heads = heads[heads]
    return _merged(
        core, stock.frame.filter(kept), heads[kept], (heads != np.arange(len(heads)))[kept]
    )


def _merged(core: Core, frame: pl.DataFrame, heads: Any, is_copy: Any) -> pl.DataFrame:
    """Keep one row for each head, with its rows' mean or commonest target, and their number."""
    head, copy, count = (free_name(name, frame.columns) for name in ("head", "copy", "rows"))
    frame = frame.with_columns(pl.Series(head, heads), pl.Series(copy, is_copy))
    pooled = [pl.len().cast(pl.Int64).over(head).alias(count)]
    if name := core.recipe.target:
        target = pl.col(name)
        # Equally common classes go to the original's.
        votes = pl.len().over(head, name) * 2 + (~pl.col(copy)).any().over(head, name)
        frame = frame.with_columns(votes.alias(count))
        commonest = target.sort_by(-pl.col(count).cast(pl.Int64), target).first()
        pooled.append((target.mean() if core.classes is None else commonest).over(head))
    if weight := core.recipe.sample_weight:
        pooled.append(pl.col(weight).sum().over(head))
    note(f"{count!r} counts the merged rows. When you fit, make it the sample_weight or ignore it.")
    is_first = pl.int_range(pl.len()).over(head) == pl.col(copy).arg_min().over(head)
    return frame.with_columns(pooled).filter(is_first).drop(head, copy)
