"""Helpers that compile when they are first reached, so that a fit pays only for the paths it takes.

Each call site holds the address of the helper's machine code, which starts as 0. A kernel that
finds 0 takes the GIL and has Python compile the helper, or load it from the cache.
"""

import functools
import importlib
import typing
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types
from numba.extending import as_numba_type

from tercet.runtime.compiler import kernel
from tercet.runtime.simd.base import I64, Emitter, operation


def on_demand[Function: Callable[..., Any]](function: Function) -> Function:
    """As `helper`, but compiled apart from its callers. It must return what its annotation says."""
    result = as_numba_type(typing.get_type_hints(function)["return"])

    def emit(e: Emitter, *arguments: Any) -> Any:
        convention, kinds = e.context.call_conv, tuple(map(types.unliteral, e.kinds))
        link = functools.partial(_link, function.__module__, function.__name__, kinds, result)
        pointer = convention.get_function_type(result, kinds).as_pointer()
        callee = e.builder.inttoptr(_address(e, link), pointer)
        status, value = convention.call_function(e.builder, callee, result, kinds, arguments)
        with cgutils.if_unlikely(e.builder, status.is_error):
            convention.return_status_propagate(e.builder, status)
        return value

    call = functools.update_wrapper(operation(lambda *kinds: result)(emit), function)
    call.kernel = kernel(function)  # type: ignore[attr-defined]
    return call  # type: ignore[return-value]


def _link(module: str, name: str, kinds: tuple[Any, ...], result: Any) -> int:
    dispatcher = getattr(importlib.import_module(module), name).kernel
    dispatcher.compile(kinds)
    compiled = dispatcher.overloads[kinds]
    if types.unliteral(compiled.signature.return_type) != result:
        raise TypeError(f"{name} returns {compiled.signature.return_type}, not {result}")
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _address(e: Emitter, link: Any) -> Any:
    """The value of link(), which is asked for only once. Its exceptions leave the kernel."""
    builder, python = e.builder, e.context.get_python_api(e.builder)
    slot = cgutils.add_global_variable(builder.module, I64, "address")
    slot.linkage, slot.initializer = "internal", I64(0)
    is_unknown = builder.icmp_unsigned("==", builder.load_atomic(slot, "acquire", 8), I64(0))
    with cgutils.if_unlikely(builder, is_unknown):
        gil = python.gil_ensure()
        function = python.unserialize(python.serialize_object(link))
        with builder.if_then(cgutils.is_not_null(builder, function)):
            answer = python.call_function_objargs(function, [])
            with builder.if_then(cgutils.is_not_null(builder, answer)):
                builder.store_atomic(python.long_as_longlong(answer), slot, "release", 8)
                python.decref(answer)
            python.decref(function)
        has_failed = python.c_api_error()
        python.gil_release(gil)
        with cgutils.if_unlikely(builder, has_failed):
            e.context.call_conv.return_exc(builder)
    return builder.load_atomic(slot, "acquire", 8)
