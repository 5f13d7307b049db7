"""The commands and their options, which carry the Python names."""

import gc
import io
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import nearkin
from nearkin.cli.console import speaking, tell
from nearkin.cli.options import Json, Options, Text, Texts, Where, amounts, items, sharing
from nearkin.errors import InputError, choices
lazy from nearkin.cli.showing import is_plain_text, show_fields, show_info, show_rows, write_rows
lazy from nearkin.model.auditing import PROBLEMS
lazy from nearkin.model.profiling import measurements
lazy from nearkin.model.store import looks_like_model
lazy from nearkin.report.report import check_ending

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

_Table = Annotated[
    Path, typer.Argument(help="A CSV, TSV, Excel, Parquet, JSON Lines or NumPy file.")
]
_Model = Annotated[Path, typer.Argument(help="A file that nearkin fit wrote.")]
_Ids = Annotated[list[str] | None, typer.Argument(help="Stored ids.", metavar="ID...")]
_Age = Annotated[Text, typer.Option(help="By the model's time column: 90d, 6mo, 2y.")]
_Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="A .csv, .tsv, .json, .jsonl, .parquet or .xlsx to write."),
]


def main() -> None:
    """Run the command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe gets what a file would, and a terminal as much as it can show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    # Importing makes a great many objects that last, and looking through them is a fifth of a run.
    gc.set_threshold(200_000)
    try:
        app(prog_name="nearkin")
    finally:
        gc.freeze()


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
    """Classify, estimate and recommend from the nearest stored cases."""


@app.command()
@sharing
def evaluate(
    file: _Table,
    fitting: Options,
    reading: Options,
    report: Annotated[
        Path | None, typer.Option(help="An .html page, or a .json file, to write it all to.")
    ] = None,
    test: Annotated[Path | None, typer.Option(help="Another table to score on.")] = None,
    folds: Annotated[str, typer.Option(help="How many, or loo for leave-one-out.")] = "10",
    as_json: Json = False,
) -> None:
    """Fit a model to a table, and score it on rows that it has not seen."""
    with speaking(file):
        table, options = nearkin.File(file, **reading()), fitting()
        if options["target"] is None:
            columns = choices("", nearkin.read(file, **reading()).columns)
            raise InputError(f"Name the column to predict with --target. {columns}")
        if report:
            check_ending(report)
            _spare(report, file, test or file)
        model = nearkin.fit(table, **options)
    with speaking(test or file):
        turns = int(folds) if folds.isdecimal() and len(folds) < 20 else folds
        found = model.evaluate(test and nearkin.File(test, **reading()), folds=turns)
        print(json.dumps(found.to_dict(), indent=2) if as_json else found)
        if report:
            found.save(report)
            tell(f"Wrote {report}.")


@app.command()
@sharing
def audit(
    file: _Table,
    fitting: Options,
    reading: Options,
    output: _Output = None,
    cleaned: Annotated[
        Path | None, typer.Option(help="A file to write the table to, without its bad rows.")
    ] = None,
    drop: Annotated[Texts, typer.Option(help="The problems to leave out. By default, all.")] = None,
    merge: Annotated[bool, typer.Option("--merge", help="Pool copies into one row.")] = False,
    as_json: Json = False,
) -> None:
    """List the rows that look wrong: wrong targets, outliers, duplicates and near-duplicates."""
    with speaking(file):
        _spare(output, file)
        _spare(cleaned, file)
        if output and cleaned and output.resolve() == cleaned.resolve():
            raise InputError(
                f"Cannot write {output}. It cannot hold the findings and the table too."
            )
        if (drop or merge) and not cleaned:
            raise InputError("--drop and --merge need --cleaned, the file to write.")
        model = nearkin.fit(nearkin.File(file, **reading()), **fitting())
        findings = model.audit()
        if cleaned:
            write_rows([model.cleaned(findings, items(drop) or PROBLEMS, merge=merge)], cleaned)
        show_rows([findings], output, as_json)


@app.command()
@sharing
def fit(
    file: _Table,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    fitting: Options,
    reading: Options,
    as_json: Json = False,
) -> None:
    """Fit a model to a table, and save it. With no --target, it finds similar rows."""
    with speaking(file):
        _spare(output, file)
        if output.is_file() and output.stat().st_size and not looks_like_model(output):
            raise InputError(f"Cannot write {output}. It is not a model, and would be lost.")
        model = nearkin.fit(nearkin.File(file, **reading()), **fitting())
        model.save(output)
    show_info(model.info(), as_json)


@app.command()
@sharing
def predict(
    model: _Model,
    file: _Table,
    reading: Options,
    output: _Output = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="List the cases behind each answer.")
    ] = False,
    where: Where = None,
    coverage: Annotated[
        float | None, typer.Option(help="What low to high, or a list of classes, should hold.")
    ] = None,
    abstain: Annotated[bool, typer.Option("--abstain", help="Decline doubtful rows.")] = False,
    limits: Annotated[
        Texts, typer.Option(help="Abstain by these: far=0.99,probability=0.8")
    ] = None,
    as_json: Json = False,
) -> None:
    """Predict each row of a file, which may be larger than memory. Into a pipe, it writes CSV."""
    with speaking(file):
        _spare(output, model, file)
        if explain and (abstain or limits):
            raise InputError("--explain lists the cases for every row, so it cannot abstain.")
        rows, as_written = nearkin.File(file, **reading()), is_plain_text(output, as_json)
        batches = nearkin.load(model).stream(
            rows,
            where,
            "auto" if coverage is None else coverage,
            abstain=amounts("limits", limits) or abstain,
            explain=explain,
            as_written=as_written,
        )
        show_rows(batches, output, as_json)


@app.command()
def similar(
    model: _Model,
    ids: Annotated[
        list[str] | None,
        typer.Argument(help="One stored id, or several liked ones.", metavar="ID..."),
    ] = None,
    k: Annotated[int, typer.Option("--k", "-k", help="How many rows.")] = 5,
    where: Where = None,
    metric: Annotated[Text, typer.Option(help="Another metric than the model's.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Give a list for every stored row.")] = False,
    columns: Annotated[
        Texts, typer.Option(help="The stored columns to show. By default, all.")
    ] = None,
    output: _Output = None,
    as_json: Json = False,
) -> None:
    """List the stored rows that are most like others. Into a pipe, it writes CSV."""
    with speaking(model):
        _spare(output, model)
        if every == bool(ids):
            raise InputError("Give one or more ids, or else --all.")
        subject = ids[0] if ids and len(ids) == 1 else ids or None
        shown = columns and items(columns)
        found = nearkin.load(model).similar(subject, k, where, metric, shown, as_polars=True)
        show_rows([found], output, as_json)


@app.command()
def info(model: _Model, as_json: Json = False) -> None:
    """Describe a model: its settings, and the kind of each column."""
    with speaking(model):
        show_info(nearkin.load(model).info(), as_json)


@app.command()
@sharing
def add(
    model: _Model,
    file: _Table,
    reading: Options,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace rows whose ids are in use.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Add a file's rows to a model: all of them, or none."""
    with speaking(file):
        ids = (live := nearkin.open(model)).add(nearkin.File(file, **reading()), replace=replace)
    _show_change("Added", ids, len(live), as_json)


@app.command()
def remove(
    model: _Model,
    ids: _Ids = None,
    where: Where = None,
    older_than: _Age = None,
    as_json: Json = False,
) -> None:
    """Erase rows from a model. What was derived from them stays until forget or refit."""
    with speaking(model):
        gone = (live := nearkin.open(model)).remove(ids or None, where=where, older_than=older_than)
    _show_change("Removed", gone, len(live), as_json)


@app.command()
def forget(
    model: _Model,
    ids: _Ids = None,
    where: Where = None,
    older_than: _Age = None,
    as_json: Json = False,
) -> None:
    """Erase rows and all that was derived from them, and print a receipt."""
    with speaking(model):
        receipt = nearkin.open(model).forget(ids or None, where=where, older_than=older_than)
    show_fields(receipt.to_dict(), as_json)


@app.command()
def refit(model: _Model, as_json: Json = False) -> None:
    """Fit a model afresh to the rows that it now holds."""
    with speaking(model):
        show_info(nearkin.open(model).refit().info(), as_json)


@app.command()
def profile(model: _Model, as_json: Json = False) -> None:
    """Measure a model's size and speed on this machine. The model does not change."""
    with speaking(model):
        show_fields(measurements(model), as_json)


@app.command()
def serve(
    model: _Model,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    writable: Annotated[
        bool, typer.Option("--writable", help="Allow add, remove and forget.")
    ] = False,
    token: Annotated[
        Text, typer.Option(envvar="NEARKIN_TOKEN", help="What clients must send as a bearer token.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Answer over HTTP, with a page to try the model on."""
    with speaking(model):
        try:
            from nearkin.serve import listening
        except ModuleNotFoundError as error:
            raise InputError(
                f"Serving needs {error.name}. Install nearkin with its extra, serve."
            ) from None
        address, run = listening(model, host, port, writable, token)
    if as_json:
        print(json.dumps({"address": address, "writable": writable}), flush=True)
    tell(f"Serving {model} at {address}{'' if writable else ', read-only'}. Ctrl-C stops it.")
    run()


def _show_change(verb: str, ids: list[Any], rows: int, as_json: bool) -> None:
    sentence = f"{verb} {len(ids):,} row(s). The model has {rows:,}."
    print(json.dumps({"ids": ids, "rows": rows}) if as_json else sentence)


def _spare(output: Path | None, *inputs: Path) -> None:
    if output and not output.expanduser().resolve().parent.is_dir():
        raise InputError(f"Cannot write {output}. No such file or directory.")
    if (
        output
        and output.exists()
        and any(each.exists() and output.samefile(each) for each in inputs)
    ):
        raise InputError(f"Cannot write {output}. It is an input too, and would be lost.")
