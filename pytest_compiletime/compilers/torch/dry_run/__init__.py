"""PyTorch in a dry run. Any build of it gets a CUDA device, which its dispatcher, autograd and compiler all see."""

from __future__ import annotations

import torch

from pytest_compiletime.api import DeviceHooks, Function
from pytest_compiletime.compilers.device import tally, writes
from pytest_compiletime.compilers.torch.dry_run import backend, bindings, inductor, operations
from pytest_compiletime.model.arch import Arch

# How PyTorch's C++ says that it needs a real CUDA build or a real driver.
_REFUSALS = (
    "CUDA' backend",  # an extension's operation, or one on sparse tensors, has no kernel
    "without ATen_cuda library",
    "DispatchStub",
    "without USE_CUDA",
    "not compiled with CUDA",
    "doesn't have NCCL built in",
    "CUDA error: operation not supported",
    "NVRTC requires CUDA",
    "instantiate dummy base class",
    "CUDA driver",
    "CUDA is not available",
    "NVIDIA driver",
    "cudaGetDeviceCount()",
)


def install(hooks: DeviceHooks) -> None:
    """Stand in for a GPU in PyTorch."""
    backend.install()
    bindings.install(Arch.parse(hooks.arch), _keep_from_dynamo)
    operations.install(_keep_from_dynamo)
    inductor.install(hooks)
    # A compile error in another thread counts as unseen, even if an autotuner in a backward pass has handled it.
    torch.autograd.set_multithreading_enabled(False)
    hooks.when_imported("cuda.core", backend.export_symbols)
    tally.refusal_phrases.extend(_REFUSALS)
    for writer in ("torch:save", "torch.jit:RecursiveScriptModule.save", "torch.export:save"):
        writes.watch_writer(writer, path_at=(1, "f"))


def _keep_from_dynamo(function: Function) -> None:
    """Keep torch.compile from compiling a function, and what it calls, as a kernel. At a graph break it would."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
