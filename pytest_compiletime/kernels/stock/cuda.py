"""Puts the cache under numba-cuda's `@cuda.jit`, and lets its launches go to the pool."""

from __future__ import annotations

import functools
import sys
from typing import Any

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.precompiling import PrecompileHooks
from pytest_compiletime.kernels.errors import Opaque
from pytest_compiletime.kernels.fingerprint import toolchain
from pytest_compiletime.kernels.fingerprint.walk import Fingerprint
from pytest_compiletime.kernels.frontend import numba_state
from pytest_compiletime.kernels.stock import entries, keys

_DISPATCHER = "numba.cuda.dispatcher"


def install(hooks: PrecompileHooks) -> None:
    """Hook the making of a kernel, which contains its device functions."""
    if not hasattr(sys.modules.get(_DISPATCHER), "_Kernel"):  # the simulator
        return
    note_overload = hooks.uncounted(keys.note_overload)
    with hooks.optional():  # older versions use numba's templates
        hooks.observe("numba.cuda.typing.templates:_OverloadFunctionTemplate._get_impl", after=note_overload)
    hooks.replace(f"{_DISPATCHER}:_Kernel.__init__", functools.partial(_through_folder, hooks))
    hooks.pool(f"{_DISPATCHER}:CUDADispatcher.call", _compile, _instead)


def _through_folder(hooks: PrecompileHooks, original: Function) -> Function:
    @functools.wraps(original)
    def make(kernel: Any, py_func: Any, argtypes: Any, **options: Any) -> None:
        def compile() -> Any:
            original(kernel, py_func, argtypes, **options)
            kernel.library.get_cubin()  # the dispatcher would link next
            return kernel

        vars(kernel).update(vars(entries.load_or_compile(hooks, _Kernel(py_func, argtypes, options), compile)))

    return make


def _compile(call: Function, dispatcher: Any, args: Any, *launch: Any) -> None:
    dispatcher._compile_for_args(*args)


def _instead(*args: Any) -> Function:
    from pytest_compiletime.compilers.device import tally

    return tally.count_launch


class _Kernel(entries.Entry):
    """One signature of a kernel."""

    def __init__(self, function: Any, types: Any, options: dict[str, Any]) -> None:
        super().__init__(f"{function.__module__}.{function.__qualname__}{types} on a GPU", types)
        self._function, self.types, self._options = function, types, options

    def fingerprint(self) -> Fingerprint:
        options = {**self._options, "extensions": None}  # they only prepare a launch's arguments
        if options.pop("link", None):
            raise Opaque("the files that it links")
        major, minor = sys.modules[_DISPATCHER].get_current_device().compute_capability
        parts = {"the target": f"sm_{major}{minor}", **toolchain.versions(), **numba_state.settings()}
        positions = bool(options.get("debug") or options.get("lineinfo"))
        found = keys.of_function(self._function, tuple(self.types), options, parts, positions)
        if found.linked:
            raise Opaque("the files that it links")
        if positions:  # the code names its files
            found.parts["the checkout's path"] = repr(found.files)
        return found

    def reduce(self, result: Any) -> Any:
        if getattr(result, "launch_config_sensitive", False):
            raise Opaque("code that depends on the launch's configuration")
        if result.target_context.enable_nrt:
            raise Opaque("numba's runtime on the device")
        return result._reduce_states() | {"extensions": []}, str(result.type_annotation)

    def rebuild(self, stored: Any) -> Any:
        states, annotation = stored
        kernel = sys.modules[_DISPATCHER]._Kernel._rebuild(**states)
        kernel.py_func, kernel.argtypes, kernel.objectmode = self._function, self.types, False
        kernel.extensions = self._options.get("extensions") or []
        kernel._type_annotation = annotation
        return kernel

    def code(self, stored: Any) -> str:
        return str(stored[0]["codelibrary"].get_asm_str())
