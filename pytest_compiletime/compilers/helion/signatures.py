"""Writes what a Helion kernel is specialised on: its arguments, and then its configuration."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pytest_compiletime.compilers.texts import shown

_SHOWN_SETTINGS = ("block_sizes", "num_warps", "num_stages")  # a configuration has dozens
_LARGEST_BUCKET = 2  # without static shapes, Helion tells apart the sizes 0, 1 and all others


class Binding(NamedTuple):
    """The arguments that a kernel has been bound to."""

    arguments: Mapping[str, str]  # by name
    layouts: str  # what else of its tensors makes Helion bind it again


def binding_of(kernel: Any, args: Sequence[Any]) -> Binding:
    """Describe the arguments of a kernel."""
    constant = sys.modules["helion.language"].constexpr
    is_static = kernel.settings.static_shapes
    arguments = {}
    layouts: list[object] = []
    for name, value, annotation in zip(kernel.signature.parameters, args, kernel._annotations, strict=False):
        if isinstance(value, constant):
            arguments[name] = f"{name}={shown(value.value)}"
        elif annotation is constant:
            arguments[name] = f"{name}={shown(value)}"
        else:
            arguments[name] = _argument(value, is_static, layouts)
    return Binding(arguments, str(layouts))


def signature(binding: Binding, config: Mapping[str, object]) -> str:
    """Return a signature such as `(float32[64], int, block_sizes=[16])`."""
    settings = [f"{name}={config[name]}" for name in _SHOWN_SETTINGS if name in config]
    return f"({', '.join([*binding.arguments.values(), *settings])})"


def _argument(value: Any, is_static: bool, layouts: list[object]) -> str:
    torch = sys.modules["torch"]
    if isinstance(value, torch.Tensor):
        return _tensor(value, is_static, layouts)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return f"[{', '.join(_argument(item, is_static, layouts) for item in value)}]"
    if isinstance(value, torch.dtype):
        return str(value)
    if isinstance(value, int | float):
        return type(value).__name__
    return shown(value)


def _tensor(tensor: Any, is_static: bool, layouts: list[object]) -> str:
    dtype = str(tensor.dtype).removeprefix("torch.")
    # Under torch.compile a size may be a symbol, and comparing that would add a guard.
    is_known = all(type(size) is int for size in tensor.shape)
    if is_known and is_static:
        layouts.append(tensor.stride())
        return f"{dtype}[{','.join(map(str, tensor.shape))}]"
    if is_known:
        layouts.append([min(size, _LARGEST_BUCKET) for size in tensor.shape])
    return f"{dtype}[{tensor.ndim}d]"
