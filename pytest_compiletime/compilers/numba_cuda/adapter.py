"""The adapter for numba-cuda: kernels and device functions, just in time and ahead of time."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any

from pytest_compiletime.compilers import nvidia
from pytest_compiletime.compilers.numba import pipeline
from pytest_compiletime.compilers.numba_cuda import ADAPTER, ENTRANCE, sizes
from pytest_compiletime.compilers.texts import cuda_target
from pytest_compiletime.model import support
from pytest_compiletime.record import meters, native
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan

COMPILER = "numba-cuda"
_CUDA = "numba.cuda"
_COMPILE = f"{_CUDA}.dispatcher:CUDADispatcher.compile"

_NVJITLINK = "libnvJitLink"
_WARM_UP_ARCHITECTURE = "sm_90"  # every CUDA 12 and 13 has it, and the tables serve all the others too
_EMPTY_KERNEL = b".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }\n"
# With a driver, the first kernel's compile starts it and makes the context. Each kernel is then loaded.
_DEVICE_SETUP = (
    "cudadrv.driver:Driver.ensure_initialized",
    "cudadrv.devices:_Runtime.get_or_create_context",
    "cudadrv.driver:Context.create_module_image",
    "cudadrv.driver:CudaPythonModule.get_function",
    "cudadrv.driver:CudaPythonModule.setup",
)


def install(hooks: CompilerHooks) -> None:
    """Hook each way in which numba-cuda starts a compilation, and its calls of NVIDIA's compilers."""
    compiler = sys.modules.get(f"{_CUDA}.compiler")
    if compiler is None or "simulator" in str(compiler.__file__):  # it compiles nothing
        return
    if getattr(sys.modules[_CUDA], "implementation", None) != "NVIDIA":
        hooks.refuse(support.not_recorded("numba's built-in numba.cuda", f"{COMPILER} {ADAPTER.oldest}"))
        return
    if hooks.profiling_lines:  # first, so that these wrappers are inside those that open spans
        from pytest_compiletime.compilers.numba import lines

        with hooks.optional():
            lines.install(hooks, f"{_CUDA}.core", f"{_CUDA}.lowering", f"{_CUDA}.codegen:CUDACodeLibrary")
    pipeline.install(hooks, f"{_CUDA}.core", f"{_CUDA}.typing", f"{_CUDA}.target:CUDATargetContext")

    lock = sys.modules["numba.core.compiler_lock"].global_compiler_lock._lock
    # First, so that this wrapper is inside the one that opens the span.
    hooks.observe(_COMPILE, after=functools.partial(_compiled, hooks))
    hooks.span(_COMPILE, _jit, lock)
    hooks.span(f"{_CUDA}.dispatcher:CUDADispatcher.compile_device", _device_function)
    hooks.span(f"{_CUDA}.compiler:compile", _ahead_of_time, lock)
    with hooks.optional():  # numba-cuda 0.20 has no such way to compile
        hooks.span(f"{_CUDA}.compiler:compile_all", _ahead_of_time)

    hooks.phase(f"{_CUDA}.descriptor:CUDATypingContext.__init__", "startup", "create contexts")
    hooks.phase(f"{_CUDA}.descriptor:CUDATargetContext.__init__", "startup", "create contexts")
    hooks.phase(f"{_CUDA}.cudadrv.nvvm:NVVM.__init__", "startup", "load NVVM")
    hooks.phase(f"{_CUDA}.cudadrv.nvvm:LibDevice.__init__", "startup", "load NVVM")
    hooks.phase(f"{_CUDA}.cudadrv.nvrtc:get_supported_ccs", "startup", "load NVRTC")
    library = sys.modules[f"{_CUDA}.codegen"].CUDACodeLibrary
    to_ptx = "get_asm_strs" if hasattr(library, "get_asm_strs") else "get_asm_str"  # as in numba-cuda 0.20
    hooks.observe(f"{_CUDA}.codegen:CUDACodeLibrary.{to_ptx}", _print_ir)
    hooks.observe(f"{_CUDA}.codegen:CUDACodeLibrary.get_ltoir", _print_ir)
    hooks.observe(ENTRANCE, functools.partial(_nvvm, hooks))
    with hooks.optional():  # without it, the verifier is part of NVVM's pass
        hooks.phase(f"{_CUDA}.cudadrv.nvvm:CompilationUnit.verify", "validate", "nvvm verifier", _size_being_compiled)
    hooks.observe(f"{_CUDA}.cudadrv.nvrtc:compile", functools.partial(_nvrtc, hooks))
    hooks.observe(f"{_CUDA}.cudadrv.driver:_Linker.complete", functools.partial(_link, hooks))
    for target in _DEVICE_SETUP:
        hooks.device_setup(f"{_CUDA}.{target}")


def _jit(dispatcher: Any, sig: Any) -> OpenSpan | None:
    return pipeline.request(COMPILER, dispatcher.py_func, sig, dispatcher.targetoptions)


def _compiled(hooks: CompilerHooks, kernel: Any, *args: Any, **kwargs: Any) -> None:
    span = hooks.open_span
    if span is not None and not span.tentative:
        hooks.unmeasured(_note_cubin)(hooks, kernel.library)


def _note_cubin(hooks: CompilerHooks, library: Any) -> None:
    """Take the cubin that was linked or loaded, since asking for one might link again. Linked files add kernels."""
    for cubin in library._cubin_cache.values():
        hooks.set_resources(getattr(cubin, "code", cubin), {library._entry_name: library._entry_name})


def _device_function(dispatcher: Any, args: Any, return_type: Any = None) -> OpenSpan | None:
    return pipeline.request(COMPILER, dispatcher.py_func, args, dispatcher.targetoptions)


def _ahead_of_time(pyfunc: Any, sig: Any, *args: Any, **kwargs: Any) -> OpenSpan | None:
    return pipeline.request(COMPILER, pyfunc, sig)


def _print_ir(*args: Any, **kwargs: Any) -> None:
    # A device function is printed for its first caller only, so this is scaled by size, not by allocations.
    recorder.enter("codegen", "print IR", counted=False)


@meters.uncounted
def _ir_size(llvmir: str | list[str]) -> int:
    """Count instructions and not characters, since symbol names carry a counter that grows through the process."""
    modules = [llvmir] if isinstance(llvmir, str) else llvmir
    # An instruction is a line that is indented by exactly two spaces.
    return sum(text.count("\n  ") - text.count("\n   ") for text in modules)


def _size_being_compiled(unit: Any) -> int:
    return sizes.code_generator_input("nvvm")


def _nvvm(hooks: CompilerHooks, llvmir: str | list[str], **options: Any) -> None:
    if recorder.current is not None:
        hooks.begin_pass("codegen", "nvvm", _ir_size(llvmir))
        hooks.set_target(cuda_target(options.get("arch")))
        native.count_in(hooks.open_span, "libnvvm", "codegen", "validate")


def _nvrtc(hooks: CompilerHooks, src: str, name: str, cc: Any, *args: Any, **kwargs: Any) -> None:
    hooks.begin_pass("codegen", "nvrtc", sizes.cpp_source(src))
    nvidia.count_unless_cached(hooks.open_span, "libnvrtc", "codegen", src, cc)


def _link(hooks: CompilerHooks, linker: Any) -> None:
    if recorder.current is None:
        return
    hooks.begin_pass("link", "nvjitlink", sizes.linker_input(linker, "nvvm"))
    hooks.set_target(cuda_target(linker.arch))
    if hooks.compiling and native.HAVE_COUNTER:
        hooks.unmeasured(_count_nvjitlink)(hooks.open_span, linker)


def _count_nvjitlink(span: OpenSpan, linker: Any) -> None:
    _warm_up_nvjitlink()
    inputs = [each.code for each in linker._object_codes]
    nvidia.count_unless_cached(span, _NVJITLINK, "link", linker.arch, inputs)


@functools.cache
def _warm_up_nvjitlink() -> None:
    """Load nvJitLink and link an empty kernel. Its first link sets up tables, at a third of a small link's work."""
    driver = sys.modules[f"{_CUDA}.cudadrv.driver"]
    if not driver._have_nvjitlink() or not native.attach(_NVJITLINK):
        return
    # The user's own link will report whatever is wrong with the library.
    with contextlib.suppress(Exception):
        options = driver.LinkerOptions(arch=_WARM_UP_ARCHITECTURE, no_cache=True)
        with contextlib.closing(driver.Linker(driver.ObjectCode.from_ptx(_EMPTY_KERNEL), options=options)) as linker:
            linker.link("cubin")
