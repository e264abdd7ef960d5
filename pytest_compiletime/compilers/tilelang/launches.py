"""A launch of a TileLang kernel that is left out. TileLang's own needs NVIDIA's runtime, which has no stand-in."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from tvm import arith, tirx

_MOST_THREADS = 1024


def left_out(adapter: Any, count_launch: Callable[[], None]) -> Callable[..., Any]:
    """Return a function that stands for a kernel. Its results have the right shapes and types, and are all zeros."""
    program, parameters, results = adapter.prim_func, adapter.params, adapter.result_idx
    inputs = [each for position, each in enumerate(program.params) if position not in results]
    device_module = getattr(adapter, "device_mod", None)

    def launch(*values: Any, **options: Any) -> Any:
        _check_count(inputs, values)
        check_fit(device_module)
        sizes = _dynamic_sizes(program, inputs, values)
        outputs = [_output(parameters[position], sizes) for position in results]
        count_launch()
        return outputs[0] if len(outputs) == 1 else outputs

    return launch


def check_fit(device_module: Any) -> None:
    """Raise an error if the device would refuse a kernel. One that was loaded from the cache has no module to tell."""
    if device_module is None:
        return
    most_bytes = torch.cuda.get_device_properties(0).shared_memory_per_block_optin
    for name, program in device_module.functions.items():
        shared_bytes = _constant(program.attrs.get("dyn_shared_memory_buf", 0))
        if shared_bytes > most_bytes:
            raise RuntimeError(f"{name.name_hint} needs {shared_bytes} bytes of shared memory, of {most_bytes}")
        extents = program.attrs.get("thread_extent", {})
        threads = math.prod(_constant(size) for axis, size in extents.items() if axis.startswith("threadIdx"))
        if threads > _MOST_THREADS:
            raise RuntimeError(f"{name.name_hint} needs {threads} threads in a block, of {_MOST_THREADS}")


def _constant(size: Any) -> int:
    """Return a size, or 0 if only a launch's arguments would tell it."""
    return int(size) if isinstance(size, int | tirx.IntImm) else 0


def _check_count(inputs: Sequence[Any], values: Sequence[Any]) -> None:
    if len(values) != len(inputs):
        raise ValueError(f"Kernel expected {len(inputs)} inputs, but {len(values)} are provided.")


def _dynamic_sizes(program: Any, inputs: Sequence[Any], values: Sequence[Any]) -> dict[str, int]:
    """Return the value of each size that the arguments give, by name."""
    sizes = {}
    for parameter, value in zip(inputs, values, strict=True):
        if isinstance(value, int):
            sizes[parameter.name] = value
        elif isinstance(value, torch.Tensor) and parameter in program.buffer_map:
            buffer = program.buffer_map[parameter]
            shape = list(value.shape)
            if shape:
                shape[-1] = shape[-1] * _stored_bits(buffer.dtype, value.dtype) // _bits(buffer.dtype)
            pairs = [*zip(buffer.strides, value.stride(), strict=False), *zip(buffer.shape, shape, strict=False)]
            sizes.update((size.name, given) for size, given in pairs if isinstance(size, tirx.Var))
    return sizes


def _output(parameter: Any, sizes: dict[str, int]) -> Any:
    dtype = parameter.torch_dtype()
    shape = [_evaluated(size, sizes) for size in parameter.shape]
    if shape:
        shape[-1] = shape[-1] * _bits(parameter.dtype) // _stored_bits(parameter.dtype, dtype)
    return torch.empty(shape, dtype=dtype, device="cuda")  # the stand-in's memory begins as zeros


def _bits(dtype: Any) -> int:
    return int(dtype.bits * dtype.lanes)


def _stored_bits(dtype: Any, torch_dtype: Any) -> int:
    """Return the bits in one of PyTorch's elements, which holds several of a type that is smaller than a byte."""
    return 8 * int(torch_dtype.itemsize) if dtype.bits < 8 and torch_dtype != torch.bool else _bits(dtype)


def _evaluated(size: Any, sizes: dict[str, int]) -> int:
    if isinstance(size, int):
        return size
    values = {each: tirx.const(sizes[each.name], each.dtype) for each in tirx.analysis.undefined_vars(size)}
    return int(arith.Analyzer().simplify(tirx.stmt_functor.substitute(size, values)))
