"""What a CUDA build adds to `torch._C`. On top of it, PyTorch's own `torch.cuda` works unchanged."""

from __future__ import annotations

import functools
import importlib
import itertools
import types
import uuid
from collections.abc import Callable
from typing import Any

import torch

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.device import specs, tally
from pytest_compiletime.compilers.torch.dry_run import backend
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.record.patching import targets

_C = torch._C
_GPU = torch.device("cuda", 0)
_CUDA_VERSION = 13000  # that a CPU build claims
_DO_NOTHING = (
    *("_cuda_init", "_cuda_emptyCache", "_cuda_ipc_collect", "_cuda_sleep", "_cuda_clearCublasWorkspaces"),
    *("_cuda_resetAccumulatedMemoryStats", "_cuda_setMemoryFraction", "_cuda_set_sync_debug_mode", "_host_emptyCache"),
    *(
        "_cuda_set_cudnn_benchmark_limit",
        "_set_cached_tensors_enabled",
        "_accelerator_emptyCache",
        "_accelerator_resetAccumulatedStats",
    ),
)
_BETWEEN_DEVICES = ("_scatter", "_gather", "_broadcast", "_broadcast_coalesced")
# PyTorch's names for CuPy's
_PROPERTIES = {
    "major": "major",
    "minor": "minor",
    "L2_cache_size": "l2CacheSize",
    "clock_rate": "clockRate",
    "is_integrated": "integrated",
    "is_multi_gpu_board": "isMultiGpuBoard",
    "max_threads_per_block": "maxThreadsPerBlock",
    "max_threads_per_multi_processor": "maxThreadsPerMultiProcessor",
    "memory_bus_width": "memoryBusWidth",
    "memory_clock_rate": "memoryClockRate",
    "multi_processor_count": "multiProcessorCount",
    "pci_bus_id": "pciBusID",
    "pci_device_id": "pciDeviceID",
    "pci_domain_id": "pciDomainID",
    "regs_per_multiprocessor": "regsPerMultiprocessor",
    "shared_memory_per_block": "sharedMemPerBlock",
    "shared_memory_per_block_optin": "sharedMemPerBlockOptin",
    "shared_memory_per_multiprocessor": "sharedMemPerMultiprocessor",
    "warp_size": "warpSize",
}


class _Stream(torch.Stream):  # type: ignore[misc]
    priority = 0

    def __new__(cls, priority: int = 0, stream_ptr: int | None = None, **identity: int) -> Any:
        if stream_ptr is not None:
            identity = {"stream_id": stream_ptr, "device_index": 0, "device_type": _Stream(0).device_type}
        return super().__new__(cls, **identity) if identity else super().__new__(cls, _GPU)

    @property
    def cuda_stream(self) -> int:
        return int(self.stream_id)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, 0


class _Event(torch.Event):  # type: ignore[misc]
    def __new__(cls, enable_timing: bool = False, **options: bool) -> Any:
        return super().__new__(cls, _GPU, enable_timing=enable_timing)

    @property
    def cuda_event(self) -> int:
        return int(self.event_id)

    def elapsed_time(self, end: _Event) -> float:
        return specs.ELAPSED_MILLISECONDS


class _Graph:
    """Runs what it captures at once, which compiles its kernels. A replay does nothing, so results are made up."""

    captures = 0

    def __new__(cls, *args: Any) -> Any:
        return super().__new__(cls)

    def capture_begin(self, pool: Any = None, **options: Any) -> None:
        tally.count_launch()
        _Graph.captures += 1
        self._pool = pool or _new_pool()

    def capture_end(self) -> None:
        _Graph.captures -= 1

    def replay(self) -> None:
        tally.count_launch()

    def pool(self) -> Any:
        return self._pool

    def reset(self, *args: Any) -> None:
        pass

    instantiate = register_generator_state = enable_debug_mode = reset

    def raw_cuda_graph(self, *args: Any) -> None:
        raise tally.refusal("the nodes of a CUDA graph")

    raw_cuda_graph_exec = debug_dump = raw_cuda_graph


class _CudaDeviceProperties(types.SimpleNamespace):
    """Dynamo takes an instance of the class with this name for a constant."""

    __hash__ = object.__hash__  # type: ignore[assignment]


class _CUuuid(uuid.UUID):
    pass


_pools = itertools.count(1)


def _new_pool() -> tuple[int, int]:
    return 0, next(_pools)


def install(arch: Arch, keep_from_dynamo: Callable[[Function], None]) -> None:
    """Put our members into `torch._C`, and into the modules that have copied its own."""
    for name in [name for name in vars(_C) if name.startswith("_cuda_")]:  # a CUDA build's
        del vars(_C)[name]
    functions = _functions(arch)
    for name, function in functions.items():
        if isinstance(function, types.FunctionType):
            keep_from_dynamo(function)
        vars(_C)[name] = function
    vars(_C).update(_has_cuda=True, _has_cudnn=False)
    vars(_C).update(_CudaStreamBase=_Stream, _CudaEventBase=_Event, _CUDAGraph=_Graph)
    vars(_C)["__getattr__"] = _missing_member
    torch.version.cuda = torch.version.cuda or f"{_CUDA_VERSION // 1000}.0"

    properties = _properties(arch)
    runtime = _Refusing("torch.cuda.cudart()")
    vars(runtime)["cudaMemGetInfo"] = functions["_accelerator_getMemoryInfo"]
    vars(torch.cuda).update(
        _CudaDeviceProperties=_CudaDeviceProperties,
        _cudart=runtime,
        _exchange_device=_exchange_device,
        _maybe_exchange_device=lambda index: _exchange_device(index),  # Dynamo needs the two to differ
        _is_in_bad_fork=lambda: False,
        _device_count_nvml=lambda: 1,  # NVML would tell of the machine's real GPUs
        _get_pynvml_handler=_Refusing("NVML"),
        memory_summary=_Refusing("torch.cuda.memory_summary"),
        _get_device_properties=lambda index: properties,
        default_generators=(torch.Generator(_GPU),),
    )
    for module in (torch.cuda.streams, torch.cuda.graphs):  # their classes derive from those of `torch._C`
        copied = [name for name, value in vars(torch.cuda).items() if _is_from(module, value)]
        importlib.reload(module)
        vars(torch.cuda).update({name: getattr(module, name) for name in copied})
    marks = ("rangePushA", "rangePop", "rangeStartA", "rangeEnd", "markA", "deviceRangeStart", "deviceRangeEnd")
    torch.cuda.nvtx._nvtx = types.SimpleNamespace(**dict.fromkeys(marks, lambda *args: 0))
    _stand_in_for_storages()
    _stand_in_for_tensor_types()


def _is_from(module: types.ModuleType, value: object) -> bool:
    return isinstance(value, type | types.FunctionType) and value.__module__ == module.__name__


def _functions(arch: Arch) -> dict[str, Function]:
    functions: dict[str, Function] = {name: lambda *args, **kwargs: None for name in _DO_NOTHING}
    return functions | {
        "_cuda_getDeviceCount": lambda: 1,
        "_cuda_getDevice": lambda: 0,
        "_cuda_setDevice": _exchange_device,
        "_cuda_exchangeDevice": _exchange_device,
        "_cuda_maybeExchangeDevice": _exchange_device,
        "_cuda_hasPrimaryContext": lambda index: True,
        "_cuda_canDeviceAccessPeer": lambda index, peer: False,
        "_cuda_getArchFlags": lambda: f"sm_{arch.major}{arch.minor}",
        "_cuda_getCompiledVersion": lambda: _CUDA_VERSION,
        "_cuda_synchronize": lambda: tally.count_wait(),
        "_cuda_get_sync_debug_mode": lambda: 0,
        "_cuda_get_cudnn_benchmark_limit": lambda: 10,
        "_cuda_getCurrentStream": lambda index: _identity(_C._accelerator_getStream(0)),
        "_cuda_getDefaultStream": lambda index: _identity(_Stream(stream_ptr=0)),
        "_cuda_getStreamFromExternal": lambda pointer, index: _identity(_Stream(stream_ptr=pointer)),
        "_cuda_getCurrentRawStream": lambda index: _C._accelerator_getStream(0).stream_id,
        "_cuda_setStream": lambda **identity: _C._accelerator_setStream(torch.Stream(**identity)),
        "_cuda_isCurrentStreamCapturing": lambda: _Graph.captures > 0,
        "_graph_pool_handle": _new_pool,
        "_cuda_getAllocatorBackend": lambda: "native",
        "_cuda_cudaCachingAllocator_is_enabled": lambda: True,
        "_cuda_isHistoryEnabled": lambda: False,
        "_cuda_memoryStats": _memory_statistics,
        "_cuda_resetPeakMemoryStats": _reset_peak,
        "_cuda_resetPeakHostMemoryStats": lambda: None,
        "_accelerator_isAllocatorInitialized": lambda: True,
        "_accelerator_getDeviceStats": _memory_statistics,
        "_accelerator_resetPeakStats": _reset_peak,
        "_accelerator_getMemoryInfo": functools.partial(_free_and_total, arch),
    }


def _missing_member(name: str) -> Function:
    """Return what stands for any other function of a CUDA build."""
    if name.startswith("_cuda_") or name in _BETWEEN_DEVICES:
        return _Refusing(f"torch._C.{name}")
    raise AttributeError(f"module 'torch._C' has no attribute {name!r}")


class _Refusing:
    """Stops the test when it is called, or when one of its members is."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise tally.refusal(self._name)

    def __getattr__(self, name: str) -> _Refusing:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Refusing(f"{self._name}.{name}")


def _exchange_device(index: int) -> int:
    if index > 0:
        raise RuntimeError("CUDA error: invalid device ordinal")
    return 0 if index == 0 else -1


def _identity(stream: Any) -> tuple[int, int, int]:
    return stream.stream_id, stream.device_index, stream.device_type


def _properties(arch: Arch) -> Any:
    device = specs.properties(arch)
    return _CudaDeviceProperties(
        name=specs.name(arch),
        gcnArchName=specs.name(arch),
        total_memory=specs.memory_bytes(arch),
        uuid=_CUuuid(int=0),
        **{ours: device[theirs] for ours, theirs in _PROPERTIES.items()},
    )


def _memory_statistics(index: int) -> dict[str, Any]:
    held = {"all": {"current": backend.counter("allocated_bytes").value, "peak": backend.counter("peak_bytes").value}}
    return dict.fromkeys(("allocated_bytes", "active_bytes", "requested_bytes", "reserved_bytes"), held)


def _reset_peak(index: int) -> None:
    backend.counter("peak_bytes").value = backend.counter("allocated_bytes").value


def _free_and_total(arch: Arch, index: int) -> tuple[int, int]:
    total = specs.memory_bytes(arch)
    return total - backend.counter("allocated_bytes").value, total


class _TensorType(type):
    """Stands for a type such as `torch.cuda.FloatTensor`, of which a CPU build refuses to make a tensor."""

    def __new__(cls, real: type) -> _TensorType:
        # `Tensor.type` goes by this name.
        return super().__new__(cls, f"torch.cuda.{real.__name__}", (), {"_real": real})

    def __init__(cls, real: type) -> None:
        pass

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls._real, name)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls._real)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return torch.empty(0, dtype=cls.dtype, device=_GPU).new(*args, **kwargs)


def _stand_in_for_tensor_types() -> None:
    for name in [name for name in torch.cuda.__all__ if name.endswith("Tensor")]:
        targets.replace_value(f"torch.cuda:{name}", _TensorType)
    set_default = _C._set_default_tensor_type

    def set_default_on_cpu(tensor_type: Any) -> None:
        if tensor_type.is_cuda:
            raise tally.refusal("a GPU's type in torch.set_default_tensor_type")
        set_default(tensor_type)

    targets.replace_value("torch._C:_set_default_tensor_type", lambda original: set_default_on_cpu)


def _stand_in_for_storages() -> None:
    """Have storages on the GPU made and resized through tensors. Their own methods go straight to NVIDIA's runtime."""
    storage = torch.UntypedStorage
    make, resize = storage.__new__, storage.resize_

    def __new__(cls: type, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device")
        if device is None or torch.device(device).type != "cuda":
            return make(cls, *args, **kwargs)
        [content] = args or [0]
        create = torch.empty if isinstance(content, int) else torch.tensor
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            return create(content, dtype=torch.uint8, device=device).untyped_storage()

    def resize_(self: Any, size: int) -> Any:
        if self.device.type != "cuda":
            return resize(self, size)
        backend.resize(self, size)
        return self

    targets.replace_value("torch:UntypedStorage.__new__", lambda original: staticmethod(__new__))
    targets.replace_value("torch:UntypedStorage.resize_", lambda original: resize_)
