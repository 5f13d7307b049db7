"""What `Model.evaluate` found: as data, as text, and as a page."""

from nearkin.report.report import CurvePoint, Report

__all__ = ["CurvePoint", "Report"]
