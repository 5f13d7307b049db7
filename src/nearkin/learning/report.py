"""What `Model.evaluate` found, as data and as text."""

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True)
class CurvePoint:
    """Leave-one-out results at one k. They chose k, so the best of them flatters."""

    k: int
    score: float
    brier: float | None  # None for regression


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """A model's settings and its score on held-out rows. docs/tables.md defines each field."""

    target: str
    task: str
    rows: int
    columns: tuple[str, ...]
    k: int
    weights: str
    scale: str
    metric: str
    measure: str
    score: float
    standard_error: float
    baseline: float
    scored_rows: int
    folds: int
    twin_rows: int
    twins: str
    curve: tuple[CurvePoint, ...]

    def to_dict(self) -> dict[str, Any]:
        """Give the report as plain values, ready for JSON."""
        curve = [dataclasses.asdict(point) for point in self.curve]
        return {**vars(self), "columns": list(self.columns), "curve": curve}

    def __repr__(self) -> str:
        classifies = self.task == "classify"
        name, trivial = ("Accuracy", "commonest class") if classifies else ("RMSE", "mean")
        lines = [
            f"{self.task.capitalize()} {self.target!r} from {len(self.columns):,} column(s) "
            f"of {self.rows:,} rows",
            "",
            f"{name:<9} {self._figure(self.score)} +/- {self._figure(self.standard_error)}"
            f" on {self.scored_rows:,} held-out rows in {self.folds} fold(s)",
            f"Baseline  {self._figure(self.baseline)} by always answering the {trivial}",
            f"Settings  k={self.k}, weights={self.weights}, scale={self.scale}, "
            f"metric={self.metric}",
        ]
        if self.twin_rows:
            handling = {
                "together": "a row's twins were held out with it",
                "apart": "they were held out one by one, as natural repeats",
            }
            lines.append(
                f"Twins     {self.twin_rows:,} rows have an exact twin; {handling[self.twins]}"
            )
        lines += ["", "Leave-one-out, by k", f"{'k':>6}{name:>12}" + "   Brier" * classifies]
        for point in self.curve:
            brier = "" if point.brier is None else f"{point.brier:8.4f}"
            used = "  <- used" * (point.k == self.k)
            lines.append(f"{point.k:>6}{self._figure(point.score):>12}{brier}{used}")
        return "\n".join(lines)

    def _figure(self, value: float) -> str:
        if self.task == "classify":
            return f"{value:.1%}"
        return f"{value:,.0f}" if 1e4 <= value < 1e9 else f"{value:.4g}"
