"""Search across machines, on the current Dask client. docs/dask.md is the guide."""

import importlib
from typing import TYPE_CHECKING, Any

try:
    import distributed  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("nearkin.dask needs Dask: pip install 'nearkin[dask]'") from error

from nearkin.dask.index import ShardedIndex
from nearkin.dask.sources import read_parquet

if TYPE_CHECKING:
    from nearkin.dask.estimators import KNeighborsClassifier, KNeighborsRegressor

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "ShardedIndex", "read_parquet"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'nearkin.dask' has no attribute {name!r}")
    # Workers that only search are spared scikit-learn's slow import.
    return getattr(importlib.import_module("nearkin.dask.estimators"), name)
