"""Typed records: dataclasses whose features are marked with `Annotated`."""

import dataclasses
import difflib
import typing
from collections.abc import Sequence
from typing import Any, NamedTuple

from nearkin.errors import InputError
from nearkin.tables.features import KINDS

ROLES = ("id", "target")


@dataclasses.dataclass(frozen=True)
class Feature:
    """Marks a field, as in `price: Annotated[float, Feature(weight=2)]`.

    Args:
        kind: A kind of column, or an ordinal one's levels in order. By default, inferred.
        weight: How much it counts beside the others.
    """

    kind: str | Sequence[Any] = "auto"
    weight: float = 1


class Marks(NamedTuple):
    """What a dataclass says of its fields."""

    features: dict[str, Feature]
    roles: dict[str, str]  # "id" or "target": the field


def marks_of(kind: type) -> Marks:
    """Read the marks: a `Feature`, the name of a kind or a role, or "feature"."""
    try:
        hints = typing.get_type_hints(kind, include_extras=True)
    except NameError as error:
        raise InputError(f"The annotations of {kind.__name__} cannot be read: {error}.") from error
    marks = Marks({}, {})
    for field in dataclasses.fields(kind):
        hint = hints[field.name]
        parts = [hint, *typing.get_args(hint)]  # as in `Annotated[int, ...] | None`
        for mark in (each for part in parts for each in getattr(part, "__metadata__", ())):
            if mark is Feature or (isinstance(mark, str) and mark == "feature"):
                marks.features[field.name] = Feature()
            elif isinstance(mark, str) and mark in ROLES:
                marks.roles[mark] = field.name
            elif isinstance(mark, Feature):
                marks.features[field.name] = mark
            elif isinstance(mark, str) and difflib.get_close_matches(mark, KINDS, cutoff=0.8):
                marks.features[field.name] = Feature(mark)  # A misspelt kind is refused later.
    return marks


def is_record(value: Any) -> bool:
    """Tell whether this is an instance of a dataclass."""
    return dataclasses.is_dataclass(value) and not isinstance(value, type)
