"""Checks a launch's arguments and flattens them to one NumPy scalar for each PTX parameter.

A kernel trusts its signature, so a mismatch that got past here would corrupt device memory silently.
"""

from __future__ import annotations

import ast
import enum
import functools
import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pytest_compiletime.kernels.launch.parameters import Array, Parameter, Record, Scalar, Slot, Tuple

# The Python numbers that convert to each kind of dtype without dropping a fraction or an imaginary part.
_CONVERTIBLE: dict[str, type | tuple[type, ...]] = {
    "b": (bool, np.bool_),
    "i": numbers.Integral,
    "u": numbers.Integral,
    "f": numbers.Real,
    "c": numbers.Complex,
    "M": np.datetime64,
    "m": np.timedelta64,
}


def dimensions(what: str, value: int | Sequence[int]) -> tuple[int, ...]:
    """Return a grid or a block as (x, y, z). `what` names it in an error."""
    sizes: list[Any] = list(value) if isinstance(value, Sequence) else [value]
    if not 1 <= len(sizes) <= 3 or not all(isinstance(n, numbers.Integral) and int(n) > 0 for n in sizes):
        raise ValueError(f"{what} must be one to three positive integers, not {value!r}")
    return (*map(int, sizes), 1, 1)[:3]


def pack(kernel_name: str, parameters: Sequence[Parameter], args: Sequence[object]) -> tuple[np.generic, ...]:
    """Return one NumPy scalar for each PTX parameter, or raise TypeError for an argument that does not fit."""
    if len(args) != len(parameters):
        names = ", ".join(parameter.name for parameter in parameters)
        raise TypeError(f"{kernel_name}({names}) takes {len(parameters)} arguments, not {len(args)}")
    try:
        return tuple(value for pair in zip(parameters, args, strict=True) for value in _flatten(*pair))
    except _Mismatch as mismatch:
        parameter, problem = mismatch.args
        raise TypeError(f"argument {parameter.name} of {kernel_name} {problem}") from None


def streams(args: Sequence[object]) -> Iterator[int]:
    """Yield the streams that the arrays among some arguments say may still be writing them."""
    for argument in args:
        if isinstance(argument, tuple):
            yield from streams(argument)
        elif stream := getattr(argument, "__cuda_array_interface__", {}).get("stream"):
            yield stream


class _Mismatch(Exception):
    """Carries a parameter, and what is wrong with its argument."""


def _flatten(parameter: Parameter, argument: object) -> Iterator[np.generic]:
    match parameter:
        case Scalar():
            yield from _scalar(parameter, argument)
        case Array():
            yield from _array(parameter, argument)
        case Record():
            yield _record(parameter, argument)
        case Slot():
            yield _slot(parameter, argument)
        case Tuple(members=members):
            if not isinstance(argument, tuple) or len(argument) != len(members):
                raise _Mismatch(parameter, f"must be a tuple of {len(members)}, not {argument!r}")
            for member, item in zip(members, argument, strict=True):
                yield from _flatten(member, item)
        case _:
            raise _Mismatch(parameter, f"is a {parameter.type}; launch passes only numbers, arrays, records and tuples")


def _scalar(parameter: Scalar, argument: object) -> list[np.generic]:
    dtype = _dtype(parameter.dtype)
    if isinstance(argument, enum.Enum):
        argument = argument.value
    if not isinstance(argument, _CONVERTIBLE[dtype.kind]):
        raise _Mismatch(parameter, f"must be a scalar that converts to {dtype}, not {_type_name(argument)}")
    number: Any = argument
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= int(number) <= np.iinfo(dtype).max:
        raise _Mismatch(parameter, f"must fit in {dtype}, and {number} does not")
    value: Any = np.array(number, dtype)[()]
    return [value.real, value.imag] if dtype.kind == "c" else [value]


def _array(parameter: Array, argument: object) -> list[np.generic]:
    array = _DeviceArray(parameter, argument)
    _check_dtype(parameter, array)
    if len(array.shape) != parameter.ndim:
        raise _Mismatch(parameter, f"must be {parameter.ndim}-dimensional, not of shape {array.shape}")
    if parameter.layout != "A" and not array.is_contiguous(parameter.layout):
        fix = "ascontiguousarray" if parameter.layout == "C" else "asfortranarray"
        raise _Mismatch(parameter, f"must be {parameter.layout}-contiguous; copy it with cupy.{fix}")
    if array.readonly and parameter.mutable:
        raise _Mismatch(parameter, "must be writable, or be declared readonly in the signature")
    # numba passes its array struct field by field. The first two, meminfo and parent, are unused on a GPU.
    return [
        np.uint64(0),
        np.uint64(0),
        np.int64(math.prod(array.shape)),
        np.int64(array.dtype.itemsize),
        np.uint64(array.pointer),
        *map(np.int64, array.shape),
        *map(np.int64, array.strides),
    ]


def _record(parameter: Record, argument: object) -> np.generic:
    array = _DeviceArray(parameter, argument)
    _check_dtype(parameter, array)
    if array.shape:
        raise _Mismatch(parameter, f"must be one record, not an array of shape {array.shape}")
    return np.uint64(array.pointer)


def _check_dtype(parameter: Array | Record, array: _DeviceArray) -> None:
    if array.dtype != _dtype(parameter.dtype):
        raise _Mismatch(parameter, f"must have dtype {parameter.dtype}, not {array.dtype}")


@functools.cache
def _dtype(text: str) -> np.dtype[Any]:
    """Read a dtype. That of a record is written as a list or a dictionary of its fields."""
    is_record = text.startswith(("[", "{"))
    dtype: np.dtype[Any] = np.dtype(ast.literal_eval(text) if is_record else text)
    return dtype


def _slot(slot: Slot, argument: object) -> np.generic:
    """PTX keeps a C++ parameter's size but not its type, so a Python number would be a guess."""
    value: np.generic
    if isinstance(argument, np.number | np.bool_):
        value = argument
    elif isinstance(argument, numbers.Number):
        raise _Mismatch(slot, "must be a NumPy scalar of its C++ type, such as numpy.int32(n) for an int")
    else:
        array = _DeviceArray(slot, argument)
        if not (array.is_contiguous("C") or array.is_contiguous("F")):
            raise _Mismatch(slot, "must be contiguous; copy it with cupy.ascontiguousarray")
        value = np.uint64(array.pointer)
    is_float = value.dtype.kind == "f"
    if value.itemsize != slot.size or (slot.kind != "b" and is_float != (slot.kind == "f")):
        kind = {"f": "float", "b": "value"}.get(slot.kind, "integer or pointer")
        raise _Mismatch(slot, f"must be a {slot.size}-byte {kind}, not {_type_name(argument)}")
    return value


def _type_name(argument: object) -> str:
    cls = type(argument)
    return f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")


class _DeviceArray:
    """An argument as the CUDA Array Interface describes it."""

    def __init__(self, parameter: Parameter, argument: object) -> None:
        interface = getattr(argument, "__cuda_array_interface__", None)
        if interface is None:
            raise _Mismatch(parameter, f"must be a device array, not {_type_name(argument)}; copy it with cupy.asarray")
        self.dtype = np.dtype(interface["typestr"])
        if self.dtype.kind == "V":  # the interface need not name a record's fields, and numba-cuda's does not
            self.dtype = np.dtype(getattr(argument, "dtype", None) or interface.get("descr") or self.dtype)
        self.shape: tuple[int, ...] = tuple(interface["shape"])
        self.pointer, self.readonly = interface["data"]
        # The interface leaves out the strides of a dense array, though an axis of length 1 may have any.
        strides = interface.get("strides") or getattr(argument, "strides", None) or self._dense_strides("C")
        self.strides: tuple[int, ...] = tuple(strides)

    def is_contiguous(self, order: str) -> bool:
        # As in NumPy, a stride that no index ever multiplies does not count.
        axes = zip(self.shape, self.strides, self._dense_strides(order), strict=True)
        return 0 in self.shape or all(size == 1 or stride == dense for size, stride, dense in axes)

    def _dense_strides(self, order: str) -> list[int]:
        return [
            self.dtype.itemsize * math.prod(self.shape[axis + 1 :] if order == "C" else self.shape[:axis])
            for axis in range(len(self.shape))
        ]
