"""The adapter for numba on the CPU."""

from __future__ import annotations

import functools
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from numba.core.compiler_lock import global_compiler_lock

from pytest_compiletime.compilers.numba import pipeline
from pytest_compiletime.model.spans import UFUNC_LOOP_SUFFIX
from pytest_compiletime.record import cpus, meters, native
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan

COMPILER = "numba"
_LIBRARY = "numba.core.codegen:CPUCodeLibrary"
_UFUNC = "numba.np.ufunc"
_LLVM = "libllvmlite"
_LLVM_PHASES = ("optimize", "link", "codegen")

# IR instructions, by code library: its own, those of the module that was added last, and those with its callees'.
_own_size: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
_last_size: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
_linked_size: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
_looped: WeakSet[Any] = WeakSet()  # the libraries whose ufunc loop has been built


def install(hooks: CompilerHooks) -> None:
    """Hook each way in which numba starts a compilation, and its calls of LLVM."""
    if hooks.profiling_lines:  # first, so that these wrappers are inside those that open spans
        from pytest_compiletime.compilers.numba import declared, lines

        with hooks.optional():
            lines.install(hooks, "numba.core", "numba.core.lowering", _LIBRARY)
            lines.install_loops(hooks)
        declared.install(hooks)
    pipeline.install(hooks, "numba.core", "numba.core.typing", "numba.core.base:BaseContext")

    entry_points: dict[str, Any] = {
        "numba.core.dispatcher:Dispatcher.compile": _jit,
        "numba.core.dispatcher:LiftedLoop.compile": _lifted,
        "numba.core.dispatcher:LiftedWith.compile": _lifted,
        "numba.core.ccallback:CFunc.compile": _cfunc,
        f"{_UFUNC}.ufuncbuilder:UFuncDispatcher.compile": _ufunc,
        f"{_UFUNC}.dufunc:DUFunc._compile_for_argtys": _dynamic_ufunc,
        f"{_UFUNC}.ufuncbuilder:UFuncBuilder.build": _loop,
        f"{_UFUNC}.ufuncbuilder:GUFuncBuilder.build": _loop,
        f"{_UFUNC}.parallel:ParallelUFuncBuilder.build": _loop,
        f"{_UFUNC}.parallel:ParallelGUFuncBuilder.build": _loop,
        "numba.stencils.stencil:StencilFunc._stencil_wrapper": _stencil,
    }
    for target, describe in entry_points.items():
        hooks.span(target, describe, lock=global_compiler_lock._lock)
    with hooks.optional():  # without these, the same work is counted as `other`
        hooks.phase(f"{_UFUNC}.wrappers:build_ufunc_wrapper", "lowering", "ufunc loop")
        hooks.phase(f"{_UFUNC}.wrappers:build_gufunc_wrapper", "lowering", "ufunc loop")
    hooks.phase(f"{_UFUNC}.parallel:_launch_threads", "startup", "start threads")

    # LLVM runs in the middle of the lowering pass.
    hooks.observe(f"{_LIBRARY}.add_ir_module", _add_module)
    hooks.phase(f"{_LIBRARY}._optimize_functions", "optimize", "function passes", _size_added)
    hooks.phase(f"{_LIBRARY}.finalize", "link", "link modules", _size_with_callees)
    hooks.phase(f"{_LIBRARY}._optimize_final_module", "optimize", "module passes", _size_with_callees)
    hooks.observe("numba.core.codegen:JITCodeLibrary._finalize_specific", _emit)
    hooks.first_use(f"{_LIBRARY}._get_module_for_linking", "copy callee")
    hooks.cache_fill("llvmlite.binding.executionengine:ExecutionEngine._find_module_ptr")


def _jit(dispatcher: Any, sig: Any) -> OpenSpan | None:
    return pipeline.request(COMPILER, dispatcher.py_func, sig, dispatcher.targetoptions, inherits=True)


def _cfunc(cfunc: Any) -> OpenSpan | None:
    return pipeline.request(COMPILER, cfunc._pyfunc, cfunc._sig)


def _lifted(dispatcher: Any, sig: Any) -> OpenSpan:
    span = pipeline.span_for(COMPILER, dispatcher.py_func, sig, " lifted")
    span.tentative = True
    return span


def _ufunc(dispatcher: Any, sig: Any, locals: Any = None, **options: Any) -> OpenSpan | None:
    return pipeline.request(COMPILER, dispatcher.py_func, sig, {**dispatcher.targetoptions, **options})


def _dynamic_ufunc(ufunc: Any, argtys: Any, return_type: Any = None) -> OpenSpan | None:
    return _ufunc(ufunc._dispatcher, argtys)


def _loop(builder: Any, result: Any, *args: Any) -> OpenSpan:
    span = pipeline.span_for(COMPILER, builder.py_func, result.signature, UFUNC_LOOP_SUFFIX)
    # Each new signature rebuilds the loops of all earlier ones, so repeats follow the order of the tests.
    span.counted = result.library not in _looped
    _looped.add(result.library)
    return span


def _stencil(stencil: Any, result: Any, sigret: Any, ret: Any, typemap: Any, calls: Any, *args: Any) -> OpenSpan | None:
    caller = recorder.current
    if caller is not None and caller.compiler is not None:
        return None
    return pipeline.span_for(COMPILER, stencil.kernel_ir.func_id.func, args)


@meters.uncounted
def _note_llvm(library: Any) -> None:
    """Count LLVM's allocations in the open compilation, and note the CPU that it compiles for."""
    span = recorder.current
    if span is not None and span.compiler == COMPILER and not span.target and not recorder.in_phase("startup"):
        span.target = _target(library.codegen)
        native.count_in(span, _LLVM, *_LLVM_PHASES)


@functools.cache
def _target(codegen: Any) -> str:
    """Return the CPU's name and a digest of its features. A code generator keeps those that it was made with."""
    _, host, features = codegen.magic_tuple()
    name = getattr(codegen, "_cpu_name", "host")  # only one that compiles ahead of time has its own
    if name == "host":
        name = host
    return cpus.cpu(name or "generic", features.split(","))


def _add_module(library: Any, module: Any) -> None:
    _note_llvm(library)
    size = _last_size[library] = pipeline.instructions(module)
    _own_size[library] = _own_size.get(library, 0) + size


def _size_added(library: Any, module: Any) -> int:
    return _last_size.pop(library, 0)


@meters.uncounted
def _size_with_callees(library: Any) -> int:
    """Return the IR instructions before optimisation, which no order of tests changes, or 0 if a callee was loaded."""
    if library not in _linked_size:
        reached, pending = {library}, [library]
        while pending:
            fresh = set(pending.pop()._linking_libraries) - reached
            reached |= fresh
            pending += fresh
        if any(each not in _own_size and each._disable_inspection for each in reached):
            _linked_size[library] = 0
        else:
            _linked_size[library] = sum(_own_size.get(each, 0) for each in reached)
    return _linked_size[library]


def _emit(library: Any) -> None:
    _note_llvm(library)
    if not library._disable_inspection:  # else it is object code from the cache, and there is nothing to generate
        recorder.enter("codegen", "machine code", _size_with_callees(library))
