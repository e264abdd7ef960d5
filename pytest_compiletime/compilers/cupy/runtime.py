"""The CUDA runtime as CuPy's wrapper of it presents it, on top of the stand-in driver.

NVIDIA's own runtime is linked into CuPy, and works only with the undocumented parts of a real driver.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

from cupy_backends.cuda.api import runtime

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.device import driver, specs, tally
from pytest_compiletime.model.arch import Arch

_TO_HOST = 2
_COPY_OF_KIND = {1: "cuMemcpyHtoD_v2", _TO_HOST: "cuMemcpyDtoH_v2", 3: "cuMemcpyDtoD_v2"}
_MEMORY_TYPE, _DEVICE_POINTER, _HOST_POINTER, _IS_MANAGED = 2, 3, 4, 8  # attributes of a pointer
_UNREGISTERED, _MANAGED = 0, 3  # types of memory
_NO_DEVICE = -2
_DO_NOTHING = (
    *("eventDestroy", "eventRecord", "memAdvise", "memPrefetchAsync", "profilerStart", "profilerStop"),
    *("streamDestroy", "streamWaitEvent", "freeArray", "destroyTextureObject", "destroySurfaceObject"),
)
# The arrays behind textures hold nothing, so a copy to or from one is like a launch: it has no result.
_NEW_TEXTURE = ("mallocArray", "malloc3DArray", "createTextureObject", "createSurfaceObject")
_TEXTURE_COPIES = (
    *("memcpy2DToArray", "memcpy2DToArrayAsync", "memcpy2DFromArray", "memcpy2DFromArrayAsync"),
    *("memcpy3D", "memcpy3DAsync"),
)


def functions(arch: Arch) -> dict[str, Function]:
    """Return what takes the place of each function of `cupy.cuda.runtime`, by name."""
    limits: dict[int, int] = {}
    found: dict[str, Function] = {
        "_ensure_context": functools.partial(_set_device, 0),
        "driverGetVersion": lambda: specs.DRIVER_VERSION,
        "getDevice": lambda: 0,
        "getDeviceCount": lambda: 1,
        "setDevice": _set_device,
        "getDeviceProperties": functools.partial(_properties, arch),
        "deviceGetAttribute": _attribute,
        "deviceGetPCIBusId": lambda device: "0000:00:00.0",
        "deviceGetByPCIBusId": lambda pci_bus_id: 0,
        "deviceCanAccessPeer": lambda device, peerDevice: 0,
        "deviceGetLimit": lambda limit: limits.get(limit, 1024),
        "deviceSetLimit": limits.__setitem__,
        "deviceSynchronize": lambda: _call("cuCtxSynchronize"),
        "memGetInfo": lambda: (specs.memory_bytes(arch), specs.memory_bytes(arch)),
        "malloc": functools.partial(_allocate, "cuMemAlloc_v2"),
        "mallocAsync": functools.partial(_allocate, "cuMemAlloc_v2"),
        "mallocManaged": functools.partial(_allocate, "cuMemAllocManaged"),
        "hostAlloc": functools.partial(_allocate, "cuMemAllocHost_v2"),
        "hostRegister": lambda ptr, size, flags: _call("cuMemHostRegister_v2", ptr, size),
        "hostUnregister": lambda ptr: _call("cuMemHostUnregister", ptr),
        "free": _free,
        "freeAsync": _free,
        "freeHost": _free,
        "memcpy": _copy,
        "memcpyAsync": _copy,
        "memcpy2D": _copy_rows,
        "memcpy2DAsync": _copy_rows,
        "memset": _fill,
        "memsetAsync": _fill,
        "pointerGetAttributes": _pointer_attributes,
        "pointerGetMemoryType": lambda ptr: _pointer_attributes(ptr).type,
        "streamCreate": _new_stream,
        "streamCreateWithFlags": _new_stream,
        "streamCreateWithPriority": _new_stream,
        "streamGetFlags": _stream_flags,
        "streamGetPriority": lambda stream: 0,
        "streamIsCapturing": lambda stream: False,
        "streamSynchronize": lambda stream: _call("cuStreamSynchronize"),
        "streamQuery": _query,
        "streamAddCallback": lambda stream, callback, arg, flags=0: callback(stream, 0, arg),
        "launchHostFunc": lambda stream, callback, arg: callback(arg),
        "_launchHostFuncUnmanaged": lambda stream, pair: pair[0](pair[1]),
        "eventCreate": _new_event,
        "eventCreateWithFlags": _new_event,
        "eventSynchronize": lambda event: _call("cuEventSynchronize"),
        "eventQuery": _query,
        "eventElapsedTime": lambda start, end: specs.ELAPSED_MILLISECONDS,
    }
    found |= dict.fromkeys(_DO_NOTHING, lambda *args, **kwargs: None)
    found |= dict.fromkeys(_NEW_TEXTURE, lambda *args, **kwargs: 1)
    found |= dict.fromkeys(_TEXTURE_COPIES, lambda *args, **kwargs: tally.count_launch())
    return found


def _call(name: str, *arguments: int) -> None:
    # The runtime and the driver number these errors alike.
    runtime.check_status(driver.call(name, *arguments))


def _ask(name: str, *arguments: int) -> int:
    """Call a function whose first parameter is the place for its answer."""
    answer = ctypes.c_size_t()
    _call(name, ctypes.addressof(answer), *arguments)
    return answer.value


def _set_device(device: int) -> None:
    _call("cuCtxSetCurrent", _ask("cuDevicePrimaryCtxRetain", device))


def _attribute(attrib: int, device: int) -> int:
    return ctypes.c_int(_ask("cuDeviceGetAttribute", attrib, device)).value  # it may be negative


def _properties(arch: Arch, device: int) -> dict[str, Any]:
    uuid = ctypes.create_string_buffer(16)
    _call("cuDeviceGetUuid_v2", ctypes.addressof(uuid), device)
    return {
        **specs.properties(arch),
        **{name: tuple(sizes.values()) for name, sizes in specs.SIZES.items()},
        "name": specs.name(arch).encode(),
        "totalGlobalMem": specs.memory_bytes(arch),
        "uuid": uuid.raw,
        "luid": b"",  # only Windows has one
        "luidDeviceNodeMask": 0,
        "cooperativeMultiDeviceLaunch": False,
    }


def _allocate(function: str, size: int, *args: int, **kwargs: int) -> int:
    if size == 0:
        return 0
    return _ask(function, size)


def _free(ptr: int, stream: int = 0) -> None:
    _call("cuMemFree_v2", ptr)


def _copy(dst: int, src: int, size: int, kind: int, stream: int = 0) -> None:
    if kind == _TO_HOST:
        tally.note_read()
    _call(_COPY_OF_KIND.get(kind, "cuMemcpy"), dst, src, size)


def _copy_rows(
    dst: int, dpitch: int, src: int, spitch: int, width: int, height: int, kind: int, stream: int = 0
) -> None:
    for row in range(height):
        _copy(dst + row * dpitch, src + row * spitch, width, kind)


def _fill(ptr: int, value: int, size: int, stream: int = 0) -> None:
    _call("cuMemsetD8_v2", ptr, value % 256, size)


def _pointer_attributes(ptr: int) -> Any:
    def attribute(number: int) -> int:
        return _ask("cuPointerGetAttribute", number, ptr)

    if driver.call("cuMemGetAddressRange_v2", 0, 0, ptr):
        return runtime.PointerAttributes(_NO_DEVICE, 0, ptr, _UNREGISTERED)
    kind = _MANAGED if attribute(_IS_MANAGED) else attribute(_MEMORY_TYPE)
    return runtime.PointerAttributes(0, attribute(_DEVICE_POINTER), attribute(_HOST_POINTER), kind)


def _new_stream(flags: int = 0, priority: int = 0) -> int:
    return _ask("cuStreamCreate", flags)


def _stream_flags(stream: int) -> int:
    flags = ctypes.c_uint()
    _call("cuStreamGetFlags", stream, ctypes.addressof(flags))
    return flags.value


def _new_event(flags: int = 0) -> int:
    return _ask("cuEventCreate", flags)


def _query(handle: int) -> int:
    _call("cuStreamQuery")
    return 0
