"""CuPy with no driver: `RawKernel.compile` and `RawModule.compile` run NVRTC, through CuPy's own cache."""

from __future__ import annotations

import functools
import inspect
import re
import threading
from typing import Any

from cupy._core import core
from cupy.cuda import compiler, nvrtc, runtime

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.standins import target
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.patching import targets

_UNEXPOSED = ("translate_cucomplex", "jitify")  # arguments that the classes take, but do not show
_SETTINGS = ("code", "options", "backend", "enable_cooperative_groups", "name_expressions", *_UNEXPOSED)
_ALL_HEADERS = {"use_bundled_headers": True, "use_toolkit_headers": True}  # since CuPy 14.3, only when asked
_COMPLEX_HEADER = re.compile(r'#\s*include\s*[<"]cuComplex\.h[>"]')


class _Compiling(threading.local):
    now = False


_compiling = _Compiling()


@functools.cache
def _has_device() -> bool:
    # Asked at the first compile, not at import: starting the driver early would break a later fork.
    try:
        return bool(runtime.getDeviceCount())
    except runtime.CUDARuntimeError:
        return False


class _Unloaded:
    """Takes the place of a loaded module, for the length of one compile. It can launch nothing."""

    def _set_mapping(self, mapping: Any) -> None:
        self.mapping = mapping

    def load(self, cubin: bytes) -> None:
        self.cubin = cubin
        CompilerHooks("cupy").set_resources(cubin)  # the adapter sees only the loads of a real module


class _Functions:
    """`cupy.cuda.function`, as CuPy's compiler sees it."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return _Unloaded if name == "Module" and _compiling.now else getattr(self._real, name)


def _compile(state: dict[str, Any], arch: Arch, log_stream: Any) -> None:
    """Compile a raw kernel or module, given its settings, through CuPy's cache."""
    arch.check([divmod(number, 10) for number in nvrtc.getSupportedArchs()])
    source = state["code"]
    if state["translate_cucomplex"]:
        source = _COMPLEX_HEADER.sub("#include <cupy/cuComplex_bridge.h>", source)
    header_options = _ALL_HEADERS if hasattr(core, "add_cupy_include_dirs") else {}
    _compiling.now = True
    try:
        compiler._compile_module_with_cache(
            source,
            core.assemble_cupy_compiler_options(tuple(state["options"])),
            arch=f"{arch.major}{arch.minor}",
            backend=state["backend"],
            enable_cooperative_groups=state["enable_cooperative_groups"],
            name_expressions=state["name_expressions"],
            log_stream=log_stream,
            jitify=bool(state["jitify"]),
            **header_options,
        )
    finally:
        _compiling.now = False


def _with_compile(real: Any) -> Any:
    """Return a subclass whose `compile` needs no driver. CuPy's classes are immutable, and ask the driver from C."""
    built: set[str] = set()

    class StandsFor(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real) if cls is stand_in else super().__instancecheck__(instance)

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        real.__init__(self, *args, **kwargs)
        self._unexposed = {name: kwargs.get(name) for name in _UNEXPOSED}

    def compile(self: Any, log_stream: Any = None) -> None:
        arch = target()
        if arch is None or _has_device() or self.code is None:
            real.compile(self, log_stream)
            return
        state = {name: getattr(self, name, None) for name in _SETTINGS} | vars(self).get("_unexposed", {})
        # CuPy keeps each module for the process, and so do we, or a repeat would show as a cache load.
        key = repr((arch, state, log_stream))
        if key not in built:
            _compile(state, arch, log_stream)
            built.add(key)

    members = {"__init__": __init__, "compile": compile, "__module__": "cupy", "__doc__": real.__doc__}
    stand_in = StandsFor(real.__name__, (real,), members)
    return stand_in


def _without_device_memo(original: Function) -> Function:
    """Bypass CuPy's memo during our compiles, since it is kept by device and so asks the driver."""
    plain = inspect.unwrap(original)

    @functools.wraps(original)
    def wrapper(*args: Any) -> Any:
        if _compiling.now:
            return plain(*args)
        return original(*args)

    return wrapper


def install(hooks: CompilerHooks) -> None:
    """Stand in for the device in CuPy, in each compile that finds no real one."""
    hooks.replace("cupy.cuda.compiler:_get_arch_for_options_for_nvrtc", _without_device_memo)
    targets.replace_value("cupy.cuda.compiler:function", _Functions)
    targets.replace_value("cupy:RawKernel", _with_compile)
    targets.replace_value("cupy:RawModule", _with_compile)
