"""The device that Warp sees in a dry run. Each public method is named after the native function that it replaces."""

from __future__ import annotations

import ctypes
import itertools
import threading
from typing import Any

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.device import driver, specs, tally
from pytest_compiletime.model.arch import Arch

_CONTEXT = 1
_SUCCESS, _INVALID_VALUE = 0, 1  # as the driver has them
_DEVICE_MEMORY = 3  # of `warp.MemoryKind`
_NOT_CAPTURING = 0
# Only what Python does around these calls matters.
_DO_NOTHING = (
    *("cuda_context_set_stream", "cuda_stream_destroy", "cuda_stream_register", "cuda_stream_unregister"),
    *("cuda_stream_wait_event", "cuda_stream_wait_stream", "cuda_event_record", "cuda_event_destroy"),
    *("cuda_unload_module", "cuda_graph_destroy", "cuda_graph_exec_destroy", "cuda_set_kernel_cluster_attrs"),
    *("cuda_profiler_start", "cuda_profiler_stop", "cuda_device_set_mempool_release_threshold"),
)
_MAKE_A_HANDLE = ("cuda_stream_create", "cuda_event_create", "cuda_load_module", "cuda_get_kernel")
_WAITS = {
    "cuda_context_synchronize": True,
    "cuda_stream_synchronize": True,
    "cuda_event_synchronize": True,
    "cuda_stream_query": _SUCCESS,
    "cuda_event_query": _SUCCESS,
}
_ALLOCATE = ("alloc_device", "alloc_device_default", "alloc_device_async", "alloc_device_managed")
_FREE = ("free_device", "free_device_default", "free_device_async")
_COPIES = {"memcpy_h2d": "cuMemcpyHtoD_v2", "memcpy_d2h": "cuMemcpyDtoH_v2", "memcpy_d2d": "cuMemcpyDtoD_v2"}
# Device memory is host memory here, so the CPU's function serves, without the first argument.
_ON_THE_HOST = ("memtile_device", "array_fill_device", "array_copy_device")

_handles = itertools.count(_CONTEXT + 1)


def new_handle() -> int:
    """Return a number that stands for a stream, a module or the like."""
    return next(_handles)


def address(argument: Any) -> Any:
    """Return a `c_void_p` as the number that it holds. Warp passes either."""
    return argument.value if type(argument) is ctypes.c_void_p else argument


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.stack: list[int | None] = [None]


class Device:
    """Answers the calls that Warp makes of a device. Memory is that of the stand-in driver."""

    def __init__(self, arch: Arch, library: Any) -> None:
        self._library = library
        self._properties = specs.properties(arch)
        self._memory_bytes = specs.memory_bytes(arch)
        self._constants = _constants(arch)
        self._contexts = _Contexts()
        self._captures: dict[int, int] = {}  # the id of each stream's capture in progress
        self._error = b""

    def answer_for(self, name: str) -> Function | None:
        """Return what stands in for a native function, or None if nothing does."""
        if name in self._constants:
            return lambda *args: self._constants[name]
        if name in _DO_NOTHING:
            return lambda *args: True
        if name in _MAKE_A_HANDLE:
            return lambda *args: new_handle()
        if name in _WAITS:
            return lambda *args: _wait(_WAITS[name])
        if name in _ALLOCATE:
            return lambda context, size, *args: _allocate("cuMemAlloc_v2", size)
        if name in _FREE:
            return lambda context, pointer, *args: driver.call("cuMemFree_v2", pointer or 0)
        if name in _COPIES:
            return lambda context, to, source, size, *args: _copy(_COPIES[name], to, source, size)
        if name in _ON_THE_HOST:
            on_host = getattr(self._library, "wp_" + name.replace("_device", "_host"))
            return lambda context, *args: on_host(*args)
        return getattr(self, name, None)

    def get_error_string(self) -> bytes:
        """Say why the last launch was refused, or else what the library's own last error was."""
        error, self._error = self._error, b""
        if error:
            return error
        self._library.wp_get_error_string.restype = ctypes.c_char_p
        return bytes(self._library.wp_get_error_string())

    def alloc_pinned(self, size: int, *args: Any) -> int | None:
        """Allocate pinned host memory."""
        return _allocate("cuMemAllocHost_v2", size)

    def free_pinned(self, pointer: int | None) -> None:
        """Free pinned host memory."""
        driver.call("cuMemFreeHost", pointer or 0)

    def memset_device(self, context: int, pointer: int | None, value: int, size: int, *args: Any) -> bool:
        """Fill device memory with a byte."""
        return driver.call("cuMemsetD8_v2", pointer or 0, value, size) == _SUCCESS

    def cuda_device_get_memory_info(self, ordinal: int, free: Any, total: Any) -> None:
        """Say that all memory is free."""
        for result in (free, total):
            if result is not None:
                ctypes.cast(result, ctypes.POINTER(ctypes.c_size_t))[0] = self._memory_bytes

    def cuda_context_get_current(self) -> int | None:
        """Return this thread's context."""
        return self._contexts.stack[-1]

    def cuda_context_set_current(self, context: int | None) -> None:
        """Replace this thread's context."""
        self._contexts.stack[-1] = context

    def cuda_context_push_current(self, context: int | None) -> None:
        """Make a context current until the next pop."""
        self._contexts.stack.append(context)

    def cuda_context_pop_current(self) -> None:
        """Go back to the context before the last push."""
        self._contexts.stack.pop()

    def cuda_configure_kernel_shared_memory(self, kernel: int, size: int) -> bool:
        """Say whether a block can have this much shared memory."""
        return size <= self._properties["sharedMemPerBlockOptin"]

    def cuda_launch_kernel(
        self,
        context: int,
        kernel: int,
        threads: int,
        max_blocks: int,
        block_dim: int,
        grid_stride: int,
        cluster_dim: int,
        shared_bytes: int,
        *args: Any,
    ) -> int:
        """Count a launch, unless the device would refuse its sizes."""
        fits = self.cuda_configure_kernel_shared_memory(kernel, shared_bytes)
        if not fits:
            tally.add_one(tally.Counter.TOO_LARGE)
        if not fits or block_dim > self._properties["maxThreadsPerBlock"]:
            self._error = b"Warp CUDA error 1: invalid argument (the launch's sizes exceed the device's limits)"
            return _INVALID_VALUE
        tally.count_launch()
        return _SUCCESS

    # A graph holds nothing. What is captured happens at once, and its kernels are built as at any other launch.

    def cuda_graph_begin_capture(self, context: int, stream: int, *args: Any) -> bool:
        """Begin a capture on a stream."""
        self._captures[stream] = new_handle()
        tally.count_launch()  # a captured copy happens too early, so the test's results mean nothing from here on
        return True

    def cuda_graph_end_capture(self, context: int, stream: int, graph: Any) -> bool:
        """End a capture, and give out a graph."""
        self._captures.pop(stream, None)
        return _give_handle(graph)

    def cuda_graph_create_exec(self, context: int, stream: int, graph: int, result: Any) -> bool:
        """Give out a graph that can be launched."""
        return _give_handle(result)

    def cuda_graph_launch(self, graph: int, stream: int) -> bool:
        """Count a launch."""
        tally.count_launch()
        return True

    def cuda_stream_is_capturing(self, stream: int) -> bool:
        """Say whether a capture has begun on a stream."""
        return stream in self._captures

    def cuda_stream_get_capture_id(self, stream: int) -> int:
        """Return the id of a stream's capture."""
        return self._captures.get(stream, _NOT_CAPTURING)


def _constants(arch: Arch) -> dict[str, object]:
    """Return the answer of each function that always gives the same."""
    properties = specs.properties(arch)
    return {
        "cuda_driver_is_initialized": True,
        "cuda_driver_version": specs.DRIVER_VERSION,
        "cuda_device_get_count": 1,
        "cuda_device_get_name": specs.name(arch).encode(),
        "cuda_device_get_arch": 10 * arch.major + arch.minor,
        "cuda_device_get_sm_count": properties["multiProcessorCount"],
        "cuda_device_get_max_shared_memory": properties["sharedMemPerBlockOptin"],
        "cuda_device_get_uuid": None,
        "cuda_device_get_pci_domain_id": 0,
        "cuda_device_get_pci_bus_id": 0,
        "cuda_device_get_pci_device_id": 0,
        "cuda_device_get_primary_context": _CONTEXT,
        "cuda_device_get_pageable_memory_access": 0,
        "cuda_device_get_direct_managed_mem_access_from_host": 0,
        "cuda_device_get_host_native_atomic_supported": 0,
        "cuda_device_get_managed_memory_supported": properties["managedMemory"],
        "cuda_device_get_concurrent_managed_access_supported": properties["concurrentManagedAccess"],
        "cuda_device_is_uva": properties["unifiedAddressing"],
        "cuda_device_is_mempool_supported": 1,
        "cuda_device_is_ipc_supported": 0,
        "cuda_context_get_device_ordinal": 0,
        "cuda_context_is_primary": 1,
        "cuda_context_check": _SUCCESS,
        "cuda_stream_get_priority": 0,
        "cuda_stream_is_blocking": 1,
        "cuda_thread_exchange_capture_mode": 0,
        "cuda_event_elapsed_time": specs.ELAPSED_MILLISECONDS,
        "cuda_pointer_get_memory_kind": _DEVICE_MEMORY,
        "cuda_get_max_shared_memory": properties["sharedMemPerBlockOptin"],
        "cuda_get_kernel_static_shared_memory": 0,
        "cuda_is_peer_access_supported": 1,  # the only peer is the device itself
        "cuda_is_peer_access_enabled": 1,
        "cuda_is_mempool_access_enabled": 1,
    }


def _wait(result: object) -> object:
    tally.count_wait()
    return result


def _allocate(function: str, size: int) -> int | None:
    pointer = ctypes.c_void_p()
    driver.call(function, ctypes.addressof(pointer), max(1, size))
    return pointer.value


def _copy(function: str, to: Any, source: Any, size: int) -> bool:
    addresses = [ctypes.cast(each, ctypes.c_void_p).value or 0 for each in (to, source)]
    return driver.call(function, *addresses, size) == _SUCCESS


def _give_handle(result: Any) -> bool:
    ctypes.cast(result, ctypes.POINTER(ctypes.c_void_p))[0] = new_handle()
    return True
