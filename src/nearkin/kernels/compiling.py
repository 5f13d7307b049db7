"""The one place that decides how kernels are compiled.

Nothing compiles at import. No kernel uses `fastmath`, so infinity keeps its meaning and a sum
has the same bits on every path. Threads come from `threads`, never from Numba's own pools,
which do not survive a fork or two callers at once.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import njit, typeof
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from nearkin.kernels.caching import cache_on_disk

type _Any = Callable[..., Any]

# Numba compiles a function anew for each type of integer, and for each constant, that it is given.
as_int = cast(Callable[[Any], int], np.intp)


class _Fragment(JITCodeLibrary):
    """Code that runs only as part of its callers.

    Numba would optimise and assemble it by itself too, and again at each level of calls above.
    """

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._shared_module = self._get_module_for_linking().clone()
        self._finalized = False
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"


class _FragmentCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Fragment(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_COMMON = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Without the runtime there is no reference counting, an atomic operation for each array passed.
# The price: such a function cannot allocate, and must not return an array to a `kernel`.
_BARE = {**_COMMON, "no_cpython_wrapper": True, "_nrt": False}
_INNER = {**_BARE, "pipeline_class": _FragmentCompiler}
INLINE_OPTIONS = {**_INNER, "forceinline": True}


def kernel[Function: _Any](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return cast(Function, cache_on_disk(njit(nogil=True, **_COMMON)(function)))


def steady_kernel[Function: _Any](function: Function) -> Function:
    """Like `kernel`, where the first argument's class settles all types and layouts.

    It skips Numba's look at them, which for nested tuples takes longer than a small search.
    """
    dispatcher: Any = kernel(function)
    entries: dict[type, Any] = {}

    def call(*arguments: Any) -> Any:
        if (kind := type(arguments[0])) not in entries:
            entries[kind] = dispatcher.compile(tuple(map(typeof, arguments)))
        return entries[kind](*arguments)

    return cast(Function, call)


def plug_in[Function: _Any](function: Function) -> Function:
    """Compile a function that kernels call by its address. See `linking`."""
    return cast(Function, cache_on_disk(njit(**_BARE)(function)))


def allocating[Function: _Any](function: Function) -> Function:
    """Compile a function that makes arrays for a `kernel`."""
    return cast(Function, njit(**{**_INNER, "_nrt": True})(function))


def inner[Function: _Any](function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return cast(Function, njit(**_INNER)(function))


def inline[Function: _Any](function: Function) -> Function:
    """Like `inner`, for a small function in a hot loop, where a call would cost too much."""
    return cast(Function, njit(**INLINE_OPTIONS)(function))
