"""The adapter for CuPy: its NVRTC compiles and its disk cache."""

from __future__ import annotations

import functools
import os
import re
import sys
from typing import Any

from pytest_compiletime.compilers import architectures, nvidia
from pytest_compiletime.compilers.cupy import device
from pytest_compiletime.compilers.texts import COMMENT, TOKEN, tokens
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.identity import Identity, call_site, digest, printable
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan

COMPILER = "cupy"
_MODULE = "cupy.cuda.compiler"
_BOUNDS = re.compile(r"__launch_bounds__\s*\([^)]*\)")
_KERNEL = re.compile(r"__global__[^(;{]*?(\w+)\s*\(([^)]*)\)")
_TYPEDEF = re.compile(r"^\s*typedef ([^;\n]+) (\w+);", re.MULTILINE)


def install(hooks: CompilerHooks) -> None:
    """Hook CuPy's compiler module, and point its cache at the cold folder."""
    hooks.span(f"{_MODULE}:_compile_module_with_cache", _module)
    hooks.span(f"{_MODULE}:_compile_using_nvrtc_no_warning", _module)
    hooks.observe(f"{_MODULE}:_NVRTCProgram.compile", _nvrtc)
    hooks.phase(f"{_MODULE}:compile_using_nvcc", "codegen", "nvcc", _source_size)
    hooks.phase(f"{_MODULE}:_preprocess", "startup", "probe NVRTC")
    hooks.phase("cupy.cuda._compiler_cache:DiskKernelCacheBackend.load", "cache", "load")
    hooks.cache("cupy.cuda._compiler_cache:DiskKernelCacheBackend.load", _cache_state)
    hooks.phase("cupy.cuda._compiler_cache:DiskKernelCacheBackend.save", "cache", "save")
    device.install(hooks)

    # If CuPy was imported before the plugin was, it has not seen the cold cache yet.
    backend = sys.modules[_MODULE]._kernel_cache_backend
    folder = hooks.cold_folder("CUPY_CACHE_DIR")
    if folder is not None and hasattr(backend, "_cache_dir"):
        backend._cache_dir = os.environ.get("CUPY_CACHE_DIR", folder)
        os.makedirs(backend._cache_dir, exist_ok=True)


def span_for(source: str, names: Any = None) -> OpenSpan:
    """Return a span for compiling CUDA C++ source. `names` are the kernels that were asked for, if any were."""
    file, line = call_site(("cupy", "cupyx"))
    return OpenSpan(COMPILER, functools.partial(_identify, source, names, file, line))


def _identify(source: str, names: Any, file: str | None, line: int | None) -> Identity:
    """Read the kernel's name and parameters from its source, since CuPy does not pass them down."""
    text = _BOUNDS.sub("", COMMENT.sub(" ", source))
    kernels = _KERNEL.findall(text)
    name = "+".join(sorted(names or {kernel for kernel, _ in kernels})) or "<module>"
    signature = ""
    if len(kernels) == 1:
        [(_, parameters)] = kernels
        signature = f"({' '.join(parameters.split())})"
    # CuPy's own kernels are specialised through typedefs.
    typedefs = [f"{alias}={meaning}" for meaning, alias in _TYPEDEF.findall(text)]
    if typedefs:
        signature += f" [{', '.join(typedefs)}]"
    source_digest = digest(TOKEN.findall(text))
    return Identity(printable(name), printable(signature), file, line, source_digest, internal=name.startswith("cupy_"))


def _compiling() -> bool:
    span = recorder.current
    return span is not None and span.compiler == COMPILER


def _module(source: str, *args: Any, name_expressions: Any = None, **kwargs: Any) -> OpenSpan | None:
    return None if _compiling() else span_for(source, name_expressions)


def _nvrtc(program: Any, options: Any = (), *args: Any, **kwargs: Any) -> None:
    if not program.src:  # the probe, which is startup
        return
    if not _compiling():
        recorder.open(span_for(program.src, program.name_expressions))
    recorder.enter("codegen", "nvrtc", tokens(program.src))
    span = recorder.current
    if span is not None:
        span.target = architectures.cuda(*options)
        nvidia.count_unless_cached(span, "libnvrtc", "codegen", program.src, program.name_expressions, options)


def _source_size(source: str, *args: Any, **kwargs: Any) -> int:
    return tokens(source)


def _cache_state(payload: bytes | None, *args: Any, **kwargs: Any) -> str:
    return "miss" if payload is None else "disk"
