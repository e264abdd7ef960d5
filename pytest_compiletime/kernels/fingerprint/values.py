"""Describes a value by its type and exact content, in the same words in every process."""

from __future__ import annotations

import enum
import struct
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from pytest_compiletime.kernels.errors import Opaque
from pytest_compiletime.kernels.fingerprint.bytecode import digest
from pytest_compiletime.kernels.frontend.extensions import extensions
from pytest_compiletime.kernels.frontend.numba_state import home, is_a, is_toolchain, type_members

_PLAIN = frozenset([bool, str, bytes, type(None), type(...)])

# The toolchain's own objects never change. Each is held, so that its id is not reused.
_stock: dict[int, tuple[object, str]] = {}


def describe(value: Any, other: Callable[[Any], str | None], path: str | None = None) -> str:
    """Return a text that is equal for two values only if a kernel compiles the same with either. Raises ``Opaque``.

    ``other`` describes functions. ``path`` is how the value was taken from one of the toolchain's modules.
    """
    kind = type(value)
    if kind is int:
        return repr(value) if value.bit_length() < 128 else hex(value)
    if kind is float:
        return repr(value) if value == value else f"nan:{struct.pack('>d', value).hex()}"
    if kind in _PLAIN:
        return repr(value)
    if id(value) in extensions.by_value:
        raise Opaque(f"implemented by {extensions.by_value[id(value)]}, a typing template or a lowering")
    if known := _stock.get(id(value)):
        return known[1]
    if kind is tuple:
        return f"({', '.join([describe(item, other) for item in value])},)"
    text = other(value) or _data(value, other) or _numpy(value) or _numba(value, other) or _stock_name(value, path)
    if text is None:
        raise Opaque(_kind(value))
    return text


def describe_options(options: dict[str, Any], other: Callable[[Any], str | None]) -> str:
    """Describe a decorator's options. They can be mutable containers, as in ``fastmath={"nnan"}``, unlike values."""
    said = []
    for name, value in sorted(options.items()):
        if isinstance(value, dict):
            value = tuple(sorted(value.items()))
        elif isinstance(value, set | list):
            value = tuple(sorted(value) if isinstance(value, set) else value)
        said.append(f"{name}={describe(value, other)}")
    return ", ".join(said)


def _data(value: Any, other: Callable[[Any], str | None]) -> str | None:
    kind = type(value)
    if kind is complex:
        return f"complex{describe((value.real, value.imag), other)}"
    if kind is slice or kind is range:
        return f"{kind.__name__}{describe((value.start, value.stop, value.step), other)}"
    if isinstance(value, enum.Enum):
        return f"{describe(kind, other)}.{value.name}={describe(value.value, other)}"
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return f"{describe(kind, other)}{describe(tuple(value), other)}"
    if not isinstance(value, type):
        return None
    if issubclass(value, enum.Enum):
        members = tuple((name, member.value) for name, member in value.__members__.items())
        base = "IntEnum" if issubclass(value, enum.IntEnum) else "Enum"
        return f"{base} {value.__qualname__}{describe(members, other)}"
    if issubclass(value, tuple) and hasattr(value, "_fields"):
        made = value._fields, getattr(value.__new__, "__defaults__", None)
        return f"namedtuple {value.__qualname__}{describe(made, other)}"
    if issubclass(value, BaseException):  # a kernel only ever reports its number
        return f"exception {value.__qualname__}"
    return None


def _numpy(value: Any) -> str | None:
    np = sys.modules.get("numpy")
    if np is None:
        return None
    if isinstance(value, np.dtype):
        return _dtype(value)
    if not (type(value) is np.ndarray or isinstance(value, np.generic)) or value.dtype.hasobject:
        return None
    if isinstance(value, np.generic):
        return f"{_dtype(value.dtype)} {value} ({value.tobytes().hex()})"
    layout = f"{value.shape} strides {value.strides}{'' if value.flags.aligned else ' unaligned'}"
    return f"array {_dtype(value.dtype)} {layout} {digest(value.tobytes())}"


def _dtype(dtype: Any) -> str:
    return f"{dtype.str}{dtype.char}" if dtype.kind != "V" else repr(dtype)


def _numba(value: Any, other: Callable[[Any], str | None]) -> str | None:
    if is_a(value, "Signature"):
        return f"{describe(value.return_type, other)}{describe(tuple(value.args), other)}"
    inside = type_members(value)
    if inside is None:
        return None
    text = f"type {value.name}{describe(inside, other) if inside else ''}"
    if not inside:
        _stock[id(value)] = value, text
    return text


def _stock_name(value: Any, path: str | None) -> str | None:
    """A function or class of the toolchain, under a name that leads back to this very object."""
    module = home(value)
    if not (is_toolchain(module) and callable(value)):
        return None
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
    found: object = sys.modules.get(str(module))
    for part in name.split("."):
        found = getattr(found, part, None)
    if found is not value:  # made by a factory, so its own name may be shared
        for place in (str(module), "numba.cuda", "numba.cuda.fp16", "numba.cuda.bf16", "numpy"):
            names = [key for key, held in getattr(sys.modules.get(place), "__dict__", {}).items() if held is value]
            if names:
                module, name = place, min(names)
                break
        else:
            return path
    _stock[id(value)] = value, f"{module}.{name}"
    return f"{module}.{name}"


def _kind(value: Any) -> str:
    if isinstance(value, ModuleType):
        return f"the module {value.__name__}, used other than as `module.name`"
    if is_a(value, "Type"):
        return f"the numba type {value}"
    kind = type(value)
    return f"a value of type {f'{kind.__module__}.{kind.__qualname__}'.removeprefix('builtins.')}"
