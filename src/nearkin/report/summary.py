"""The report as text for a terminal."""

import textwrap

from nearkin.errors import printable
from nearkin.report.wording import Wording
lazy from nearkin.report.report import Report

_WIDTH, _MARGIN, _HEAVIEST = 100, 10, 5


def summary(report: Report) -> str:
    """Give the score, what it should be read against, and the curve."""
    words = Wording(report)
    figure = words.figure
    score = f"{figure(report.score)} +/- {figure(report.standard_error)}"
    told = {
        words.measure: f"{score} {words.held_out}",
        "Baselines": f"{figure(report.baseline)} by always answering the {words.trivial}; "
        f"{figure(report.linear_baseline)} by {words.linear}",
        "Settings": words.settings,
    }
    if "weights" in report.learned:
        heaviest = sorted(report.column_summaries, key=lambda each: -each["weight"])[:_HEAVIEST]
        told["Heaviest"] = ", ".join(f"{each['name']} {each['weight']:.2g}" for each in heaviest)
    lines = [printable(words.title), ""]
    for label, text in (told | {"Coverage": words.coverage} | words.cautions).items():
        lines += textwrap.wrap(
            printable(text),
            _WIDTH,
            initial_indent=label.ljust(_MARGIN),
            subsequent_indent=" " * _MARGIN,
        )
    lines += [
        "",
        "Leave-one-out by k, on rows that helped to learn and choose, so it flatters",
        f"{'k':>6}{words.measure:>12}" + "   Brier" * words.classifies,
    ]
    for point in report.curve:
        brier = "" if point.brier is None else f"{point.brier:8.4f}"
        used = "  <- used" * (point.k == report.k)
        lines.append(f"{point.k:>6}{figure(point.score):>12}{brier}{used}")
    return "\n".join(lines)
