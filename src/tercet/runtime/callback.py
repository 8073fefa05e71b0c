"""Calls from a kernel by address: to Python, for a cluster's reduce step, or to another kernel."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types

from tercet.runtime.compiler import inline
from tercet.runtime.simd.base import I64, Emitter, operation

PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


@contextlib.contextmanager
def callback_to(function: Callable[[int], Any]) -> Iterator[int]:
    """Yields an address for `call_back`. The function's exceptions come out of this block."""
    failures: list[BaseException] = []

    def guarded(argument: int) -> int:
        try:
            function(argument)
        except BaseException as error:
            failures.append(error)
        return len(failures)

    pointer = PROTOTYPE(guarded)
    try:
        yield ctypes.cast(pointer, ctypes.c_void_p).value or 0
    finally:
        if failures:
            raise failures[0] from None


@operation(lambda address, argument: types.int64)
def _call(e: Emitter, address: Any, argument: Any) -> Any:
    function = e.builder.inttoptr(address, ir.FunctionType(I64, [I64]).as_pointer())
    return e.builder.call(function, [argument])


@inline
def call_back(address: int, argument: int) -> None:
    if _call(address, argument):
        raise RuntimeError("the callback failed")


def address_of(kernel: Any, *examples: Any) -> int:
    """For `call_kernel` with arguments of these types. What few fits need compiles only now."""
    kinds = tuple(map(numba.typeof, examples))
    kernel.compile(kinds)
    compiled = kernel.overloads[kinds]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@operation(lambda address, *arguments: types.void)
def call_kernel(e: Emitter, address: Any, *arguments: Any) -> None:
    """call_kernel(address, arguments...): for a kernel that returns nothing."""
    convention, kinds = e.context.call_conv, [types.unliteral(kind) for kind in e.kinds[1:]]
    function = e.builder.inttoptr(
        address, convention.get_function_type(types.void, kinds).as_pointer()
    )
    status, _ = convention.call_function(e.builder, function, types.void, kinds, arguments)
    with cgutils.if_unlikely(e.builder, status.is_error):
        convention.return_status_propagate(e.builder, status)
