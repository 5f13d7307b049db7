"""The report as one page. Every value is escaped, and the page may load and run nothing."""

import jinja2

from nearkin.report.plots import Plots
from nearkin.report.wording import Wording, number, percent
lazy from nearkin.report.report import Report


def page(report: Report) -> str:
    """Give the HTML."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("nearkin.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    words = Wording(report)
    templates.filters |= {"number": number, "percent": percent, "figure": words.figure}
    plots = Plots(report, words).drawn()
    return templates.get_template("page.html").render(report=report, words=words, plots=plots)
