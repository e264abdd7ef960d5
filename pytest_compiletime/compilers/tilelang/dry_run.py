"""TileLang in a dry run: its questions about the device, its launches, its timer and its autotuner."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import tempfile
import traceback
from typing import Any

import torch

from pytest_compiletime.api import DeviceHooks, Function
from pytest_compiletime.compilers.tilelang import launches

_TUNER = "tilelang.autotuner.tuner"
_DRIVER = "libcuda.so.1"
_MILLISECONDS = 1.0  # what the stand-in gives for any two events
_CUDA = 2  # a type of device, in DLPack
# TVM's numbers for what it can ask of a device. The dict has the driver's number for each plain attribute.
_EXISTS, _COMPUTE_VERSION, _NAME = 0, 4, 5
_DRIVER_ATTRIBUTES = {1: 1, 2: 10, 3: 8, 6: 13, 7: 16, 9: 12, 13: 38}


def install(hooks: DeviceHooks) -> None:
    """Stand in for all that TileLang asks of NVIDIA's runtime library."""
    hooks.replace("tvm.runtime.device:Device._GetDeviceAttr", _answering)
    hooks.replace("tilelang.carver.arch.driver.cuda_driver:get_device_attribute", lambda original: _attribute)
    hooks.replace("tilelang.jit.adapter.base:BaseKernelAdapter._post_init", functools.partial(_not_launching, hooks))
    hooks.replace("tilelang.jit.adapter.libgen:LibraryGenerator.load_lib", _not_initialising)
    hooks.replace("tilelang.contrib.nvcc:get_cuda_library_dirs", _with_a_driver)
    hooks.replace("tilelang.profiler.bench:do_bench", lambda original: _benchmark)
    hooks.replace("tilelang.utils.tensor:torch_assert_close", _as_assertion)
    hooks.replace(f"{_TUNER}:AutoTuner._benchmark_worker_loop", functools.partial(_choosing_the_first, hooks))
    # No candidate may be skipped, and no made-up winner may be left for a real GPU or in the log.
    for name in ("AutoTuner._load_result_from_disk", "AutoTuner._save_result_to_disk", "_init_logger_handlers"):
        hooks.replace(f"{_TUNER}:{name}", lambda original: lambda *args: None)


def _answering(original: Function) -> Function:
    def answer(device: Any, kind: int, index: int, question: int) -> Any:
        if kind == _CUDA and question == _EXISTS:
            return int(index == 0)
        if kind == _CUDA and question == _COMPUTE_VERSION:
            major, minor = torch.cuda.get_device_capability(index)
            return f"{major}.{minor}"
        if kind == _CUDA and question == _NAME:
            return torch.cuda.get_device_name(index)
        if kind == _CUDA and question in _DRIVER_ATTRIBUTES:
            return _attribute(_DRIVER_ATTRIBUTES[question], index)
        return original(device, kind, index, question)

    return answer


def _attribute(attr: int, device_id: int = 0) -> int | None:
    value = ctypes.c_int()
    status = ctypes.CDLL(_DRIVER).cuDeviceGetAttribute(ctypes.byref(value), attr, device_id)
    return None if status else value.value


def _not_launching(hooks: DeviceHooks, original: Function) -> Function:
    def post_init(adapter: Any) -> None:
        original(adapter)
        if is_plain_cuda(getattr(adapter, "target", None)):
            adapter.func = launches.left_out(adapter, hooks.count_launch)

    return post_init


def _not_initialising(original: Function) -> Function:
    """The library of the back end "cython" would ask NVIDIA's runtime for shared memory as soon as it is loaded."""

    def load_lib(generator: Any, *args: Any, **kwargs: Any) -> Any:
        library = original(generator, *args, **kwargs)
        if is_plain_cuda(generator.target):
            library.init = lambda: 0
        return library

    return load_lib


def _with_a_driver(original: Function) -> Function:
    """The back end "cython" links against the driver, which NVIDIA's wheels lack. The stand-in has its soname."""
    folder = tempfile.TemporaryDirectory()
    found = (ctypes.c_char_p * 4)()  # a Dl_info, which begins with the file's path
    ctypes.CDLL(None).dladdr(ctypes.CDLL(_DRIVER).cuInit, found)
    os.symlink(found[0] or b"", os.path.join(folder.name, "libcuda.so"))
    atexit.register(folder.cleanup)
    return lambda *args, **kwargs: [*original(*args, **kwargs), folder.name]


def is_plain_cuda(target: Any) -> bool:
    """Say whether a target is CUDA C++. CuTe DSL compiles only at a launch, and code for the CPU can run."""
    return hasattr(target, "kind") and target.kind.name == "cuda" and "cutedsl" not in target.keys


def _benchmark(fn: Function, *args: Any, quantiles: list[float] | None = None, **kwargs: Any) -> Any:
    fn()
    if quantiles is None or len(quantiles) == 1:
        return _MILLISECONDS
    return [_MILLISECONDS] * len(quantiles)


def assert_with(check: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Call a check under a name that a dry run mutes after a launch."""
    return check(*args, **kwargs)


def _as_assertion(original: Function) -> Function:
    return functools.wraps(original)(lambda *args, **kwargs: assert_with(original, *args, **kwargs))


def _choosing_the_first(hooks: DeviceHooks, original: Function) -> Function:
    """Make each candidate slower than the one before it. In a tie, the race of the compiling threads would choose."""

    def time_candidates(tuner: Any, device: int, candidates: Any, results: Any, *args: Any) -> None:
        reference = None if tuner.profile_args.ref_prog is None else _MILLISECONDS
        for kernel, configuration, position in iter(candidates.get, None):
            try:
                launches.check_fit(getattr(kernel.adapter, "device_mod", None))
                hooks.count_launch()
            except Exception:  # the autotuner would wait for ever for a result that is missing
                results.put((position, configuration, kernel, None, None, "error", traceback.format_exc()))
            else:
                results.put((position, configuration, kernel, _MILLISECONDS + position, reference, None, ""))

    return time_candidates
