"""Spells what a call is specialised on. CuTe's own names hold addresses and run-time values, and are cut short."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from cutlass.cute.runtime import _FakeTensor, _Pointer, _Tensor

from pytest_compiletime.api import Function, Hooks

_MAX_DEPTH = 4  # objects can refer to each other


class Speller:
    """Spells arguments. An object shows the attributes that its constructor takes, or with `in_full` all of them."""

    def __init__(self, hooks: Hooks, in_full: bool = False) -> None:
        self._hooks = hooks
        self._in_full = in_full

    def arguments(self, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, str]:
        """Return the text of each argument, by its name."""
        signature = inspect.signature(function)
        own = {name: value for name, value in kwargs.items() if name in signature.parameters}
        try:
            bound = signature.bind(*args, **own)
        except TypeError:  # CuTe tells the user
            return {}
        bound.apply_defaults()
        texts = {}
        for name, value in bound.arguments.items():
            is_constant = _is_constexpr(signature.parameters[name].annotation)
            text = self._spell(value, is_constant, _MAX_DEPTH)
            texts[name] = f"{name}={text}" if is_constant else text
        return texts

    def _spell(self, value: Any, is_constant: bool, depth: int) -> str:
        kind = type(value)
        if isinstance(value, enum.Enum):
            return str(value.name)
        if kind in (int, float, bool):
            return str(value) if is_constant else kind.__name__
        if value is None or kind is str or kind.__name__ == "dtype":  # PyTorch's
            return str(value)
        if isinstance(value, type):
            return value.__name__
        if inspect.isroutine(value):
            return self._hooks.name_of(value)
        if kind in (_Tensor, _FakeTensor):
            return _tensor(value)
        if kind is _Pointer:
            return f"*{value.dtype.__name__}"
        if hasattr(kind, "__dlpack__") and hasattr(kind, "ndim"):  # CuTe makes all its sizes dynamic
            return f"{value.dtype}[{value.ndim}d]"
        # What an earlier trace has left in an object must not be touched, since its MLIR context is gone.
        if depth == 0 or kind.__module__.startswith("cutlass."):
            return kind.__name__
        if isinstance(value, tuple | list) and not hasattr(kind, "_fields"):
            return f"[{', '.join(self._spell(item, is_constant, depth - 1) for item in value)}]"
        return self._object(value, is_constant, depth)

    def _object(self, value: Any, is_constant: bool, depth: int) -> str:
        kind = type(value)
        is_record = isinstance(value, tuple) or dataclasses.is_dataclass(value)
        annotations = getattr(kind, "__annotations__", {})
        texts = []
        for name, item in self._attributes(value).items():
            # A record's numbers can be run-time values. Those of any other object are compiled in.
            is_fixed = is_constant or not is_record or _is_constexpr(annotations.get(name))
            texts.append(f"{name}={self._spell(item, is_fixed, depth - 1)}")
        return f"{kind.__name__}({', '.join(texts)})" if texts else kind.__name__

    def _attributes(self, value: Any) -> dict[str, Any]:
        if isinstance(value, tuple):
            return dict(zip(getattr(value, "_fields", ()), value, strict=False))
        if isinstance(value, functools.partial):
            return {"func": value.func, "args": value.args, **value.keywords}
        if isinstance(value, dict):
            return {key: item for key, item in value.items() if type(key) in (str, int)}
        attributes = getattr(value, "__dict__", {})
        if self._in_full:
            return dict(attributes)
        # The others are mostly derived from these, and an edit that adds one should not rename every signature.
        code = getattr(type(value).__init__, "__code__", None)
        names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount] if code else ()
        return {name: attributes[name] for name in names if name in attributes}


def options(compiler: Any, kwargs: Mapping[str, Any]) -> list[str]:
    """Return the options that `cute.compile` was given, in brackets or as a text, without those that are paths."""
    if compiler is None:
        return []
    texts = str(kwargs.get("options") or "").split()
    defaults = type(compiler._compile_options)().options
    for kind, option in compiler._compile_options.options.items():
        if kind in defaults and option.value != defaults[kind].value:
            texts.append(f"{kind.__name__}={option.value}")
    return [text for text in texts if "/" not in text]


def _is_constexpr(annotation: object) -> bool:
    return "Constexpr" in str(annotation)  # the annotation may be a text


def _tensor(tensor: Any) -> str:
    """Spell a tensor's type and layout as CuTe does, with ? for what is known only at run time."""

    def spell(sizes: Sequence[Any], dynamic: Sequence[int]) -> str:
        return ",".join("?" if is_dynamic else str(size) for size, is_dynamic in zip(sizes, dynamic, strict=True))

    try:
        shape = spell(tensor.shape, tensor.dynamic_shapes_mask)
        stride = spell(tensor.stride, tensor.dynamic_strides_mask)
        return f"{tensor.element_type.__name__}({shape}):({stride})"
    except Exception:  # as for a dtype that CuTe lacks, which it tells the user
        return "Tensor"
