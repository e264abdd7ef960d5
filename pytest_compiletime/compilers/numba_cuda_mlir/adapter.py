"""The adapter for numba-cuda-mlir: its own copy of numba's frontend, then MLIR, NVVM and nvJitLink."""

from __future__ import annotations

import functools
import importlib
import re
from typing import Any

from pytest_compiletime.compilers.numba import pipeline
from pytest_compiletime.compilers.numba_cuda import sizes
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan
from pytest_compiletime.record.wrappers import unmeasured

COMPILER = "numba-cuda-mlir"
_MLIR = "numba_cuda_mlir"
_NUMBA = f"{_MLIR}.numba_cuda"
_DISPATCHER = f"{_MLIR}.descriptor:MLIRDispatcher"
_BACK_END = f"{_MLIR}.mlir_optimization"
# An indented line that is no label or closing brace. Locations and debug records have no such line of their own.
_OPERATION = re.compile(r"^ +[^ }^]", re.MULTILINE)
_FOR_LINKING = " for linking"
# Of these two ways to generate code, each compilation takes one.
_CODEGEN_PASSES = ("LLVM 7 and nvvm", "translate to LLVM")


def install(hooks: CompilerHooks) -> None:
    """Hook the compiler's pipeline, its native phases, its one-time costs and its entry points."""
    pipeline.install(hooks, f"{_NUMBA}.core", f"{_NUMBA}.typing", f"{_NUMBA}.core.base:BaseContext")
    hooks.observe(f"{_MLIR}.mlir_compiler:compile_mlir", functools.partial(_begin_pipeline, hooks))
    hooks.observe(f"{_MLIR}.caching:MLIRCache.load_overload", after=functools.partial(_loaded, hooks))
    transformed = functools.partial(_transformed, hooks)
    hooks.phase(f"{_MLIR}.mlir_compiler:apply_ast_transforms", "frontend", "AST transforms", after=transformed)

    hooks.phase(f"{_BACK_END}:optimize", "optimize", "MLIR passes", after=functools.partial(_optimized, hooks))
    hooks.phase(f"{_BACK_END}:run_pre_codegen_patterns", "lowering", "pre-codegen patterns")
    hooks.phase(f"{_BACK_END}:_call_llvm70_capi", "codegen", "LLVM 7 and nvvm", _module_size)
    hooks.phase(f"{_BACK_END}:_prepare_llvm_ir", "codegen", "translate to LLVM", _module_size)
    for function in ("_compile_to_ptx", "_compile_to_ltoir"):
        hooks.phase(f"{_BACK_END}:{function}", "codegen", "nvvm")
    hooks.phase(f"{_NUMBA}.cudadrv.nvvm:CompilationUnit.verify", "validate", "nvvm verifier", _size_being_compiled)
    hooks.phase(f"{_NUMBA}.cudadrv.nvrtc:compile", "codegen", "nvrtc", sizes.cpp_source)
    hooks.phase(f"{_NUMBA}.cudadrv.driver:_Linker.complete", "link", "nvjitlink", _link_size)

    hooks.phase(f"{_MLIR}.descriptor:MLIRTarget.ensure_initialized", "startup", "load registries")
    for context in ("MLIRTypingContext", "MLIRTargetContext"):
        hooks.phase(f"{_MLIR}.descriptor:{context}.__init__", "startup", "create contexts")
        hooks.phase(f"{_MLIR}.descriptor:{context}.refresh", "startup", "load registries")
    hooks.phase(f"{_MLIR}.tools:get_gpu_compute_capability", "startup", "find the device")
    for target in ("_get_llvm70_capi", "_get_nvvm_ir_version"):
        hooks.phase(f"{_BACK_END}:{target}", "startup", "load NVVM")
    hooks.phase(f"{_NUMBA}.cudadrv.nvvm:LibDevice.__init__", "startup", "load NVVM")
    hooks.phase(f"{_MLIR}.tools:get_cuda_runtime_version", "startup", "load NVRTC")
    hooks.phase(f"{_NUMBA}.cudadrv.driver:_Linker._get_linker_options", "startup", "load nvJitLink")
    hooks.first_use(f"{_DISPATCHER}._apply_shared_memory_carveout", "load onto the device")

    # A launch compiles wholly under this lock. So must the rest, or threads would count their waits for the GIL.
    lock = importlib.import_module(f"{_NUMBA}.core.compiler_lock").global_compiler_lock._lock
    for method in ("_compile_public", "_compile_impl", "_compile_device_callee"):
        hooks.span(f"{_DISPATCHER}.{method}", _request, lock)
    hooks.span(f"{_MLIR}.compiler:compile_mlir", _request, lock)


def _request(subject: Any = None, *args: Any, **kwargs: Any) -> OpenSpan | None:
    subject = kwargs.get("pyfunc", subject)
    return pipeline.request(COMPILER, getattr(subject, "py_func", subject), ())


def _begin_pipeline(hooks: CompilerHooks, pyfunc: Any, return_type: Any, args: Any, targetoptions: Any) -> None:
    request = pipeline.request(COMPILER, pyfunc, args)
    if request is not None:
        recorder.open(request)
    # A callee is compiled twice: to learn its type, and again under the symbol that its callers link to.
    span = recorder.current
    is_callee = span is not None and span.parent is not None and span.parent.compiler == COMPILER
    has_symbol = (targetoptions.get("abi_info") or {}).get("abi_name")
    _set_signature(hooks, args, _FOR_LINKING if is_callee and has_symbol else "")
    recorder.enter("frontend", "pipeline")


def _loaded(hooks: CompilerHooks, result: Any, *args: Any, **kwargs: Any) -> None:
    if result is not None:
        _set_signature(hooks, result.signature.args)
        _note_cubin(hooks, result)


def _set_signature(hooks: CompilerHooks, arguments: Any, suffix: str = "") -> None:
    """Name the open span. Only now are the types final, since a launch applies annotations and literals to them."""
    span = hooks.open_span
    if span is not None:
        span.identify = pipeline.span_for(COMPILER, span.subject, arguments, suffix).identify
        span.tentative = False


def _transformed(hooks: CompilerHooks, result: Any, *args: Any, **kwargs: Any) -> None:
    if hooks.open_span is not None:
        hooks.open_span.subject = result[0]  # or the pipeline would take the new function for another kernel


@unmeasured
def _size(*modules: Any) -> int:
    return sum(len(_OPERATION.findall(str(module))) for module in modules)


def _module_size(module: Any, *args: Any, **kwargs: Any) -> int:
    size: int = _size(module)
    return size


def _optimized(hooks: CompilerHooks, result: None, cres: Any) -> None:
    # These passes inline every call and then clean up, so the input alone would say too little.
    if recorder.current is not None:
        recorder.add_size(_size(cres.metadata["mlir_module_str"], cres.metadata["mlir_module_optimized"]))
        _note_cubin(hooks, cres)


def _note_cubin(hooks: CompilerHooks, cres: Any) -> None:
    hooks.set_resources(cres.metadata.get("cubin") or b"")


def _size_being_compiled(unit: Any) -> int:
    return sizes.code_generator_input(*_CODEGEN_PASSES)


def _link_size(linker: Any) -> int:
    return sizes.linker_input(linker, *_CODEGEN_PASSES)
