"""Everything that `fit` settled. With the stored rows, it is the whole model."""

from typing import Any, NamedTuple

from nearkin.learning.settings import Candidates, Lesson, Settings
from nearkin.learning.votes import Votes
from nearkin.search.checks import MOST_ROWS, as_k
from nearkin.tables.features import Column
from nearkin.tables.reading import Spelling

NO_TASK = "similar"


class Offer(NamedTuple):
    """What the user said about the columns, from which any fit settles the features."""

    possible: tuple[str, ...]
    declared: tuple[Column, ...]
    wanted: tuple[str, ...]
    weights: tuple[tuple[Any, float], ...]  # by a name, or a tuple of them

    @classmethod
    def settled(cls, columns: tuple[Column, ...]) -> Offer:
        """Offer just these features, as they are."""
        return cls(tuple(name for each in columns for name in each.sources), columns, (), ())


class Recipe(NamedTuple):
    """Its fields are plain values, apart from a user's function for weights."""

    columns: tuple[Column, ...]
    offered: tuple[str, ...]  # what a row without names holds, in order
    aside: dict[str, str]  # the reason for each column that was set aside
    target: str | None
    task: str  # "classify", "regress" or `NO_TASK`
    id: str | None
    same: tuple[str, ...]
    time: str | None
    max_age: float | None
    sample_weight: str | None
    twins: str
    pca: float | None
    votes: Votes
    candidates: Candidates
    spelling: Spelling  # of the file that it was fitted from
    written: dict[str, str]  # how that file spells each class
    gives_pandas: bool
    group: str | None
    offer: Offer
    recall: float = 1.0

    def to_plain(self) -> dict[str, Any]:
        """Give dicts and lists, with every field by name."""
        named: Any = {
            name: getattr(self, name)._asdict() for name in ("votes", "candidates", "spelling")
        }
        del named["candidates"]["lesson"]
        declared = [each._asdict() for each in self.offer.declared]
        named["offer"] = self.offer._asdict() | {"declared": declared}
        return {**self._asdict(), **named, "columns": [each._asdict() for each in self.columns]}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Recipe:
        """Undo `to_plain`."""
        nested = {
            "columns": tuple(_made(Column, each) for each in plain["columns"]),
            "votes": _made(Votes, plain["votes"]),
            "candidates": _made(Candidates, plain["candidates"]),
            "spelling": _made(Spelling, plain["spelling"]),
        }
        nested["offer"] = _offer(plain.get("offer"), nested["columns"])
        return _made(cls, {"group": None} | plain | nested)


def plain_settings(settings: Settings) -> dict[str, Any]:
    """Give dicts and lists."""
    return settings._asdict() | {"lesson": settings.lesson._asdict()}


def settings_from(plain: dict[str, Any]) -> Settings:
    """Undo `plain_settings`. The numbers go to kernels, so anything else is refused here."""
    lesson = {
        name: list(map(float, each)) if type(each) is list else each and float(each)
        for name, each in plain["lesson"].items()
    }
    k = as_k(plain["k"], MOST_ROWS)
    return _made(Settings, plain | {"k": k, "lesson": _made(Lesson, lesson)})


def _offer(plain: dict[str, Any] | None, columns: tuple[Column, ...]) -> Offer:
    if plain is None:  # Format 1 has only what was settled, so that stands.
        return Offer.settled(columns)
    weights = [
        (key if isinstance(key, str) else tuple(key), each) for key, each in plain["weights"]
    ]
    declared = [_made(Column, each) for each in plain["declared"]]
    return _made(Offer, plain | {"declared": declared, "weights": weights})


def _made(kind: Any, fields: dict[str, Any]) -> Any:
    return kind(
        **{name: tuple(each) if type(each) is list else each for name, each in fields.items()}
    )
