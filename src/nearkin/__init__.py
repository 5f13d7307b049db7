"""k-nearest neighbours: classify, estimate and recommend from the nearest stored cases."""

import importlib
from typing import TYPE_CHECKING, Any

from nearkin.errors import InputError, NearkinWarning

if TYPE_CHECKING:
    from nearkin.kernels.threads import thread_limit
    from nearkin.model import Match, Model, Receipt, fit, load
    from nearkin.model import open as open  # Not in __all__, where it would hide the built-in.
    from nearkin.report import Report
    from nearkin.search.index import Index
    from nearkin.search.protocol import Hits
    from nearkin.search.radius import Neighbours
    from nearkin.tables.reading import File, read
    from nearkin.tables.records import Feature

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

# Numba, Polars and scikit-learn are slow to import, so each waits for the first name that needs it.
_HOMES = {
    "Feature": "tables.records",
    "File": "tables.reading",
    "Hits": "search.protocol",
    "Index": "search.index",
    "Match": "model",
    "Model": "model",
    "Neighbours": "search.radius",
    "Receipt": "model",
    "Report": "report",
    "fit": "model",
    "load": "model",
    "open": "model",
    "read": "tables.reading",
    "thread_limit": "kernels.threads",
}


def __getattr__(name: str) -> Any:
    if name in ("neighbors", "dask"):
        return importlib.import_module(f"nearkin.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"nearkin.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
