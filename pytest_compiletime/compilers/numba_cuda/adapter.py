"""The adapter for numba-cuda: kernels and device functions, just in time and ahead of time."""

from __future__ import annotations

import re
import sys
from typing import Any

from pytest_compiletime.compilers.numba import pipeline
from pytest_compiletime.compilers.numba_cuda import sizes
from pytest_compiletime.record import meters
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan

COMPILER = "numba-cuda"
_CUDA = "numba.cuda"
_IR_INSTRUCTION = re.compile(r"^  \S", re.MULTILINE)


def install(hooks: CompilerHooks) -> None:
    """Hook each way in which numba-cuda starts a compilation, and its calls of NVIDIA's compilers."""
    compiler = sys.modules.get(f"{_CUDA}.compiler")
    # The simulator compiles nothing, and the copy inside numba itself runs on numba's own pipeline.
    if compiler is None or f"{_CUDA}.core.compiler" not in sys.modules or "simulator" in str(compiler.__file__):
        return
    pipeline.install(hooks, f"{_CUDA}.core", f"{_CUDA}.typing", f"{_CUDA}.target:CUDATargetContext")

    lock = sys.modules["numba.core.compiler_lock"].global_compiler_lock._lock
    hooks.span(f"{_CUDA}.dispatcher:CUDADispatcher.compile", _jit, lock)
    hooks.span(f"{_CUDA}.dispatcher:CUDADispatcher.compile_device", _device_function)
    hooks.span(f"{_CUDA}.compiler:compile", _ahead_of_time, lock)
    hooks.span(f"{_CUDA}.compiler:compile_all", _ahead_of_time)

    hooks.phase(f"{_CUDA}.descriptor:CUDATypingContext.__init__", "startup", "create contexts")
    hooks.phase(f"{_CUDA}.descriptor:CUDATargetContext.__init__", "startup", "create contexts")
    hooks.phase(f"{_CUDA}.cudadrv.nvvm:NVVM.__init__", "startup", "load NVVM")
    hooks.phase(f"{_CUDA}.cudadrv.nvvm:LibDevice.__init__", "startup", "load NVVM")
    hooks.phase(f"{_CUDA}.cudadrv.nvrtc:get_supported_ccs", "startup", "load NVRTC")
    hooks.observe(f"{_CUDA}.codegen:CUDACodeLibrary.get_asm_strs", _print_ir)
    hooks.observe(f"{_CUDA}.codegen:CUDACodeLibrary.get_ltoir", _print_ir)
    hooks.phase(f"{_CUDA}.cudadrv.nvvm:compile_ir", "codegen", "nvvm", _ir_size)
    hooks.phase(f"{_CUDA}.cudadrv.nvvm:CompilationUnit.verify", "validate", "nvvm verifier", _size_being_compiled)
    hooks.phase(f"{_CUDA}.cudadrv.nvrtc:compile", "codegen", "nvrtc", sizes.cpp_source)
    hooks.phase(f"{_CUDA}.cudadrv.driver:_Linker.complete", "link", "nvjitlink", _link_size)
    hooks.first_use(f"{_CUDA}.cudadrv.driver:Context.create_module_image", "load onto the device")


def _jit(dispatcher: Any, sig: Any) -> OpenSpan | None:
    return pipeline.request(COMPILER, dispatcher.py_func, sig)


def _device_function(dispatcher: Any, args: Any, return_type: Any = None) -> OpenSpan | None:
    return pipeline.request(COMPILER, dispatcher.py_func, args)


def _ahead_of_time(pyfunc: Any, sig: Any, *args: Any, **kwargs: Any) -> OpenSpan | None:
    return pipeline.request(COMPILER, pyfunc, sig)


def _print_ir(*args: Any, **kwargs: Any) -> None:
    # A device function is printed for its first caller only, so this is scaled by size, not by allocations.
    recorder.enter("codegen", "print IR", counted=False)


@meters.uncounted
def _ir_size(llvmir: str | list[str], **options: Any) -> int:
    """Count instructions and not characters, since symbol names carry a counter that grows through the process."""
    modules = [llvmir] if isinstance(llvmir, str) else llvmir
    return sum(len(_IR_INSTRUCTION.findall(text)) for text in modules)


def _size_being_compiled(unit: Any) -> int:
    return sizes.code_generator_input("nvvm")


def _link_size(linker: Any) -> int:
    return sizes.linker_input(linker, "nvvm")
