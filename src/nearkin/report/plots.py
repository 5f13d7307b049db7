"""Draw a report's plots, as SVG whose text stays text."""

import io
import re
import threading
import warnings
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from nearkin.errors import printable, shortened
from nearkin.report.wording import Wording, number
lazy from nearkin.report.report import Report

_BLUE, _GREY, _RED, _INK = "#2563a8", "#a3adb8", "#c2410c", "#33404d"
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # A price in a label is no formula.
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.axisbelow": True,
    "legend.frameon": False,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _INK),
}
_WIDTH, _HEIGHT = 5.2, 3.3  # inches
_MOST_BARS, _MOST_COLOURS, _LONGEST_LABEL = 20, 10, 26
_styling = threading.Lock()  # Matplotlib's settings are global.


class Plots:
    """Each method draws the plot of its name."""

    def __init__(self, report: Report, words: Wording) -> None:
        self._report, self._words = report, words

    def drawn(self) -> dict[str, str]:
        """Give each plot by name."""
        own = (self.balance, self.confusion, self.calibration)
        own_or_other = own if self._words.classifies else (self.answers, self.residuals)
        common = self.score, self.curve, self.metrics, self.weights, self.coverage, self.regions
        with _styling, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            # The browser draws the text, with fonts of its own, and the layout is only a nicety.
            warnings.simplefilter("ignore", UserWarning)
            return {draw.__name__: _svg(draw) for draw in (*common, *own_or_other, self.map)}

    def score(self, axes: Any) -> None:
        """The score beside the baselines."""
        report, words = self._report, self._words
        names = ["this model", words.linear, f"the {words.trivial}"]
        scores = [report.score, report.linear_baseline, report.baseline]
        self._scores(axes, names, scores, [True, False, False], [report.standard_error, 0, 0])

    def metrics(self, axes: Any) -> None:
        """The plain rule under each metric and scale."""
        rows = self._report.metrics[:_MOST_BARS]
        names = [
            f"{'learned' if each['learned'] else each['metric']}, {each['scale']}, k={each['k']}"
            for each in rows
        ]
        self._scores(axes, names, [each["score"] for each in rows], [each["used"] for each in rows])

    def regions(self, axes: Any) -> None:
        """The score in each kind of region."""
        whole = {"name": "all rows"} | vars(self._report)
        rows = [whole, *self._report.regions]
        names, scores, errors = (
            [each[field] for each in rows] for field in ("name", "score", "standard_error")
        )
        self._scores(axes, names, scores, [each is not whole for each in rows], errors)

    def weights(self, axes: Any) -> None:
        """The heaviest columns."""
        rows = sorted(self._report.column_summaries, key=lambda each: -each["weight"])[:_MOST_BARS]
        weights = [each["weight"] for each in rows]
        _bars(axes, [_label(each["name"]) for each in rows], weights, "{:.2f}".format)
        axes.set_xlabel("Weight in the distance")

    def balance(self, axes: Any) -> None:
        """The commonest classes."""
        rows = sorted(self._report.classes or [], key=lambda each: -each["rows"])[:_MOST_BARS]
        _bars(
            axes, [_label(each["name"]) for each in rows], [each["rows"] for each in rows], number
        )
        axes.set_xlabel("Stored rows")

    def curve(self, axes: Any) -> None:
        """The leave-one-out score at each k."""
        report = self._report
        ks, scores = [point.k for point in report.curve], [point.score for point in report.curve]
        axes.plot(ks, scores, ".-", color=_BLUE)
        axes.axvline(report.k, color=_RED, linestyle="--", linewidth=1, label=f"used: {report.k}")
        axes.set(xscale="log", xlabel="k", ylabel=self._words.measure)
        ticks = [k for k in (1, 2, 5, 10, 20, 50, 100, 1000) if k <= max(ks, default=1)]
        axes.set_xticks(ticks, map(str, ticks))
        axes.xaxis.set_minor_locator(NullLocator())
        _format(axes.yaxis, self._words.figure)
        axes.legend()

    def confusion(self, axes: Any) -> None:
        """Each true class's answers, shaded by their share."""
        confusion: Any = self._report.confusion
        names, counts = list(map(_label, confusion["classes"])), np.array(confusion["counts"])
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.1)
        size, middles = min(9.5, 150 / len(names)), np.arange(len(names)) + 0.5
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.55 else _INK
            place = middles[column], middles[row], counts[row, column]
            axes.text(*place, ha="center", va="center", size=size, color=colour)
        is_tight = len(names) * max(map(len, names)) > 45
        axes.set_xticks(middles, names, size=max(size, 7), rotation=90 * is_tight)
        axes.set_yticks(middles, names, size=max(size, 7))
        axes.set(xlabel="Answer", ylabel="True class", ylim=(len(names), 0))
        axes.figure.set_figheight(min(2.6 + 0.2 * len(names) + is_tight, 6))

    def calibration(self, axes: Any) -> None:
        """How often answers of each probability were right."""
        calibration: Any = self._report.calibration
        rows, said, right = (
            np.array([each[name] for each in calibration["bins"]])
            for name in ("rows", "probability", "right")
        )
        ends = max(min(said.min(), right.min()) - 0.05, 0), 1
        axes.plot(ends, ends, color=_GREY, linewidth=1, label="calibrated")
        errors = np.sqrt(right * (1 - right) / rows)
        axes.errorbar(said, right, errors, fmt="o-", color=_BLUE, markersize=4, linewidth=1)
        axes.set(xlabel="Probability of the answer", ylabel="Right")
        for axis in axes.xaxis, axes.yaxis:
            _format(axis, "{:.0%}".format)
        axes.legend()

    def coverage(self, axes: Any) -> None:
        """How often the truth was held, by how much the neighbours disagree."""
        coverage = self._report.coverage
        covered = [each["covered"] for each in coverage["by_disagreement"]]
        places = range(len(covered))
        bars = axes.bar(places, covered, 0.6, color=_BLUE)
        axes.bar_label(bars, fmt="{:.0%}", label_type="center", color="white")
        axes.axhline(coverage["asked"], color=_RED, linestyle="--", linewidth=1)
        widths = (each["width"] for each in coverage["by_disagreement"])
        axes.set_xticks(places, [number(each and float(f"{each:.3g}")) or "∞" for each in widths])
        size = "classes in a set" if self._words.classifies else "width"
        axes.set(ylim=(0, 1), ylabel="Covered", xlabel=f"Mean {size}, from agreeing to disagreeing")
        _format(axes.yaxis, "{:.0%}".format)

    def answers(self, axes: Any) -> None:
        """True values against predictions."""
        truths, given = self._pairs()
        ends = min(truths.min(), given.min()), max(truths.max(), given.max())
        axes.plot(ends, ends, color=_GREY, linewidth=1)
        axes.scatter(given, truths, 9, _BLUE, alpha=0.45, linewidths=0)
        axes.set(xlabel="Prediction", ylabel=_label(self._report.target))
        for axis in axes.xaxis, axes.yaxis:
            _format(axis, number)

    def residuals(self, axes: Any) -> None:
        """How large the errors are."""
        errors = np.subtract(*self._pairs())
        most = float(np.abs(errors).max()) or 1
        axes.hist(errors, 41, range=(-most, most), color=_BLUE)
        axes.set(xlabel="True value less prediction", ylabel="Rows")
        _format(axes.xaxis, number)

    def map(self, axes: Any) -> None:
        """The rows, laid flat."""
        plotted = self._report.map
        x, y, targets = (np.array(plotted[name]) for name in ("x", "y", "target"))
        axes.figure.set_size_inches(2 * _WIDTH, 1.6 * _HEIGHT)
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
        if not self._words.classifies:
            # By rank, so that a few huge targets do not take all the colour.
            ordered, marks = np.sort(targets), np.linspace(0, len(targets) - 1, 5).astype(int)
            dots = axes.scatter(x, y, 20, np.searchsorted(ordered, targets), linewidths=0)
            scale = axes.figure.colorbar(dots, label=_label(self._report.target), aspect=35)
            scale.set_ticks(
                np.searchsorted(ordered, ordered[marks]), labels=[*map(number, ordered[marks])]
            )
            scale.solids.set(rasterized=False, edgecolor="face")
            return
        names, counts = np.unique(targets, return_counts=True)
        names = names[np.sort(np.argsort(-counts, kind="stable")[:_MOST_COLOURS])]
        is_other, is_missed = ~np.isin(targets, names), np.array(plotted["missed"])
        layers: list[tuple[str, Any, Any]] = [
            (_label(name), targets == name, {"c": f"C{place}"}) for place, name in enumerate(names)
        ]
        layers.append(("other classes", is_other, {"c": "#d5dae0", "zorder": 0}))
        layers.append(("missed", is_missed, {"s": 44, "c": "none", "ec": _INK, "lw": 0.5}))
        shown = [
            (axes.scatter(x[own], y[own], **{"s": 18, "lw": 0} | style), label)
            for label, own, style in layers
            if own.any()
        ]
        axes.legend(*zip(*shown, strict=True), loc="upper left", bbox_to_anchor=(1, 1))

    def _pairs(self) -> tuple[Any, Any]:
        residuals: Any = self._report.residuals
        return np.array(residuals["truths"]), np.array(residuals["predictions"])

    def _scores(
        self, axes: Any, names: Any, scores: Any, stressed: Any, errors: Any = None
    ) -> None:
        colours = [_BLUE if each else _GREY for each in stressed]
        _bars(axes, names, scores, self._words.figure, colours, errors)
        better = "higher" if self._words.classifies else "lower"
        axes.set_xlabel(f"{self._words.measure} ({better} is better)")


def _bars(
    axes: Any, names: list[str], sizes: Any, written: Any, colours: Any = _BLUE, errors: Any = None
) -> None:
    places = range(len(names))
    bars = axes.barh(places, sizes, 0.65, color=colours, xerr=errors, ecolor=_INK)
    axes.bar_label(bars, list(map(written, sizes)), padding=4)
    axes.set_yticks(places, names)
    axes.tick_params(length=0)
    axes.set(xticks=[], ylim=(len(names) - 0.4, -0.6), xmargin=0.18)
    axes.set_xlim(left=0)
    axes.spines["bottom"].set_visible(False)
    axes.figure.set_figheight(0.6 + 0.32 * len(names) ** 0.9)


def _format(axis: Any, written: Any) -> None:
    axis.set_major_locator(MaxNLocator(5))
    axis.set_major_formatter(FuncFormatter(lambda value, _: written(float(value))))


def _label(text: str) -> str:
    return shortened(printable(text), _LONGEST_LABEL)


def _svg(draw: Any) -> str:
    figure, text = Figure((_WIDTH, _HEIGHT), layout="constrained"), io.StringIO()
    draw(figure.subplots())
    with matplotlib.rc_context({"svg.hashsalt": draw.__name__}):
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text, format="svg", transparent=True, metadata=metadata)
    # Inside a page it needs no preamble, and its groups' names would clash with other plots'.
    body = text.getvalue().partition("<svg ")[2].partition(">")
    view = re.findall(r'viewBox="[^"]*"', body[0])[0]
    return f'<svg role="img" aria-label="{draw.__doc__}" {view}>' + re.sub(
        r'<g id="\w+_\d+"', "<g", body[2]
    )
