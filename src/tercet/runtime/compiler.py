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
import gc
from collections.abc import Callable
from typing import Any

import numba
from numba.core import compiler, ir, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import LoweringPass, PassManager, register_pass
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from tercet.runtime.cache import KernelCache


class _HelperLibrary(JITCodeLibrary):
    """Keeps a helper as plain IR, to be linked into the kernels that call it."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def add_linking_library(self, library: Any) -> None:
        super().add_linking_library(library)
        if type(library) is _HelperLibrary:
            self._linking_libraries += dict.fromkeys(library._linking_libraries)

    def finalize(self) -> None:
        self._finalized = True


class _KernelLibrary(_HelperLibrary):
    """Links a kernel with all its helpers, and optimises them together."""

    def finalize(self) -> None:
        module = self._final_module
        exported = {function.name for function in self.get_defined_functions()}
        libraries = dict.fromkeys(self._linking_libraries)
        for library in libraries:
            if type(library) is _HelperLibrary:
                module.link_in(library._final_module, preserve=True)
        for library in libraries:  # Numba's own are linked only where something calls them
            if type(library) is not _HelperLibrary:
                module.link_in(library._get_module_for_linking(), preserve=True)
        for function in self.get_defined_functions():
            if function.name not in exported:
                function.linkage = "internal"
        module.verify()
        passes, builder = self._codegen._module_pass_manager()
        passes.run(module, builder)
        self._finalize_final_module()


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
    """Numba's passes, less those for reference counts, array expressions and closures."""

    def define_pipelines(self) -> list[Any]:
        passes = PassManager("tercet")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.DeadBranchPrune,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            _PrepareLowering,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(step)
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        # Compiling makes millions of objects that stay alive, which the collector would rescan.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """An entry point. It takes C-ordered arrays, numbers and structs, and returns numbers."""
    dispatcher = numba.njit(
        nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False, pipeline_class=_Pipeline
    )(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def _register[Function: Callable[..., Any]](function: Function, always_inline: bool) -> Function:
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


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that kernels call. From Python it stays an ordinary function."""
    return _register(function, always_inline=False)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that is always inlined, so that constant arguments specialise its loops."""
    return _register(function, always_inline=True)
