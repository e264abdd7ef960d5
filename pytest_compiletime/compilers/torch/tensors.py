"""Keeps on the CPU the tensors that a suite asks for on the GPU, and says that they are on the GPU.

PyTorch's own operations really run. A mark on a tensor's storage says where it is supposed to be, so views share it.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.device import driver, tally

_MARK = "_compiletime_on_gpu"
_GPU = torch.device("cuda", 0)
_TENSOR = torch.Tensor
_ANSWERS = {
    _TENSOR.device.__get__: _GPU,
    _TENSOR.is_cuda.__get__: True,
    _TENSOR.is_cpu.__get__: False,
    _TENSOR.get_device: 0,
}
_READS = {_TENSOR.item, _TENSOR.tolist, _TENSOR.cpu, _TENSOR.__bool__, _TENSOR.__int__, _TENSOR.__float__}
_UNINITIALISED = {torch.empty, torch.empty_like, torch.empty_strided, _TENSOR.new_empty, _TENSOR.new_empty_strided}
_BACKWARD = {_TENSOR.backward, torch.autograd.backward, torch.autograd.grad}
# Looked up now, so that a PyTorch which lacks one is refused before any test runs.
_parse_to = torch._C._nn._parse_to
_has_storage = torch._C._has_storage
_constructors = _device._device_constructors


class _Backward(threading.local):
    """Autograd makes gradients where we cannot mark them, so in a backward pass from the GPU all tensors are on it."""

    running = False  # and begun by a call that the mode has seen
    from_gpu = False


_backward = _Backward()


def called_by_torch(depth: int) -> bool:
    """Say whether the code that is this many frames above the caller is PyTorch's own, which must get the truth."""
    frame = sys._getframe(depth + 1)
    while frame.f_code.co_name == "__torch_function__" and frame.f_back is not None:  # it only passes a call on
        frame = frame.f_back
    module = frame.f_globals.get("__name__") or ""
    return bool(module.partition(".")[0] == "torch")


def is_gpu(device: Any) -> bool:
    """Say whether a `device` argument names a GPU. A number alone does."""
    if isinstance(device, torch.device):
        return bool(device.type == "cuda")
    if isinstance(device, str):
        return device.startswith("cuda")
    return isinstance(device, int) and not isinstance(device, bool)


class GpuOnCpu(TorchFunctionMode):  # type: ignore[misc]
    """Sees each call of PyTorch in the thread that has entered it."""

    def __torch_function__(self, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True
        kwargs = dict(kwargs or {})
        if torch.compiler.is_compiling() or function in (torch.device, _parse_to):
            return function(*args, **kwargs)
        on_gpu = any(_is_marked(tensor) for tensor in _tensors([args, list(kwargs.values())]))
        if on_gpu and function in _ANSWERS and not called_by_torch(1):
            return _ANSWERS[function]
        if on_gpu and function in _READS:
            tally.count_wait()
        if on_gpu and function == _TENSOR.__cuda_array_interface__.__get__:
            return _array_interface(args[0])
        if function is _TENSOR.type_as:
            return _move(_TENSOR.to, *args, *kwargs.values())
        if function in (_TENSOR.to, _TENSOR.cuda, _TENSOR.cpu):
            return _move(function, *args, **kwargs)
        if function in (_TENSOR.pin_memory, _TENSOR.record_stream):
            return args[0]
        if function in _BACKWARD:
            return _run_backward(on_gpu, function, args, kwargs)
        return _run_on_cpu(on_gpu, function, args, kwargs)

    def keep_on_in(self, run_engine: Function) -> Function:
        """Wrap autograd's engine. PyTorch takes a mode off for the length of each call that it sees, as `backward`."""

        @functools.wraps(run_engine)
        def run(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            with self if _backward.running else contextlib.nullcontext():
                return run_engine(*args, **kwargs)

        return run


def _run_backward(on_gpu: bool, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    before = _backward.running, _backward.from_gpu
    _backward.running, _backward.from_gpu = True, on_gpu
    try:
        result = function(*args, **kwargs)
    finally:
        _backward.running, _backward.from_gpu = before
    if on_gpu:
        _mark(result)
    return result


def _run_on_cpu(on_gpu: bool, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    device = kwargs.get("device")
    if device is None and function in _constructors():
        device = _device.CURRENT_DEVICE  # from `torch.set_default_device`
    if device is not None:
        on_gpu = is_gpu(device)
        kwargs["device"] = "cpu" if on_gpu else device
    kwargs.pop("pin_memory", None)
    result = function(*args, **kwargs)
    # A tensor that is changed in place or viewed stays where it was, as with `host.copy_(on_gpu)`.
    first = args[0] if args and device is None else None
    if on_gpu and not _share_storage(result, first):
        _mark(result)
    if on_gpu and function in _UNINITIALISED:  # no kernel will fill it, and what it holds may decide a branch
        result.detach().zero_()
    return result


def _move(function: Function, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """Do the work of `to`, `cuda` and `cpu`, which make a copy when the tensor changes sides."""
    copy = kwargs.pop("copy", False)
    was_on_gpu = _is_marked(tensor)
    if function is _TENSOR.to:
        device, dtype, _, layout = _parse_to(*args, **kwargs)
        to_gpu = was_on_gpu if device is None else is_gpu(device)
        if args and isinstance(args[0], _TENSOR):
            to_gpu = _is_marked(args[0])
    else:
        device, dtype, layout = None, None, kwargs.get("memory_format")
        to_gpu = function is _TENSOR.cuda
    if to_gpu:
        device = "cpu"
    copy = copy or to_gpu != was_on_gpu
    moved = tensor.to(device=device, dtype=dtype, copy=copy, memory_format=layout or torch.preserve_format)
    if to_gpu:
        _mark(moved)
    return moved


def _array_interface(tensor: Any) -> dict[str, Any]:
    """Describe a tensor to numba-cuda or CuPy, and have the driver accept its memory for as long as it lives."""
    storage = tensor.untyped_storage()
    if driver.call("cuMemHostRegister_v2", storage.data_ptr(), storage.nbytes()) == 0:
        weakref.finalize(storage, driver.call, "cuMemHostUnregister", storage.data_ptr())
    described = tensor.detach().numpy().__array_interface__
    return {key: described[key] for key in ("shape", "typestr", "strides", "data")} | {"version": 2}


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, _TENSOR):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


def _storage(tensor: Any) -> Any:
    """Return a tensor's storage, or None for one that has none, such as a sparse one."""
    if tensor.is_meta or not _has_storage(tensor):
        return None
    return tensor.untyped_storage()


def _share_storage(one: Any, other: Any) -> bool:
    return isinstance(one, _TENSOR) and isinstance(other, _TENSOR) and _storage(one) is _storage(other)


def _is_marked(tensor: Any) -> bool:
    return _backward.from_gpu or hasattr(_storage(tensor), _MARK)


def _mark(result: Any) -> None:
    for tensor in _tensors(result):
        storage = _storage(tensor)
        if storage is not None:
            vars(storage)[_MARK] = True
