"""The report's fields. docs/scoring.md defines each."""

import dataclasses
import html
import json
import os
from pathlib import Path
from typing import Any

from nearkin.drafts import replacing
from nearkin.errors import InputError
from nearkin.learning.scores import Plain
from nearkin.report.summary import summary
lazy from nearkin.report.page import page


@dataclasses.dataclass(frozen=True)
class CurvePoint:
    """Leave-one-out results at one k. They chose k, so the best of them flatters."""

    k: int
    score: float
    brier: float | None  # None for regression


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """A model's score on held-out rows. Print it for a summary, or `save` the whole as a page."""

    target: str
    task: str
    rows: int
    columns: tuple[str, ...]
    k: int
    weights: str
    scale: str
    metric: str
    learned: list[str]
    measure: str
    score: float
    standard_error: float
    baseline: float
    linear_baseline: float
    validation: str
    group: str | None
    folds: int
    scored_rows: int
    unanswered_rows: int
    twin_rows: int
    twins: str
    twin_scores: dict[str, float | None]
    leaks: list[str]
    curve: tuple[CurvePoint, ...]
    metrics: list[Plain]
    column_summaries: list[Plain]
    classes: list[Plain] | None
    confusion: Plain | None
    calibration: Plain | None
    residuals: Plain | None
    coverage: Plain
    regions: list[Plain]
    map: Plain
    examples: list[Plain]

    def to_dict(self) -> dict[str, Any]:
        """Give the report as plain values, ready for JSON."""
        plain = dataclasses.asdict(self)
        return plain | {name: list(plain[name]) for name in ("columns", "curve")}

    def to_html(self) -> str:
        """Give one page that needs no other file, and runs no script."""
        return page(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file that ends in .html, or the data to one that ends in .json."""
        is_page = check_ending(path) != ".json"
        text = self.to_html() if is_page else json.dumps(self.to_dict(), indent=2)
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        return summary(self)

    def _repr_html_(self) -> str:
        """In a frame, the page's styles and the notebook's leave each other alone."""
        style = "width:100%;height:75vh;border:0"
        source = html.escape(self.to_html())
        return f'<iframe title="Report" sandbox style="{style}" srcdoc="{source}"></iframe>'


def check_ending(path: str | os.PathLike[str]) -> str:
    """Require an ending that a report can be saved under, and give it."""
    if (ending := Path(path).suffix.lower()) not in (".html", ".htm", ".json"):
        raise InputError(f"Cannot write {path}. End it in .html or .json.")
    return ending
