"""The adapter for CuPy: its translation of Python, its NVRTC and nvcc compiles, and its disk cache."""

from __future__ import annotations

import functools
import re
from typing import Any

from pytest_compiletime.api import Kernel
from pytest_compiletime.compilers import nvidia
from pytest_compiletime.compilers.cupy import ENTRANCE, cache, outlines
from pytest_compiletime.compilers.texts import COMMENT, TOKEN, cuda_target, tokens
from pytest_compiletime.record.hooks import CompilerHooks, begin_device_setup
from pytest_compiletime.record.identity import Identity, call_site, digest, printable
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan
from pytest_compiletime.record.wrappers import unmeasured, with_callbacks

COMPILER = "cupy"
_MODULE = "cupy.cuda.compiler"
_JIT = "cupyx.jit._compile"
_BOUNDS = re.compile(r"__launch_bounds__\s*\([^)]*\)")
_KERNEL = re.compile(r"__global__[^(;{]*?(\w+)\s*\(([^)]*)\)")
_TYPEDEF = re.compile(r"^\s*typedef ([^;\n]+) (\w+);", re.MULTILINE)
_COMPILER = "cupy.cuda.compiler"
# The methods that wait for the driver, by class of `cupy.cuda.function`.
_DRIVER_CALLS = {"Module": ("__init__", "load", "get_function"), "LinkState": ("__init__",)}


def install(hooks: CompilerHooks) -> None:
    """Hook CuPy's compiler module, and point its cache at the cold folder."""
    if hooks.profiling_lines:
        from pytest_compiletime.compilers.cupy import lines

        with hooks.optional():
            lines.install(hooks)
    hooks.span(f"{_MODULE}:_compile_module_with_cache", _module)
    with hooks.optional():  # without it, the compilation begins only with NVRTC's call
        hooks.span(f"{_MODULE}:_compile_using_nvrtc_no_warning", _module)
    hooks.observe(ENTRANCE, _nvrtc, functools.partial(_compiled, hooks))
    hooks.observe(f"{_MODULE}:compile_using_nvcc", _nvcc, functools.partial(_compiled, hooks), elsewhere="processes")
    hooks.phase(f"{_MODULE}:_preprocess", "startup", "probe NVRTC")
    cache.install(hooks)
    hooks.compilation(f"{_JIT}:transpile", _translation, phase="frontend")
    hooks.first_use(f"{_JIT}:_parse_function_object", "read the source")  # `inspect` indexes all modules once
    _hook_device_setup(hooks)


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


def _module(source: str, options: Any = (), *args: Any, name_expressions: Any = None, **kwargs: Any) -> OpenSpan | None:
    if _compiling():
        return None
    span = span_for(source, name_expressions)
    span.options = outlines.given_options(options, kwargs)
    return span


def _nvrtc(program: Any, options: Any = (), *args: Any, **kwargs: Any) -> None:
    if not program.src:  # the probe, which is startup
        return
    if not _compiling():
        recorder.open(span_for(program.src, program.name_expressions))
    recorder.enter("codegen", "nvrtc", tokens(program.src))
    span = recorder.current
    if span is not None:
        _note_compile(span, *options)
        _note_outline(span, program.src, options)
        nvidia.count_unless_cached(span, "libnvrtc", "codegen", program.src, program.name_expressions, options)


def _compiled(hooks: CompilerHooks, result: Any, *args: Any, **kwargs: Any) -> None:
    """Note what the new code uses. NVRTC's comes with its mangled names."""
    hooks.set_resources(result[0] if isinstance(result, tuple) else result)


def _loaded(hooks: CompilerHooks, result: None, module: Any, cubin: bytes) -> None:
    """Note what a module uses, which may have come from the cache or from the driver's linker."""
    hooks.set_resources(cubin)


def _nvcc(source: str, options: Any = (), arch: str | None = None, *args: Any, **kwargs: Any) -> None:
    if not source:  # the probe
        return
    if not _compiling():
        recorder.open(span_for(source))
    recorder.enter("codegen", "nvcc", tokens(source))
    if recorder.current is not None:
        _note_compile(recorder.current, f"sm_{arch}")
        _note_outline(recorder.current, source, options)


@unmeasured
def _note_outline(span: OpenSpan, source: str, options: Any) -> None:
    span.outline = outlines.of_source(source, options)


def _note_compile(span: OpenSpan, *options: str) -> None:
    """Note the target. If the cache had an entry, CuPy has found that it cannot use it."""
    span.target = cuda_target(*options)
    if span.cache == "disk":
        span.cache = "miss"


def _translation(func: Any, attributes: Any, mode: str, in_types: Any, *args: Any, **kwargs: Any) -> Kernel:
    return Kernel(func, f"({', '.join(map(str, in_types))}) to C++")


# Keeps the driver's part of a CuPy compile out of the kernel's cost: making the context, and loading the module.


def _hook_device_setup(hooks: CompilerHooks) -> None:
    """Hook the calls of the driver that CuPy's compiler module makes."""
    hooks.device_setup(f"{_COMPILER}:_get_arch")
    hooks.device_setup(f"{_COMPILER}:_get_arch_for_options_for_nvrtc")  # its answers are kept by current device
    targets.replace_value(f"{_COMPILER}:function", functools.partial(_Functions, hooks))


class _Functions:
    """`cupy.cuda.function`, as CuPy's compiler sees it. Its classes are immutable, so subclasses carry the hooks."""

    def __init__(self, hooks: CompilerHooks, real: Any) -> None:
        self._hooks = hooks
        self._real = real

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._real, name)
        if name in _DRIVER_CALLS and isinstance(found, type):
            return _hooked(self._hooks, found, _DRIVER_CALLS[name])
        return found


@functools.cache
def _hooked(hooks: CompilerHooks, real: type, methods: tuple[str, ...]) -> type:
    members: dict[str, Any] = {"__module__": real.__module__, "__doc__": real.__doc__, "__slots__": ()}
    for name in methods:
        if hasattr(real, name):
            after = functools.partial(_loaded, hooks) if name == "load" else None
            members[name] = with_callbacks(getattr(real, name), "the cupy adapter", begin_device_setup, after)
    return type(real.__name__, (real,), members)
