"""The sentences and figures that the summary and the page share."""

import math
from typing import Any

from nearkin.learning.leaks import leak_warning
lazy from nearkin.report.report import Report


def number(value: Any) -> str:
    """Give about four digits, and an exponent only where it is needed."""
    if value is None or isinstance(value, str | bool):
        return "" if value is None else str(value)
    if isinstance(value, int):
        return f"{value:,}" if abs(value) >= 10_000 else str(value)
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def percent(value: float | None) -> str:
    """Give a share to a tenth of a point."""
    return "" if value is None else f"{value:.1%}"


class Wording:
    """Puts one report into words."""

    def __init__(self, report: Report) -> None:
        self._report, self.classifies = report, report.task == "classify"
        self.measure = "Accuracy" if self.classifies else "RMSE"
        self.trivial = "commonest class" if self.classifies else "mean"
        self.linear = "logistic regression" if self.classifies else "ridge regression"
        self.figure = percent if self.classifies else number

    @property
    def title(self) -> str:
        """What was fitted."""
        report = self._report
        sizes = f"{len(report.columns):,} column(s) of {report.rows:,} rows"
        return f"{report.task.capitalize()} {report.target!r} from {sizes}"

    @property
    def held_out(self) -> str:
        """Which rows the score comes from."""
        report = self._report
        rows, folds = f"{report.scored_rows:,}", report.folds
        where = {
            "folds": f"{rows} held-out rows in {folds} fold(s)",
            "leave-one-out": f"{rows} rows, each left out in turn",
            "forward": f"{rows} later rows in {folds} period(s), each from earlier rows alone",
            "test": f"{rows} rows of the test table",
        }[report.validation]
        grouped = f", with each {report.group!r} kept whole" if report.group else ""
        return f"on {where}{grouped}"

    @property
    def settings(self) -> str:
        """Those that were chosen on all rows."""
        report = self._report
        own = (f"{name}={getattr(report, name)}" for name in ("k", "weights", "scale", "metric"))
        return ", ".join(own) + f"; learned {', '.join(report.learned)}" * bool(report.learned)

    @property
    def coverage(self) -> str:
        """How the intervals or sets did."""
        coverage, kind = (
            self._report.coverage,
            "sets of classes" if self.classifies else "intervals",
        )
        if coverage["width"] is None:
            return f"There are too few rows for {coverage['asked']:.0%} {kind}."
        hardest = coverage["by_disagreement"][-1]["covered"]
        return (
            f"{coverage['asked']:.0%} {kind} held {percent(coverage['covered'])} of true values, "
            f"and {percent(hardest)} where neighbours disagree most."
        )

    @property
    def cautions(self) -> dict[str, str]:
        """Whatever a reader must know before trusting the score, by its subject."""
        report, told = self._report, {}
        if report.leaks:
            told["Leak"] = leak_warning(report.leaks, report.target)
        if report.twin_rows and report.validation != "forward":
            told["Twins"] = self._twins
        if report.unanswered_rows:
            told["Unscored"] = f"{report.unanswered_rows:,} held-out row(s) got no answer."
        gain = (report.score - report.baseline) * (1 if self.classifies else -1)
        if gain <= 2 * report.standard_error and math.isfinite(gain):
            told["Weak"] = f"This is not clearly better than always answering the {self.trivial}."
        return told

    @property
    def _twins(self) -> str:
        report = self._report
        other = report.twin_scores["apart" if report.twins == "together" else "together"]
        if report.validation == "test":
            lead, then = "test rows have an exact twin among the stored ones.", "Without them"
        elif report.twins == "together":
            lead = "rows have an exact twin, which was held out with them."
            then = "If a row may see its twins"
        else:
            lead = "rows have an exact twin, and were held out one by one."
            then = "With twins held out together"
        score = "" if other is None else f" {then}, the score is {self.figure(other)}."
        return f"{report.twin_rows:,} {lead}{score}"
