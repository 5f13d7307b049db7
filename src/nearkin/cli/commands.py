"""The commands and their options, which carry the Python names."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

import nearkin
from nearkin.cli.console import speaking
from nearkin.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

_MODEL, _FILE = "Model (give several values, with commas, to choose among them)", "File"
_LONGEST_RANGE = 10_000


def main() -> None:
    """Run the command line."""
    app(prog_name="nearkin")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"nearkin {nearkin.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Classify and estimate from the nearest stored cases."""


def _option(help_: str, panel: str | None = None, metavar: str | None = None) -> object:
    return typer.Option(help=help_, rich_help_panel=panel, metavar=metavar)


@app.command()
def evaluate(
    file: Annotated[Path, typer.Argument(help="A CSV or TSV file, which may be gzipped.")],
    target: Annotated[str | None, _option("The column to predict.", metavar="COLUMN")] = None,
    task: Annotated[str, _option("classify or regress.")] = "auto",
    id: Annotated[str | None, _option("A column that names the rows.", metavar="COLUMN")] = None,
    ignore: Annotated[
        list[str] | None, _option("Columns to leave out, with commas.", metavar="COLUMNS")
    ] = None,
    twins: Annotated[str, _option("Hold out identical rows together or apart.")] = "auto",
    k: Annotated[
        str, typer.Option("--k", "-k", help="Neighbours: 5, or 1-30.", rich_help_panel=_MODEL)
    ] = "auto",
    weights: Annotated[str, _option("uniform or distance.", _MODEL)] = "auto",
    scale: Annotated[str, _option("standard, minmax, robust or none.", _MODEL)] = "auto",
    metric: Annotated[str, _option("Such as euclidean or cosine.", _MODEL)] = "auto",
    learn: Annotated[bool, _option("--no-learn promises the plain rule.", _MODEL)] = True,
    separator: Annotated[str | None, _option("The character between cells, or tab.", _FILE)] = None,
    decimal: Annotated[str | None, _option("The decimal mark: . or ,", _FILE)] = None,
    header: Annotated[bool | None, _option("Whether the first row holds names.", _FILE)] = None,
    encoding: Annotated[str | None, _option("Such as cp1252.", _FILE)] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Fit a model to a table of numbers, and score it on rows that it has not seen."""
    with speaking(file):
        separator = "\t" if separator in ("tab", r"\t") else separator
        table = nearkin.read(
            file, separator=separator, decimal=decimal, header=header, encoding=encoding
        )
        model = nearkin.fit(
            table,
            target,
            id=id,
            ignore=[name for given in ignore or [] for name in _names(given, table.columns)],
            task=task,
            twins=twins,
            k=k if k == "auto" else [each for part in k.split(",") for each in _ks(part)],
            weights=_one_or_several(weights),
            scale=_one_or_several(scale),
            metric=_one_or_several(metric),
            learn=learn,
        )
        report = model.evaluate()
    print(json.dumps(report.to_dict(), indent=2) if as_json else report)


def _one_or_several(given: str) -> str | list[str]:
    return [part.strip() for part in given.split(",")] if "," in given else given


def _names(given: str, columns: list[str]) -> list[str]:
    """Split at commas, unless the whole is a column's name."""
    return [given] if given in columns else [part.strip() for part in given.split(",")]


def _ks(given: str) -> range:
    match = re.fullmatch(r"\s*([0-9]{1,10})(?:-([0-9]{1,10}))?\s*", given)
    ks = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not 0 < len(ks) <= _LONGEST_RANGE:
        raise InputError(
            f"k must be auto, a whole number, or a range such as 1-30 of at most "
            f"{_LONGEST_RANGE:,} values, not {given!r}."
        )
    return ks
