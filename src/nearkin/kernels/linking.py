"""Call compiled functions by address, so that a large kernel is compiled once for all of them.

Passing a function as an argument would compile the kernel for each, and never from the cache.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from nearkin.kernels.lanes import Lowering


class Socket:
    """A signature that `plug_in` functions fit. Compiled code uses `call(address, arguments)`."""

    def __init__(self, result: Any, *arguments: Any) -> None:
        self._result, self._arguments = result, arguments

        @intrinsic
        def call(_: Any, address: Any, given: Any) -> Lowering:
            return result(types.intp, types.Tuple(arguments)), self._lower

        self.call: Any = call

    def address_of(self, function: Any, first: Any) -> int:
        """Compile a function for a first argument of this type, which has the usual layout."""
        signature = self._result(first, *self._arguments[1:])
        function.compile(signature)
        compiled = function.overloads[signature.args]
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)

    def _lower(self, context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = context.call_conv.get_function_type(self._result, self._arguments)
        callee = builder.inttoptr(values[0], kind.as_pointer())
        given = [builder.extract_value(values[1], place) for place in range(len(self._arguments))]
        status, value = context.call_conv.call_function(
            builder, callee, self._result, self._arguments, given
        )
        with builder.if_then(status.is_error, likely=False):
            context.call_conv.return_status_propagate(builder, status)
        return value
