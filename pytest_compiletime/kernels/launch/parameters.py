"""What a compiled kernel takes, as plain data, so that a launch needs no compiler."""

from __future__ import annotations

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Scalar:
    """A parameter that is one number, date or member of an enum. A dtype is written as `str` writes NumPy's."""

    name: str
    dtype: str


@dataclass(frozen=True)
class Array:
    """A parameter that is an array on the device."""

    name: str
    dtype: str
    ndim: int
    layout: str  # "C", "F", or "A" for any strides
    mutable: bool = True


@dataclass(frozen=True)
class Record:
    """A parameter that is one record on the device."""

    name: str
    dtype: str


@dataclass(frozen=True)
class Tuple:
    """A parameter that is a tuple of other parameters."""

    name: str
    members: tuple[Parameter, ...]


@dataclass(frozen=True)
class Slot:
    """One entry of a PTX parameter list, which is all that we know of a C++ parameter."""

    name: str
    kind: str  # PTX's letter: "f" float, "s" or "u" integer or pointer, "b" untyped bits
    size: int


@dataclass(frozen=True)
class Unsupported:
    """A type that compiles, but that a launch cannot pass."""

    name: str
    type: str


Parameter = Scalar | Array | Record | Tuple | Slot | Unsupported

_ENTRY = re.compile(r"\.entry\s+([^\s(]+)\s*\(([^)]*)\)")
_NEXT_FUNCTION = re.compile(r"^}", re.MULTILINE)
_GRID_WORKSPACE = "%envreg1"
_SLOT = re.compile(r"\.([bfsu])(\d+)\s[^\[]*(?:\[(\d+)\])?")


def entries(ptx: str) -> dict[str, tuple[Slot, ...]]:
    """Return the symbol and the parameter list of each kernel in some PTX."""
    return {symbol: _slots(declarations) for symbol, declarations in _ENTRY.findall(ptx)}


def synchronises_grid(ptx: str, symbol: str) -> bool:
    """Say whether a kernel, or any function that is no kernel, reads the workspace of a cooperative launch."""
    for part in _NEXT_FUNCTION.split(ptx):
        entry = _ENTRY.search(part)
        if _GRID_WORKSPACE in part and (entry is None or entry[1] == symbol):
            return True
    return False


def _slots(declarations: str) -> tuple[Slot, ...]:
    found = (match for text in declarations.split(",") if (match := _SLOT.search(text)))
    return tuple(
        Slot(f"#{position}", match[1], int(match[2]) // 8 * int(match[3] or 1))
        for position, match in enumerate(found, 1)
    )
