"""The adapter for cuda.core: each `Program` that is compiled, each `Linker`, and the program cache."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Iterable
from types import FrameType
from typing import Any

from pytest_compiletime.api import Function, Hooks
from pytest_compiletime.compilers import driver_cache
from pytest_compiletime.compilers.cuda_core import BACKEND, CACHE_VARIABLE, programs
from pytest_compiletime.compilers.cuda_core.programs import Source
from pytest_compiletime.compilers.texts import cuda_target

_CORE = "cuda.core"
# These packages compile through cuda.core, and their own adapters record that.
_RECORDED_ELSEWHERE = ("numba", "numba_cuda", "numba_cuda_mlir")
_OUR_CALLERS = ("pytest_compiletime.kernels", "pytest_compiletime.compilers.numba", __name__)
_WRAPPERS = "pytest_compiletime.record"
# By language. PTX goes to the linker. NVVM's allocations are not counted, so it has a phase of its own.
_PASSES = {"c++": ("codegen", "nvrtc"), "nvvm": ("lowering", "nvvm")}
_WARM_UP_ARCHITECTURE = "sm_90"  # every CUDA 12 and 13 has it
_EMPTY_CPP = 'extern "C" __global__ void empty() {}'
_EMPTY_PTX = ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }\n"


class _Libraries:
    are_prepared = False


def install(hooks: Hooks) -> None:
    """Hook the two classes and the cache."""
    if not hasattr(sys.modules[_CORE], "Program"):  # before 0.5 it has only `cuda.core.experimental`
        return

    def bound(callback: Function) -> Function:
        return functools.partial(callback, hooks)

    hooks.observe(f"{_CORE}:Program.__init__", bound(_make_program))
    hooks.observe(f"{_CORE}:Linker.__init__", bound(_make_linker))
    hooks.observe(f"{_CORE}:Linker.link", bound(_begin_link), bound(_note_result))
    module, _, name = BACKEND.partition(":")
    if hasattr(sys.modules.get(module), name):
        hooks.observe(BACKEND, bound(_begin_backend))
        hooks.cache(f"{_CORE}:Program.compile", bound(_cache_state))
        with hooks.optional():
            hooks.replace(f"{_CORE}.utils:FileStreamProgramCache.__init__", bound(_keeping_cold))
    else:  # a version with no cache
        hooks.observe(f"{_CORE}:Program.compile", bound(_begin_backend))
    hooks.observe(f"{_CORE}:Program.compile", bound(_begin_compile), bound(_note_result))


def _is_users() -> bool:
    """Say whether the code that is making a program or a linker is neither another compiler nor our own."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith(_WRAPPERS):
            return module.partition(".")[0] not in _RECORDED_ELSEWHERE and not module.startswith(_OUR_CALLERS)
        frame = frame.f_back
    return True


def _make_program(
    hooks: Hooks, program: Any, code: Any = None, code_type: Any = None, options: Any = None, *rest: Any, **more: Any
) -> None:
    if not _is_users() or not isinstance(code, str | bytes | bytearray):  # cuda.core will reject any other code
        return
    language = str(getattr(code_type, "value", code_type)).lower()
    source = Source(bytes(code) if isinstance(code, bytearray) else code, language, options)
    programs.sources[program] = source
    if language == "ptx":
        _begin_linker_step(hooks, source, "codegen")


def _make_linker(hooks: Hooks, linker: Any, *inputs: Any, options: Any = None, **more: Any) -> None:
    if _is_users() and inputs and all(isinstance(each, sys.modules[_CORE].ObjectCode) for each in inputs):
        source = programs.sources[linker] = Source(inputs, "", options)
        _begin_linker_step(hooks, source, "codegen")


def _begin_link(hooks: Hooks, linker: Any, *args: Any, **kwargs: Any) -> None:
    if linker in programs.sources:
        _begin_linker_step(hooks, programs.sources[linker], "link")


def _begin_linker_step(hooks: Hooks, source: Source, phase: str) -> None:
    """nvJitLink assembles PTX as soon as it is given it, and does the rest when it is asked to link."""
    outline = programs.outline_of(source)
    kernel = programs.kernel_of(source, outline, "from ptx" if source.language else "linked")
    hooks.begin_compilation(kernel, step=phase, last=phase == "link")
    _note_options(hooks, source)
    _prepare_to_count(hooks)
    hooks.begin_pass(phase, "nvjitlink", outline.size)


def _begin_compile(
    hooks: Hooks, program: Any, target_type: Any = None, name_expressions: Any = (), *args: Any, **kwargs: Any
) -> None:
    source = programs.sources.get(program)
    if source is None:
        return
    if source.language == "ptx":
        _begin_linker_step(hooks, source, "link")
        return
    outline = programs.outline_of(source, _names_in(name_expressions))
    target = getattr(target_type, "value", target_type)
    hooks.begin_compilation(programs.kernel_of(source, outline, f"to {target}"))
    _note_options(hooks, source)
    if kwargs.get("cache") is not None:
        hooks.begin_pass("cache", "load and save")


def _names_in(name_expressions: Any) -> Iterable[str | bytes]:
    """Leave an iterator unread, and anything that is no name for cuda.core to reject."""
    if not isinstance(name_expressions, list | tuple | set):
        return ()
    return [name for name in name_expressions if isinstance(name, str | bytes)]


def _begin_backend(hooks: Hooks, program: Any, *args: Any, **kwargs: Any) -> None:
    source = programs.sources.get(program)
    if source is not None and source.language in _PASSES:
        size = hooks.unmeasured(programs.outline_of)(source).size
        _prepare_to_count(hooks)
        hooks.begin_pass(*_PASSES[source.language], size)


def _prepare_to_count(hooks: Hooks) -> None:
    """Have NVRTC and nvJitLink load and set up their tables, and count their allocations from then on."""
    if _Libraries.are_prepared:
        return
    _Libraries.are_prepared = True
    if driver_cache.is_on():  # it may answer in their place, and nothing would tell us
        return
    with hooks.observed_block(functools.partial(hooks.begin_pass, "startup", "warm up NVRTC and nvJitLink")):
        if _compiles(_EMPTY_CPP, "c++"):
            hooks.count_native("libnvrtc", "codegen")
        if _compiles(_EMPTY_PTX, "ptx"):
            hooks.count_native("libnvJitLink", "codegen", "link")


def _compiles(code: str, language: str) -> bool:
    core = sys.modules[_CORE]
    try:
        with warnings.catch_warnings(action="ignore"):
            core.Program(code, language, core.ProgramOptions(arch=_WARM_UP_ARCHITECTURE)).compile("cubin")
    except Exception:  # the user may not need this library
        return False
    return True


def _note_options(hooks: Hooks, source: Source) -> None:
    options = programs.given_options(source)
    hooks.set_target(cuda_target(options.pop("arch", "")))
    for name, value in options.items():
        hooks.add_option(name, value)


def _note_result(hooks: Hooks, result: Any, maker: Any, *args: Any, **kwargs: Any) -> None:
    if maker in programs.sources:
        hooks.set_resources(result.code)
        outline = hooks.unmeasured(programs.outline_of)(programs.sources[maker])
        hooks.unmeasured(programs.note_result)(result.code, outline)


def _cache_state(hooks: Hooks, result: Any, program: Any, *args: Any, cache: Any = None, **kwargs: Any) -> str | None:
    source = programs.sources.get(program)
    if cache is None or source is None or source.language == "ptx":  # PTX is assembled before the cache is asked
        return None
    is_in_memory = isinstance(cache, sys.modules[f"{_CORE}.utils"].InMemoryProgramCache)
    if not is_in_memory:
        hooks.set_cached()
    if hooks.ran("codegen", "lowering"):
        return "miss"
    return "memory" if is_in_memory else "disk"


def _keeping_cold(hooks: Hooks, original: Function) -> Function:
    @functools.wraps(original)
    def make_cache(cache: Any, path: Any = None, **options: Any) -> None:
        chosen = None if path is None else os.fspath(path)
        original(cache, hooks.cold_folder(CACHE_VARIABLE, chosen) or path, **options)

    return make_cache
