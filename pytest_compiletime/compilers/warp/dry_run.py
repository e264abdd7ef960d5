"""Warp in a dry run. Its native library reaches the GPU through NVIDIA's runtime, which refuses the stand-in driver.

So the library's functions for the device are replaced one by one. Those that build code, and those for the CPU, stay.
"""

from __future__ import annotations

import functools
import re
from typing import Any

from pytest_compiletime.api import DeviceHooks, Function
from pytest_compiletime.compilers.device import tally
from pytest_compiletime.compilers.warp import modules
from pytest_compiletime.compilers.warp.device import Device, address, new_handle
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.record.patching import targets

_PREFIX = "wp_"
_NEEDS_A_DEVICE = re.compile(
    r"cuda_(?!compile_|toolkit_version)|.*_device|.*_pinned|memcpy_(?!h2h)|deterministic_|get_error_string"
)
# These run kernels of Warp's own, which were compiled with the library.
_ALGORITHMS = re.compile(
    r"(array_(inner|sum|scan)|bsr|bvh|deterministic|hash_grid|mesh|radix_sort|runlength|segmented_sort)_\w+_device"
)


def install(hooks: DeviceHooks) -> None:
    """Give Warp's library a stand-in device as soon as Warp loads it."""
    if modules.context().runtime is not None:
        raise RuntimeError("it was initialised before the dry run began")
    arch = Arch.parse(hooks.arch)
    targets.wrap_function(f"{modules.CONTEXT}:Runtime.load_dll", functools.partial(_with_device, arch))


def _with_device(arch: Arch, original: Function) -> Function:
    @functools.wraps(original)
    def load_dll(*args: Any, **kwargs: Any) -> Any:
        library = original(*args, **kwargs)
        if hasattr(library, "wp_cuda_launch_kernel"):  # the other library is Clang
            return _Library(library, Device(arch, library))
        return library

    return load_dll


class _Library:
    """Takes the place of Warp's native library. Warp assigns `argtypes` to each function, so each is a plain one."""

    def __init__(self, library: Any, device: Device) -> None:
        self._library = library
        self._device = device

    def __getattr__(self, symbol: str) -> Any:
        function = getattr(self._library, symbol)
        name = symbol.removeprefix(_PREFIX)
        if symbol.startswith(_PREFIX) and _NEEDS_A_DEVICE.match(name):
            function = _plain_function(symbol, self._answer_for(name))
        vars(self)[symbol] = function  # so that the same one is found next time
        return function

    def _answer_for(self, name: str) -> Function:
        answer = self._device.answer_for(name)
        if answer is not None:
            return answer
        if "_destroy_" in name or name.endswith("_size"):  # nothing was made, and nothing needs room to work in
            return lambda *args: 1
        if _ALGORITHMS.fullmatch(name):
            return _pretend_to_run
        return functools.partial(_refuse, name)


def _plain_function(symbol: str, answer: Function) -> Function:
    def function(*args: Any) -> Any:
        return answer(*map(address, args))

    function.__name__ = symbol
    return function


def _pretend_to_run(*args: Any) -> int:
    """Count a launch. The result serves as a sign of success, and as the id of a new mesh or the like."""
    tally.count_launch()
    return new_handle()


def _refuse(name: str, *args: Any) -> None:
    raise tally.refusal(f"Warp's {name}")
