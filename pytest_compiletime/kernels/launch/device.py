"""Loads a cubin and launches its kernel. It goes to the driver itself, since CuPy would cut a cooperative grid down."""

from __future__ import annotations

import ctypes
import math
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from pytest_compiletime.kernels.errors import NoDeviceError, ToolchainError
from pytest_compiletime.kernels.fingerprint.toolchain import device_arch
from pytest_compiletime.kernels.frontend.linking import Callbacks
from pytest_compiletime.model.arch import Arch

try:
    from cuda.bindings import driver
    from cuda.core import ObjectCode
except ImportError as error:
    raise ToolchainError.missing("cuda-core", error) from error

_DYNAMIC_SHARED = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
_MULTIPROCESSORS = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
_LEGACY_STREAM = 1  # the CUDA Array Interface's name for stream 0


class LoadedKernel:
    """A kernel in the current context. The linked files' callbacks are called as numba-cuda calls them."""

    def __init__(self, name: str, cubin: bytes, symbol: str, arch: Arch, callbacks: Callbacks) -> None:
        self._name = name
        self._arch = arch
        self._code = ObjectCode.from_cubin(cubin)
        kernel = self._checked(driver.cuLibraryGetKernel(self._code.handle, symbol.encode()))
        self._function = self._checked(driver.cuKernelGetFunction(kernel))
        self._shared_bytes = self._checked(driver.cuFuncGetAttribute(_DYNAMIC_SHARED, self._function))
        for setup in callbacks.setup:
            setup(self._code)
        for teardown in callbacks.teardown:
            weakref.finalize(self, teardown, self._code)

    def wait_for(self, streams: Iterable[int], own_stream: int) -> None:
        """Wait for the other streams that may still be writing the arguments."""
        for stream in set(streams) - {own_stream or _LEGACY_STREAM}:
            self._checked(driver.cuStreamSynchronize(stream))

    def launch(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        values: Sequence[bytes],
        shared_bytes: int,
        stream: int,
        cooperative: bool,
    ) -> None:
        """Queue the kernel, with the bytes of each of its parameters."""
        if shared_bytes > self._shared_bytes:
            self._ask_for_shared_memory(shared_bytes)
        parameters = (ctypes.c_char_p * len(values))(*values)
        arguments = (self._function, *grid, *block, shared_bytes, stream, ctypes.addressof(parameters))
        if cooperative:
            self._check_all_resident(math.prod(grid), math.prod(block), shared_bytes)
            self._checked(driver.cuLaunchCooperativeKernel(*arguments))
        else:
            self._checked(driver.cuLaunchKernel(*arguments, 0))

    def _ask_for_shared_memory(self, size: int) -> None:
        """A kernel gets more than 48 KB only if it asks."""
        [status] = driver.cuFuncSetAttribute(self._function, _DYNAMIC_SHARED, size)
        if status:
            raise ValueError(f"cannot launch {self._name}: the device has no {size:,} bytes of shared memory a block")
        self._shared_bytes = size

    def _check_all_resident(self, blocks: int, threads: int, shared_bytes: int) -> None:
        each = self._checked(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(self._function, threads, shared_bytes))
        device = self._checked(driver.cuCtxGetDevice())
        most = each * self._checked(driver.cuDeviceGetAttribute(_MULTIPROCESSORS, device))
        if blocks > most:
            raise ValueError(
                f"cannot launch {self._name} with {blocks:,} blocks: it synchronises the whole grid, "
                f"and the device holds only {most:,} such blocks at once"
            )

    def _checked(self, result: tuple[Any, ...]) -> Any:
        """Return the answer of a call of the driver, or raise its error."""
        status, *answers = result
        if status == driver.CUresult.CUDA_ERROR_NO_BINARY_FOR_GPU:
            raise NoDeviceError(
                f"the kernel was compiled for {self._arch}, and this device is {device_arch()}; "
                "use KernelCompiler(arch=None) to compile for the device"
            )
        if status:
            raise RuntimeError(f"cannot launch {self._name}: the driver answered {status.name}")
        return answers[0] if answers else None
