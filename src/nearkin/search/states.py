"""An index as plain data, and that as the contents of a file."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import FileError, InputError
from nearkin.metrics import Choice
from nearkin.search import checks, storing
from nearkin.search.approximation import Kept
from nearkin.search.holders import Array, Arrays, Holder
lazy from nearkin.search.sparse.holder import SparseHolder


class State(NamedTuple):
    """What an index is built again from."""

    choice: Choice
    method: str
    rows: Array
    ids: NDArray[np.int64]
    next_id: int
    kept: Kept | None = None  # if it is approximate


def holder_of(is_sparse: bool) -> Holder:
    """Give the holder for exact search."""
    if not is_sparse:
        return Holder()
    return SparseHolder()


def write(path: str | os.PathLike[str], state: State) -> None:
    """Replace the file at once, or leave it as it was."""
    (name, parameters), method, rows, ids, next_id, kept = state
    arrays = {"ids": ids} | holder_of(checks.is_sparse(rows)).as_arrays(rows)
    if not callable(name):
        arrays |= {f"parameter {key}": np.array(each, float) for key, each in parameters.items()}
    metric, shape = None if callable(name) else name, list(map(int, rows.shape))
    plain: dict[str, Any] = {"metric": metric, "method": method, "shape": shape, "next_id": next_id}
    if kept:
        sizes = [size for size, _ in kept.segments]
        plain |= {"recall": kept.recall, "segments": sizes, "changes": kept.changes}
        arrays |= {} if kept.queries is None else {"queries": kept.queries}
        for number, (_, found) in enumerate(kept.segments):
            arrays |= {f"cells {number} {key}": each for key, each in found.items()}
    storing.save(path, plain, arrays)


def read(
    path: str | os.PathLike[str],
    is_mapped: bool,
    metric: Callable[..., float] | None,
    metric_params: dict[str, Any] | None,
) -> State:
    """Undo `write`. A metric that is a function must be given again."""
    plain, arrays = storing.load(path, is_mapped)
    try:
        if (plain["metric"] is None) != callable(metric) or (metric_params and not metric):
            raise InputError(
                f"Its metric is {plain['metric']!r}, so it takes no other."
                if plain["metric"]
                else "Its metric is a function, which a file cannot hold. "
                "Give it again: Index.load(path, metric=function)."
            )
        parameters = {
            name: each.copy() if each.ndim else each.item()
            for name, each in _under(arrays, "parameter ").items()
        }
        choice = (
            Choice.of(metric, 2, None, metric_params)
            if metric
            else Choice(plain["metric"], parameters)
        )
        rows, kept = holder_of("rows" not in arrays).from_arrays(arrays, plain["shape"]), None
        if "recall" in plain:
            sizes = enumerate(plain["segments"])
            segments = [(size, _under(arrays, f"cells {number} ")) for number, size in sizes]
            kept = Kept(plain["recall"], arrays.get("queries"), segments, plain["changes"])
        if type(plain["next_id"]) is not int or plain["next_id"] < 0:
            raise InputError("It is damaged: its next id is not a count.")
        return State(choice, plain["method"], rows, arrays["ids"], plain["next_id"], kept)
    except (ValueError, TypeError, LookupError) as error:
        raise FileError.loading(path, error) from error


def _under(arrays: Arrays, prefix: str) -> Arrays:
    return {
        key.removeprefix(prefix): each for key, each in arrays.items() if key.startswith(prefix)
    }
