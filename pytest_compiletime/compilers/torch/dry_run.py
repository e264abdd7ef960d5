"""Has `torch.cuda` describe the stand-in device, to all code but PyTorch's own, which would go on to use a real one."""

from __future__ import annotations

import contextlib
import types
from typing import Any

import torch

from pytest_compiletime.api import DeviceHooks
from pytest_compiletime.compilers.device import specs, tally, writes
from pytest_compiletime.compilers.torch.tensors import GpuOnCpu, called_by_torch, is_gpu
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.record.patching import targets

_DO_NOTHING = ("init", "set_device", "set_stream", "empty_cache", "reset_peak_memory_stats", "ipc_collect")
_ZERO = ("current_device", "memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")


def install(hooks: DeviceHooks) -> None:
    """Stand in for a GPU in PyTorch, for the thread that has imported it."""
    # All that needs a real GPU comes here first.
    targets.replace_value("torch.cuda:_lazy_init", lambda original: _refuse)
    targets.replace_value("torch:Generator", _on_cpu)
    writes.watch_writer("torch:save", path_at=(1, "f"))
    _answer_others(torch.cuda, _cuda_members(Arch.parse(hooks.arch)))
    _keep_from_dynamo(GpuOnCpu.__torch_function__.__code__)
    mode = GpuOnCpu()
    targets.replace_value("torch.autograd:_engine_run_backward", mode.keep_on_in)
    mode.__enter__()


def _keep_from_dynamo(code: types.CodeType) -> None:
    """Keep torch.compile from compiling this code, and what it calls, as a kernel. At a graph break it would."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))


def _refuse() -> None:
    raise tally.refusal("this part of torch.cuda")


class _Event:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def record(self, stream: Any = None) -> None:
        pass

    def wait(self, stream: Any = None) -> None:
        pass

    def synchronize(self) -> None:
        tally.count_wait()

    def query(self) -> bool:
        tally.count_wait()
        return True

    def elapsed_time(self, end: _Event) -> float:
        return specs.ELAPSED_MILLISECONDS


class _Stream(contextlib.nullcontext[None]):
    cuda_stream = 0
    device = torch.device("cuda", 0)
    synchronize = _Event.synchronize
    query = _Event.query
    wait_event = wait_stream = _Event.wait

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def record_event(self, event: _Event | None = None) -> _Event:
        return event or _Event()


def _cuda_members(arch: Arch) -> dict[str, Any]:
    """Return what takes the place of each member of `torch.cuda`."""
    device = specs.properties(arch)
    properties = types.SimpleNamespace(
        name=specs.NAME,
        major=arch.major,
        minor=arch.minor,
        total_memory=specs.MEMORY_BYTES,
        multi_processor_count=device["multiProcessorCount"],
        max_threads_per_multi_processor=device["maxThreadsPerMultiProcessor"],
        regs_per_multiprocessor=device["regsPerMultiprocessor"],
        shared_memory_per_block=device["sharedMemPerBlock"],
        shared_memory_per_block_optin=device["sharedMemPerBlockOptin"],
        shared_memory_per_multiprocessor=device["sharedMemPerMultiprocessor"],
        L2_cache_size=device["l2CacheSize"],
        warp_size=device["warpSize"],
    )
    stream = _Stream()
    answers = dict.fromkeys(_DO_NOTHING) | dict.fromkeys(_ZERO, 0)
    answers |= {
        "is_available": True,
        "is_initialized": True,
        "is_bf16_supported": arch.major >= 8,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "get_device_name": specs.NAME,
        "get_device_capability": (arch.major, arch.minor),
        "get_device_properties": properties,
        "mem_get_info": (specs.MEMORY_BYTES, specs.MEMORY_BYTES),
        "current_stream": stream,
        "default_stream": stream,
    }
    members = {name: _returning(answer) for name, answer in answers.items()}
    return members | {
        "Event": _Event,
        "Stream": _Stream,
        "stream": contextlib.nullcontext,
        "device": contextlib.nullcontext,
        "synchronize": lambda device=None: tally.count_wait(),
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
    }


def _returning(answer: Any) -> Any:
    return lambda *args, **kwargs: answer


def _answer_others(module: types.ModuleType, ours: dict[str, Any]) -> None:
    """Have a module give our members to code outside PyTorch. What a test has patched in still comes first."""
    originals = {name: getattr(module, name) for name in ours}

    class Module(types.ModuleType):
        def __getattribute__(self, name: str) -> Any:
            found = super().__getattribute__(name)
            if name not in ours or (found is not originals[name] and found is not ours[name]):
                return found
            return originals[name] if called_by_torch(1) else ours[name]

    module.__class__ = Module


def _on_cpu(real: Any) -> Any:
    """Return a class that makes a CPU's random generator where a GPU's is asked for."""

    class StandsFor(type(real)):  # type: ignore[misc]
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real)

    def __new__(cls: type, device: Any = "cpu") -> Any:
        return real("cpu" if is_gpu(device) else device)

    return StandsFor(real.__name__, (real,), {"__new__": __new__, "__module__": "torch"})
