"""Options that several commands share. They carry the Python names."""

import csv
import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer

from nearkin.errors import InputError

_LONGEST_RANGE = 10_000
_FILE, _COLUMNS, _RULES, _VOTES = "File", "Columns", "Eligibility", "Votes"
_MODEL = "Model (give several values, with commas, to choose among them)"

# Typer cannot see a list through a `type` statement.
Text = str | None
Texts = list[str] | None
type Options = Callable[[], dict[str, Any]]  # Calling it parses them, and so may refuse them.
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Where = Annotated[Text, typer.Option(help='A SQL condition on the stored rows: "year < 1990".')]


def _option(help_: str, panel: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help_, rich_help_panel=panel, metavar=metavar)


def sharing(command: Callable[..., None]) -> Callable[..., None]:
    """Stand the options of `reading` and `fitting` in for a command's parameters of those names."""
    own = dict(inspect.signature(command).parameters)
    groups = {
        group: inspect.signature(group).parameters
        for group in (fitting, reading)
        if own.pop(group.__name__, None)
    }

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for group, names in groups.items():
            given[group.__name__] = functools.partial(
                group, **{name: given.pop(name) for name in names}
            )
        command(**given)

    every = [*own.values(), *(each for group in groups.values() for each in group.values())]
    run.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in every])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in every}
    return run


def reading(
    separator: Annotated[Text, _option("The character between cells, or tab.", _FILE)] = None,
    decimal: Annotated[Text, _option("The decimal mark: . or ,", _FILE)] = None,
    header: Annotated[bool | None, _option("Whether the first row holds names.", _FILE)] = None,
    encoding: Annotated[Text, _option("Such as cp1252.", _FILE)] = None,
    sheet: Annotated[Text, _option("A sheet's name, or its number from 1.", _FILE)] = None,
    dayfirst: Annotated[bool | None, _option("Whether 01/02/2024 is in February.", _FILE)] = None,
    missing: Annotated[Texts, _option("What marks a missing value: NA,-999.", _FILE)] = None,
) -> dict[str, Any]:
    """Give the arguments of `File`."""
    separator = "\t" if separator in ("tab", r"\t") else separator
    return locals() | {"missing": None if missing is None else items(missing)}


def fitting(
    target: Annotated[Text, _option("The column to predict.", _COLUMNS, "COLUMN")] = None,
    task: Annotated[str, _option("classify or regress.", _COLUMNS)] = "auto",
    id: Annotated[Text, _option("A column that names the rows.", _COLUMNS, "COLUMN")] = None,
    ignore: Annotated[Texts, _option("Columns to leave out.", _COLUMNS, "COLUMNS")] = None,
    kinds: Annotated[Texts, _option("zip=category,size=S<M<L,lat+lon=place", _COLUMNS)] = None,
    column_weights: Annotated[Texts, _option("area=2,age=0.5", _COLUMNS)] = None,
    pca: Annotated[float | None, _option("Components, or a share of variance.", _COLUMNS)] = None,
    time: Annotated[Text, _option("Neighbours must be earlier in this.", _RULES, "COLUMN")] = None,
    max_age: Annotated[Text, _option("By at most this: 90d, 6mo, 2y.", _RULES)] = None,
    same: Annotated[Texts, _option("Neighbours must agree on these.", _RULES, "COLUMNS")] = None,
    group: Annotated[Text, _option("Hold out its rows together.", _RULES, "COLUMN")] = None,
    twins: Annotated[str, _option("Hold out identical rows together or apart.", _RULES)] = "auto",
    k: Annotated[
        str, typer.Option("--k", "-k", help="Neighbours: 5, or 1-30.", rich_help_panel=_MODEL)
    ] = "auto",
    weights: Annotated[str, _option("uniform, distance, gaussian and others.", _MODEL)] = "auto",
    scale: Annotated[str, _option("standard, minmax, robust, rank or none.", _MODEL)] = "auto",
    metric: Annotated[str, _option("euclidean, manhattan, gower and others.", _MODEL)] = "auto",
    learn: Annotated[bool, _option("--no-learn promises the plain rule.", _MODEL)] = True,
    recall: Annotated[float, _option("Below 1, search is approximate.", _MODEL)] = 1.0,
    bandwidth: Annotated[float | None, _option("A kernel's width.", _VOTES)] = None,
    sample_weight: Annotated[
        Text, _option("What multiplies a row's vote.", _VOTES, "COLUMN")
    ] = None,
    class_weight: Annotated[Texts, _option("balanced, or yes=3.", _VOTES)] = None,
    priors: Annotated[Texts, _option("equal, or yes=0.1,no=0.9.", _VOTES)] = None,
    costs: Annotated[Texts, _option("TRUE:ANSWER=COST, as in ill:well=5.", _VOTES)] = None,
    average: Annotated[str, _option("mean or median.", _VOTES)] = "mean",
    log_target: Annotated[bool, _option("Average the target's logarithm.", _VOTES)] = False,
) -> dict[str, Any]:
    """Give the arguments of `fit`."""
    given = dict(locals())
    given |= {name: items(given[name]) for name in ("ignore", "same")}
    given |= {
        name: items([given[name]]) for name in ("weights", "scale", "metric") if "," in given[name]
    }
    given |= {
        name: amounts(name, given[name])
        for name in ("column_weights", "class_weight", "priors", "costs")
    }
    given["kinds"] = {
        tuple(name.split("+")) if kind in ("place", "vector") else name: kind.split("<")
        if "<" in kind
        else kind
        for name, kind in _pairs("kinds", kinds).items()
    }
    if costs:
        given["costs"] = {tuple(pair.split(":", 1)): cost for pair, cost in given["costs"].items()}
    given["pca"] = int(pca) if pca and pca.is_integer() else pca
    return given | {
        "k": k if k == "auto" else [each for part in k.split(",") for each in _ks(part)]
    }


def items(given: Texts) -> list[str]:
    """Split at commas. An item that has one goes between double quotes."""
    lines = (each.replace("\n", " ").replace("\r", " ") for each in given or [])
    return [
        item.strip() for line in lines for item in next(csv.reader([line], skipinitialspace=True))
    ]


def _pairs(option: str, given: Texts) -> dict[str, str]:
    for item in (listed := items(given)):
        if "=" not in item:
            raise InputError(f"--{option.replace('_', '-')} takes NAME=VALUE, not {item!r}.")
    return {
        name.strip(): value.strip() for name, _, value in (each.rpartition("=") for each in listed)
    }


def amounts(option: str, given: Texts) -> Any:
    """Parse NAME=NUMBER pairs."""
    if not given or (given in (["balanced"], ["equal"]) and option != "costs"):
        return given[0] if given else None
    pairs = _pairs(option, given)
    try:
        return {name: float(value) for name, value in pairs.items()}
    except ValueError as error:
        raise InputError(f"--{option.replace('_', '-')} takes NAME=NUMBER: {error}.") from None


def _ks(given: str) -> range:
    match = re.fullmatch(r"\s*([0-9]{1,10})(?:-([0-9]{1,10}))?\s*", given)
    ks = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not 0 < len(ks) <= _LONGEST_RANGE:
        raise InputError(
            f"k must be auto, a whole number, or a range such as 1-30 of at most "
            f"{_LONGEST_RANGE:,} values, not {given!r}."
        )
    return ks
