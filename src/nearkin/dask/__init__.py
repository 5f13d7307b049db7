"""Search across machines, on the current Dask client. docs/dask.md is the guide."""

try:
    import distributed  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("nearkin.dask needs Dask: pip install 'nearkin[dask]'") from error

from nearkin.dask.index import ShardedIndex
from nearkin.dask.sources import read_parquet

# Workers that only search are spared scikit-learn's slow import.
lazy from nearkin.dask.estimators import KNeighborsClassifier, KNeighborsRegressor

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "ShardedIndex", "read_parquet"]
