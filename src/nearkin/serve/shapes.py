"""The types of requests and answers, made from a model's own columns."""

import datetime
from typing import Annotated, Any, NotRequired, TypedDict

import polars as pl
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    create_model,
    with_config,
)

from nearkin.model import Model

MOST_ROWS, MOST_EXPLAINED, MOST_K, MOST_TIES = 10_000, 1000, 1000, 1000
_Whole = Annotated[int, Field(ge=-(2**63), lt=2**63)]
_Number = Annotated[float, Field(allow_inf_nan=False)]
_LONGEST = datetime.timedelta(36_500_000)  # Microseconds must fit in 64 bits.
_Span = Annotated[datetime.timedelta, Field(ge=-_LONGEST, le=_LONGEST)]
# JSON can hold half of a character, which UTF-8 cannot.
_Text = Annotated[str, AfterValidator(lambda text: text.encode().decode())]


class Shapes:
    """Each attribute is a Pydantic type."""

    def __init__(self, model: Model) -> None:
        schema, info = {name: _type_of(kind) for name, kind in model.schema.items()}, model.info()
        name = info["id"]
        is_text = name and model.schema[name] == pl.String
        kind: Any = _Text | _Whole if is_text else _Whole
        self.id: Any = Annotated[kind, BeforeValidator(_no_truth)]
        self.asked = {each: schema[each] for each in model.needed_columns}
        required = {*self.asked, model.target, name, info["sample_weight"]}
        self.query = _row("Query", schema, set(self.asked))  # A refit may need any of the others.
        self.stored = _row("StoredRow", schema, required, "forbid")
        where = (_Text | None, Field(None, description="A SQL condition on the stored rows"))
        chosen: Any = {"ids": (_some(self.id, MOST_ROWS) | None, None), "where": where}
        self.predict = _request(
            "Predict",
            rows=(_some(self.query, MOST_ROWS), ...),
            where=where,
            coverage=(Annotated[float, Field(gt=0, lt=1)] | None, None),
            abstain=(bool | dict[_Text, _Number], False),
        )
        self.explain = _request(
            "Explain",
            rows=(_some(self.query, MOST_EXPLAINED), ...),
            where=where,
            ties=(int, Field(20, ge=0, le=MOST_TIES)),
        )
        self.similar = _request(
            "Similar",
            id=(self.id | None, None),
            ids=(_some(self.id, MOST_K) | None, Field(None, description="Several liked rows")),
            row=(self.query | None, None),
            k=(int, Field(5, ge=1, le=MOST_K)),
            where=where,
            shares=(bool, False),
            columns=(list[_Text] | None, None),
        )
        self.add = _request("Add", rows=(_some(self.stored, MOST_ROWS), ...), replace=(bool, False))
        self.remove = _request("Remove", **chosen, older_than=(_Number | _Text | None, None))
        self.prediction = _answer("Prediction", _predicted(model, info["classes"]))
        neighbour = {"query": int, "id": self.id, "distance": float, "weight": float}
        self.neighbour = _answer("Neighbour", neighbour)
        self.match = _answer("Match", schema | {"id": self.id, "distance": float})


def _no_truth(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("an id cannot be true or false")
    return value


def _predicted(model: Model, classes: list[str] | None) -> dict[str, Any]:
    if model.target is None:
        return {}
    if classes is None:
        return {"prediction": float, "low": float, "high": float, "reason": str}
    kind = _type_of(model.schema[model.target])
    chances = {f"p_{name}": float for name in classes}
    return {"prediction": kind, **chances, "classes": list[kind], "reason": str}  # type: ignore[valid-type]


def _type_of(dtype: Any) -> Any:
    if dtype in (pl.List, pl.Array):
        return list[_type_of(dtype.inner) | None]  # type: ignore[misc]
    if dtype.is_numeric():
        return _Whole | _Number if dtype.is_integer() else _Number
    if dtype in (pl.Date, pl.Datetime):
        return datetime.date if dtype == pl.Date else datetime.datetime
    others = {pl.Boolean: bool, pl.Duration: _Span, pl.Time: datetime.time}
    return others.get(dtype.base_type(), _Text | _Whole | _Number | bool)


def _row(name: str, types: dict[str, Any], required: set[Any], extra: Any = "ignore") -> Any:
    """Unlike a model's fields, a dict's keys may be any text."""
    fields = {each: kind | None for each, kind in types.items()}
    fields = {
        each: kind if each in required else NotRequired[kind] for each, kind in fields.items()
    }
    return with_config(ConfigDict(extra=extra))(TypedDict(name, fields))  # type: ignore[operator]


def _answer(name: str, fields: dict[str, Any]) -> Any:
    row = _row(name, fields, set())
    notes: Any = list[str], Field([], description="What was set aside or assumed, if anything")
    return create_model(f"{name}List", rows=(list[row], ...), notes=notes)  # type: ignore[valid-type]


def _some(kind: Any, most: int) -> Any:
    return Annotated[list[kind], Field(min_length=1, max_length=most, fail_fast=True)]


def _request(name: str, **fields: Any) -> type[BaseModel]:
    """A misspelt option must not be ignored: it might have narrowed a removal."""
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
