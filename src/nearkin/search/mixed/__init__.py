"""Exact search among the rows of a table, under `metrics.mixed`."""

from nearkin.search.mixed.method import MixedSearch
from nearkin.search.mixed.points import Lines, Points

__all__ = ["Lines", "MixedSearch", "Points"]
