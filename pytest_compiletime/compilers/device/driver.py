"""Loads the stand-in driver, and calls it for the libraries that cannot reach it by themselves."""

from __future__ import annotations

import ctypes
import functools
import os
import re
from typing import Any

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.device import _stub, specs, tally
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.patching.imports import when_imported

_DRIVER_FILE = re.compile(r"libcuda\.so[.\d]*")
_RUNTIME = "cuda.bindings.runtime"
_NOT_SUPPORTED = 801
_ERROR_CHECKS = ("cudaGetLastError", "cudaPeekAtLastError")


def load(arch: Arch, tally_path: str) -> None:
    """Become this process's driver, with one device of this architecture."""
    if not _stub.is_the_driver():
        raise UserError(
            "--compile-timing-dry-run: NVIDIA's driver was loaded before the stand-in could take its place. "
            "Find the plugin or the `filterwarnings` entry whose import starts CUDA, and leave it out of a dry run"
        )
    memory = specs.memory_bytes(arch)
    _stub.describe(specs.name(arch), specs.DRIVER_VERSION, memory, specs.ELAPSED_MILLISECONDS, specs.attributes(arch))
    tally.share(tally_path)
    _take_other_names()
    when_imported(_RUNTIME, _name_runtimes_refusals)
    when_imported(_RUNTIME, _answer_error_checks)


def call(name: str, *arguments: int) -> int:
    """Call a function of the driver with integers and addresses, and return its status, which is 0 for success."""
    return int(getattr(_library(), name)(*map(ctypes.c_size_t, arguments)))


def ask(name: str, *arguments: int) -> int:
    """Call a function whose first parameter is the place for a handle or a count, and return that. It must not fail."""
    answer = ctypes.c_size_t()
    status = call(name, ctypes.addressof(answer), *arguments)
    if status:
        raise RuntimeError(f"{name}: {error_text(status)}")
    return answer.value


def error_text(status: int) -> str:
    """Return the driver's words for a status."""
    text = ctypes.c_char_p()
    call("cuGetErrorString", status, ctypes.addressof(text))
    return (text.value or b"").decode()


@functools.cache
def _take_other_names() -> None:
    """Keep a real driver from code that asks for libcuda.so, or that gives ctypes the path of either file."""
    folder, file = os.path.split(_stub.__file__)
    try:
        ctypes.CDLL(os.path.join(folder, file.replace("_stub", "_alias")))
    except OSError as error:
        raise UserError(
            f"--compile-timing-dry-run: part of the stand-in driver is missing ({error}); reinstall pytest-compiletime"
        ) from None

    def redirected(original: Function) -> Function:
        @functools.wraps(original)
        def open_library(library: Any, name: Any, *args: Any, **kwargs: Any) -> None:
            if name and _DRIVER_FILE.fullmatch(os.path.basename(os.fsdecode(name))):
                name = "libcuda.so.1"
            original(library, name, *args, **kwargs)

        return open_library

    targets.wrap_function("ctypes:CDLL.__init__", redirected)


@functools.cache
def _name_runtimes_refusals() -> None:
    """NVIDIA's runtime gives up on the stand-in without calling it, and says so only in a status that it returns."""

    def counting(name: str, original: Function) -> Function:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            if isinstance(result, tuple) and result[0] == _NOT_SUPPORTED:
                tally.refusal(f"{_RUNTIME}.{name}")
            return result

        return wrapper

    for name, value in list(targets.find(f"{_RUNTIME}:__dict__").items()):
        if name.startswith("cuda") and callable(value) and not isinstance(value, type):
            targets.replace_value(f"{_RUNTIME}:{name}", functools.partial(counting, name))


def _answer_error_checks() -> None:
    """Let code go on that asks the runtime for errors after a launch. The stand-in reports them in the launch."""
    success = targets.find(f"{_RUNTIME}:cudaError_t.cudaSuccess")
    for name in _ERROR_CHECKS:
        targets.replace_value(f"{_RUNTIME}:{name}", lambda original: lambda: (success,))


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(_stub.__file__)
