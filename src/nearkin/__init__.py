"""k-nearest neighbours: classify, estimate and recommend from the nearest stored cases."""

import importlib
from typing import Any

from nearkin.errors import InputError, NearkinWarning

# Numba, Polars and scikit-learn are slow to import, so each waits for the first name that needs it.
lazy from nearkin.kernels.threads import thread_limit
lazy from nearkin.model import Match, Model, Receipt, fit, load
lazy from nearkin.model import open as open  # In __all__, it would hide the built-in.
lazy from nearkin.report import Report
lazy from nearkin.search.index import Index
lazy from nearkin.search.protocol import Hits
lazy from nearkin.search.radius import Neighbours
lazy from nearkin.tables.reading import File, read
lazy from nearkin.tables.records import Feature

__version__ = "0.1.0"
__all__ = [
    "Feature",
    "File",
    "Hits",
    "Index",
    "InputError",
    "Match",
    "Model",
    "NearkinWarning",
    "Neighbours",
    "Receipt",
    "Report",
    "fit",
    "load",
    "read",
    "thread_limit",
]


def __getattr__(name: str) -> Any:
    if name not in ("neighbors", "dask"):
        hint = ". Import it from nearkin.neighbors." if "neighbors" in name.lower() else ""
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}{hint}")
    return importlib.import_module(f"nearkin.{name}")
