"""Calls from a kernel to Python, for a cluster's reduce step."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import types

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
