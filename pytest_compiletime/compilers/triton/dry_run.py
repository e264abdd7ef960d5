"""Triton in a dry run. Our driver object replaces the one that would build a launcher and load cubins."""

from __future__ import annotations

import ctypes
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaDriver

from pytest_compiletime.api import DeviceHooks, Function
from pytest_compiletime.compilers.device import compile_errors, driver, specs, tally
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.record.patching import targets

_AUTOTUNER = "triton.runtime.autotuner:Autotuner"
_FUNCTION = "triton.runtime.jit:JITFunction"
# The driver's numbers for the attributes of a function.
_MOST_THREADS, _STATIC_SHARED, _LOCAL_BYTES, _REGISTERS, _MOST_DYNAMIC_SHARED = 0, 1, 3, 4, 8
_REGISTER_BYTES = 4
_LARGEST_UNSIGNED = 2**32 - 1
_TENSOR_MAP_BYTES = 128


def install(hooks: DeviceHooks) -> None:
    """Give Triton our driver, and have its autotuner find every candidate equally fast."""
    config = targets.find("triton.runtime.driver:driver")
    config._default = _Driver(Arch.parse(hooks.arch))
    config.set_active(config._default)
    # Even where the user has given it a timer. It then picks the first candidate that compiles.
    targets.replace_value(f"{_AUTOTUNER}.do_bench", lambda original: staticmethod(_benchmark))
    targets.replace_value(f"{_AUTOTUNER}.check_disk_cache", lambda original: _tune_without_cache)
    hooks.replace("triton.runtime.jit:create_function_from_signature", _marking_wrong_calls)
    if not hasattr(targets.find(_FUNCTION), "_pack_args"):
        hooks.replace(f"{_FUNCTION}.run", _marking_unknown_keywords)


def _marking_unknown_keywords(original: Function) -> Function:
    """Have a launch with an unknown keyword fail its test. Triton 3.4 has no function of its own for that check."""

    @functools.wraps(original)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except KeyError as error:
            if "specified but unrecognised" in str(error):
                compile_errors.mark(error)
            raise

    return run


def _marking_wrong_calls(make_binder: Function) -> Function:
    """Have a launch that does not fit the kernel's parameters fail its test.

    `compile_checks` cannot name the binder, since Python rejects such a call before the binder has a frame.
    """

    def bind(binder: Function, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return binder(*args, **kwargs)
        except TypeError as error:
            if str(error).startswith(f"{binder.__name__}()"):
                compile_errors.mark(error)
            raise

    return lambda *args, **kwargs: functools.partial(bind, make_binder(*args, **kwargs))


def _benchmark(launch: Callable[[], object], quantiles: Sequence[float] | None = None, **options: Any) -> Any:
    launch()
    if quantiles is None:
        return specs.ELAPSED_MILLISECONDS
    return [specs.ELAPSED_MILLISECONDS] * len(quantiles)


def _tune_without_cache(autotuner: Any, key: Any, configs: Any, tune: Callable[[], None]) -> bool:
    """Neither skip a candidate, nor leave a made-up winner for a real GPU to find."""
    tune()
    return False


class _Utilities:
    """Answers what Triton asks of the C module that it builds for a real driver."""

    def __init__(self, arch: Arch) -> None:
        self.properties = specs.properties(arch)

    def get_device_properties(self, device: int) -> dict[str, int]:
        return {
            "max_shared_mem": self.properties["sharedMemPerBlockOptin"],
            "max_num_regs": self.properties["regsPerBlock"],
            "multiprocessor_count": self.properties["multiProcessorCount"],
            "warpSize": self.properties["warpSize"],
            "sm_clock_rate": self.properties["clockRate"],
            "mem_clock_rate": self.properties["memoryClockRate"],
            "mem_bus_width": self.properties["memoryBusWidth"],
        }

    def load_binary(self, name: str, cubin: bytes, shared: int, device: int) -> tuple[int, int, int, int, int]:
        """Return the handles of the module and the function, and its registers, spills and most threads."""
        image, symbol = ctypes.create_string_buffer(cubin), ctypes.create_string_buffer(name.encode())
        module = driver.ask("cuModuleLoadData", ctypes.addressof(image))
        function = driver.ask("cuModuleGetFunction", module, ctypes.addressof(symbol))

        def attribute(number: int) -> int:
            return driver.ask("cuFuncGetAttribute", number, function)

        if shared > self.properties["sharedMemPerBlock"]:
            most = self.properties["sharedMemPerBlockOptin"] - attribute(_STATIC_SHARED)
            driver.call("cuFuncSetAttribute", function, _MOST_DYNAMIC_SHARED, most)
        spills = attribute(_LOCAL_BYTES) // _REGISTER_BYTES
        return module, function, attribute(_REGISTERS), spills, attribute(_MOST_THREADS)

    def unload_module(self, module: int) -> None:
        pass

    def set_printf_fifo_size(self, size: int) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name.startswith("fill_") and "tma_descriptor" in name:  # only a kernel reads one
            return lambda *args: bytes(_TENSOR_MAP_BYTES)
        raise tally.refusal(f"Triton's {name}")


class _Launcher:
    """Launches through the stand-in driver, which checks the sizes. The kernel's arguments are not needed."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._metadata = metadata

    def __call__(self, x: int, y: int, z: int, stream: int, function: int, *arguments: Any) -> None:
        if x * y * z <= 0:  # Triton leaves such a launch out
            return
        metadata = self._metadata
        grid = [min(operator.index(size), _LARGEST_UNSIGNED) for size in (x * metadata.num_ctas, y, z)]
        block = metadata.num_warps * metadata.target.warp_size, 1, 1
        launch = "cuLaunchCooperativeKernel" if metadata.launch_cooperative_grid else "cuLaunchKernel"
        status = driver.call(launch, function, *grid, *block, metadata.shared, 0, 0)
        if status:
            raise RuntimeError(f"Triton Error [CUDA]: {driver.error_text(status)}")


class _Driver(CudaDriver):  # type: ignore[misc]
    def __init__(self, arch: Arch) -> None:
        self._arch = arch
        self.utils = _Utilities(arch)
        self.launcher_cls = _Launcher

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", 10 * self._arch.major + self._arch.minor, self.utils.properties["warpSize"])

    def get_device_capability(self, device: int = 0) -> tuple[int, int]:
        return self._arch.major, self._arch.minor

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: int) -> None:
        pass

    def get_current_stream(self, device: int = 0) -> int:
        return 0

    def get_benchmarker(self) -> Any:
        return _benchmark

    def get_empty_cache_for_benchmark(self) -> None:
        pass

    def clear_cache(self, cache: None) -> None:
        pass
