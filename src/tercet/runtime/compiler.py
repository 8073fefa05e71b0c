"""The decorators that turn Python into machine code.

`kernel` makes an entry point: called from Python, without the GIL, cached on disk. `helper` and
`inline` make functions that kernels call, with positional arguments. All three differ from plain
Numba in these ways:

- Nothing is allocated or reference-counted: the caller hands in every buffer.
- A computed index is never negative (`a[-1]`, as a literal, works), which saves a fix-up on
  every access. `NUMBA_BOUNDSCHECK=1` catches violations, in vector accesses too.
- Helpers are optimised once, as part of the kernel, and not once more for each literal argument.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numba
from numba.core import compiler, ir, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import LoweringPass, register_pass
from numba.core.registry import cpu_target
from numba.core.typed_passes import AnnotateTypes
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from tercet.runtime.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


class _HelperLibrary(JITCodeLibrary):
    """Keeps a helper as plain IR, to be linked into the kernels that call it."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(_HelperLibrary):
    """Optimises a kernel and its helpers together."""

    _finalize_final_module = JITCodeLibrary._finalize_final_module

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = "internal"
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.Integer):
        return types.uintp
    if isinstance(index, types.BaseTuple) and all(isinstance(i, types.Integer) for i in index):
        return types.UniTuple(types.uintp, len(index))
    return index


@register_pass(mutates_CFG=False, analysis_only=False)
class _PrepareLowering(LoweringPass):
    """Makes computed array indices unsigned, and picks the library to lower into."""

    _name = "tercet_prepare_lowering"

    def __init__(self) -> None:
        LoweringPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for node, signature in list(state.calltypes.items()):
            indexes = isinstance(node, ir.SetItem) or getattr(node, "op", None) == "getitem"
            if indexes and signature and isinstance(signature.args[0], types.Array):
                array, index, *value = signature.args
                del state.calltypes[node]
                state.calltypes[node] = signature.replace(args=(array, _unsigned(index), *value))
        library = _HelperLibrary if state.flags.no_compile else _KernelLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return True


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_PrepareLowering, AnnotateTypes)
        passes.finalize()
        return [passes]


def kernel(function: Function) -> Function:
    """An entry point. It takes C-ordered arrays, numbers and structs, and returns numbers."""
    dispatcher = numba.njit(
        nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False, pipeline_class=_Pipeline
    )(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def _register(function: Function, always_inline: bool) -> Function:
    @functools.cache
    def compiled(arguments: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", always_inline
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compiler.compile_extra(
            *contexts, function, arguments, None, flags, {}, pipeline_class=_Pipeline
        )

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return None if keywords else compiled(tuple(map(types.unliteral, arguments))).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, result.signature, values)

    infer_global(function, types.Function(Template))
    return function


def helper(function: Function) -> Function:
    """A function that kernels call. From Python it stays an ordinary function."""
    return _register(function, always_inline=False)


def inline(function: Function) -> Function:
    """A helper that is always inlined, so that constant arguments specialise its loops."""
    return _register(function, always_inline=True)
