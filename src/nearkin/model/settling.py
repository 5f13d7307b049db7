"""Fit to stored rows, for the first time or again: all that depends on their values is here."""

import polars as pl

from nearkin.errors import InputError, note
from nearkin.learning.leaks import leak_warning, leaking
from nearkin.model.core import Core
from nearkin.model.recipe import NO_TASK, Offer, Recipe
from nearkin.model.stock import Stock
from nearkin.tables.features import Column
from nearkin.tables.kinds import settle_columns, stored_types, weighted
from nearkin.tables.reading import conform
from nearkin.tables.rules import ruled_columns
from nearkin.tables.target import Target, label_text
from nearkin.tables.values import without_nan


def with_columns(frame: pl.DataFrame, recipe: Recipe) -> tuple[pl.DataFrame, Recipe]:
    """Settle the features, and give the rows with the types that those need."""
    offer, ruled = recipe.offer, ruled_columns(recipe.same, recipe.time)
    columns, aside = settle_columns(frame, offer.possible, offer.declared, offer.wanted)
    columns = weighted(columns, dict(offer.weights), frame)
    frame = _typed(
        frame, recipe, [*(each for each in offer.declared if each.name in ruled), *columns]
    )
    settings = tuple(name for name in recipe.candidates.open if name != "columns")
    is_even = all(column.weight == 1 for column in columns)
    candidates = recipe.candidates._replace(open=settings + ("columns",) * is_even)
    return frame, recipe._replace(columns=tuple(columns), aside=aside, candidates=candidates)


def class_names(frame: pl.DataFrame, recipe: Recipe) -> list[str]:
    """List them in order, if there are any."""
    if recipe.task != "classify":
        return []
    return list(map(label_text, Target.of(frame[str(recipe.target)], recipe.task).classes))  # type: ignore[arg-type]


def fitted(stock: Stock, recipe: Recipe) -> Core:
    """Scale, choose and learn."""
    core = Core(stock, recipe)
    if recipe.task != NO_TASK and (leaks := leaking(core.examples, core.design.parts)):
        note(leak_warning(leaks, str(recipe.target)))
    return core


def refitted(stock: Stock, recipe: Recipe) -> Core:
    """Give what `fit` would for these rows, with no trace of any others."""
    ordered = {column.name for column in recipe.offer.declared if column.order}
    frame = stock.frame.with_columns(
        _pruned(each) for each in stock.frame if each.name not in ordered
    )
    try:
        return _refitted(Stock(frame, stock.ids, stock.objects), recipe, recipe.offer)
    except InputError as error:  # Erasing a row must not hang on other rows' values.
        offer = Offer.settled(recipe.columns)
        core = _refitted(Stock(frame, stock.ids, stock.objects), recipe, offer)
        note(f"The columns kept their kinds, as a fresh fit would be refused: {error}")
        return core


def _pruned(column: pl.Series) -> pl.Series:
    """An Enum lists its levels, even those that no row has."""
    if isinstance(getattr(column.dtype, "inner", None), pl.Enum | pl.Categorical):
        return column.cast(pl.List(pl.String))
    if not isinstance(column.dtype, pl.Enum):
        return column
    levels, text = column.dtype.categories, column.cast(pl.String)
    return text.cast(pl.Enum(levels.filter(levels.is_in(text.unique().implode()))))


def _refitted(stock: Stock, first: Recipe, offer: Offer) -> Core:
    frame, recipe = with_columns(stock.frame, first._replace(offer=offer))
    names = class_names(frame, recipe)
    written = {name: recipe.written[name] for name in names if name in recipe.written}
    if (k := min(recipe.candidates.k)) > len(frame) and recipe.task != NO_TASK:
        raise InputError(f"k is {k:,}, but only {len(frame):,} row(s) would be left to fit.")
    recipe = recipe._replace(votes=recipe.votes.among(names), written=written, offer=first.offer)
    return fitted(Stock(frame, stock.ids, stock.objects), recipe)


def _typed(frame: pl.DataFrame, recipe: Recipe, columns: list[Column]) -> pl.DataFrame:
    """Read text as the numbers and dates that its role needs. Python's objects are not stored."""
    types = {name: kind for name, kind in stored_types(columns, frame).items() if kind != pl.String}
    if recipe.time and frame[recipe.time].dtype in (pl.String, pl.Enum):
        types.setdefault(recipe.time, pl.Datetime("us"))
    if recipe.sample_weight:
        types[recipe.sample_weight] = pl.Float64()
    frame, ruled = (
        conform(frame, types, recipe.spelling)[0],
        ruled_columns(recipe.same, recipe.time),
    )
    for name in filter(None, dict.fromkeys([*ruled, recipe.group])):
        column = without_nan(frame.get_column(name))
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Null):
            raise InputError(f"A rule needs single values, but {name!r} holds {column.dtype}.")
        if column.has_nulls():
            fate = "are never eligible" if name in ruled else "count as one group"
            note(f"{column.null_count():,} row(s) have no {name!r}, so {fate}.")
    return pl.DataFrame([each for each in frame if each.dtype != pl.Object])
